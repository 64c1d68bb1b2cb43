# Sums over each group's rows, from which its varying intercept is integrated out.
#
# A group's effect is tried at `centres + spreads * node`. Centres and spreads are (groups, draws),
# and what depends on the node too is (groups, nodes, draws).

cdef enum:
    CURVATURE = 0       # at the centres: each group's score and information
    NODE_VALUES = 1     # each group's log-likelihood at each node
    GRADIENT = 2        # the gradient, averaged over the nodes by their shares


cdef struct Effects:
    Py_ssize_t n_draws
    Py_ssize_t n_nodes
    const Py_ssize_t* group
    const double* centres
    const double* spreads
    const double* nodes
    const double* shares


cdef inline void sum_group_tile(
    int family, int job, const Observation* tile, Py_ssize_t size, const Py_ssize_t* group,
    const Effects* effects, Py_ssize_t draw, vec* predictors, const double* log_scales,
    double* result, double* scale_scores,
) noexcept nogil:
    """For GRADIENT, `result` is the intercept's, and the predictors are turned into scores."""
    cdef vec shifted[TILE]
    cdef vec powers[TILE]
    cdef vec scores[TILE]
    cdef vec log_scale, inverse, share, score, scale_score
    cdef Terms terms
    cdef Py_ssize_t half, i, node, at, lane, n_draws = effects.n_draws
    for half in range(2):
        lane = draw + half * LANES
        log_scale = load(log_scales + half * LANES)
        inverse = inverse_scale(family, log_scale)
        score = scale_score = splat(0.0)
        for i in range(size):
            scores[i] = splat(0.0)
        for node in range(effects.n_nodes):
            for i in range(size):
                at = group[i] * n_draws + lane
                shifted[i] = predictors[2 * i + half] + fma(
                    load(effects.spreads + at), splat(effects.nodes[node]),
                    load(effects.centres + at),
                )
                powers[i] = exponent(family, shifted[i], log_scale)
            for i in range(size):
                row_terms(family, tile + i, shifted[i], powers[i], log_scale, inverse, &terms)
                at = (group[i] * effects.n_nodes + node) * n_draws + lane
                if job == CURVATURE:
                    at = group[i] * 2 * n_draws + lane
                    add_to(result + at, terms.score)
                    add_to(result + at + n_draws, terms.information)
                elif job == NODE_VALUES:
                    add_to(result + at, terms.log_likelihood)
                else:
                    share = load(effects.shares + at)
                    scores[i] = fma(share, terms.score, scores[i])
                    scale_score = fma(share, terms.scale_score, scale_score)
        if job == GRADIENT:
            for i in range(size):
                predictors[2 * i + half] = scores[i]
                score = score + scores[i]
            add_to(result + half * LANES, score)
            add_to(scale_scores + half * LANES, scale_score)


cdef inline void sum_group_rows(
    int family, int job, const Rows* rows, const double* draws, const Effects* effects,
    double* result,
) noexcept nogil:
    cdef Observation tile[TILE]
    cdef vec predictors[2 * TILE]
    cdef Py_ssize_t n_columns = rows.n_columns, scale_row = (rows.n_columns + 1) * PANEL
    cdef Py_ssize_t start = 0, size, draw, at
    cdef const double* X
    cdef const double* log_scales
    cdef const Py_ssize_t* group
    while start < rows.n_rows:
        size = read_tile(rows, start, tile)
        X = rows.X + start * n_columns
        group = effects.group + start
        draw = 0
        while draw < effects.n_draws:
            at = panel_position(draw, n_columns)
            log_scales = draws + at + scale_row
            predict_tile(2, X, size, n_columns, tile, draws + at, predictors)
            if job == CURVATURE:
                sum_group_tile(
                    family, CURVATURE, tile, size, group, effects, draw, predictors, log_scales,
                    result, NULL,
                )
            elif job == NODE_VALUES:
                sum_group_tile(
                    family, NODE_VALUES, tile, size, group, effects, draw, predictors, log_scales,
                    result, NULL,
                )
            else:
                sum_group_tile(
                    family, GRADIENT, tile, size, group, effects, draw, predictors, log_scales,
                    result + at, result + at + scale_row,
                )
                accumulate_tile(2, X, size, n_columns, predictors, result + at)
            draw += 2 * LANES
        start += size


