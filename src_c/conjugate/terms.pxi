# Sums over observations, for each model, of a term in the cells x and y and the parameters p and q.

cdef enum Term:
    # Two sums, with the cells checked.
    COUNTS_AND_EXPOSURES
    COUNTS
    WINS_AND_LOSSES     # y is the trials
    # One sum of log-probabilities.
    POISSON             # x events at the mean y p
    BINOMIAL            # x wins in y trials, at the chances p and q
    # The log densities of their priors, up to a function of p and q alone:
    # Gamma(p | x, y) = Poisson(x | y p) x / p, and a Beta is two of those over that of their total.
    GAMMA
    BETA

cdef double LARGEST = 1e100
cdef double STIRLING_FROM = 100


cdef vec log_poisson(vec count, vec mean) noexcept nogil:
    mean = maximum(mean, splat(DBL_MIN))
    cdef mask is_near = (count >= splat(STIRLING_FROM)) & (mean > count * splat(0.5))
    cdef vec plain = splat(0.0)
    if not all_lanes(is_near):
        plain = fma(count, log_normal_range(mean), -mean) - log_factorial(count)
    if not any_lane(is_near):
        return plain
    # By Stirling's series the large parts cancel beforehand, and leave the deviance.
    cdef vec inverse = splat(1.0) / select(is_near, count, splat(1.0))
    cdef vec square = inverse * inverse, excess = mean - count
    cdef vec series = fma(square, splat(1.0 / 1260), splat(-1.0 / 360))
    series = fma(square, series, splat(1.0 / 12)) * inverse
    series = fma(splat(0.5), log_normal_range(count * splat(6.283185307179586)), series)
    return select(is_near, count * vector_log1p(excess * inverse) - excess - series, plain)


cdef inline vec log_gamma_density(vec shape, vec mean) noexcept nogil:
    return log_poisson(shape, mean) + drop(shape == splat(0.0), vector_log(shape))


cdef inline vec log_term(Term term, vec x, vec y, vec p, vec q) noexcept nogil:
    """0 where x and y are, as in a run's padding."""
    cdef vec total = x + y
    if term == POISSON:
        return log_poisson(x, y * p)
    if term == BINOMIAL:
        return log_poisson(x, y * p) + log_poisson(y - x, y * q) - log_poisson(y, y)
    if term == GAMMA:
        return log_gamma_density(x, y * p)
    return (
        log_gamma_density(x, total * p) + log_gamma_density(y, total * q)
        - log_gamma_density(total, total)
    )


cdef inline bint add_run(
    Term term, const double** runs, Py_ssize_t count, bint is_one_model, double* firsts,
    double* seconds,
) noexcept nogil:
    """Add a run's terms to one model's sums, or each to its own. False for a bad cell."""
    cdef vec zero = splat(0.0), largest = splat(LARGEST), x, y = zero
    cdef vec first_total = zero, second_total = zero
    cdef mask valid = zero == zero
    cdef bint has_seconds = term == COUNTS_AND_EXPOSURES or term == WINS_AND_LOSSES
    cdef Py_ssize_t at
    for at from 0 <= at < count by LANES:
        x = load(runs[0] + at)
        if term != COUNTS:
            y = load(runs[1] + at)
        if term >= POISSON:
            x = log_term(term, x, y, load(runs[2] + at), load(runs[3] + at))
        elif term == WINS_AND_LOSSES:
            valid = valid & (x >= zero) & (x <= y) & (y <= largest)
            y = y - x
        else:
            valid = valid & (x >= zero) & (x <= largest)
        if term == COUNTS_AND_EXPOSURES:
            valid = valid & (y <= largest) & ((y > zero) | ((y == zero) & (x == zero)))
        if is_one_model:
            first_total, second_total = first_total + x, second_total + y
        else:
            add_part(firsts + at, count - at, x)
            if has_seconds:
                add_part(seconds + at, count - at, y)
    if is_one_model:
        firsts[0] += sum_lanes(first_total)
        if has_seconds:
            seconds[0] += sum_lanes(second_total)
    return all_lanes(valid)


cdef inline bint add_runs(
    Term term, Grid* grids, Py_ssize_t n_lines, Py_ssize_t length, bint line_is_a_model,
    double* firsts, double* seconds,
) noexcept nogil:
    cdef double[4][RUN] spare
    cdef const double* runs[4]
    cdef Py_ssize_t n_grids = 1 if term == COUNTS else 2 if term < POISSON else 4
    cdef Py_ssize_t start, count, line, index, at
    cdef bint valid = True
    for start from 0 <= start < length by RUN:
        count = min(<Py_ssize_t>RUN, length - start)
        for line in range(n_lines):
            for index in range(n_grids):
                if line == 0 or grids[index].down:
                    runs[index] = read_run(moved(grids[index], line, start), count, spare[index])
            at = line if line_is_a_model else start
            valid &= add_run(term, runs, count, line_is_a_model, firsts + at, seconds + at)
    return valid


cdef bint add_terms(
    Term term, Py_ssize_t n_rows, Py_ssize_t width, Grid x, Grid y, Grid p, Grid q, double* firsts,
    double* seconds,
) noexcept nogil:
    """Add to each model's sums, in the direction that gives long runs of near cells."""
    cdef Grid grids[4]
    cdef bint by_model = n_rows > width if width < 16 else 0 < x.down < x.across and n_rows >= 16
    cdef Py_ssize_t index
    grids[0], grids[1], grids[2], grids[3] = x, y, p, q
    if by_model:
        n_rows, width = width, n_rows
        for index in range(4):
            grids[index] = transposed(grids[index])
    # A copy of the loop for each cheap term, in which its branches fold away.
    if term == COUNTS:
        return add_runs(COUNTS, grids, n_rows, width, by_model, firsts, seconds)
    if term == WINS_AND_LOSSES:
        return add_runs(WINS_AND_LOSSES, grids, n_rows, width, by_model, firsts, seconds)
    if term == COUNTS_AND_EXPOSURES:
        return add_runs(COUNTS_AND_EXPOSURES, grids, n_rows, width, by_model, firsts, seconds)
    return add_runs(term, grids, n_rows, width, by_model, firsts, seconds)
