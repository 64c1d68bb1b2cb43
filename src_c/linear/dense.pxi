# The two matrix products on a dense tile, blocked in registers, with rows in the lanes.
# `lines` holds a column every STEP doubles. Tables hold a column's components every `step`.

cdef extern from *:
    enum:
        SCORE_WIDTH "(simd::LANES == 8 ? 12 : 6)"   # components scored at once, on two vectors
        SUM_HEIGHT "3"                              # columns, and
        SUM_WIDTH "(simd::LANES == 8 ? 8 : 4)"      # components, summed at once


cdef enum:
    MOST_FETCHED = 600_000      # bytes; more would push this tile out of the second cache


cdef inline Upcoming rows_from(Dense source, Py_ssize_t first, Py_ssize_t count) noexcept nogil:
    cdef const char* start = source.packed_row(first)
    cdef const char* end = source.packed_row(first + count)
    if end <= start:
        return Upcoming(NULL, NULL)
    return Upcoming(start, start + min(end - start, <Py_ssize_t>MOST_FETCHED))


cdef inline Upcoming next_half(
    Dense source, const Tile* tile, Py_ssize_t first, Py_ssize_t count, bint second
) noexcept nogil:
    """A panel's share in half of the next tile. Each product fetches one half, evenly."""
    cdef Upcoming rows = rows_from(source, tile.first_row + TILE, TILE)
    cdef Py_ssize_t each = (rows.end - rows.next) // (2 * source.n_columns)
    cdef const char* start = rows.next + (second * source.n_columns + first) * each
    return Upcoming(start, start + count * each)