def group_sums(
    int family, int job, tuple arrays, cnp.ndarray group, cnp.ndarray panels, cnp.ndarray centres,
    cnp.ndarray spreads, cnp.ndarray nodes, shares=None,
):
    """Do one of the three jobs. They give (groups, 2, draws), (groups, nodes, draws) and panels."""
    cdef Rows rows = read_rows(arrays)
    cdef Effects effects
    cdef Py_ssize_t n_groups = len(centres)
    effects.n_draws = len(panels) * PANEL
    effects.n_nodes = len(nodes)
    effects.group = read_groups(group, rows.n_rows, n_groups)
    effects.centres = read_doubles(centres, n_groups * effects.n_draws)
    effects.spreads = read_doubles(spreads, n_groups * effects.n_draws)
    effects.nodes = read_doubles(nodes, effects.n_nodes)
    cdef const double* draws = read_doubles(panels, effects.n_draws * (rows.n_columns + 2))
    if job == CURVATURE:
        result_array = np.zeros((n_groups, 2, effects.n_draws))
    elif job == NODE_VALUES:
        result_array = np.zeros((n_groups, effects.n_nodes, effects.n_draws))
    else:
        effects.shares = read_doubles(shares, n_groups * effects.n_nodes * effects.n_draws)
        result_array = np.zeros((len(panels), rows.n_columns + 2, PANEL))
    cdef double* result = write_doubles(result_array, 0)
    with nogil:
        if family == GAUSSIAN:
            sum_group_rows(GAUSSIAN, job, &rows, draws, &effects, result)
        elif family == BINOMIAL:
            sum_group_rows(BINOMIAL, job, &rows, draws, &effects, result)
        elif family == POISSON:
            sum_group_rows(POISSON, job, &rows, draws, &effects, result)
        else:
            sum_group_rows(NEGATIVE_BINOMIAL, job, &rows, draws, &effects, result)
    return result_array


def integrate_effects(
    cnp.ndarray node_values, cnp.ndarray centres, cnp.ndarray spreads, cnp.ndarray nodes,
    cnp.ndarray log_node_weights, cnp.ndarray group_sds,
):
    """Integrate each group's likelihood against Normal(0, group sd), by quadrature.

    Returns the log-integrals summed over the groups, and each effect's conditional mean and
    variance. `node_values` is overwritten with each node's share of its integral.
    """
    cdef Py_ssize_t n_groups = len(centres), n_nodes = len(nodes), n_draws = len(group_sds)
    if n_draws % PANEL or n_nodes == 0:
        raise ValueError("a kernel was given an incomplete panel or no nodes")
    cdef double* values = write_doubles(node_values, n_groups * n_nodes * n_draws)
    cdef const double* centre = read_doubles(centres, n_groups * n_draws)
    cdef const double* spread = read_doubles(spreads, n_groups * n_draws)
    cdef const double* node = read_doubles(nodes, n_nodes)
    cdef const double* log_weight = read_doubles(log_node_weights, n_nodes)
    cdef const double* group_sd = read_doubles(group_sds, n_draws)
    results = np.zeros(n_draws), np.empty((n_groups, n_draws)), np.empty((n_groups, n_draws))
    cdef double* totals = write_doubles(results[0], n_draws)
    cdef double* means = write_doubles(results[1], n_groups * n_draws)
    cdef double* variances = write_doubles(results[2], n_groups * n_draws)
    cdef Py_ssize_t group, vector, draw, at, k
    cdef double* cell
    cdef vec inverse_sd, middle, width, standard, term, largest, total, first, second
    with nogil:
        for group in range(n_groups):
            for vector in range(n_draws // LANES):
                draw = vector * LANES
                at = group * n_draws + draw
                cell = values + group * n_nodes * n_draws + draw
                inverse_sd = splat(1.0) / load(group_sd + draw)
                middle = load(centre + at)
                width = load(spread + at)
                largest = splat(-1e308)
                for k in range(n_nodes):
                    standard = fma(width, splat(node[k]), middle) * inverse_sd
                    term = load(cell + k * n_draws) + splat(log_weight[k])
                    term = fnma(splat(0.5) * standard, standard, term)
                    store(cell + k * n_draws, term)
                    largest = maximum(largest, term)
                total = first = second = splat(0.0)
                for k in range(n_nodes):
                    term = exp_nonpositive(load(cell + k * n_draws) - largest)
                    store(cell + k * n_draws, term)
                    total = total + term
                add_to(
                    totals + draw,
                    largest + vector_log(total * width * inverse_sd) + (total - total),
                )
                total = splat(1.0) / total
                for k in range(n_nodes):
                    term = load(cell + k * n_draws) * total
                    store(cell + k * n_draws, term)
                    first = fma(term, splat(node[k]), first)
                    second = fma(term, splat(node[k] * node[k]), second)
                store(means + at, fma(width, first, middle))
                store(variances + at, width * width * fnma(first, first, second))
    return results
