# The term's parameters, and telling gaps and infinities from ordinary cells.

cdef struct Gaussians:
    # Each table is (components, columns). An observed cell scores
    # constant - ((cell - centre) * scale)^2 / 2.
    Py_ssize_t n_columns
    const double* centres
    const double* scales
    const double* constants


cdef enum Cells:
    COMPLETE
    WITH_GAPS
    WITH_INFINITY


cdef inline bint are_finite(
    const double* lines, Py_ssize_t n_lines, Py_ssize_t length
) noexcept nogil:
    """A quick look at lines that are STEP apart. A sum that overflows is a false alarm."""
    cdef vec left = splat(0.0), right = splat(0.0)
    cdef double rest = 0
    cdef Py_ssize_t line, place, whole = length - length % (2 * LANES)
    for line in range(n_lines):
        for place from 0 <= place < whole by 2 * LANES:
            left = left + load(lines + line * STEP + place)
            right = right + load(lines + line * STEP + place + LANES)
        for place in range(whole, length):
            rest += lines[line * STEP + place]
    return all_lanes(absolute(left + right + splat(rest)) < splat(INFINITY))


cdef bint has_infinity(const double* cells, Py_ssize_t length) noexcept nogil:
    cdef Py_ssize_t place, whole = length - length % LANES
    cdef mask found = splat(0.0) != splat(0.0)
    for place from 0 <= place < whole by LANES:
        found = found | (absolute(load(cells + place)) == splat(INFINITY))
    for place in range(whole, length):
        if fabs(cells[place]) == INFINITY:
            return True
    return any_lane(found)


cdef inline Cells inspect(
    const double* lines, Py_ssize_t n_lines, Py_ssize_t length
) noexcept nogil:
    cdef Py_ssize_t line
    if are_finite(lines, n_lines, length):
        return COMPLETE
    for line in range(n_lines):
        if has_infinity(lines + line * STEP, length):
            return WITH_INFINITY
    return WITH_GAPS
