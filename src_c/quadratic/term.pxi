# The term for Gaussians with full or tied covariances.

# Tied components can share one whitening and one scatter, about a common centre. That costs
# (distance in standard deviations)^2 roundings, so it is done only up to this squared distance.
cdef double SHARING_LIMIT = 1e5
cdef Py_ssize_t MOST_LANE_SUMS = 1 << 17        # doubles, for all components together


cdef struct Totals:
    double* largest_shares
    double* sums
    double* scatters
    double* lane_sums
    # From the tiles whose scatter was taken about the common centre.
    double* shared_counts
    double* shared_sums


@cython.final
cdef class QuadraticTerm(Term):
    """Scores rows by normal log densities, with every constant. NaN cells are summed out.

    `means` is (components, columns). `factors` is a stack with one for each component, or one for
    all. The statistics are lines of `columns` numbers: each component's sum of x - mean, and then
    each factor's sum of (x - mean)(x - mean)'. A `silent` term gathers them but scores nothing.
    """

    cdef Py_ssize_t n_columns, n_factors, n_packed, width, row_step, scatter_step
    cdef Py_ssize_t n_lane_sums     # for each component, or 0 if rows are never summed in lanes
    cdef double lane_density        # the part of a tile that must be members for that to pay
    cdef bint silent, shares_work
    cdef cnp.ndarray factors, storage, precisions      # the last only once a gap is met
    cdef double* means          # `width` apart
    cdef double* centre         # of all components, after their means
    cdef double* whitened_means
    cdef double* peaks          # each factor's log density at the mean
    cdef double* bands
    cdef atomic[Py_ssize_t] n_begun, n_precisions

    def __cinit__(
        self, cnp.ndarray means not None, cnp.ndarray factors not None, bint silent=False
    ):
        self.n_factors, self.n_columns = count_matrices(factors), factors.shape[1]
        if (
            means.ndim != 2 or means.shape[0] == 0 or means.shape[1] != self.n_columns
            or self.n_factors not in (1, means.shape[0])
        ):
            raise ValueError("the means and the precisions disagree in shape")
        cdef Py_ssize_t size = self.n_columns, width = round_up(size, max(LANES, HEIGHT)), k, j
        cdef const double* factor = read_doubles(factors, 0)
        cdef const double* given = read_doubles(means, 0)
        self.n_components, self.silent = means.shape[0], silent
        self.factors = factors
        self.n_packed, self.width = size * (size + 1) // 2, width
        self.row_step = width + 8 * (width % 32 == 0)       # to spread cache sets
        self.scatter_step = width * width * (self.n_factors > 1)
        self.storage = aligned_doubles(
            (2 * self.n_components + 4) * width + self.n_factors * (1 + self.n_packed), True
        )
        self.means = write_doubles(self.storage, 0)
        self.centre = self.means + self.n_components * width
        self.whitened_means = self.centre + width
        self.peaks = self.whitened_means + (self.n_components + 3) * width
        self.bands = self.peaks + self.n_factors
        self.n_begun.store(0)
        self.n_precisions.store(0)
        for k in range(self.n_components):
            memcpy(self.means + k * width, given + k * size, size * sizeof(double))
        for k in range(self.n_factors):
            lay_out_bands(factor + k * size * size, size, self.bands + k * self.n_packed)
            for j in range(size):
                self.peaks[k] += log(factor[(k * size + j) * size + j]) - HALF_LOG_2PI
        if self.n_factors < self.n_components and size > FEW_COLUMNS and not silent:
            self.shares_work = self.whiten_means(factor) <= SHARING_LIMIT
        if self.n_components * lane_line(size) <= MOST_LANE_SUMS:
            self.n_lane_sums = lane_line(size)
        cdef double cycles = (self.n_packed + 1.5 * size) / (2 * LANES)
        self.lane_density = cycles / (10 + 1.3 * cycles)

    cdef double whiten_means(self, const double* factor) noexcept:
        """Find the common centre, and return the furthest mean's squared distance from it."""
        cdef Py_ssize_t size = self.n_columns, k, i, j
        cdef double* centre = self.centre
        cdef double* whitened
        cdef double deviation, largest, square, furthest = 0
        for k in range(self.n_components):
            for j in range(size):
                centre[j] += (self.means[k * self.width + j] - centre[j]) / (k + 1)
        for i in range(size):
            largest = 0
            for j in range(i, size):
                largest = max(largest, fabs(factor[i * size + j]))
            for k in range(self.n_components):
                whitened = self.whitened_means + k * self.width
                deviation = self.means[k * self.width + i] - centre[i]
                # Collinear columns hide a distance that still costs digits.
                furthest = max(furthest, (deviation * largest) ** 2)
                for j in range(i, size):
                    whitened[j] += deviation * factor[i * size + j]
        for k in range(self.n_components):
            whitened = self.whitened_means + k * self.width
            square = 0
            for j in range(size):
                square += whitened[j] * whitened[j]
            furthest = max(furthest, square)
        return furthest

    cdef int meet_first_gap(self) except -1:
        """Lay out the precisions. Threads that get here together take one at a time."""
        cdef Py_ssize_t size = self.n_columns, k
        cdef Triangles triangles = Triangles(size)
        cdef const double* factors = read_doubles(self.factors, 0)
        if self.precisions is None:
            precisions = aligned_doubles(
                (self.n_factors * (size + 1) + self.n_components) * precision_step(size), True
            )
            if self.precisions is None:     # Allocating lets go of the GIL.
                self.precisions = precisions
        with nogil:
            k = self.n_begun.fetch_add(1)
            while k < self.n_factors:
                triangles.multiply_out(
                    factors + k * size * size, False, self.precision(k), precision_step(size)
                )
                if self.shares_work:
                    self.pull_means(triangles)
                self.n_precisions.fetch_add(1)
                k = self.n_begun.fetch_add(1)
            while self.n_precisions.load() < self.n_factors:
                yield_thread()
        return 0

    cdef void pull_means(self, Triangles triangles) noexcept nogil:
        """Write each P (mean - centre) after the one precision P."""
        cdef Py_ssize_t size = self.n_columns, step = precision_step(size), k, i
        cdef double* lines = self.precision(0)
        for i in range(size):
            for k in range(self.n_components):
                triangles.add_line(
                    lines + (size + 1 + k) * step, self.means[k * self.width + i] - self.centre[i],
                    lines + i * step, 0, size,
                )

    cdef inline double* precision(self, Py_ssize_t component) noexcept nogil:
        return <double*>cnp.PyArray_DATA(self.precisions) + (
            component * (self.n_factors > 1) * (self.n_columns + 1) * precision_step(self.n_columns)
        )

    cdef Py_ssize_t prepare(self, Source source, bint scoring) except -1:
        if source.is_sparse or source.n_columns != self.n_columns:
            raise ValueError(f"the parameters are for {self.n_columns} dense columns")
        return lay_out_work(source.n_rows, self.n_columns, self.width, self.row_step, NULL)

    cdef double cycles_per_row(self, Source source, bint scoring) noexcept:
        cdef Py_ssize_t n_triangles = self.n_components
        if self.shares_work or self.silent or not scoring:
            n_triangles = 1
        return 0.25 * (n_triangles * self.n_packed + (4 + self.n_components) * self.n_columns)

    cdef Py_ssize_t n_statistics(self, bint hard) noexcept:
        return (2 * self.n_components + 1 + self.n_factors * self.width) * self.width + (
            self.n_components * (2 + self.n_lane_sums)
        )

    cdef Totals totals(self, double* statistics) noexcept nogil:
        cdef Totals totals
        totals.sums = statistics
        totals.shared_sums = totals.sums + self.n_components * self.width
        totals.scatters = totals.shared_sums + (self.n_components + 1) * self.width
        totals.lane_sums = totals.scatters + self.n_factors * self.width * self.width
        totals.shared_counts = totals.lane_sums + self.n_components * self.n_lane_sums
        totals.largest_shares = totals.shared_counts + self.n_components
        return totals

    cdef object unpack(self, cnp.ndarray statistics, bint hard):
        cdef Py_ssize_t size = self.n_columns, width = self.width, k, i, j
        cdef Totals totals = self.totals(write_doubles(statistics, self.n_statistics(hard)))
        cdef cnp.npy_intp[2] shape = [self.n_components + self.n_factors * size, size]
        cdef cnp.ndarray result = cnp.PyArray_EMPTY(2, shape, cnp.NPY_FLOAT64, 0)
        cdef double* sums = write_doubles(result, 0)
        cdef double* scatters = sums + self.n_components * size
        cdef const double* centre = self.centre
        cdef const double* mean
        cdef const double* shared
        cdef double offset, about_centre
        for k in range(self.n_components):
            for j in range(size):
                sums[k * size + j] = totals.sums[k * width + j] + totals.shared_sums[k * width + j]
        for k in range(self.n_factors):
            for i in range(size):
                for j in range(i + 1):
                    scatters[(k * size + i) * size + j] = totals.scatters[
                        (k * width + i) * width + j
                    ]
        for k in range(self.n_components if self.n_lane_sums else 0):
            fold_lanes(
                totals.lane_sums + k * self.n_lane_sums, size, sums + k * size,
                scatters + k * size * size * (self.n_factors > 1),
            )
        # With e = mean - centre and f = sum(x - mean), the centre added f e' + e f' + count e e'.
        for k in range(self.n_components if self.shares_work else 0):
            mean, shared = self.means + k * width, totals.shared_sums + k * width
            for i in range(size):
                offset = mean[i] - centre[i]
                about_centre = shared[i] + totals.shared_counts[k] * offset
                for j in range(i + 1):
                    scatters[i * size + j] -= (
                        about_centre * (mean[j] - centre[j]) + offset * shared[j]
                    )
        for k in range(self.n_factors):
            for i in range(size):
                for j in range(i):
                    scatters[(k * size + j) * size + i] = scatters[(k * size + i) * size + j]
        return result

    cdef bint load(self, Source source, const Tile* tile, double* scratch) noexcept nogil:
        cdef Work* work = <Work*>scratch
        lay_out_work(source.n_rows, self.n_columns, self.width, self.row_step, scratch)
        (<Dense>source).load_columns(tile, 0, self.n_columns, work.lines)
        work.gaps.n_groups = work.gaps.n_slots = work.shortfall_step = 0
        if are_ordinary(work.lines, self.n_columns, tile.n_padded):
            return True
        if self.n_precisions.load() < self.n_factors:
            with gil:
                self.meet_first_gap()
        self.copy_by_rows(tile, work.lines, work.gaps.cells, self.width)
        if not list_gaps(&work.gaps, tile.n_rows):
            return False
        group_rows(&work.gaps, tile.n_rows)
        memset(work.shortfalls, 0, work.gaps.n_slots * sizeof(double))
        return True

    cdef void copy_by_rows(
        self, const Tile* tile, double* lines, double* rows, Py_ssize_t row_step
    ) noexcept nogil:
        cdef Py_ssize_t size = self.n_columns
        memset(lines + size * STEP, 0, (self.width - size) * STEP * sizeof(double))
        transpose(lines, STEP, self.width, tile.n_padded, rows, row_step)

    cdef bint score(self, Source source, Tile* tile, double* scratch) noexcept nogil:
        if self.silent:
            return True
        if not self.load(source, tile, scratch):
            return False
        cdef Work* work = <Work*>scratch
        cdef Py_ssize_t size = self.n_columns, k, factor
        cdef bint has_gaps = work.gaps.n_groups > 0
        cdef const double* mean
        cdef double* shortfalls
        cdef Ahead ahead = Ahead(
            Upcoming(
                (<Dense>source).packed_row(tile.first_row + TILE),
                (<Dense>source).packed_row(tile.first_row + 2 * TILE),
            ),
            1 + size * LANES // (4 * (1 if self.shares_work else self.n_components)),
        )
        if work.gaps.n_slots * (self.n_components + 1) <= tile.n_rows * size * SHORTFALLS_PER_CELL:
            work.shortfall_step = work.gaps.n_slots
        if self.shares_work:
            if has_gaps:
                complete_tied(
                    work.room, &work.gaps, self.centre, self.precision(0), work.shortfalls,
                    work.shortfall_step, tile,
                )
                shortfalls = work.shortfalls + self.n_components * work.shortfall_step
                write_fills(&work.gaps, self.centre, shortfalls, work.lines, 1, STEP)
            whiten(
                work.lines, size, tile.n_padded, self.centre, self.bands, 0, NULL, work.rows, &ahead
            )
            score_whitened(work.rows, size, self.whitened_means, self.width, self.peaks[0], tile)
            return True
        for k in range(self.n_components):
            mean, factor = self.means + k * self.width, k * (self.n_factors > 1)
            if has_gaps:
                shortfalls = work.shortfalls + k * work.shortfall_step
                complete(
                    work.room, &work.gaps, mean, self.precision(k), shortfalls,
                    tile.scores + k * STEP,
                )
                write_fills(&work.gaps, mean, shortfalls, work.lines, 1, STEP)
            whiten(
                work.lines, size, tile.n_padded, mean, self.bands + factor * self.n_packed,
                self.peaks[factor], tile.scores + k * STEP, NULL, &ahead,
            )
        return True

    cdef void accumulate(
        self, Source source, Tile* tile, double* scratch, double* statistics
    ) noexcept nogil:
        cdef Work* work = <Work*>scratch
        cdef Totals totals = self.totals(statistics)
        cdef Py_ssize_t size = self.n_columns, width = self.width, k
        cdef bint has_gaps = work.gaps.n_groups > 0, has_rows = False
        cdef bint is_shared = self.shares_work and not has_gaps
        cdef bint may_use_lanes = self.n_lane_sums > 0 and not is_shared
        cdef bint is_narrow = may_use_lanes and size <= FEW_COLUMNS and not has_gaps
        cdef double* sums = totals.shared_sums if is_shared else totals.sums
        cdef double* scatter
        cdef const double* shares
        cdef const double* mean
        cdef const double* origin       # of the shortfalls: the mean, or the centre
        cdef double* shortfalls
        cdef double least = 0
        cdef Members members
        members.count = tile.n_padded
        for k in range(self.n_components):
            shares, scatter = tile.scores + k * STEP, totals.scatters + k * self.scatter_step
            mean, shortfalls = self.means + k * width, work.shortfalls + k * work.shortfall_step
            origin = self.means + width * (
                self.n_components if self.shares_work and work.shortfall_step else k
            )
            if not is_narrow:
                note_shares(shares, tile.n_padded, totals.largest_shares + k)
                least = NEGLIGIBLE * totals.largest_shares[k]
                list_members(&members, shares, tile.n_padded, least)
            if has_gaps and members.count and (self.scatter_step or not work.shortfall_step):
                add_uncertainty(
                    work.room, &work.gaps, mean, self.precision(k), shares, least,
                    <double*>NULL if work.shortfall_step else shortfalls,
                    scatter if self.scatter_step else <double*>NULL,
                )
            if may_use_lanes and members.count > self.lane_density * tile.n_padded:
                if has_gaps:
                    write_fills(&work.gaps, origin, shortfalls, work.lines, 1, STEP)
                sum_in_lanes(
                    work.lines, size, tile.n_padded, shares, least, mean, work.weighted,
                    totals.lane_sums + k * self.n_lane_sums,
                )
                continue
            if not has_rows:
                self.copy_by_rows(tile, work.lines, work.rows, self.row_step)
                has_rows = True
            if has_gaps and members.count:
                write_fills(&work.gaps, origin, shortfalls, work.rows, self.row_step, 1)
            totals.shared_counts[k] += is_shared * sum_rows(
                work.rows, size, self.row_step, &members, shares, mean, work.centred,
                sums + k * width, <double*>NULL if is_shared else scatter, width,
            )
        if has_gaps and not self.scatter_step:
            add_uncertainty(
                work.room, &work.gaps, NULL, self.precision(0), tile.weights, 0, NULL,
                totals.scatters,
            )
        if is_shared:
            list_members(&members, tile.weights, tile.n_padded, 0)
            sum_rows(
                work.rows, size, self.row_step, &members, tile.weights, self.centre,
                work.centred, sums + self.n_components * width, totals.scatters, width,
            )

    cdef bint accumulate_assigned(
        self, Source source, Tile* tile, double* scratch, double* statistics
    ) noexcept nogil:
        if not self.load(source, tile, scratch):
            return False
        # The scores are spent, so they can hold the assignments as shares.
        cdef Py_ssize_t row
        memset(tile.scores, 0, self.n_components * STEP * sizeof(double))
        for row in range(tile.n_rows):
            if tile.assignments[row] >= 0:
                tile.scores[tile.assignments[row] * STEP + row] = tile.weights[row]
            else:
                tile.weights[row] = 0
        self.accumulate(source, tile, scratch, statistics)
        return True

    def fill(self, cnp.ndarray cells not None, cnp.ndarray responsibilities not None):
        """Replace each NaN in float64 `cells` by its expectation under the responsibilities."""
        cdef Dense source = Dense(cells)
        cdef cnp.ndarray storage = aligned_doubles(self.prepare(source, True), False)
        cdef Py_ssize_t size = self.n_columns, n_components = self.n_components, k, cell, row, j
        cdef double* target = write_doubles(cells, source.n_rows * size)
        cdef const double* shares = read_doubles(responsibilities, source.n_rows * n_components)
        cdef Work* work = <Work*>write_doubles(storage, 0)
        cdef double* filled
        cdef const double* mean
        cdef Py_ssize_t first
        cdef Tile tile
        for first from 0 <= first < source.n_rows by TILE:
            PyErr_CheckSignals()
            place_tile(&tile, first, source.n_rows)
            if not self.load(source, &tile, <double*>work):
                raise ValueError("a kernel was given cells that are too large")
            with nogil:
                for k in range(n_components if work.gaps.n_groups else 0):
                    mean = self.means + k * self.width
                    complete(work.room, &work.gaps, mean, self.precision(k), work.shortfalls, NULL)
                    for cell in range(work.gaps.n_cells):
                        row, j = tile.first_row + work.gaps.rows[cell], work.gaps.columns[cell]
                        filled = target + row * size + j
                        filled[0] = (filled[0] if k else 0) + shares[row * n_components + k] * (
                            mean[j] - work.shortfalls[work.gaps.slots[cell]]
                        )

    def multiply(self, cnp.ndarray cells not None, cnp.ndarray components not None):
        """Replace each row z of float64 `cells` by mean + U'z, with its component's mean and U.

        Rows that follow one another in a component are done together.
        """
        cdef Dense source = Dense(cells)
        cdef cnp.ndarray storage = aligned_doubles(self.prepare(source, True), False)
        cdef Py_ssize_t size = self.n_columns, first = 0, stop, k, j, row
        cdef double* target = write_doubles(cells, source.n_rows * size)
        cdef const Py_ssize_t* chosen = read_indices(components, source.n_rows)
        cdef Work* work = <Work*>write_doubles(storage, 0)
        cdef double* line
        cdef Tile tile
        lay_out_work(source.n_rows, self.n_columns, self.width, self.row_step, <double*>work)
        memset(work.centred, 0, size * sizeof(double))
        with nogil:
            while first < source.n_rows and 0 <= chosen[first] < self.n_components:
                k, stop = chosen[first], first + 1
                while stop < min(first + TILE, source.n_rows) and chosen[stop] == k:
                    stop += 1
                place_tile(&tile, first, stop)
                source.load_columns(&tile, 0, size, work.lines)
                whiten(
                    work.lines, size, tile.n_padded, work.centred,
                    self.bands + k * (self.n_factors > 1) * self.n_packed, 0, NULL, work.rows, NULL,
                )
                for j in range(size):
                    line = work.rows + j * STEP
                    for row from 0 <= row < tile.n_padded by LANES:
                        add_to(line + row, splat(self.means[k * self.width + j]))
                transpose(work.rows, STEP, size, tile.n_rows, target + first * size, size)
                first = stop
        if first < source.n_rows:
            raise ValueError("a kernel was given a component that does not exist")
