# Between statistics, factors, and the vectors that EM extrapolates.

def centre_scatters(cnp.ndarray sums not None, cnp.ndarray counts not None, double guard):
    """From a term's statistics, the shifts to the rows' own means, and the scatters about those.

    The share `guard` of what is subtracted stays on the diagonal, to outweigh its rounding.
    """
    if sums.ndim != 2 or sums.shape[1] == 0 or sums.shape[0] <= cnp.PyArray_SIZE(counts):
        raise ValueError("a kernel was given statistics of the wrong shape")
    cdef Py_ssize_t n_components = cnp.PyArray_SIZE(counts), size = sums.shape[1], k, i, j
    cdef cnp.ndarray result = sums.copy()
    cdef const double* count = read_doubles(counts, n_components)
    cdef bint is_tied = sums.shape[0] == n_components + size
    cdef double* shifts = write_doubles(
        result, (n_components + size * (1 if is_tied else n_components)) * size
    )
    cdef double* scatter = shifts + n_components * size
    cdef double moment
    for k in range(n_components):
        for i in range(size):
            shifts[i] = shifts[i] / count[k] if count[k] > 0 else 0
        for i in range(size):
            moment = shifts[i] * count[k]
            for j in range(size):
                scatter[i * size + j] -= moment * shifts[j]
            scatter[i * size + i] += guard * moment * shifts[i]
        shifts += size
        scatter += size * size * (not is_tied)
    return result[:n_components], result[n_components:].reshape(-1, size, size)


def are_above(cnp.ndarray array not None, double least):
    """Whether every number is finite and above `least`."""
    cdef const double* cells = read_doubles(array, 0)
    cdef Py_ssize_t place, n_within = 0
    for place in range(cnp.PyArray_SIZE(array)):
        n_within += (least < cells[place]) & (cells[place] < INFINITY)
    return n_within == cnp.PyArray_SIZE(array)


def are_factors(cnp.ndarray matrices not None):
    """Whether every matrix is finite and upper triangular, with a positive diagonal."""
    cdef Py_ssize_t n_matrices = count_matrices(matrices), size = matrices.shape[1], k, i, j
    cdef const double* row = read_doubles(matrices, 0)
    cdef double poison = 0      # stays 0 unless a cell is out of place, infinite or NaN
    cdef vec zero = splat(0.0), below = zero, above = zero
    for k in range(n_matrices):
        for i in range(size):
            if not row[i] > 0:
                return False
            for j from 0 <= j <= i - LANES by LANES:
                below = below + absolute(load(row + j))
            for j in range(i - i % LANES, i):
                poison += fabs(row[j])
            for j from i <= j <= size - LANES by LANES:
                above = above + zero * load(row + j)
            for j in range(size - (size - i) % LANES, size):
                poison += 0 * row[j]
            row += size
    return poison + sum_lanes(below + above) == 0


def pack_factors(cnp.ndarray factors not None, cnp.ndarray units not None):
    """Each column's regression on those before it: its slopes in `units`, and its log precision.

    Any such vector is a valid factor, and a mixture of two keeps a collinearity that they share.
    """
    cdef Py_ssize_t n_matrices = count_matrices(factors), size = factors.shape[1], k, i, j
    cdef cnp.npy_intp n_packed = n_matrices * size * (size + 1) // 2
    cdef cnp.ndarray vector = cnp.PyArray_EMPTY(1, &n_packed, cnp.NPY_FLOAT64, 0)
    cdef const double* factor = read_doubles(factors, 0)
    cdef const double* unit = read_doubles(units, size)
    cdef double* packed = write_doubles(vector, 0)
    cdef double scale
    for k in range(n_matrices):
        for j in range(size):
            scale = factor[j * size + j] * unit[j]
            packed[j] = log(scale)
            scale = 1 / scale
            for i in range(j):
                packed[i] = factor[i * size + j] * unit[i] * scale
            packed += j + 1
        factor += size * size
    return vector


def unpack_factors(cnp.ndarray vector not None, cnp.ndarray units not None, cnp.ndarray floors):
    """The inverse of `pack_factors`, with no residual variance below its entry in `floors`."""
    cdef Py_ssize_t size = cnp.PyArray_SIZE(units), k, i, j
    cdef Py_ssize_t n_matrices = cnp.PyArray_SIZE(vector) // max(1, size * (size + 1) // 2)
    cdef cnp.ndarray factors = new_zeros(n_matrices, size)
    cdef const double* packed = read_doubles(vector, 0)
    cdef const double* unit = read_doubles(units, size)
    cdef const double* floor = read_doubles(floors, size)
    cdef double* factor = write_doubles(factors, 0)
    cdef double scale
    for k in range(n_matrices):
        for j in range(size):
            scale = min(exp(min(max(packed[j], -300.0), 300.0)), unit[j] / sqrt(floor[j]))
            factor[j * size + j] = scale / unit[j]
            for i in range(j):
                factor[i * size + j] = packed[i] * scale / unit[i]
            packed += j + 1
        factor += size * size
    return factors
