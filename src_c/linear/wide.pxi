# The two matrix products on wide rows, with columns in the lanes, so that no cell is transposed.

cdef enum:
    WIDE = 65               # columns, from which this pays
    DOT_WIDTH = 3           # components, multiplied at once by a vector's worth of rows
    DOT_STRETCH = 256       # columns of those rows that stay in the first cache


cdef struct WideTile:
    # It starts the scratch that wide rows add.
    const double* rows      # or NULL, if this tile goes by panels
    Py_ssize_t row_step


cdef void lay_out_by_component(
    const double* table, Py_ssize_t step, Py_ssize_t n_columns, Py_ssize_t n_components,
    double* lines,
) noexcept nogil:
    """A line's last vector is for the last columns, with 0 for those that it takes again."""
    cdef Py_ssize_t length = whole_vectors(n_columns), shift = length - n_columns, _, place
    transpose(table, step, n_columns, n_components, lines, length)
    for _ in range(n_components):
        for place in range(length - 1, length - LANES - 1, -1):
            lines[place] = lines[place - shift] if place - shift >= length - LANES else 0
        lines += length


cdef inline void dot_block(
    const double** rows, Py_ssize_t n_columns, Py_ssize_t first, const double* lines,
    double* scores, Upcoming* upcoming, Py_ssize_t pace, Py_ssize_t width,
) noexcept nogil:
    cdef vec[DOT_WIDTH][8] sums
    cdef vec[DOT_WIDTH] slopes
    cdef vec cells
    cdef Upcoming ahead = upcoming[0]
    cdef Py_ssize_t length = whole_vectors(n_columns), place, row, k
    for k in range(width):
        for row in range(LANES):
            sums[k][row] = splat(0.0)
    for place from first <= place < min(first + DOT_STRETCH, length) by LANES:
        fetch_upcoming(&ahead, pace)
        for k in range(width):
            slopes[k] = in_register(load(lines + k * length + place))
        for row in range(LANES):
            cells = in_register(load(rows[row] + min(place, n_columns - LANES)))
            for k in range(width):
                sums[k][row] = fma(cells, slopes[k], sums[k][row])
    for k in range(width):
        store(scores + k * STEP, load(scores + k * STEP) + sums_of_each(sums[k]))
    upcoming[0] = ahead


cdef void score_wide(WideTile wide, Dense source, const double* lines, Tile* tile) noexcept nogil:
    """scores[k, row] += rows[row] . lines[k]."""
    cdef const double* rows[8]
    cdef Py_ssize_t n_columns = source.n_columns, length = whole_vectors(n_columns)
    cdef Py_ssize_t row, lane, first, k, width, pace
    cdef Py_ssize_t n_steps = length // LANES * ((tile.n_components + DOT_WIDTH - 1) // DOT_WIDTH)
    cdef const double* slopes
    cdef double* scores
    cdef Upcoming upcoming
    for row from 0 <= row < tile.n_rows by LANES:
        for lane in range(LANES):
            rows[lane] = wide.rows + min(row + lane, tile.n_rows - 1) * wide.row_step
        upcoming = rows_from(source, tile.first_row + row + LANES, LANES)
        pace = lines_each(upcoming, n_steps)
        for first from 0 <= first < length by DOT_STRETCH:
            for k from 0 <= k < tile.n_components by DOT_WIDTH:
                slopes = lines + k * length
                width, scores = tile.n_components - k, tile.scores + k * STEP + row
                if width == 1:
                    dot_block(rows, n_columns, first, slopes, scores, &upcoming, pace, 1)
                elif width == 2:
                    dot_block(rows, n_columns, first, slopes, scores, &upcoming, pace, 2)
                else:
                    dot_block(rows, n_columns, first, slopes, scores, &upcoming, pace, 3)


cdef void sum_wide(
    WideTile wide, Dense source, const Tile* tile, double* table, double* by_row
) noexcept nogil:
    """table[j, k] += sum over rows of rows[row, j] * scores[k, row].

    This is `score_lines` with rows and columns exchanged, on a tile's worth of columns at a time.
    """
    cdef Py_ssize_t step = whole_vectors(tile.n_components), first, start, count
    cdef Tile sums = tile[0]
    sums.scores = by_row + TILE * step
    transpose(tile.scores, STEP, step, tile.n_rows, by_row, step)
    first = 0
    while first < source.n_columns:
        count = min(<Py_ssize_t>TILE, source.n_columns - first)
        count -= count % (2 * LANES) if count > 2 * LANES else 0
        sums.n_padded = max(count, 2 * LANES)
        start = first + count - sums.n_padded       # The last few columns take some again.
        transpose(table + start * step, step, sums.n_padded, step, sums.scores, STEP)
        score_lines(
            wide.rows + start, wide.row_step, tile.n_rows, by_row, step, &sums,
            next_half(source, tile, first, count, False),
        )
        transpose(sums.scores + first - start, STEP, step, count, table + first * step, step)
        first += count
