# Between covariances and factors. Lines are eliminated a panel at a time, so that nearly all the
# work is in the blocks that sum scatters.

cdef enum:
    PANEL = 16

# Of a column's variance, given the others. What is left below this share is rounding.
cdef double LEAST_RESIDUAL = 1e-13


cdef cnp.ndarray new_zeros(Py_ssize_t n_matrices, Py_ssize_t size):
    cdef cnp.npy_intp[3] shape = [n_matrices, size, size]
    return cnp.PyArray_ZEROS(3, shape, cnp.NPY_FLOAT64, 0)


cdef Py_ssize_t count_matrices(cnp.ndarray matrices) except -1:
    if matrices.ndim != 3 or not matrices.shape[1] == matrices.shape[2] > 0:
        raise ValueError("a kernel was given something other than a stack of square matrices")
    return matrices.shape[0]


@cython.final
cdef class Triangles:
    """Room for an upper root R of a covariance, R'R, and for W = inv(R)', the factor's transpose.

    Lines are `step` apart, and everything outside the triangles is 0.
    """

    cdef Py_ssize_t size, step
    cdef cnp.ndarray storage
    cdef double* root
    cdef double* whitener
    cdef double* sums       # a panel of lines

    def __cinit__(self, Py_ssize_t size):
        self.size, self.step = size, round_up(size, 8) + BREADTH * 8
        cdef Py_ssize_t n_cells = round_up(size, HEIGHT) * self.step
        self.storage = aligned_doubles(2 * n_cells + PANEL * self.step, True)
        self.root = write_doubles(self.storage, 0)
        self.whitener, self.sums = self.root + n_cells, self.root + 2 * n_cells

    cdef void sum_panel(
        self, const double* down, const double* across, Py_ssize_t first, Py_ssize_t first_k,
        Py_ssize_t stop_k, Py_ssize_t first_column, Py_ssize_t stop_column,
    ) noexcept nogil:
        """sums[i - first, j] = the sum over these k of down[k, i] across[k, j], for a panel."""
        cdef Py_ssize_t step = self.step, height = min(<Py_ssize_t>PANEL, self.size - first)
        cdef Py_ssize_t i, j, low, high
        memset(self.sums, 0, round_up(height, HEIGHT) * step * sizeof(double))
        for j from first_column <= j < stop_column by BREADTH * LANES:
            low = max(first_k, j) if across == self.whitener else first_k
            high = stop_k if across == self.whitener else min(stop_k, j + BREADTH * LANES)
            for i from 0 <= i < height * (low < high) by HEIGHT:
                multiply_block(
                    down + low * step + first + i, across + low * step + j, high - low, step,
                    self.sums + i * step + j, step, BREADTH,
                )

    cdef void add_line(
        self, double* target, double scale, const double* line, Py_ssize_t first, Py_ssize_t stop
    ) noexcept nogil:
        cdef Py_ssize_t j
        for j from first - first % LANES <= j < stop by LANES:
            store(target + j, fma(splat(scale), load(line + j), load(target + j)))

    cdef bint find_root(self, const double* covariance, const double* units) noexcept nogil:
        """By Cholesky's method. False unless the covariance is positive definite."""
        cdef Py_ssize_t size = self.size, step = self.step, first, i, k, j
        cdef double variance, pivot, least, inverse
        cdef double* root = self.root
        cdef double* sums
        for first from 0 <= first < size by PANEL:
            self.sum_panel(root, root, first, 0, first, first, size)
            for i in range(first, min(first + PANEL, size)):
                sums, variance = self.sums + (i - first) * step, covariance[i * size + i]
                for k in range(first, i):
                    self.add_line(sums, root[k * step + i], root + k * step, i, size)
                pivot = variance - sums[i]
                if units != NULL:
                    # As far as it can be, this is the same for all components, to favour none.
                    least = min(max(variance, 10 * units[i] * units[i]), 1e4 * variance)
                    pivot = max(pivot, LEAST_RESIDUAL * least)
                if not 0 < pivot < INFINITY:
                    return False
                root[i * step + i] = sqrt(pivot)
                inverse = 1 / root[i * step + i]
                for j in range(i + 1, size):
                    root[i * step + j] = inverse * (covariance[i * size + j] - sums[j])
        return True

    cdef void invert_root(self) noexcept nogil:
        """Solve R'W = I for W, from the top."""
        cdef Py_ssize_t size = self.size, step = self.step, first, i, k, j
        cdef double* whitener = self.whitener
        cdef double* sums
        cdef double inverse
        for first from 0 <= first < size by PANEL:
            self.sum_panel(self.root, whitener, first, 0, first, 0, first)
            for i in range(first, min(first + PANEL, size)):
                sums = self.sums + (i - first) * step
                for k in range(first, i):
                    self.add_line(sums, self.root[k * step + i], whitener + k * step, 0, k + 1)
                whitener[i * step + i] = inverse = 1 / self.root[i * step + i]
                for j in range(i):
                    whitener[i * step + j] = 0 - inverse * sums[j]

    cdef void invert_whitener(self) noexcept nogil:
        """Solve W'R = I for R, from the bottom."""
        cdef Py_ssize_t size = self.size, step = self.step, first, stop, i, k, j
        cdef double* root = self.root
        cdef double* sums
        cdef double inverse
        for first from round_up(size, PANEL) - PANEL >= first >= 0 by PANEL:
            stop = min(first + PANEL, size)
            self.sum_panel(self.whitener, root, first, stop, size, first + PANEL, size)
            for i in range(stop - 1, first - 1, -1):
                sums = self.sums + (i - first) * step
                for k in range(i + 1, stop):
                    self.add_line(sums, self.whitener[k * step + i], root + k * step, k, size)
                root[i * step + i] = inverse = 1 / self.whitener[i * step + i]
                for j in range(i + 1, size):
                    root[i * step + j] = 0 - inverse * sums[j]

    cdef void multiply_out(
        self, const double* factor, bint inverted, double* product, Py_ssize_t step
    ) noexcept nogil:
        """Write the precision W'W or, if `inverted`, the covariance, with lines `step` apart."""
        cdef Py_ssize_t size = self.size, first, stop, i, j
        transpose(factor, size, size, size, self.whitener, self.step)
        if inverted:
            self.invert_whitener()
        for first from 0 <= first < size by PANEL:
            stop = min(first + PANEL, size)
            if inverted:
                self.sum_panel(self.root, self.root, first, 0, stop, 0, stop)
            else:
                self.sum_panel(self.whitener, self.whitener, first, first, size, 0, stop)
            for j in range(stop):
                for i in range(max(first, j), stop):
                    product[j * step + i] = self.sums[(i - first) * self.step + j]
            for i in range(first, stop):
                for j in range(i):
                    product[i * step + j] = self.sums[(i - first) * self.step + j]


