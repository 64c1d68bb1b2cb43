"""Anderson acceleration of a fixed-point map, with safeguards for EM.

From the last few points x and their images g, with residuals f = g - x, it finds the mixture of
residuals that is shortest, and proposes the same mixture of images.
"""

cimport cython
cimport numpy as cnp
from libc.math cimport fabs, sqrt

from arrays cimport read_doubles, write_doubles

cnp.import_array()

cdef enum:
    MEMORY = 3

cdef double FIRST_REACH = 4, WIDEN = 4, NARROW = 4, LEAST_REACH = 2
cdef double RIDGE = 1e-10       # steps that are nearly parallel must not cancel to noise


cdef double dot(const double* left, const double* right, Py_ssize_t size) noexcept nogil:
    cdef double[8] sums = [0, 0, 0, 0, 0, 0, 0, 0]
    cdef Py_ssize_t place, lane, whole = size - size % 8
    for place in range(0, whole, 8):
        for lane in range(8):
            sums[lane] += left[place + lane] * right[place + lane]
    for place in range(whole, size):
        sums[0] += left[place] * right[place]
    for lane in range(1, 8):
        sums[0] += sums[lane]
    return sums[0]


@cython.final
cdef class Anderson:
    """The memory of one climb, over vectors of `size` numbers."""

    cdef Py_ssize_t size, n_observed
    cdef cnp.ndarray storage, image
    cdef double* residual
    cdef double* residual_changes       # MEMORY vectors each, in rotation
    cdef double* image_changes
    cdef double[MEMORY][MEMORY] gram
    cdef double reach                   # the longest proposal allowed, in plain steps
    cdef double proposed_reach          # of the proposal being tried, or 0

    def __cinit__(self, Py_ssize_t size):
        cdef cnp.npy_intp n_doubles = (1 + 2 * MEMORY) * size
        self.storage = cnp.PyArray_EMPTY(1, &n_doubles, cnp.NPY_FLOAT64, 0)
        self.size, self.reach = size, FIRST_REACH
        self.residual = write_doubles(self.storage, n_doubles)
        self.residual_changes = self.residual + size
        self.image_changes = self.residual_changes + MEMORY * size

    def observe(self, cnp.ndarray origin, cnp.ndarray image):
        """Record an accepted step, keeping `image`. Returns the furthest that any number moved."""
        cdef Py_ssize_t size = self.size, newest = (self.n_observed + MEMORY - 1) % MEMORY
        cdef const double* x = read_doubles(origin, size)
        cdef const double* g = read_doubles(image, size)
        cdef const double* last_g = g
        cdef double* residual_change = self.residual_changes + newest * size
        cdef double* image_change = self.image_changes + newest * size
        cdef double residual, movement = 0
        cdef Py_ssize_t place, other
        if self.n_observed:
            last_g = read_doubles(self.image, size)
            for place in range(size):
                residual_change[place] = g[place] - x[place] - self.residual[place]
                image_change[place] = g[place] - last_g[place]
        for place in range(size):
            self.residual[place] = residual = g[place] - x[place]
            movement = max(movement, fabs(residual))
        for other in range(min(self.n_observed, <Py_ssize_t>MEMORY)):
            self.gram[newest][other] = self.gram[other][newest] = dot(
                residual_change, self.residual_changes + other * size, size
            )
        self.image = image
        self.n_observed += 1
        if self.proposed_reach >= self.reach:
            self.reach *= WIDEN
        self.proposed_reach = 0
        return movement

    def reject(self):
        """The proposal descended, so the next must be shorter."""
        self.reach = max(LEAST_REACH, min(self.reach, self.proposed_reach) / NARROW)
        self.proposed_reach = 0

    cdef void solve(self, Py_ssize_t depth, double* mixture) noexcept:
        """Least squares for residual ~ residual_changes @ mixture, by elimination."""
        cdef double[MEMORY][MEMORY] matrix
        cdef double factor
        cdef Py_ssize_t i, j, k
        for i in range(depth):
            mixture[i] = dot(self.residual_changes + i * self.size, self.residual, self.size)
            for j in range(depth):
                matrix[i][j] = self.gram[i][j]
            matrix[i][i] = matrix[i][i] * (1 + RIDGE) + 1e-300
        for i in range(depth):
            for j in range(depth):
                if j != i:
                    factor = matrix[j][i] / matrix[i][i]
                    mixture[j] -= factor * mixture[i]
                    for k in range(depth):
                        matrix[j][k] -= factor * matrix[i][k]
        for i in range(depth):
            mixture[i] /= matrix[i][i]

    def propose(self):
        """The next vector to try."""
        cdef cnp.npy_intp size = self.size
        cdef const double* image = read_doubles(self.image, size)
        cdef cnp.ndarray proposal = cnp.PyArray_EMPTY(1, &size, cnp.NPY_FLOAT64, 0)
        cdef double* step = write_doubles(proposal, size)
        cdef Py_ssize_t depth = min(self.n_observed - 1, <Py_ssize_t>MEMORY), i, place
        cdef double[MEMORY] mixture
        cdef double share, scale
        self.solve(depth, mixture)
        for place in range(size):
            step[place] = self.residual[place]
        for i in range(depth):
            share = mixture[i]
            for place in range(size):
                step[place] -= share * self.image_changes[i * size + place]

        self.proposed_reach = sqrt(dot(step, step, size) / dot(self.residual, self.residual, size))
        scale = min(1.0, self.reach / self.proposed_reach)
        # Near a saddle, the fixed point lies behind us. Going as far the other way leaves it.
        if dot(step, self.residual, size) < 0:
            scale = -scale
        for place in range(size):
            step[place] = image[place] - self.residual[place] + scale * step[place]
        return proposal
