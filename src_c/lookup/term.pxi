# The term for categorical columns: score = sum over columns of table[column, code].
# Components lie in the lanes, as for sparse data, so a cell costs one load for each vector of them.

cdef enum:
    SCORE_HEIGHT = 4        # rows, and
    SCORE_WIDTH = 3         # vectors of components, scored at once
    SUM_WIDTH = 4


cdef inline void score_block(
    Codes places, Py_ssize_t n_rows, Py_ssize_t n_columns, const double* table, double* scores,
    Py_ssize_t step, Upcoming upcoming, Py_ssize_t width,
) noexcept nogil:
    cdef vec[SCORE_HEIGHT * SCORE_WIDTH] sums
    cdef Py_ssize_t row, _, i, k
    cdef const int32_t* cell
    cdef const double* slot
    for row from 0 <= row < n_rows by SCORE_HEIGHT:
        fetch_rows(upcoming, row, SCORE_HEIGHT)
        for i in range(SCORE_HEIGHT):
            for k in range(width):
                sums[i * width + k] = load(scores + (row + i) * step + k * LANES)
        cell = places.cells + row * places.row_step
        for _ in range(n_columns):
            for i in range(SCORE_HEIGHT):
                slot = table + <uint32_t>cell[i * places.row_step]
                for k in range(width):
                    sums[i * width + k] = sums[i * width + k] + load(slot + k * LANES)
            cell += places.column_step
        for i in range(SCORE_HEIGHT):
            for k in range(width):
                store(scores + (row + i) * step + k * LANES, sums[i * width + k])


