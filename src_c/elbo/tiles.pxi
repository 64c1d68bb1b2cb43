# A tile of rows against two vectors of draws: the products with X on the way in and out.

cdef struct Rows:
    Py_ssize_t n_rows
    Py_ssize_t n_columns
    const double* X
    const double* y
    const double* offset        # this and the rest may be NULL
    const double* weight
    const double* trials
    const double* log_constant


cdef const double* optional_doubles(object array, Py_ssize_t size) except? NULL:
    if array is None:
        return NULL
    return read_doubles(array, size)


cdef Rows read_rows(tuple arrays) except *:
    cdef Rows rows
    X, y, offset, weight, trials, log_constant = arrays
    rows.n_rows, rows.n_columns = X.shape
    rows.X = read_doubles(X, rows.n_rows * rows.n_columns)
    rows.y = read_doubles(y, rows.n_rows)
    rows.offset = optional_doubles(offset, rows.n_rows)
    rows.weight = optional_doubles(weight, rows.n_rows)
    rows.trials = optional_doubles(trials, rows.n_rows)
    rows.log_constant = optional_doubles(log_constant, rows.n_rows)
    return rows


cdef const Py_ssize_t* read_groups(object array, Py_ssize_t size, Py_ssize_t n_groups) except NULL:
    cdef const Py_ssize_t* group = read_indices(array, size)
    cdef Py_ssize_t i
    for i in range(size):
        if not 0 <= group[i] < n_groups:
            raise ValueError("a kernel was given a group that has no effect")
    return group


cdef Py_ssize_t read_tile(const Rows* rows, Py_ssize_t start, Observation* tile) noexcept nogil:
    """Gather the rows from `start`, and return how many there are."""
    cdef Py_ssize_t i, size = min(<Py_ssize_t>TILE, rows.n_rows - start)
    for i in range(size):
        tile[i].y = rows.y[start + i]
        tile[i].offset = rows.offset[start + i] if rows.offset else 0.0
        tile[i].weight = rows.weight[start + i] if rows.weight else 1.0
        tile[i].trials = rows.trials[start + i] if rows.trials else 1.0
        tile[i].log_constant = rows.log_constant[start + i] if rows.log_constant else 0.0
    return size


cdef inline Py_ssize_t panel_position(Py_ssize_t draw, Py_ssize_t n_columns) noexcept nogil:
    return draw // PANEL * (n_columns + 2) * PANEL + draw % PANEL


cdef inline double dot(const double* a, const double* b, Py_ssize_t size) noexcept nogil:
    cdef vec lanes = splat(0.0), product
    cdef Py_ssize_t j = 0, k
    while j + 4 * LANES <= size:  # Four products join the total at once, to shorten its chain.
        product = load(a + j) * load(b + j)
        for k in range(1, 4):
            product = fma(load(a + j + k * LANES), load(b + j + k * LANES), product)
        lanes = lanes + product
        j += 4 * LANES
    while j + LANES <= size:
        lanes = fma(load(a + j), load(b + j), lanes)
        j += LANES
    cdef double rest = 0.0
    while j < size:
        rest += a[j] * b[j]
        j += 1
    return sum_lanes(lanes) + rest


cdef inline void predict_rows(
    int height, int n_halves, const double* X, Py_ssize_t n_columns, const Observation* tile,
    const double* draws, vec* predictors,
) noexcept nogil:
    cdef vec total[16]
    cdef vec low, high, x
    cdef Py_ssize_t i, j
    for i in range(height):
        total[2 * i] = load(draws) + splat(tile[i].offset)
        total[2 * i + 1] = load(draws + LANES) + splat(tile[i].offset)
    for j in range(n_columns):
        prefetch(X + TILE * n_columns + j * height)  # The same rows of the next tile.
        low = load(draws + (j + 1) * PANEL)
        high = load(draws + (j + 1) * PANEL + LANES)
        for i in range(height):
            x = in_register(splat(X[i * n_columns + j]))
            total[2 * i] = fma(x, low, total[2 * i])
            if n_halves == 2:
                total[2 * i + 1] = fma(x, high, total[2 * i + 1])
    for i in range(height):
        predictors[2 * i] = total[2 * i]
        predictors[2 * i + 1] = total[2 * i + 1] if n_halves == 2 else splat(0.0)


