# One row's log-likelihood and its derivatives, for a vector of linear predictors.

cdef enum:
    GAUSSIAN = 0
    BINOMIAL = 1
    POISSON = 2
    NEGATIVE_BINOMIAL = 3


cdef struct Observation:
    double y
    double offset
    double weight
    double trials
    double log_constant     # added row by row, since with huge counts it cancels most of the rest


cdef struct Terms:
    vec log_likelihood
    vec score               # its derivative in the linear predictor
    vec information         # minus its second derivative
    vec scale_score         # its derivative in the log of the family's scale


cdef inline vec log1p_from_ratio(vec s) noexcept nogil:
    """log(1 + e) = 2 atanh(s) for s = e / (2 + e) and 0 <= e <= 1, by a Chebyshev fit."""
    cdef vec s2 = s * s
    cdef vec s4 = s2 * s2
    cdef vec odd = fma(s4, splat(0.1616404561194353), splat(0.12001072809590713))
    cdef vec even = fma(s4, splat(0.08800738486144674), splat(0.13314144209654935))
    odd = fma(s4, odd, splat(0.15385570064958623))
    even = fma(s4, even, splat(0.18181789436132859))
    odd = fma(s4, odd, splat(0.22222222717427864))
    even = fma(s4, even, splat(0.2857142856710876))
    odd = fma(s4, odd, splat(0.40000000000014585))
    even = fma(s4, even, splat(0.6666666666666666))
    return s * fma(s2, fma(s2, odd, even), splat(2.0))


cdef inline vec exponent(int family, vec predictor, vec log_scale) noexcept nogil:
    """The one exponential that a family needs. It has a pass of its own, for its long latency."""
    if family == POISSON:
        return exp_normal_range(minimum(maximum(predictor, splat(-708.0)), splat(650.0)))
    if family == BINOMIAL:
        return exp_nonpositive(-absolute(predictor))
    if family == NEGATIVE_BINOMIAL:
        return exp_nonpositive(-absolute(predictor + log_scale))
    return predictor


cdef inline vec inverse_scale(int family, vec log_scale) noexcept nogil:
    """The Gaussian's precision, or the negative binomial's number of failures."""
    cdef vec power = log_scale * splat(-2.0 if family == GAUSSIAN else -1.0)
    return exp_normal_range(minimum(maximum(power, splat(-700.0)), splat(700.0)))


cdef inline void row_terms(
    int family, const Observation* row, vec predictor, vec power, vec log_scale, vec inverse,
    Terms* terms,
) noexcept nogil:
    """`power` is from `exponent`, and `inverse` from `inverse_scale`.

    Parts that are free of the predictor but hold the scale are left to the caller.
    """
    cdef vec y = splat(row.y)
    cdef vec weight = splat(row.weight)
    cdef vec zero = splat(0.0)
    cdef vec residual, log_odds, trials, failures, one_plus, two_plus, shared, log_one_plus
    cdef vec likelier, rarer, success, failure, log_failure, log_success
    cdef mask above
    if family == GAUSSIAN:
        residual = y - predictor
        terms.information = weight * inverse
        terms.score = terms.information * residual
        terms.scale_score = terms.score * residual
        terms.log_likelihood = splat(-0.5) * terms.scale_score
        return
    if family == POISSON:
        terms.log_likelihood = weight * (fma(y, predictor, splat(row.log_constant)) - power)
        terms.score = weight * (y - power)
        terms.information = weight * power
        terms.scale_score = zero
        return

    # Both are y log p + failures log(1 - p). The negative binomial has p / (1 - p) = mean times
    # dispersion, and 1 / dispersion failures.
    if family == BINOMIAL:
        log_odds = predictor
        trials = splat(row.trials)
        failures = trials - y
    else:
        log_odds = predictor + log_scale
        failures = inverse
        trials = y + failures
    one_plus = splat(1.0) + power
    two_plus = splat(2.0) + power
    shared = splat(1.0) / (one_plus * two_plus)
    likelier = two_plus * shared
    rarer = power * likelier
    log_one_plus = log1p_from_ratio(power * one_plus * shared)
    above = log_odds > zero
    success = select(above, likelier, rarer)
    failure = select(above, rarer, likelier)
    log_success = minimum(log_odds, zero) - log_one_plus
    log_failure = -(maximum(log_odds, zero) + log_one_plus)
    terms.log_likelihood = weight * fma(
        failures, log_failure, fma(y, log_success, splat(row.log_constant))
    )
    terms.score = weight * fnma(failures, success, y * failure)
    terms.information = weight * trials * likelier * rarer
    terms.scale_score = zero
    if family == NEGATIVE_BINOMIAL:
        terms.scale_score = fnma(weight * failures, log_failure, terms.score)
