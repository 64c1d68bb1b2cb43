# Reparameterised draws from a normal, with their log-densities.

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


def encoded_draws(cnp.ndarray means, cnp.ndarray sds, cnp.ndarray noises):
    """Draws (draws * observations, latents) from each observation's own normal.

    Also returns log p(z) - log q(z) under a standard normal p, less the log-sds, which are the same
    for every draw.
    """
    cdef Py_ssize_t n_draws, n_rows, dim, draw, i, j
    n_draws, n_rows, dim = (<object>noises).shape
    cdef const double* mean = read_doubles(means, n_rows * dim)
    cdef const double* sd = read_doubles(sds, n_rows * dim)
    cdef const double* noise = read_doubles(noises, n_draws * n_rows * dim)
    results = np.empty((n_draws * n_rows, dim)), np.empty((n_draws, n_rows))
    cdef double* latent = write_doubles(results[0], n_draws * n_rows * dim)
    cdef double* log_ratio = write_doubles(results[1], n_draws * n_rows)
    with nogil:
        for draw in range(n_draws):
            for i in range(n_rows):
                for j in range(dim):
                    latent[j] = mean[i * dim + j] + sd[i * dim + j] * noise[j]
                log_ratio[draw * n_rows + i] = 0.5 * (
                    dot(noise, noise, dim) - dot(latent, latent, dim)
                )
                noise += dim
                latent += dim
    return results