cdef inline void add_shares(double* slot, vec* shares, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(width):
        store(slot + k * LANES, load(slot + k * LANES) + shares[k])


cdef inline void sum_block(
    Codes places, Py_ssize_t n_rows, Pairs pairs, double* table, const double* shares,
    Py_ssize_t step, Py_ssize_t width,
) noexcept nogil:
    cdef vec[SUM_WIDTH] share
    cdef Py_ssize_t n_pairs = pairs.count, n_columns = pairs.slots.n_columns, row, pair, _, k
    cdef const uint32_t* factors = pairs.factors
    cdef const uint32_t* offsets = pairs.offsets
    cdef const uint32_t* cell
    cdef uint32_t place
    for row in range(n_rows):
        for k in range(width):
            share[k] = load(shares + row * step + k * LANES)
        cell = <const uint32_t*>places.cells + row * places.row_step
        for pair in range(n_pairs):
            place = factors[pair] * cell[0] + cell[places.column_step] + offsets[pair]
            add_shares(table + place, share, width)
            cell += 2 * places.column_step
        for _ in range(2 * n_pairs, n_columns):
            add_shares(table + cell[0], share, width)
            cell += places.column_step


@cython.final
cdef class LookupTerm(Term):
    """Scores codes by (components, levels) `coefficients`, or by their logs if `take_logs`.

    The columns' levels lie end to end, `n_levels` of each, in the coefficients and in the
    statistics, which are the components' counts. A missing cell adds to neither.

    Floats are truncated, which sets `saw_fraction`, and NaN is missing. With `encoded`, the
    integer -1 is missing too, and -2 is unseen. So is any code past its column's levels. An unseen
    cell is missing with `ignore_unseen`, and otherwise bad, like a negative or infinite one.
    """

    cdef readonly bint saw_fraction
    cdef Slots slots
    cdef Pairs pairs
    cdef cnp.ndarray coefficients, packed
    cdef double* table
    cdef Py_ssize_t step
    cdef bint take_logs
    cdef int32_t least
    cdef int refused

    def __cinit__(
        self, cnp.ndarray coefficients not None, cnp.ndarray n_levels not None, bint take_logs,
        bint encoded=False, bint ignore_unseen=False,
    ):
        if (
            coefficients.ndim != 2
            or cnp.PyArray_TYPE(coefficients) != cnp.NPY_FLOAT64
            or not cnp.PyArray_ISBEHAVED_RO(coefficients)
        ):
            raise ValueError("a look-up term needs a 2-D float64 array")
        self.coefficients, self.take_logs = coefficients, take_logs
        self.n_components = coefficients.shape[0]
        self.step = whole_vectors(self.n_components)
        self.slots = Slots(n_levels, self.step)
        self.pairs = Pairs(self.slots)
        if coefficients.shape[1] != self.slots.n_levels:
            raise ValueError(
                f"the columns have {self.slots.n_levels} categories in all, but the parameters "
                f"{coefficients.shape[1]}"
            )
        self.least = 0 if not encoded else CODE_UNSEEN if ignore_unseen else CODE_MISSING
        self.refused = FOUND_INVALID | (0 if ignore_unseen else FOUND_UNSEEN)

    cdef void pack(self) noexcept nogil:
        """Fill the table, a level's components side by side. Gaps and padding score 0."""
        cdef const char* level = <const char*>cnp.PyArray_DATA(self.coefficients)
        cdef Py_ssize_t down = cnp.PyArray_STRIDE(self.coefficients, 0)
        cdef Py_ssize_t across = cnp.PyArray_STRIDE(self.coefficients, 1)
        cdef Py_ssize_t column, _, k
        cdef double* slot = self.table
        for column in range(self.slots.n_columns):
            for _ in range(<Py_ssize_t>self.slots.sizes[column]):
                store(slot + self.step - LANES, splat(1.0 if self.take_logs else 0.0))
                for k in range(self.n_components):
                    slot[k] = (<const double*>(level + k * down))[0]
                if self.take_logs:
                    for k from 0 <= k < self.step by LANES:
                        store(slot + k, vector_log(load(slot + k)))
                level += across
                slot += self.step
            slot += self.step

    cdef Py_ssize_t prepare(self, Source source, bint scoring) except -1:
        self.slots.fitting(source)
        if scoring and self.packed is None:
            self.packed = aligned_doubles(self.slots.n_slots * self.step, True)
            self.table = write_doubles(self.packed, 0)
            self.pack()
        return TILE * self.step + STEP // 2 * self.slots.n_columns

    cdef double cycles_per_row(self, Source source, bint scoring) noexcept:
        return (2 + 0.4 * self.n_components * scoring) * self.slots.n_columns

    cdef Py_ssize_t n_statistics(self, bint hard) noexcept:
        return self.slots.n_slots * self.step if hard else self.pairs.end

    cdef object unpack(self, cnp.ndarray statistics, bint hard):
        cdef cnp.npy_intp[2] shape = [self.slots.n_levels, self.n_components]
        counts = cnp.PyArray_EMPTY(2, shape, cnp.NPY_FLOAT64, 0)
        cdef double* level = write_doubles(counts, 0)
        if not hard:
            statistics = statistics.copy()
        cdef double* slot = write_doubles(statistics, self.n_statistics(hard))
        cdef Py_ssize_t column, _, k
        if not hard:
            self.pairs.fold(slot)
        for column in range(self.slots.n_columns):
            for _ in range(<Py_ssize_t>self.slots.sizes[column]):
                for k in range(self.n_components):
                    level[k] = slot[k]
                level += self.n_components
                slot += self.step
            slot += self.step
        return counts.T

    cdef bint load(self, Dense source, const Tile* tile, Codes places) noexcept nogil:
        cdef int found = self.slots.load(source, tile.first_row, tile.n_rows, self.least, places)
        if found & FOUND_FRACTION:
            self.saw_fraction = True    # Threads may race here, but all write the same.
        return not found & self.refused

    cdef bint score(self, Source source, Tile* tile, double* scratch) noexcept nogil:
        cdef Codes places = lay_out(<Dense>source, scratch + TILE * self.step)
        cdef Upcoming upcoming = find_upcoming(<Dense>source, tile.first_row)
        cdef Py_ssize_t n_rows = round_up(tile.n_rows, SCORE_HEIGHT), step = self.step
        cdef Py_ssize_t n_columns = self.slots.n_columns, row, column, first
        cdef const double* table
        if not self.load(<Dense>source, tile, places):
            return False
        for row in range(tile.n_rows, n_rows):
            for column in range(n_columns):
                places.cells[row * places.row_step + column * places.column_step] = 0
        transpose(tile.scores, STEP, step, n_rows, scratch, step)
        for first from 0 <= first < step by SCORE_WIDTH * LANES:
            table = self.table + first
            if step - first == LANES:
                score_block(places, n_rows, n_columns, table, scratch + first, step, upcoming, 1)
            elif step - first == 2 * LANES:
                score_block(places, n_rows, n_columns, table, scratch + first, step, upcoming, 2)
            else:
                score_block(places, n_rows, n_columns, table, scratch + first, step, upcoming, 3)
            upcoming.row_bytes = 0
        transpose(scratch, step, n_rows, step, tile.scores, STEP)
        return True

    cdef void accumulate(
        self, Source source, Tile* tile, double* scratch, double* statistics
    ) noexcept nogil:
        cdef Codes places = lay_out(<Dense>source, scratch + TILE * self.step)
        cdef Py_ssize_t n_rows = tile.n_rows, step = self.step, first
        transpose(tile.scores, STEP, step, n_rows, scratch, step)
        for first from 0 <= first < step by SUM_WIDTH * LANES:
            if step - first == LANES:
                sum_block(places, n_rows, self.pairs, statistics + first, scratch + first, step, 1)
            elif step - first == 2 * LANES:
                sum_block(places, n_rows, self.pairs, statistics + first, scratch + first, step, 2)
            elif step - first == 3 * LANES:
                sum_block(places, n_rows, self.pairs, statistics + first, scratch + first, step, 3)
            else:
                sum_block(places, n_rows, self.pairs, statistics + first, scratch + first, step, 4)

    cdef bint accumulate_assigned(
        self, Source source, Tile* tile, double* scratch, double* statistics
    ) noexcept nogil:
        cdef Codes places = lay_out(<Dense>source, scratch + TILE * self.step)
        cdef Upcoming upcoming = find_upcoming(<Dense>source, tile.first_row)
        cdef Py_ssize_t n_columns = self.slots.n_columns, row, _
        cdef const int32_t* cell
        cdef double* counts
        cdef double weight
        if not self.load(<Dense>source, tile, places):
            return False
        for row in range(tile.n_rows):
            fetch_rows(upcoming, row, 1)
            if tile.assignments[row] < 0:
                continue
            counts, weight = statistics + tile.assignments[row], tile.weights[row]
            cell = places.cells + row * places.row_step
            for _ in range(n_columns):
                counts[<uint32_t>cell[0]] += weight
                cell += places.column_step
        return True
