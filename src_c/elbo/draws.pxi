# A normal's reparameterised draws, and the distances of points from it.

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
