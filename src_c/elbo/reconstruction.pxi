# An autoencoder's log p(x | z), for each row of decoded values. Features are in lanes.
#
# Anything that is not finite, or outside its range, makes its row's result so too.

cdef enum:
    STRETCH = 64    # vectors whose factors, each 2 at most, are multiplied before a log is taken


cdef inline vec load_rest(const double* source, Py_ssize_t size, double padding) noexcept nogil:
    cdef double lanes[MAX_LANES]
    cdef Py_ssize_t j
    for j in range(LANES):
        lanes[j] = source[j] if j < size else padding
    return load(lanes)


cdef inline void add_bernoulli(
    vec x, vec logit, vec power, vec* value, vec* product, vec* excess
) noexcept nogil:
    """x logit - log(1 + exp(logit)) = x logit - max(logit, 0) - log(1 + exp(-|logit|))."""
    value[0] = value[0] + (x * logit - maximum(logit, splat(0.0)))
    product[0] = fma(product[0], power, product[0])
    excess[0] = maximum(excess[0], fma(x, x, -x))


cdef double bernoulli_row(const double* x, const double* logits, Py_ssize_t size) noexcept nogil:
    cdef vec powers[STRETCH]
    cdef vec value = splat(0.0), excess = splat(0.0), product, logit
    cdef Py_ssize_t j, n_vectors
    while size > 0:
        product = splat(1.0)
        n_vectors = min(<Py_ssize_t>STRETCH, size // LANES)
        for j in range(n_vectors):
            powers[j] = exp_nonpositive(-absolute(load(logits + j * LANES)))
        for j in range(n_vectors):
            add_bernoulli(
                load(x + j * LANES), load(logits + j * LANES), powers[j], &value, &product, &excess
            )
        x += n_vectors * LANES
        logits += n_vectors * LANES
        size -= n_vectors * LANES
        if 0 < size < LANES:
            logit = load_rest(logits, size, -1000.0)
            add_bernoulli(
                load_rest(x, size, 0.0), logit, exp_nonpositive(-absolute(logit)), &value,
                &product, &excess,
            )
            size = 0
        value = value - vector_log(product)
    return NAN if any_lane(excess > splat(0.0)) else sum_lanes(value)


def bernoulli_reconstruction(cnp.ndarray observations, cnp.ndarray logits):
    """Row r of `logits` decodes row r % len(observations) of `observations`."""
    cdef Py_ssize_t n_rows, size, row, n_decoded = len(logits)
    n_rows, size = (<object>observations).shape
    cdef const double* x = read_doubles(observations, max(n_rows, 1) * size)
    cdef const double* logit = read_doubles(logits, n_decoded * size)
    result = np.empty(n_decoded)
    cdef double* values = write_doubles(result, n_decoded)
    with nogil:
        for row in range(n_decoded):
            values[row] = bernoulli_row(x + row % max(n_rows, 1) * size, logit + row * size, size)
    return result


cdef double sum_of_logs(const double* sd, Py_ssize_t size) noexcept nogil:
    cdef vec total = splat(0.0), value
    cdef Py_ssize_t j = 0
    while j < size:
        value = load(sd + j) if j + LANES <= size else load_rest(sd + j, size - j, 1.0)
        total = total + select(value > splat(0.0), vector_log(value), splat(NAN))
        j += LANES
    return sum_lanes(total)


cdef double sum_of_squares(
    const double* x, const double* mean, const double* sd, Py_ssize_t size
) noexcept nogil:
    cdef vec total = splat(0.0), standard
    cdef Py_ssize_t j = 0
    while j + LANES <= size:
        standard = (load(x + j) - load(mean + j)) / load(sd + j)
        total = fma(standard, standard, total)
        j += LANES
    standard = load_rest(x + j, size - j, 0.0) - load_rest(mean + j, size - j, 0.0)
    standard = standard / load_rest(sd + j, size - j, 1.0)
    return sum_lanes(fma(standard, standard, total))


def gaussian_reconstruction(cnp.ndarray observations, cnp.ndarray means, cnp.ndarray sds):
    """The same for normals. `sds` is one for each feature, or has the shape of `means`."""
    cdef Py_ssize_t n_rows, size, row, n_decoded = len(means)
    n_rows, size = (<object>observations).shape
    cdef bint shared = cnp.PyArray_NDIM(sds) == 1
    cdef const double* x = read_doubles(observations, max(n_rows, 1) * size)
    cdef const double* mean = read_doubles(means, n_decoded * size)
    cdef const double* sd = read_doubles(sds, size if shared else n_decoded * size)
    result = np.empty(n_decoded)
    cdef double* values = write_doubles(result, n_decoded)
    cdef double log_peak = 0.0
    with nogil:
        for row in range(n_decoded):
            if row == 0 or not shared:
                log_peak = -0.5 * size * log(2 * M_PI) - sum_of_logs(sd, size)
            values[row] = log_peak - 0.5 * sum_of_squares(
                x + row % max(n_rows, 1) * size, mean + row * size, sd, size
            )
            if not shared:
                sd += size
    return result
