# Scoring: U'(x - mean) on a tile, with rows in the lanes. Only the triangle is multiplied.

cdef enum:
    BAND = 6            # whitened columns held at once, for two vectors of rows
    FEW_COLUMNS = 4     # up to here, all that a component needs stays in registers


cdef struct Ahead:
    Upcoming upcoming
    Py_ssize_t n_lines      # to fetch beside each two vectors of rows


cdef inline Py_ssize_t first_band(Py_ssize_t n_columns) noexcept nogil:
    """The short band comes first, where it has no rectangle above its triangle."""
    return (n_columns - 1) % BAND + 1


cdef void lay_out_bands(const double* factor, Py_ssize_t size, double* table) noexcept nogil:
    """Copy a factor's triangle in the order in which `whiten_band` reads it."""
    cdef Py_ssize_t first = 0, stop = first_band(size), i, j
    while first < size:
        for i in range(stop):
            for j in range(max(i, first), stop):
                table[0] = factor[i * size + j]
                table += 1
        first, stop = stop, stop + BAND


cdef inline const double* whiten_band(
    const double* lines, const double* mean, const double* table, Py_ssize_t first,
    double* whitened, vec* squares, Py_ssize_t width,
) noexcept nogil:
    cdef vec[BAND] left_sums, right_sums
    cdef vec left, right, coefficient
    cdef Py_ssize_t i, j
    for j in range(width):
        left_sums[j] = splat(0.0)
        right_sums[j] = splat(0.0)
    for i in range(first):
        coefficient = splat(mean[i])
        left, right = load(lines) - coefficient, load(lines + LANES) - coefficient
        for j in range(width):
            coefficient = splat(table[j])
            left_sums[j] = fma(left, coefficient, left_sums[j])
            right_sums[j] = fma(right, coefficient, right_sums[j])
        table += width
        lines += STEP
    for i in range(width):
        coefficient = splat(mean[first + i])
        left = load(lines + i * STEP) - coefficient
        right = load(lines + i * STEP + LANES) - coefficient
        for j in range(width):
            if j >= i:
                coefficient = splat(table[0])
                left_sums[j] = fma(left, coefficient, left_sums[j])
                right_sums[j] = fma(right, coefficient, right_sums[j])
                table += 1
    if whitened != NULL:
        for j in range(width):
            store(whitened + (first + j) * STEP, left_sums[j])
            store(whitened + (first + j) * STEP + LANES, right_sums[j])
        return table
    left, right = left_sums[0] * left_sums[0], right_sums[0] * right_sums[0]
    for j in range(1, width):
        left = fma(left_sums[j], left_sums[j], left)
        right = fma(right_sums[j], right_sums[j], right)
    squares[0], squares[1] = squares[0] + left, squares[1] + right
    return table


cdef inline void add_log_density(double* scores, vec squares, double peak) noexcept nogil:
    store(scores, load(scores) + fnma(splat(0.5), squares, splat(peak)))


cdef inline void whiten_rows(
    const double* lines, Py_ssize_t n_columns, Py_ssize_t n_padded, const double* mean,
    const double* table, double peak, double* scores, double* whitened, Ahead* ahead,
    Py_ssize_t head,
) noexcept nogil:
    cdef vec[2] squares
    cdef const double* band
    cdef double* kept
    cdef Py_ssize_t row, first
    for row from 0 <= row < n_padded by 2 * LANES:
        if ahead != NULL:
            fetch_upcoming(&ahead.upcoming, ahead.n_lines)
        squares[0], squares[1] = splat(0.0), splat(0.0)
        kept = whitened if whitened == NULL else whitened + row
        band = whiten_band(lines + row, mean, table, 0, kept, squares, head)
        for first from head <= first < n_columns by BAND:
            band = whiten_band(lines + row, mean, band, first, kept, squares, BAND)
        if whitened == NULL:
            add_log_density(scores + row, squares[0], peak)
            add_log_density(scores + row + LANES, squares[1], peak)


