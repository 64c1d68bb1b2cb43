# From covariances to factors, and between factors and the vectors that EM extrapolates.

cdef cnp.ndarray new_zeros(Py_ssize_t n_matrices, Py_ssize_t size):
    cdef cnp.npy_intp[3] shape = [n_matrices, size, size]
    return cnp.PyArray_ZEROS(3, shape, cnp.NPY_FLOAT64, 0)


cdef Py_ssize_t count_matrices(cnp.ndarray matrices) except -1:
    if matrices.ndim != 3 or not matrices.shape[1] == matrices.shape[2] > 0:
        raise ValueError("a kernel was given something other than a stack of square matrices")
    return matrices.shape[0]


cdef inline double dot(const double* left, const double* right, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t place, whole = size - size % (2 * LANES)
    cdef vec even = splat(0.0), odd = even
    cdef double total = 0
    if whole:
        for place from 0 <= place < whole by 2 * LANES:
            even = fma(load(left + place), load(right + place), even)
            odd = fma(load(left + place + LANES), load(right + place + LANES), odd)
        total = sum_lanes(even + odd)
    for place in range(whole, size):
        total += left[place] * right[place]
    return total


cdef bint factorise_one(
    const double* covariance, Py_ssize_t size, double resolution, double* root, double* factor
) noexcept nogil:
    """root root' = covariance by Cholesky's method, and factor = inv(root)', a column at a time."""
    cdef Py_ssize_t i, j
    cdef double pivot, inverse
    cdef double* row
    for j in range(size):
        row = root + j * size
        pivot = covariance[j * size + j] - dot(row, row, j)
        pivot = max(pivot, resolution * covariance[j * size + j])
        if not 0 < pivot < INFINITY:
            return False
        factor[j * size + j] = inverse = 1 / sqrt(pivot)
        for i in range(j):
            factor[i * size + j] = 0 - inverse * dot(row + i, factor + i * size + i, j - i)
        for i in range(j + 1, size):
            root[i * size + j] = inverse * (covariance[i * size + j] - dot(root + i * size, row, j))
    return True


def factorise(cnp.ndarray covariances not None, double resolution):
    """The factors of a stack of covariances, or None if one is not positive definite.

    A column keeps at least the share `resolution` of its variance, given the columns before it.
    """
    cdef Py_ssize_t n_matrices = count_matrices(covariances), size = covariances.shape[1], k
    cdef const double* source = read_doubles(covariances, 0)
    cdef cnp.ndarray factors = new_zeros(n_matrices, size), spare = new_zeros(1, size)
    cdef double* target = write_doubles(factors, 0)
    cdef double* root = write_doubles(spare, 0)
    for k in range(n_matrices):
        PyErr_CheckSignals()
        if not factorise_one(
            source + k * size * size, size, resolution, root, target + k * size * size
        ):
            return None
    return factors


def multiply_out(cnp.ndarray factors not None, bint inverted):
    """The precisions of a stack of factors or, if `inverted`, their covariances."""
    cdef Py_ssize_t n_matrices = count_matrices(factors), size = factors.shape[1], _, i, j
    cdef cnp.ndarray result = new_zeros(n_matrices, size), spare = new_zeros(1, size)
    cdef const double* factor = read_doubles(factors, 0)
    cdef double* product = write_doubles(result, 0)
    cdef double* root = write_doubles(spare, 0)     # inv(factor)'
    cdef double* row
    for _ in range(n_matrices):
        PyErr_CheckSignals()
        for i in range(size if inverted else 0):
            row = root + i * size
            row[i] = 1 / factor[i * size + i]
            for j in range(i - 1, -1, -1):
                row[j] = 0 - root[j * size + j] * dot(factor + j * size + j + 1, row + j + 1, i - j)
        for i in range(size):
            for j in range(i + 1):
                product[i * size + j] = product[j * size + i] = (
                    dot(root + i * size, root + j * size, j + 1) if inverted
                    else dot(factor + i * size + i, factor + j * size + i, size - i)
                )
        factor += size * size
        product += size * size
    return result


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


def trace_products(cnp.ndarray factors not None, cnp.ndarray matrices not None):
    """The sum of trace(precision matrix) over the stacks, and of its terms' absolute values."""
    cdef Py_ssize_t n_matrices = count_matrices(factors), size = factors.shape[1], _, i, j
    cdef const double* factor = read_doubles(factors, 0)
    cdef const double* matrix = read_doubles(matrices, n_matrices * size * size)
    cdef double term, total = 0, magnitude = 0
    for _ in range(n_matrices):
        PyErr_CheckSignals()
        for i in range(size):
            for j in range(i + 1):
                term = dot(factor + i * size + i, factor + j * size + i, size - i)
                term *= matrix[i * size + j] * (1 + (j < i))
                total += term
                magnitude += fabs(term)
        factor += size * size
        matrix += size * size
    return total, magnitude


def are_factors(cnp.ndarray matrices not None):
    """Whether every matrix is finite and upper triangular, with a positive diagonal."""
    cdef Py_ssize_t n_matrices = count_matrices(matrices), size = matrices.shape[1], k, i, j
    cdef const double* row = read_doubles(matrices, 0)
    cdef Py_ssize_t n_faults = 0
    for k in range(n_matrices):
        for i in range(size):
            n_faults += not row[i] > 0
            for j in range(i):
                n_faults += row[j] != 0
            for j in range(i, size):
                n_faults += not fabs(row[j]) < INFINITY
            row += size
    return n_faults == 0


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
