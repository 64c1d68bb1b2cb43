# The negative binomial's coefficient, log Gamma(y + r) - log Gamma(r) - log y!, for r failures.

cdef enum:
    SHIFT = 10      # Stirling's series is used from r + SHIFT, where it is good to 1e-14


cdef inline vec stirling_remainder(vec inverse) noexcept nogil:
    """log Gamma(x) - (x - 1/2) log x + x - log(2 pi) / 2, from 1 / x."""
    cdef vec square = inverse * inverse
    cdef vec series = fma(square, splat(1.0 / 1188), splat(-1.0 / 1680))
    series = fma(square, fma(square, series, splat(1.0 / 1260)), splat(-1.0 / 360))
    return inverse * fma(square, series, splat(1.0 / 12))


cdef inline vec digamma_remainder(vec inverse) noexcept nogil:
    """log x - digamma(x), from 1 / x."""
    cdef vec square = inverse * inverse
    cdef vec series = fma(square, splat(1.0 / 132), splat(-1.0 / 240))
    series = fma(square, fma(square, series, splat(1.0 / 252)), splat(-1.0 / 120))
    return fma(square, fma(square, series, splat(1.0 / 12)), splat(0.5) * inverse)


def dispersion_terms(
    cnp.ndarray counts, cnp.ndarray weights, cnp.ndarray log_factorials, cnp.ndarray log_dispersions
):
    """Sum the coefficient over distinct counts; also its derivative in the log-dispersion.

    The two log-gammas are subtracted by hand, so nothing is lost near the Poisson, where r is huge.
    """
    cdef Py_ssize_t n_counts = len(counts), n_draws = len(log_dispersions)
    if n_draws % PANEL:
        raise ValueError("a kernel was given an incomplete panel")
    cdef const double* count = read_doubles(counts, n_counts)
    cdef const double* weight = read_doubles(weights, n_counts)
    cdef const double* log_factorial = read_doubles(log_factorials, n_counts)
    cdef const double* log_dispersion = read_doubles(log_dispersions, n_draws)
    results = np.empty(n_draws), np.empty(n_draws)
    cdef double* values = write_doubles(results[0], n_draws)
    cdef double* slopes = write_doubles(results[1], n_draws)
    cdef vec failures, shifted, inverse, y, upper, upper_inverse, growth, ratio, term, derivative
    cdef vec value, slope, step
    cdef vec inverse_steps[SHIFT]
    cdef Py_ssize_t vector, i, k
    with nogil:
        for vector in range(n_draws // LANES):
            failures = inverse_scale(NEGATIVE_BINOMIAL, load(log_dispersion + vector * LANES))
            shifted = failures + splat(SHIFT)
            inverse = splat(1.0) / shifted
            for k in range(SHIFT):
                inverse_steps[k] = splat(1.0) / (failures + splat(k))
            value = slope = splat(0.0)
            for i in range(n_counts):
                y = splat(count[i])
                # Gamma(x + 1) = x Gamma(x) moves both arguments up by SHIFT.
                ratio = splat(1.0)
                derivative = splat(0.0)
                for k in range(SHIFT):
                    step = splat(1.0) / (y + (failures + splat(k)))
                    ratio = ratio * (failures + splat(k)) * step
                    derivative = fma(y * step, inverse_steps[k], derivative)
                upper = y + shifted
                upper_inverse = splat(1.0) / upper
                growth = vector_log1p(y * inverse)
                term = fma(y, vector_log(upper) - splat(1.0), splat(-log_factorial[i]))
                term = fma(shifted - splat(0.5), growth, term) + vector_log(ratio)
                term = term + (stirling_remainder(upper_inverse) - stirling_remainder(inverse))
                derivative = derivative + growth
                derivative = derivative + (
                    digamma_remainder(inverse) - digamma_remainder(upper_inverse)
                )
                value = fma(splat(weight[i]), term, value)
                slope = fnma(splat(weight[i]), failures * derivative, slope)
            store(values + vector * LANES, value)
            store(slopes + vector * LANES, slope)
    return results
