# A regression's expected response, averaged over draws.

cdef inline vec inverse_link(bint is_logit, vec predictor) noexcept nogil:
    if not is_logit:
        return vector_exp(predictor)
    cdef vec odds = exp_normal_range(minimum(splat(700.0), maximum(splat(-700.0), -predictor)))
    return splat(1.0) / (splat(1.0) + odds)


def mean_responses(
    bint is_logit, X, offset, cnp.ndarray panels, effects=None, cnp.ndarray group=None
):
    """Each row's mean of logistic(predictor), or of exp(predictor).

    With `effects` (groups, draws), row i's predictors gain ``effects[group[i]]``.
    """
    cdef Rows rows = read_rows((X, offset, offset, None, None, None))
    cdef Py_ssize_t n_draws = len(panels) * PANEL, n_columns = rows.n_columns
    cdef const double* draws = read_doubles(panels, n_draws * (n_columns + 2))
    cdef const double* effect = NULL
    cdef const Py_ssize_t* codes = NULL
    if effects is not None:
        effect = read_doubles(effects, len(effects) * n_draws)
        codes = read_groups(group, rows.n_rows, len(effects))
    result = np.empty(rows.n_rows)
    cdef double* means = write_doubles(result, 0)
    cdef Observation tile[TILE]
    cdef vec predictors[2 * TILE]
    cdef vec totals[TILE]
    cdef Py_ssize_t start, size, draw, i
    with nogil:
        for start from 0 <= start < rows.n_rows by TILE:
            size = read_tile(&rows, start, tile)
            for i in range(size):
                totals[i] = splat(0.0)
            for draw from 0 <= draw < n_draws by 2 * LANES:
                predict_tile(
                    2, rows.X + start * n_columns, size, n_columns, tile,
                    draws + panel_position(draw, n_columns), predictors,
                )
                for i in range(2 * size if effect else 0):
                    predictors[i] = predictors[i] + load(
                        effect + codes[start + i // 2] * n_draws + draw + i % 2 * LANES
                    )
                for i in range(size):
                    totals[i] = totals[i] + (
                        inverse_link(is_logit, predictors[2 * i])
                        + inverse_link(is_logit, predictors[2 * i + 1])
                    )
            for i in range(size):
                means[start + i] = sum_lanes(totals[i]) / n_draws
    return result
