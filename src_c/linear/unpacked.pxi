# A few long dense rows, scored straight from the coefficients with columns in the lanes.
# Packing a table would take longer than using it.

cdef enum:
    FEW_ROWS = 4
    STRETCH = 256           # columns


cdef inline const double* line_of(Matrix matrix, Py_ssize_t component) noexcept nogil:
    return <const double*>(matrix.data + component * matrix.down)


cdef void find_largest(
    const Recipe* recipe, Py_ssize_t first, Py_ssize_t count, double* tops
) noexcept nogil:
    """What `relative` takes off each column's coefficients: their largest, unless that is -inf."""
    cdef Py_ssize_t k, place
    cdef const double* line
    cdef vec slopes
    for place from 0 <= place < count by LANES:
        store(tops + place, splat(-INFINITY))
    for k in range(recipe.n_components if recipe.relative else 0):
        line = line_of(recipe.slopes, k) + first
        for place from 0 <= place < count by LANES:
            slopes = load_part(line + place, count - place, 0)
            store(tops + place, maximum(load(tops + place), slopes))
    for place from 0 <= place < count by LANES:
        store(tops + place, keep(load(tops + place) > splat(-INFINITY), load(tops + place)))


cdef void score_unpacked(
    const Recipe* recipe, const double* rows, Py_ssize_t row_step, Tile* tile
) noexcept nogil:
    cdef double[STRETCH] tops
    cdef Py_ssize_t first, count, k, row, place
    cdef const double* line
    cdef vec cells, slopes, top, total
    for first from 0 <= first < recipe.n_columns by STRETCH:
        count = min(<Py_ssize_t>STRETCH, recipe.n_columns - first)
        find_largest(recipe, first, count, tops)
        for k in range(recipe.n_components):
            line = line_of(recipe.slopes, k) + first
            for row in range(tile.n_rows):
                total = splat(0.0)
                for place from 0 <= place < count by LANES:
                    cells = load_part(rows + row * row_step + first + place, count - place, 0)
                    slopes, top = load_part(line + place, count - place, 0), load(&tops[place])
                    total = total + drop(
                        (cells == splat(0.0)) | (slopes == top), cells * (slopes - top)
                    )
                tile.scores[k * STEP + row] += sum_lanes(total)
