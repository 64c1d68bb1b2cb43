# KL divergences from the prior, summed. Variational Bayes needs them once a pass.

cdef double digamma(double x) noexcept:
    if not x > 0:
        return NAN
    cdef double below = 0
    while x < 10:
        below += 1 / x
        x += 1
    cdef double s = 1 / (x * x)
    cdef double series = 1. / 240 - s * (1. / 132 - s * (691. / 32760 - s / 12))
    return log(x) - 0.5 / x - s * (1. / 12 - s * (1. / 120 - s * (1. / 252 - s * series))) - below


cdef inline double excess(double q, double p) noexcept:
    """With log Gamma(p) added, how far that lies above the tangent at q."""
    return (q - p) * digamma(q) - lgamma(q)


def dirichlet_kl(cnp.ndarray posterior not None, cnp.ndarray prior not None):
    """For concentrations of one shape, with the outcomes on the last axis."""
    cdef Py_ssize_t size = cnp.PyArray_SIZE(posterior), start, at
    cdef Py_ssize_t width = posterior.shape[posterior.ndim - 1] if posterior.ndim else 1
    cdef const double* q = read_doubles(posterior, size)
    cdef const double* p = read_doubles(prior, size)
    cdef double total = 0, line, q_sum, p_sum, last = NAN, log_gamma = 0
    for start from 0 <= start < size by width:
        line = q_sum = p_sum = 0
        for at in range(start, start + width):
            if p[at] != last:
                last, log_gamma = p[at], lgamma(p[at])
            line += log_gamma + excess(q[at], p[at])
            q_sum += q[at]
            p_sum += p[at]
        total += line - (lgamma(p_sum) + excess(q_sum, p_sum))
    return total


def normal_gamma_kl(
    double worth, double degrees, cnp.ndarray counts not None, cnp.ndarray means not None,
    cnp.ndarray factors not None, cnp.ndarray prior_means not None, cnp.ndarray scales not None,
):
    """For (components, columns) posteriors, whose expected precisions are `factors` squared."""
    cdef Py_ssize_t n_components = len(means), width = len(prior_means), k, j
    cdef const double* count = read_doubles(counts, n_components * width)
    cdef const double* mean = read_doubles(means, n_components * width)
    cdef const double* factor = read_doubles(factors, n_components * width)
    cdef const double* prior_mean = read_doubles(prior_means, width)
    cdef const double* scale = read_doubles(scales, width)
    cdef double total = 0, last = NAN, shape = 0, of_count = 0, share, ratio, distance
    for k in range(n_components):
        for j in range(width):
            if count[j] != last:  # Without gaps, a component's columns have one count.
                last, shape = count[j], (degrees + count[j]) / 2
                share = worth / (worth + last)
                of_count = lgamma(degrees / 2) + excess(shape, degrees / 2)
                of_count += (share - 1 - log(share)) / 2
            ratio = scale[j] * factor[j] * factor[j] / (2 * shape)  # of the two Gammas' rates
            distance = (mean[j] - prior_mean[j]) * factor[j]
            total += of_count + shape * (ratio - 1) + (
                worth * distance * distance - degrees * log(ratio)
            ) / 2
        count, mean, factor = count + width, mean + width, factor + width
    return total
