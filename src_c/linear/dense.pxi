# The two matrix products on a dense tile, blocked in registers, with rows in the lanes.
# `lines` holds a column every STEP doubles. Tables hold a column's components every `step`.

cdef enum:
    SCORE_WIDTH = 6         # components scored at once, on two vectors of rows
    SUM_WIDTH = 4           # components, and
    SUM_HEIGHT = 3          # columns, summed at once


cdef inline void score_block(
    const double* lines, Py_ssize_t n_columns, Py_ssize_t n_padded, const double* table,
    Py_ssize_t step, double* scores, Py_ssize_t width,
) noexcept nogil:
    cdef vec[SCORE_WIDTH] left_sums, right_sums
    cdef vec left, right, coefficient
    cdef Py_ssize_t row, column, k
    for row from 0 <= row < n_padded by 2 * LANES:
        for k in range(width):
            left_sums[k] = load(scores + k * STEP + row)
            right_sums[k] = load(scores + k * STEP + row + LANES)
        for column in range(n_columns):
            left = load(lines + column * STEP + row)
            right = load(lines + column * STEP + row + LANES)
            for k in range(width):
                coefficient = splat(table[column * step + k])
                left_sums[k] = fma(left, coefficient, left_sums[k])
                right_sums[k] = fma(right, coefficient, right_sums[k])
        for k in range(width):
            store(scores + k * STEP + row, left_sums[k])
            store(scores + k * STEP + row + LANES, right_sums[k])


cdef void score_lines(
    const double* lines, Py_ssize_t n_columns, const double* table, Py_ssize_t step, Tile* tile
) noexcept nogil:
    """scores[k, row] += sum over j of table[j, k] * lines[j, row]."""
    cdef Py_ssize_t first = 0, width, n_padded = tile.n_padded
    cdef double* scores
    while first < tile.n_components:
        width = even_share(tile.n_components - first, SCORE_WIDTH)
        scores = tile.scores + first * STEP
        if width == 1:
            score_block(lines, n_columns, n_padded, table + first, step, scores, 1)
        elif width == 2:
            score_block(lines, n_columns, n_padded, table + first, step, scores, 2)
        elif width == 3:
            score_block(lines, n_columns, n_padded, table + first, step, scores, 3)
        elif width == 4:
            score_block(lines, n_columns, n_padded, table + first, step, scores, 4)
        elif width == 5:
            score_block(lines, n_columns, n_padded, table + first, step, scores, 5)
        else:
            score_block(lines, n_columns, n_padded, table + first, step, scores, 6)
        first += width


cdef inline void sum_block(
    const double* lines, const double* shares, Py_ssize_t n_padded, double* table,
    Py_ssize_t step, Upcoming* upcoming, Py_ssize_t height, Py_ssize_t width,
) noexcept nogil:
    cdef vec[SUM_HEIGHT * SUM_WIDTH] sums
    cdef vec[SUM_HEIGHT] cells
    cdef vec share
    cdef Py_ssize_t row, j, k
    cdef Upcoming ahead = upcoming[0]
    for k in range(height * width):
        sums[k] = splat(0.0)
    for row from 0 <= row < n_padded by LANES:
        fetch_upcoming(&ahead, 1)
        for j in range(height):
            cells[j] = load(lines + j * STEP + row)
        for k in range(width):
            share = load(shares + k * STEP + row)
            for j in range(height):
                sums[j * width + k] = fma(cells[j], share, sums[j * width + k])
    for j in range(height):
        for k in range(width):
            table[j * step + k] += sum_lanes(sums[j * width + k])
    upcoming[0] = ahead


cdef inline void sum_columns(
    const double* lines, const Tile* tile, double* table, Py_ssize_t step, Upcoming* upcoming,
    Py_ssize_t height,
) noexcept nogil:
    cdef Py_ssize_t first = 0, width, n_padded = tile.n_padded
    cdef const double* shares
    while first < tile.n_components:
        width = even_share(tile.n_components - first, SUM_WIDTH)
        shares = tile.scores + first * STEP
        if width == 1:
            sum_block(lines, shares, n_padded, table + first, step, upcoming, height, 1)
        elif width == 2:
            sum_block(lines, shares, n_padded, table + first, step, upcoming, height, 2)
        elif width == 3:
            sum_block(lines, shares, n_padded, table + first, step, upcoming, height, 3)
        else:
            sum_block(lines, shares, n_padded, table + first, step, upcoming, height, 4)
        first += width


cdef void sum_lines(
    const double* lines, Py_ssize_t n_columns, const Tile* tile, double* table, Py_ssize_t step,
    Upcoming* upcoming,
) noexcept nogil:
    """table[j, k] += sum over rows of lines[j, row] * scores[k, row]."""
    cdef Py_ssize_t first = 0, height
    while first < n_columns:
        height = min(<Py_ssize_t>SUM_HEIGHT, n_columns - first)
        if height == 1:
            sum_columns(lines + first * STEP, tile, table + first * step, step, upcoming, 1)
        elif height == 2:
            sum_columns(lines + first * STEP, tile, table + first * step, step, upcoming, 2)
        else:
            sum_columns(lines + first * STEP, tile, table + first * step, step, upcoming, 3)
        first += height


cdef inline void assign_row(
    const double* cells, const Tile* tile, Py_ssize_t row, double* sums, Py_ssize_t n_columns
) noexcept nogil:
    """Add a row, by its weight, to its component's line of the (components, columns) sums."""
    cdef double weight = tile.weights[row]
    cdef Py_ssize_t column
    if tile.assignments[row] >= 0:
        sums += tile.assignments[row] * n_columns
        for column in range(n_columns):
            sums[column] += weight * cells[column]