cdef void predict_tile(
    Py_ssize_t n_halves, const double* X, Py_ssize_t size, Py_ssize_t n_columns,
    const Observation* tile, const double* draws, vec* predictors,
) noexcept nogil:
    """predictors[2 i + half] = offset + intercept + row i times the coefficients."""
    cdef Py_ssize_t i = 0
    while n_halves == 1 and i + 8 <= size:
        predict_rows(8, 1, X + i * n_columns, n_columns, tile + i, draws, predictors + 2 * i)
        i += 8
    while i + 6 <= size:
        predict_rows(6, 2, X + i * n_columns, n_columns, tile + i, draws, predictors + 2 * i)
        i += 6
    while i < size:
        predict_rows(1, 2, X + i * n_columns, n_columns, tile + i, draws, predictors + 2 * i)
        i += 1


cdef inline void accumulate_columns(
    int width, const double* X, Py_ssize_t size, Py_ssize_t n_columns, const vec* scores,
    double* gradient, int n_halves,
) noexcept nogil:
    cdef vec total[16]
    cdef vec x
    cdef Py_ssize_t i, j
    for j in range(2 * width):
        total[j] = splat(0.0)
    for i in range(size):
        for j in range(width):
            x = in_register(splat(X[i * n_columns + j]))
            total[2 * j] = fma(x, scores[2 * i], total[2 * j])
            if n_halves == 2:
                total[2 * j + 1] = fma(x, scores[2 * i + 1], total[2 * j + 1])
    for j in range(width):
        add_to(gradient + j * PANEL, total[2 * j])
        if n_halves == 2:
            add_to(gradient + j * PANEL + LANES, total[2 * j + 1])


cdef void accumulate_tile(
    Py_ssize_t n_halves, const double* X, Py_ssize_t size, Py_ssize_t n_columns, const vec* scores,
    double* gradient,
) noexcept nogil:
    """Add the transpose of X times the scores to the coefficients' gradient."""
    cdef Py_ssize_t j = 0
    gradient += PANEL
    while n_halves == 1 and j + 8 <= n_columns:
        accumulate_columns(8, X + j, size, n_columns, scores, gradient + j * PANEL, 1)
        j += 8
    while j + 5 <= n_columns:
        accumulate_columns(5, X + j, size, n_columns, scores, gradient + j * PANEL, 2)
        j += 5
    if j + 3 <= n_columns:
        accumulate_columns(3, X + j, size, n_columns, scores, gradient + j * PANEL, 2)
        j += 3
    if j + 2 == n_columns:
        accumulate_columns(2, X + j, size, n_columns, scores, gradient + j * PANEL, 2)
    elif j + 1 == n_columns:
        accumulate_columns(1, X + j, size, n_columns, scores, gradient + j * PANEL, 2)


cdef void fold_scores(
    vec* scores, const vec* mirrored, Py_ssize_t size, Py_ssize_t n_pairs, vec* totals
) noexcept nogil:
    """Add each row's scores to its total, and leave their differences from the mirrored ones."""
    cdef double lanes[PANEL]
    cdef Py_ssize_t i
    for i in range(PANEL):
        lanes[i] = i
    cdef mask low = load(lanes) < splat(n_pairs), high = load(lanes + LANES) < splat(n_pairs)
    for i in range(size):
        totals[i] = totals[i] + (
            keep(low, scores[2 * i] + mirrored[2 * i])
            + keep(high, scores[2 * i + 1] + mirrored[2 * i + 1])
        )
        scores[2 * i] = scores[2 * i] - mirrored[2 * i]
        scores[2 * i + 1] = scores[2 * i + 1] - mirrored[2 * i + 1]


cdef void accumulate_totals(
    const double* X, Py_ssize_t size, Py_ssize_t n_columns, const vec* totals, double* gradient
) noexcept nogil:
    """Add the transpose of X times each row's total score. Here columns are in lanes."""
    cdef double scores[TILE + 3]
    cdef const double* rows[4]
    cdef Py_ssize_t group, i, j, k
    for i in range(size + 3):
        scores[i] = sum_lanes(totals[i]) if i < size else 0.0
    for group in range((size + 3) // 4):
        i = 4 * group
        for k in range(4):
            rows[k] = X + min(i + k, size - 1) * n_columns
        for j in range(n_columns):
            gradient[j] += (
                (scores[i] * rows[0][j] + scores[i + 1] * rows[1][j])
                + (scores[i + 2] * rows[2][j] + scores[i + 3] * rows[3][j])
            )
