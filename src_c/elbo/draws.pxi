# A normal's reparameterised draws, averages over them, and the distances of points from it.

def antithetic_draws(cnp.ndarray means, cnp.ndarray scales, cnp.ndarray noises):
    """Return mean + scale noise and mean - scale noise, in turn for each row of noise, and log q.

    `scales` is a vector of sds, or a lower Cholesky factor.
    """
    cdef Py_ssize_t dim = len(means), n_pairs = len(noises), pair, j
    cdef bint dense = cnp.PyArray_NDIM(scales) == 2
    cdef const double* mean = read_doubles(means, dim)
    cdef const double* scale = read_doubles(scales, dim * dim if dense else dim)
    cdef const double* noise = read_doubles(noises, n_pairs * dim)
    results = np.empty((2 * n_pairs, dim)), np.empty(2 * n_pairs)
    cdef double* draws = write_doubles(results[0], 2 * n_pairs * dim)
    cdef double* log_q = write_doubles(results[1], 2 * n_pairs)
    cdef double step, log_peak = -0.5 * dim * log(2 * M_PI)
    with nogil:
        for j in range(dim):
            log_peak -= log(scale[j * dim + j] if dense else scale[j])
        for pair in range(n_pairs):
            for j in range(dim):
                step = dot(scale + j * dim, noise, j + 1) if dense else scale[j] * noise[j]
                draws[j] = mean[j] + step
                draws[dim + j] = mean[j] - step
            log_q[2 * pair] = log_q[2 * pair + 1] = log_peak - 0.5 * dot(noise, noise, dim)
            noise += dim
            draws += 2 * dim
    return results


def mean_of_pairs(cnp.ndarray values):
    """The mean, and its standard error from the means of neighbouring pairs."""
    cdef Py_ssize_t n_pairs = len(values) // 2, pair
    cdef const double* terms = read_doubles(values, 2 * n_pairs)
    cdef double mean = 0.0, squares = 0.0, shift = 0.0, gap, share = 0.5 / n_pairs
    for pair in range(n_pairs):
        mean += share * terms[2 * pair] + share * terms[2 * pair + 1]
    if n_pairs < 2 or not isfinite(mean):
        return mean, INFINITY
    for pair in range(n_pairs):  # The shift undoes the first sum's rounding.
        gap = 0.5 * (terms[2 * pair] - mean) + 0.5 * (terms[2 * pair + 1] - mean)
        shift += gap
        squares += gap * gap
    shift /= n_pairs
    return mean + shift, sqrt(max(squares / n_pairs - shift * shift, 0.0) / (n_pairs - 1))


def prior_squares(
    cnp.ndarray points, cnp.ndarray means, cnp.ndarray inverse_sds, cnp.ndarray centres, gradients
):
    """Minus half the squared length of each point's standardised coefficients, which come first.

    The first of them gains `centres` times the rest. The gradient is added to any `gradients`.
    """
    cdef Py_ssize_t n_points, dim, size = len(means), point, j
    n_points, dim = (<object>points).shape
    if dim < size:
        raise ValueError("a kernel was given too few coordinates")
    points = cnp.PyArray_GETCONTIGUOUS(points)
    cdef const double* draw = read_doubles(points, n_points * dim)
    cdef const double* mean = read_doubles(means, size)
    cdef const double* inverse = read_doubles(inverse_sds, size)
    cdef const double* centre = read_doubles(centres, size)
    cdef double* gradient = NULL
    if gradients is not None:
        gradient = write_doubles(gradients, n_points * dim)
    result, work = np.zeros(n_points), np.empty(size)
    cdef double* values = write_doubles(result, 0)
    cdef double* standard = write_doubles(work, 0)
    cdef double pull
    for point in range(n_points if size else 0):
        for j in range(size):
            standard[j] = draw[j] - mean[j]
        pull = dot(standard, centre, size)
        for j in range(size):
            standard[j] *= inverse[j]
        standard[0] += pull * inverse[0]
        values[point] = -0.5 * dot(standard, standard, size)
        pull = standard[0] * inverse[0]
        for j in range(size if gradient else 0):
            gradient[point * dim + j] -= standard[j] * inverse[j] + pull * centre[j]
        draw += dim
    return result


def squared_distances(cnp.ndarray points, cnp.ndarray means, cnp.ndarray scales):
    """Each point's squared Mahalanobis distance, given a lower Cholesky factor.

    Points lie in the lanes, and four vectors of them go through forward substitution together.
    """
    cdef Py_ssize_t n_points, dim, width = 4 * LANES
    n_points, dim = (<object>points).shape
    points = cnp.PyArray_FROM_OTF(
        points, cnp.NPY_FLOAT64, cnp.NPY_ARRAY_ALIGNED | cnp.NPY_ARRAY_FORCECAST
    )
    cdef const char* cells = cnp.PyArray_BYTES(points)
    cdef Py_ssize_t down = cnp.PyArray_STRIDE(points, 0), across = cnp.PyArray_STRIDE(points, 1)
    cdef const double* mean = read_doubles(means, dim)
    cdef const double* scale = read_doubles(scales, dim * dim)
    result, work = np.empty(n_points), np.zeros((dim + 1, width))
    cdef double* distances = write_doubles(result, 0)
    cdef double* tile = write_doubles(work, 0)
    tile += (-<size_t>tile % 64) // sizeof(double)  # Whole cache lines.
    cdef vec rest[4]
    cdef vec squares[4]
    cdef Py_ssize_t start, size, i, j, k
    with nogil:
        for start from 0 <= start < n_points by width:
            size = min(width, n_points - start)
            for j in range(dim):
                for i in range(size):
                    tile[j * width + i] = (<double*>(cells + i * down + j * across))[0] - mean[j]
            cells += size * down
            for i in range(4):
                squares[i] = splat(0.0)
            for j in range(dim):
                for i in range(4):
                    rest[i] = load(tile + j * width + i * LANES)
                for k in range(j):
                    for i in range(4):
                        rest[i] = fnma(
                            splat(scale[j * dim + k]), load(tile + k * width + i * LANES), rest[i]
                        )
                for i in range(4):
                    rest[i] = rest[i] * splat(1.0 / scale[j * dim + j])
                    store(tile + j * width + i * LANES, rest[i])
                    squares[i] = fma(rest[i], rest[i], squares[i])
            for i in range((size + LANES - 1) // LANES):
                store_part(distances + start + i * LANES, size - i * LANES, squares[i])
    return result
