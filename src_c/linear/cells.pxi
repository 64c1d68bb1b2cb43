# Checking cells, and turning them into the numbers that are multiplied.

cdef enum Kind:
    COUNTS
    FRACTIONS               # from 0 to 1
    ZEROS_AND_ONES
    THRESHOLDED             # any finite number, which is 1 if above the threshold


cdef enum Finding:
    COMPLETE
    WITH_GAPS
    BAD


cdef double COUNT_LIMIT = 1e100
MAX_COUNT = COUNT_LIMIT


cdef inline mask is_valid(vec cells, Kind kind) noexcept nogil:
    if kind == THRESHOLDED:
        return absolute(cells) < splat(INFINITY)
    if kind == ZEROS_AND_ONES:
        return (cells == splat(0.0)) | (cells == splat(1.0))
    return (cells >= splat(0.0)) & (cells <= splat(COUNT_LIMIT if kind == COUNTS else 1.0))


cdef inline bint are_valid(const double* cells, Py_ssize_t size, Kind kind) noexcept nogil:
    cdef Py_ssize_t place, whole = size - size % LANES
    cdef mask valid = is_valid(load_part(cells + whole, size - whole, 0.0), kind)
    for place from 0 <= place < whole by LANES:
        valid = valid & is_valid(load(cells + place), kind)
    return all_lanes(valid)


cdef bint are_counts(const double* cells, Py_ssize_t size) noexcept nogil:
    return are_valid(cells, size, COUNTS)


cdef inline vec value_of(vec cells, Kind kind, double threshold) noexcept nogil:
    if kind == THRESHOLDED:
        return keep(cells > splat(threshold), splat(1.0))
    return keep(cells == cells, cells)


cdef inline Finding read_cells_as(
    const double* cells, Py_ssize_t size, double* values, double* observed, Kind kind,
    double threshold,
) noexcept nogil:
    cdef Py_ssize_t place
    cdef vec cell
    cdef bint complete = are_valid(cells, size, kind)
    if complete and kind != THRESHOLDED and values == cells:
        return COMPLETE
    cdef mask valid = splat(0.0) == splat(0.0)
    for place from 0 <= place < size by LANES:
        cell = load_part(cells + place, size - place, 0.0)
        store(values + place, value_of(cell, kind, threshold))
        if not complete:
            valid = valid & (is_valid(cell, kind) | (cell != cell))
            store(observed + place, keep(cell == cell, splat(1.0)))
    return COMPLETE if complete else WITH_GAPS if all_lanes(valid) else BAD


cdef Finding read_cells(
    const double* cells, Py_ssize_t size, double* values, double* observed, Kind kind,
    double threshold,
) noexcept nogil:
    """Write the values, with 0 for a gap. If there are gaps, write 1 or 0 to `observed` too.

    Both have room for whole vectors. `values` may be `cells`.
    """
    if kind == COUNTS:
        return read_cells_as(cells, size, values, observed, COUNTS, threshold)
    if kind == FRACTIONS:
        return read_cells_as(cells, size, values, observed, FRACTIONS, threshold)
    if kind == ZEROS_AND_ONES:
        return read_cells_as(cells, size, values, observed, ZEROS_AND_ONES, threshold)
    return read_cells_as(cells, size, values, observed, THRESHOLDED, threshold)