def factorise(cnp.ndarray covariances not None, cnp.ndarray units=None):
    """The factors of a stack of covariances, or None if one is not positive definite.

    Given the columns' `units`, one that the others predict exactly keeps a trace of its variance.
    """
    cdef Py_ssize_t n_matrices = count_matrices(covariances), size = covariances.shape[1], k
    cdef const double* source = read_doubles(covariances, 0)
    cdef cnp.ndarray factors = new_zeros(n_matrices, size)
    cdef double* target = write_doubles(factors, 0)
    cdef Triangles triangles = Triangles(size)
    cdef const double* unit = NULL
    if units is not None:
        unit = read_doubles(units, size)
    for k in range(n_matrices):
        PyErr_CheckSignals()
        if not triangles.find_root(source + k * size * size, unit):
            return None
        triangles.invert_root()
        transpose(triangles.whitener, triangles.step, size, size, target + k * size * size, size)
    return factors


def cholesky(cnp.ndarray matrices not None):
    """The lower roots of a stack of matrices, or None if one is not positive definite.

    LAPACK would do, but its threads go on spinning beside the passes that follow.
    """
    cdef Py_ssize_t n_matrices = count_matrices(matrices), size = matrices.shape[1], k
    cdef const double* source = read_doubles(matrices, 0)
    cdef cnp.ndarray roots = new_zeros(n_matrices, size)
    cdef double* target = write_doubles(roots, 0)
    cdef Triangles triangles = Triangles(size)
    for k in range(n_matrices):
        PyErr_CheckSignals()
        if not triangles.find_root(source + k * size * size, NULL):
            return None
        transpose(triangles.root, triangles.step, size, size, target + k * size * size, size)
    return roots


def invert(cnp.ndarray factors not None):
    """The inverses of a stack of factors, which are the covariances' upper roots."""
    cdef Py_ssize_t n_matrices = count_matrices(factors), size = factors.shape[1], k, i
    cdef const double* source = read_doubles(factors, 0)
    cdef cnp.ndarray roots = new_zeros(n_matrices, size)
    cdef double* target = write_doubles(roots, 0)
    cdef Triangles triangles = Triangles(size)
    for k in range(n_matrices):
        PyErr_CheckSignals()
        transpose(source + k * size * size, size, size, size, triangles.whitener, triangles.step)
        triangles.invert_whitener()
        for i in range(size):
            memcpy(target, triangles.root + i * triangles.step, size * sizeof(double))
            target += size
    return roots


def multiply_out(cnp.ndarray factors not None, bint inverted):
    """The precisions of a stack of factors or, if `inverted`, their covariances."""
    cdef Py_ssize_t n_matrices = count_matrices(factors), size = factors.shape[1], k
    cdef const double* source = read_doubles(factors, 0)
    cdef cnp.ndarray products = new_zeros(n_matrices, size)
    cdef double* target = write_doubles(products, 0)
    cdef Triangles triangles = Triangles(size)
    for k in range(n_matrices):
        PyErr_CheckSignals()
        triangles.multiply_out(source + k * size * size, inverted, target + k * size * size, size)
    return products
