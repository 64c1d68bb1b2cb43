# A regression's log-likelihood and gradient at every draw, in one pass over the rows.

cdef struct Draws:
    Py_ssize_t count        # of draws, or of mirrored pairs. The lanes beyond are padding
    const double* panels
    const double* centre    # NULL unless the panels come in mirrored pairs
    double* values
    double* gradient
    double* total_gradient


cdef inline void score_tile(
    int family, bint with_gradient, const Observation* tile, Py_ssize_t size, Py_ssize_t n_halves,
    vec* predictors, const double* log_scales, double* values, double* intercept_scores,
    double* scale_scores,
) noexcept nogil:
    """Add the tile's log-likelihood to `values`, and turn its predictors into scores."""
    cdef vec powers[TILE]
    cdef vec log_scale, inverse, value, score, scale_score
    cdef Terms terms
    cdef Py_ssize_t half, i
    for half in range(n_halves):
        log_scale = load(log_scales + half * LANES)
        inverse = inverse_scale(family, log_scale)
        value = score = scale_score = splat(0.0)
        for i in range(size):
            powers[i] = exponent(family, predictors[2 * i + half], log_scale)
        for i in range(size):
            row_terms(
                family, tile + i, predictors[2 * i + half], powers[i], log_scale, inverse, &terms
            )
            value = value + terms.log_likelihood
            if with_gradient:
                predictors[2 * i + half] = terms.score
                score = score + terms.score
                scale_score = scale_score + terms.scale_score
        add_to(values + half * LANES, value)
        add_to(intercept_scores + half * LANES, score)
        add_to(scale_scores + half * LANES, scale_score)


cdef inline void score_bernoulli_tile(
    bint with_gradient, const Observation* tile, Py_ssize_t size, Py_ssize_t n_halves,
    vec* predictors, double* values, double* intercept_scores,
) noexcept nogil:
    """The same for single unweighted trials, where one log of a running product serves the tile."""
    cdef vec powers[TILE]
    cdef vec value, score, product, sign, margin, one_plus, row_score
    cdef Py_ssize_t half, i
    for half in range(n_halves):
        for i in range(size):
            powers[i] = exponent(BINOMIAL, predictors[2 * i + half], splat(0.0))
        value = score = splat(0.0)
        product = splat(1.0)
        for i in range(size):
            # log p(y) = min(margin, 0) - log(1 + exp(-|margin|)), with margin = (2 y - 1) predictor
            sign = splat(2.0 * tile[i].y - 1.0)
            margin = sign * predictors[2 * i + half]
            one_plus = splat(1.0) + powers[i]
            value = value + minimum(margin, splat(0.0))
            product = product * one_plus
            if with_gradient:
                row_score = select(margin > splat(0.0), powers[i], splat(1.0))
                row_score = sign * row_score / one_plus
                predictors[2 * i + half] = row_score
                score = score + row_score
        # xsimd's log does not keep NaN on every instruction set; the difference does.
        add_to(values + half * LANES, value - vector_log(product) + (product - product))
        add_to(intercept_scores + half * LANES, score)


cdef inline void sum_rows(
    int family, bint with_gradient, const Rows* rows, const Draws* draws
) noexcept nogil:
    cdef Observation tile[TILE]
    cdef vec predictors[2][2 * TILE]
    cdef vec row_scores[TILE]
    cdef double doubled[TILE]
    cdef Py_ssize_t n_columns = rows.n_columns, scale_row = (rows.n_columns + 1) * PANEL
    cdef Py_ssize_t n_sides = 2 if draws.centre else 1
    cdef Py_ssize_t start = 0, size, lane, n_halves, first, draw, at, side, i
    cdef const double* X
    cdef bint bernoulli = not rows.trials and not rows.weight
    while start < rows.n_rows:
        size = read_tile(rows, start, tile)
        X = rows.X + start * n_columns
        for i in range(size if draws.centre else 0):
            doubled[i] = dot(X + i * n_columns, draws.centre + 1, n_columns)
            doubled[i] = 2 * (doubled[i] + draws.centre[0] + tile[i].offset)
            row_scores[i] = splat(0.0)
        for lane from 0 <= lane < draws.count by 2 * LANES:
            n_halves = 1 + (draws.count - lane > LANES)
            first = lane + lane // PANEL * PANEL * (n_sides - 1)
            at = panel_position(first, n_columns)
            predict_tile(n_halves, X, size, n_columns, tile, draws.panels + at, predictors[0])
            for i in range(size if draws.centre else 0):
                predictors[1][2 * i] = splat(doubled[i]) - predictors[0][2 * i]
                predictors[1][2 * i + 1] = splat(doubled[i]) - predictors[0][2 * i + 1]
            for side in range(n_sides):
                draw = first + side * PANEL
                at = panel_position(draw, n_columns)
                if family == BINOMIAL and bernoulli:
                    score_bernoulli_tile(
                        with_gradient, tile, size, n_halves, predictors[side], draws.values + draw,
                        draws.gradient + at,
                    )
                else:
                    score_tile(
                        family, with_gradient, tile, size, n_halves, predictors[side],
                        draws.panels + at + scale_row, draws.values + draw, draws.gradient + at,
                        draws.gradient + at + scale_row,
                    )
            if with_gradient:
                if draws.centre:
                    fold_scores(predictors[0], predictors[1], size, draws.count - lane, row_scores)
                at = panel_position(first, n_columns)
                accumulate_tile(n_halves, X, size, n_columns, predictors[0], draws.gradient + at)
        if with_gradient and draws.centre:
            accumulate_totals(X, size, n_columns, row_scores, draws.total_gradient)
        start += size


