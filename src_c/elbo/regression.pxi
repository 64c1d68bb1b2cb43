# A regression's log-likelihood and gradient at every draw, in one pass over the rows.

cdef inline void score_tile(
    int family, bint with_gradient, const Observation* tile, Py_ssize_t size, vec* predictors,
    const double* log_scales, double* values, double* intercept_scores, double* scale_scores,
) noexcept nogil:
    """Add the tile's log-likelihood to `values`, and turn its predictors into scores."""
    cdef vec powers[TILE]
    cdef vec log_scale, inverse, value, score, scale_score
    cdef Terms terms
    cdef Py_ssize_t half, i
    for half in range(2):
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
    bint with_gradient, const Observation* tile, Py_ssize_t size, vec* predictors, double* values,
    double* intercept_scores,
) noexcept nogil:
    """The same for single unweighted trials, where one log of a running product serves the tile."""
    cdef vec powers[2 * TILE]
    cdef vec value, score, product, sign, margin, one_plus, row_score
    cdef Py_ssize_t half, i
    for i in range(2 * size):
        powers[i] = exponent(BINOMIAL, predictors[i], splat(0.0))
    for half in range(2):
        value = score = splat(0.0)
        product = splat(1.0)
        for i in range(size):
            # log p(y) = min(margin, 0) - log(1 + exp(-|margin|)), with margin = (2 y - 1) predictor
            sign = splat(2.0 * tile[i].y - 1.0)
            margin = sign * predictors[2 * i + half]
            one_plus = splat(1.0) + powers[2 * i + half]
            value = value + minimum(margin, splat(0.0))
            product = product * one_plus
            if with_gradient:
                row_score = select(margin > splat(0.0), powers[2 * i + half], splat(1.0))
                row_score = sign * row_score / one_plus
                predictors[2 * i + half] = row_score
                score = score + row_score
        # xsimd's log does not keep NaN on every instruction set; the difference does.
        add_to(values + half * LANES, value - vector_log(product) + (product - product))
        add_to(intercept_scores + half * LANES, score)


cdef inline void sum_rows(
    int family, bint with_gradient, const Rows* rows, const double* draws, Py_ssize_t n_draws,
    double* values, double* gradient,
) noexcept nogil:
    cdef Observation tile[TILE]
    cdef vec predictors[2 * TILE]
    cdef Py_ssize_t n_columns = rows.n_columns, scale_row = (rows.n_columns + 1) * PANEL
    cdef Py_ssize_t start = 0, size, draw, at
    cdef const double* X
    cdef bint bernoulli = family == BINOMIAL and not rows.trials and not rows.weight
    while start < rows.n_rows:
        size = read_tile(rows, start, tile)
        X = rows.X + start * n_columns
        draw = 0
        while draw < n_draws:
            at = panel_position(draw, n_columns)
            predict_tile(X, size, n_columns, tile, draws + at, predictors)
            if bernoulli:
                score_bernoulli_tile(
                    with_gradient, tile, size, predictors, values + draw, gradient + at
                )
            else:
                score_tile(
                    family, with_gradient, tile, size, predictors, draws + at + scale_row,
                    values + draw, gradient + at, gradient + at + scale_row,
                )
            if with_gradient:
                accumulate_tile(X, size, n_columns, predictors, gradient + at)
            draw += 2 * LANES
        start += size


cdef inline void sum_family(
    int family, bint with_gradient, const Rows* rows, const double* draws, Py_ssize_t n_draws,
    double* values, double* gradient,
) noexcept nogil:
    if with_gradient:
        sum_rows(family, True, rows, draws, n_draws, values, gradient)
    else:
        sum_rows(family, False, rows, draws, n_draws, values, gradient)


def regression(int family, tuple arrays, cnp.ndarray panels, bint with_gradient):
    """Return the rows' log-likelihood at each draw, and its gradient (zeros unless asked for)."""
    cdef Rows rows = read_rows(arrays)
    cdef Py_ssize_t n_draws = len(panels) * PANEL
    cdef Py_ssize_t size = n_draws * (rows.n_columns + 2)
    cdef const double* draws = read_doubles(panels, size)
    value_array = np.zeros(n_draws)
    gradient_array = np.zeros((n_draws // PANEL, rows.n_columns + 2, PANEL))
    cdef double* values = write_doubles(value_array, n_draws)
    cdef double* gradient = write_doubles(gradient_array, size)
    with nogil:
        if family == GAUSSIAN:
            sum_family(GAUSSIAN, with_gradient, &rows, draws, n_draws, values, gradient)
        elif family == BINOMIAL:
            sum_family(BINOMIAL, with_gradient, &rows, draws, n_draws, values, gradient)
        elif family == POISSON:
            sum_family(POISSON, with_gradient, &rows, draws, n_draws, values, gradient)
        else:
            sum_family(NEGATIVE_BINOMIAL, with_gradient, &rows, draws, n_draws, values, gradient)
    return value_array, gradient_array