cdef inline void score_few_columns(
    const double* lines, Py_ssize_t n_padded, const double* mean, const double* table,
    double peak, double* scores, Py_ssize_t n_columns,
) noexcept nogil:
    cdef vec[FEW_COLUMNS] centres, deviations
    cdef vec[FEW_COLUMNS * FEW_COLUMNS] factor
    cdef vec score, whitened, top = splat(peak)
    cdef Py_ssize_t row, i, j
    for i in range(n_columns):
        centres[i] = splat(mean[i])
        for j in range(i, n_columns):
            factor[i * n_columns + j] = splat(table[0] * sqrt(0.5))
            table += 1
    for row from 0 <= row < n_padded by LANES:
        score = load(scores + row) + top
        for j in range(n_columns):
            deviations[j] = load(lines + j * STEP + row) - centres[j]
            whitened = deviations[0] * factor[j]
            for i in range(1, n_columns):
                if i <= j:
                    whitened = fma(deviations[i], factor[i * n_columns + j], whitened)
            score = fnma(whitened, whitened, score)
        store(scores + row, score)


cdef void whiten(
    const double* lines, Py_ssize_t n_columns, Py_ssize_t n_padded, const double* mean,
    const double* table, double peak, double* scores, double* whitened, Ahead* ahead,
) noexcept nogil:
    """Write z = U'(x - mean) to `whitened` or, if that is NULL, add peak - z'z / 2 to `scores`."""
    cdef Py_ssize_t head = first_band(n_columns)
    if n_columns == 1 and whitened == NULL:
        score_few_columns(lines, n_padded, mean, table, peak, scores, 1)
    elif n_columns == 2 and whitened == NULL:
        score_few_columns(lines, n_padded, mean, table, peak, scores, 2)
    elif n_columns == 3 and whitened == NULL:
        score_few_columns(lines, n_padded, mean, table, peak, scores, 3)
    elif head == 1:
        whiten_rows(lines, n_columns, n_padded, mean, table, peak, scores, whitened, ahead, 1)
    elif head == 2:
        whiten_rows(lines, n_columns, n_padded, mean, table, peak, scores, whitened, ahead, 2)
    elif head == 3:
        whiten_rows(lines, n_columns, n_padded, mean, table, peak, scores, whitened, ahead, 3)
    elif head == 4:
        whiten_rows(lines, n_columns, n_padded, mean, table, peak, scores, whitened, ahead, 4)
    elif head == 5:
        whiten_rows(lines, n_columns, n_padded, mean, table, peak, scores, whitened, ahead, 5)
    else:
        whiten_rows(lines, n_columns, n_padded, mean, table, peak, scores, whitened, ahead, 6)


cdef inline void square_distances(
    const double* lines, Py_ssize_t n_columns, const double* centres, Py_ssize_t centre_step,
    vec* squares, bint skip_gaps, Py_ssize_t n_centres,
) noexcept nogil:
    """squares[2 k], squares[2 k + 1]: from two vectors of rows to centre k."""
    cdef vec left, right, centre, left_gap, right_gap
    cdef Py_ssize_t j, k
    for k in range(2 * n_centres):
        squares[k] = splat(0.0)
    for j in range(n_columns):
        left, right = load(lines + j * STEP), load(lines + j * STEP + LANES)
        for k in range(n_centres):
            centre = splat(centres[k * centre_step + j])
            left_gap, right_gap = left - centre, right - centre
            if skip_gaps:
                left_gap = keep(absolute(left) <= splat(CELL_LIMIT), left_gap)
                right_gap = keep(absolute(right) <= splat(CELL_LIMIT), right_gap)
            squares[2 * k] = fma(left_gap, left_gap, squares[2 * k])
            squares[2 * k + 1] = fma(right_gap, right_gap, squares[2 * k + 1])


cdef void score_whitened(
    const double* whitened, Py_ssize_t n_columns, const double* centres, Py_ssize_t centre_step,
    double peak, Tile* tile,
) noexcept nogil:
    """Score whitened rows against whitened means, of which there are a multiple of 4."""
    cdef vec[8] squares
    cdef Py_ssize_t row, first, k
    cdef double* scores
    for row from 0 <= row < tile.n_padded by 2 * LANES:
        for first in range(0, tile.n_components, 4):
            square_distances(
                whitened + row, n_columns, centres + first * centre_step, centre_step, squares,
                False, 4,
            )
            for k in range(4):
                if first + k < tile.n_components:
                    scores = tile.scores + (first + k) * STEP + row
                    add_log_density(scores, squares[2 * k], peak)
                    add_log_density(scores + LANES, squares[2 * k + 1], peak)