cdef inline void sum_family(
    int family, bint with_gradient, const Rows* rows, const Draws* draws
) noexcept nogil:
    if with_gradient:
        sum_rows(family, True, rows, draws)
    else:
        sum_rows(family, False, rows, draws)


cdef struct Task:
    int family
    bint with_gradient
    Rows rows
    Draws draws


cdef bint run_task(void* tasks, Py_ssize_t index) noexcept nogil:
    cdef Task task = (<Task*>tasks)[index]
    if task.family == GAUSSIAN:
        sum_family(GAUSSIAN, task.with_gradient, &task.rows, &task.draws)
    elif task.family == BINOMIAL:
        sum_family(BINOMIAL, task.with_gradient, &task.rows, &task.draws)
    elif task.family == POISSON:
        sum_family(POISSON, task.with_gradient, &task.rows, &task.draws)
    else:
        sum_family(NEGATIVE_BINOMIAL, task.with_gradient, &task.rows, &task.draws)
    return True


def regression(
    list blocks, Py_ssize_t n_threads, int family, cnp.ndarray panels, Py_ssize_t n_draws,
    bint with_gradient, centre,
):
    """Return the blocks' log-likelihood at each draw, and its gradient (zeros unless asked for).

    Given a `centre` (intercept and coefficients), each odd panel mirrors the one before in it,
    which halves the products with X. For the coefficients, an even panel then returns its gradient
    less its mirror's, and the third result is their gradient summed over all the draws.
    """
    if not blocks:
        raise ValueError("a kernel was given no blocks")
    cdef Py_ssize_t n_blocks = len(blocks), n_columns = blocks[0][0].shape[1], index, j
    cdef Py_ssize_t n_lanes = len(panels) * PANEL, size = n_lanes * (n_columns + 2)
    cdef Py_ssize_t stride = n_lanes + size + n_columns + PANEL  # Blocks share no cache line.
    if centre is not None and len(panels) % 2:
        raise ValueError("a kernel was given a panel without its mirror")
    result, memory = np.zeros(n_blocks * stride), bytearray(n_blocks * sizeof(Task))
    cdef Task* tasks = <Task*><char*>memory
    cdef double* sums = write_doubles(result, 0)
    cdef Draws draws
    draws.count = min(n_draws, n_lanes) // (1 if centre is None else 2)
    draws.panels = read_doubles(panels, size)
    draws.centre = optional_doubles(centre, n_columns + 1)
    for index in range(n_blocks):
        draws.values = sums + index * stride
        draws.gradient = draws.values + n_lanes
        draws.total_gradient = draws.gradient + size
        tasks[index] = Task(family, with_gradient, read_rows(blocks[index]), draws)
        if tasks[index].rows.n_columns != n_columns:
            raise ValueError("a kernel was given blocks of different widths")
    run_blocks(run_task, tasks, n_blocks, n_threads)
    for index in range(1, n_blocks):
        for j in range(stride if with_gradient else n_lanes):
            sums[j] += sums[index * stride + j]
    gradient = result[n_lanes : n_lanes + size].reshape(-1, n_columns + 2, PANEL)
    return result[:n_lanes], gradient, result[n_lanes + size : stride - PANEL]
