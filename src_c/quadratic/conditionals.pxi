# The components' parameters in the layout that missing cells need, and their use on a tile.

cdef struct Work:
    # The start of a thread's scratch, with pointers into the rest.
    double* lines
    double* rows        # the tile by rows; while scoring, its whitened lines
    double* centred
    double* weighted
    Gaps gaps
    Py_ssize_t filled_from      # the vector of components whose fills `gaps` holds, or -1


@cython.final
cdef class Conditionals:
    """Means and precisions with components in the lanes. Spare lanes repeat the last one."""

    cdef Py_ssize_t n_components, n_columns, n_factors
    cdef cnp.ndarray storage
    cdef double* means

    def __cinit__(self, cnp.ndarray means not None, cnp.ndarray factors not None):
        self.n_factors, self.n_columns = count_matrices(factors), factors.shape[1]
        self.n_components = cnp.PyArray_SIZE(means) // self.n_columns
        cdef Py_ssize_t size = self.n_columns, n_lanes = round_up(self.n_components, LANES)
        cdef Py_ssize_t n_precisions = round_up(self.n_factors, LANES), k, j
        cdef const double* given = read_doubles(means, size)
        cdef const double* factor = read_doubles(factors, 0)
        cdef Triangles triangles = Triangles(size)
        cdef double* target
        self.storage = aligned_doubles(size * (n_lanes + n_precisions * size), False)
        self.means = write_doubles(self.storage, 0)
        for k in range(n_lanes):
            target = self.means_from(k - k % LANES) + k % LANES
            for j in range(size):
                target[j * LANES] = given[min(k, self.n_components - 1) * size + j]
        for k in range(n_precisions):
            target = self.precisions_from(k - k % LANES) + k % LANES
            if k < self.n_factors:
                triangles.multiply_out(factor + k * size * size, False, target, LANES)
            else:
                for j in range(size * size):
                    target[j * LANES] = target[j * LANES - 1]

    cdef inline double* means_from(self, Py_ssize_t first) noexcept nogil:
        return self.means + first * self.n_columns

    cdef inline double* precisions_from(self, Py_ssize_t first) noexcept nogil:
        return self.means_from(
            round_up(self.n_components, LANES) + first * self.n_columns * (self.n_factors > 1)
        )

    cdef void complete(
        self, const Tile* tile, Work* work, Py_ssize_t first, double* scores
    ) noexcept nogil:
        """Find the fills under a vector of components. Add the gaps' volumes to any `scores`."""
        cdef const double* precision = self.precisions_from(first)
        cdef Py_ssize_t pattern, row, lane, size = self.n_columns
        cdef double[8] log_volumes
        work.filled_from = first
        for pattern in range(work.gaps.n_patterns):
            row = work.gaps.first_rows[pattern]
            store(log_volumes, factorise_pattern(&work.gaps, row, precision, size))
            while row >= 0:
                expect_cells(&work.gaps, row, work.lines, self.means_from(first), precision, size)
                for lane in range(min(LANES, self.n_components - first) if scores != NULL else 0):
                    scores[lane * STEP + row] += log_volumes[lane]
                row = work.gaps.next_rows[row]

    cdef void add_uncertainty(
        self, const Tile* tile, Work* work, Py_ssize_t first, const double* largest_shares,
        double* scatters, Py_ssize_t scatter_step, Py_ssize_t width,
    ) noexcept nogil:
        """Find the fills that a vector of components needs, and add their uncertainty."""
        cdef const double* precision = self.precisions_from(first)
        cdef Py_ssize_t n_lanes = min(LANES, self.n_components - first)
        cdef Py_ssize_t pattern, row, lane, size = self.n_columns
        cdef Gaps* gaps = &work.gaps
        cdef double[8] shares
        cdef bint is_factorised, matters
        cdef double share
        cdef bint has_fills = work.filled_from == first
        work.filled_from = -1
        if not has_fills:
            memset(gaps.fills, 0, gaps.starts[tile.n_rows] * LANES * sizeof(double))
        for pattern in range(gaps.n_patterns):
            row, is_factorised = gaps.first_rows[pattern], False
            store(shares, splat(0.0))
            while row >= 0:
                matters = False
                for lane in range(n_lanes):
                    share = tile.scores[(first + lane) * STEP + row]
                    if share > NEGLIGIBLE * largest_shares[first + lane]:
                        shares[lane] += share
                        matters = True
                if matters and not is_factorised:
                    factorise_pattern(gaps, row, precision, size)
                    is_factorised = True
                if matters and not has_fills:
                    expect_cells(gaps, row, work.lines, self.means_from(first), precision, size)
                row = gaps.next_rows[row]
            if is_factorised:
                add_conditional_covariance(
                    gaps, gaps.first_rows[pattern], shares, scatters, scatter_step, width
                )