cdef inline Py_ssize_t lines_each(Upcoming upcoming, Py_ssize_t n_steps) noexcept nogil:
    return min((upcoming.end - upcoming.next) // (64 * n_steps) + 1, 64)


cdef struct Lines:
    const double* first
    Py_ssize_t step, count, length


cdef inline void score_block(
    Lines cells, const double* table, Py_ssize_t step, double* scores, Upcoming* upcoming,
    Py_ssize_t pace, Py_ssize_t width,
) noexcept nogil:
    cdef vec[SCORE_WIDTH] left_sums, right_sums
    cdef vec left, right, coefficient
    cdef Py_ssize_t row, column, k
    for row from 0 <= row < cells.length by 2 * LANES:
        fetch_upcoming(upcoming, pace)
        for k in range(width):
            left_sums[k] = load(scores + k * STEP + row)
            right_sums[k] = load(scores + k * STEP + row + LANES)
        for column in range(cells.count):
            left = in_register(load(cells.first + column * cells.step + row))
            right = in_register(load(cells.first + column * cells.step + row + LANES))
            for k in range(width):
                coefficient = splat(table[column * step + k])
                left_sums[k] = fma(left, coefficient, left_sums[k])
                right_sums[k] = fma(right, coefficient, right_sums[k])
        for k in range(width):
            store(scores + k * STEP + row, left_sums[k])
            store(scores + k * STEP + row + LANES, right_sums[k])


cdef void score_lines(
    const double* lines, Py_ssize_t line_step, Py_ssize_t n_lines, const double* table,
    Py_ssize_t step, Tile* tile, Upcoming upcoming,
) noexcept nogil:
    """scores[k, row] += sum over j of table[j, k] * lines[j, row]."""
    cdef Lines cells = Lines(lines, line_step, n_lines, tile.n_padded)
    cdef Py_ssize_t first = 0, width
    cdef Py_ssize_t n_blocks = (tile.n_components + SCORE_WIDTH - 1) // SCORE_WIDTH
    cdef Py_ssize_t pace = lines_each(upcoming, n_blocks * tile.n_padded // (2 * LANES))
    cdef double* scores
    cdef const double* slopes
    while first < tile.n_components:
        width = even_share(tile.n_components - first, SCORE_WIDTH)
        width += width % 2 if width > 6 else 0      # After the last come lines of zeros.
        scores, slopes = tile.scores + first * STEP, table + first
        if width == 1:
            score_block(cells, slopes, step, scores, &upcoming, pace, 1)
        elif width == 2:
            score_block(cells, slopes, step, scores, &upcoming, pace, 2)
        elif width == 3:
            score_block(cells, slopes, step, scores, &upcoming, pace, 3)
        elif width == 4:
            score_block(cells, slopes, step, scores, &upcoming, pace, 4)
        elif width == 5:
            score_block(cells, slopes, step, scores, &upcoming, pace, 5)
        elif width == 6 or SCORE_WIDTH == 6:
            score_block(cells, slopes, step, scores, &upcoming, pace, 6)
        elif width == 8:
            score_block(cells, slopes, step, scores, &upcoming, pace, 8)
        elif width == 10:
            score_block(cells, slopes, step, scores, &upcoming, pace, 10)
        else:
            score_block(cells, slopes, step, scores, &upcoming, pace, 12)
        first += width


cdef inline void sum_block(
    const double* lines, const double* shares, Py_ssize_t n_padded, double* table,
    Py_ssize_t step, Py_ssize_t height, Py_ssize_t width,
) noexcept nogil:
    cdef vec[SUM_HEIGHT][SUM_WIDTH] sums
    cdef vec[SUM_HEIGHT] cells
    cdef vec share
    cdef Py_ssize_t row, j, k
    for j in range(height):
        for k in range(SUM_WIDTH):
            sums[j][k] = splat(0.0)
    for row from 0 <= row < n_padded by LANES:
        for j in range(height):
            cells[j] = in_register(load(lines + j * STEP + row))
        for k in range(width):
            share = in_register(load(shares + k * STEP + row))
            for j in range(height):
                sums[j][k] = fma(cells[j], share, sums[j][k])
    for j in range(height):
        if width <= 2:
            for k in range(width):
                table[j * step + k] += sum_lanes(sums[j][k])
        else:
            for k from 0 <= k < width by LANES:
                store(table + j * step + k, load(table + j * step + k) + sums_of_each(&sums[j][k]))


cdef inline void sum_columns(
    const double* lines, const Tile* tile, double* table, Py_ssize_t step, Upcoming* upcoming,
    Py_ssize_t pace, Py_ssize_t height,
) noexcept nogil:
    cdef Py_ssize_t first = 0, width, n_padded = tile.n_padded
    cdef const double* shares
    while first < tile.n_components:
        width = min(tile.n_components - first, <Py_ssize_t>SUM_WIDTH)
        shares = tile.scores + first * STEP
        fetch_upcoming(upcoming, pace)
        if width == 1:
            sum_block(lines, shares, n_padded, table + first, step, height, 1)
        elif width == 2:
            sum_block(lines, shares, n_padded, table + first, step, height, 2)
        elif width == 3:
            sum_block(lines, shares, n_padded, table + first, step, height, 3)
        elif width == 4 or SUM_WIDTH == 4:
            sum_block(lines, shares, n_padded, table + first, step, height, 4)
        elif width == 5:
            sum_block(lines, shares, n_padded, table + first, step, height, 5)
        elif width == 6:
            sum_block(lines, shares, n_padded, table + first, step, height, 6)
        else:       # A tile has a line of zeros after a seventh component.
            sum_block(lines, shares, n_padded, table + first, step, height, 8)
        first += width


cdef void sum_lines(
    const double* lines, Py_ssize_t n_columns, const Tile* tile, double* table, Py_ssize_t step,
    Upcoming upcoming,
) noexcept nogil:
    """table[j, k] += sum over rows of lines[j, row] * scores[k, row]."""
    cdef Py_ssize_t first = 0, height
    cdef Py_ssize_t n_blocks = (tile.n_components + SUM_WIDTH - 1) // SUM_WIDTH
    cdef Py_ssize_t pace = lines_each(upcoming, n_blocks * max(n_columns // SUM_HEIGHT, 1))
    while first < n_columns:
        height = min(<Py_ssize_t>SUM_HEIGHT, n_columns - first)
        if height == 1:
            sum_columns(lines + first * STEP, tile, table + first * step, step, &upcoming, pace, 1)
        elif height == 2:
            sum_columns(lines + first * STEP, tile, table + first * step, step, &upcoming, pace, 2)
        else:
            sum_columns(lines + first * STEP, tile, table + first * step, step, &upcoming, pace, 3)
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
