# The term for multinomial and Poisson counts: score = counts . coefficients.

cdef enum:
    PANEL = 64              # columns of a dense tile held at once

    CONSTANT_NONE = 0
    CONSTANT_POISSON = 1        # -sum of log(x!)
    CONSTANT_MULTINOMIAL = 2    # and log((sum of x)!)

NO_CONSTANT, POISSON_CONSTANT = CONSTANT_NONE, CONSTANT_POISSON
MULTINOMIAL_CONSTANT = CONSTANT_MULTINOMIAL

# A count of 0 times log(0) must be 0, not NaN. So a table holds LOG_ZERO for -inf, and scores
# below IMPOSSIBLE become -inf afterwards. No sum of allowed counts comes near either.
cdef double LOG_ZERO = -1e290, IMPOSSIBLE = -1e130, COUNT_LIMIT = 1e100
MAX_COUNT = COUNT_LIMIT


cdef bint are_counts(const double* cells, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t place, whole = size - size % LANES
    cdef vec zero = splat(0.0), limit = splat(COUNT_LIMIT)
    cdef mask valid = zero == zero
    for place from 0 <= place < whole by LANES:
        valid = valid & ((load(cells + place) >= zero) & (load(cells + place) <= limit))
    for place in range(whole, size):
        if not 0 <= cells[place] <= COUNT_LIMIT:
            return False
    return all_lanes(valid)


cdef void restore_infinities(Tile* tile) noexcept nogil:
    cdef Py_ssize_t component, row
    cdef double* cell
    for component in range(tile.n_components):
        for row from 0 <= row < tile.n_padded by LANES:
            cell = tile.scores + component * STEP + row
            store(cell, select(load(cell) < splat(IMPOSSIBLE), splat(-INFINITY), load(cell)))


@cython.final
cdef class LinearTerm(Term):
    """Scores counts by (components, columns) `coefficients`, or by their logs if `take_logs`.

    Its statistics are the components' summed counts. `check` has it look for cells that are not
    counts, and `constant` names the part of the density to add to the row constants.
    """

    cdef Py_ssize_t n_columns, step
    cdef cnp.ndarray coefficients, packed
    cdef double* table
    cdef bint take_logs, check, has_zeros
    cdef int constant

    def __cinit__(
        self, cnp.ndarray coefficients not None, bint take_logs, bint check=True,
        int constant=CONSTANT_NONE,
    ):
        if (
            coefficients.ndim != 2
            or cnp.PyArray_TYPE(coefficients) != cnp.NPY_FLOAT64
            or not cnp.PyArray_ISBEHAVED_RO(coefficients)
        ):
            raise ValueError("a linear term needs a 2-D float64 array")
        self.coefficients = coefficients
        self.n_components, self.n_columns = coefficients.shape[0], coefficients.shape[1]
        self.step = whole_vectors(self.n_components)
        self.take_logs, self.check, self.constant = take_logs, check, constant

    cdef void pack(self) noexcept nogil:
        """Fill the table, a column's components side by side, padded with zeros."""
        cdef const char* first = <const char*>cnp.PyArray_DATA(self.coefficients)
        cdef Py_ssize_t down = cnp.PyArray_STRIDE(self.coefficients, 0)
        cdef Py_ssize_t across = cnp.PyArray_STRIDE(self.coefficients, 1)
        cdef Py_ssize_t panel, column, k, place, stop
        cdef double* line
        cdef vec value, zero = splat(0.0)
        cdef mask all_possible = zero == zero
        for panel from 0 <= panel < self.n_columns by PANEL:
            stop = min(panel + PANEL, self.n_columns)
            for column in range(panel, stop):
                line = self.table + column * self.step
                store(line + self.step - LANES, splat(1.0 if self.take_logs else 0.0))
                for k in range(self.n_components):
                    line[k] = (<const double*>(first + k * down + column * across))[0]
            for place from panel * self.step <= place < stop * self.step by LANES:
                value = load(self.table + place)
                if self.take_logs:
                    value = vector_log(value)
                all_possible = all_possible & (value > splat(-INFINITY))
                store(self.table + place, select(value < splat(LOG_ZERO), splat(LOG_ZERO), value))
        self.has_zeros = not all_lanes(all_possible)

    cdef Py_ssize_t prepare(self, Source source, bint scoring) except -1:
        if source.n_columns != self.n_columns:
            raise ValueError(
                f"the data has {source.n_columns} columns, but the parameters {self.n_columns}"
            )
        if scoring and self.packed is None:
            self.packed = aligned_doubles(self.n_columns * self.step, False)
            self.table = write_doubles(self.packed, 0)
            self.pack()
        if source.is_sparse:
            return TILE * self.step + sizeof(Entries) // 8 + 3 * (<Sparse>source).most_in_a_tile + 8
        return max(PANEL * STEP, min(<Py_ssize_t>TILE, source.n_rows) * self.n_columns)

    cdef double cycles_per_row(self, Source source, bint scoring) noexcept:
        cdef double per_cell = 1 + 12 * (self.constant != CONSTANT_NONE)
        if source.is_sparse:
            per_cell += 3 + self.n_components * scoring
            return per_cell * (<Sparse>source).n_entries / max(source.n_rows, 1)
        return (per_cell + 0.25 * self.n_components * scoring) * self.n_columns

    cdef Py_ssize_t n_statistics(self, bint hard) noexcept:
        return self.n_columns * (self.n_components if hard else self.step)

    cdef object unpack(self, cnp.ndarray statistics, bint hard):
        if hard:
            return statistics.reshape(self.n_components, self.n_columns)
        return statistics.reshape(self.n_columns, self.step)[:, :self.n_components].T

    cdef bint score(self, Source source, Tile* tile, double* scratch) noexcept nogil:
        cdef double[TILE] row_totals
        cdef Py_ssize_t row
        if self.constant:
            for row in range(tile.n_padded):
                row_totals[row] = 0
        if source.is_sparse:
            if not self.score_sparse(<Sparse>source, tile, scratch, row_totals):
                return False
        elif not self.score_dense(<Dense>source, tile, scratch, row_totals):
            return False
        if self.constant == CONSTANT_MULTINOMIAL:
            add_log_factorials(row_totals, tile.n_padded, 1.0, tile.row_constants)
        if self.has_zeros:
            restore_infinities(tile)
        return True

    cdef bint score_dense(
        self, Dense source, Tile* tile, double* lines, double* row_totals
    ) noexcept nogil:
        cdef Py_ssize_t first, count, column, row
        cdef const double* line
        for first from 0 <= first < self.n_columns by PANEL:
            count = min(<Py_ssize_t>PANEL, self.n_columns - first)
            source.load_columns(tile, first, count, lines)
            for column in range(count):
                line = lines + column * STEP
                if self.check and not are_counts(line, tile.n_padded):
                    return False
                if self.constant:
                    add_log_factorials(line, tile.n_padded, -1.0, tile.row_constants)
                    for row in range(tile.n_padded):
                        row_totals[row] += line[row]
            score_lines(lines, count, self.table + first * self.step, self.step, tile)
        return True

    cdef Entries* load_entries(self, Sparse source, Tile* tile, double* scratch) noexcept nogil:
        """The tile's entries, kept in the scratch, or NULL if one is bad."""
        cdef Entries* entries = <Entries*>(scratch + TILE * self.step)
        if not source.load_entries(tile, <double*>(entries + 1), entries):
            return NULL
        if self.check and not are_counts(entries.values, entries.offsets[tile.n_rows]):
            return NULL
        return entries

    cdef bint score_sparse(
        self, Sparse source, Tile* tile, double* scratch, double* row_totals
    ) noexcept nogil:
        cdef Entries* entries = self.load_entries(source, tile, scratch)
        if entries == NULL:
            return False
        score_entries(entries, self.table, tile, scratch)
        if not self.constant:
            return True
        cdef double* logs = <double*>(entries + 1) + 2 * source.most_in_a_tile
        cdef Py_ssize_t count = entries.offsets[tile.n_rows], row, entry
        memcpy(logs, entries.values, count * sizeof(double))
        store(logs + count, splat(0.0))
        for entry from 0 <= entry < count by LANES:
            store(logs + entry, log_factorial(load(logs + entry)))
        for row in range(tile.n_rows):
            for entry in range(entries.offsets[row], entries.offsets[row + 1]):
                tile.row_constants[row] -= logs[entry]
                row_totals[row] += entries.values[entry]
        return True

    cdef void accumulate(
        self, Source source, Tile* tile, double* scratch, double* statistics
    ) noexcept nogil:
        if source.is_sparse:
            sum_entries(<Entries*>(scratch + TILE * self.step), tile, statistics, scratch)
            return
        cdef Upcoming upcoming = Upcoming(
            (<Dense>source).packed_row(tile.first_row + TILE),
            (<Dense>source).packed_row(tile.first_row + 2 * TILE),
        )
        cdef Py_ssize_t first, count
        # Backwards, because scoring left the last panel loaded.
        for first from round_up(self.n_columns, PANEL) - PANEL >= first >= 0 by PANEL:
            count = min(<Py_ssize_t>PANEL, self.n_columns - first)
            if first + count < self.n_columns:
                (<Dense>source).load_columns(tile, first, count, scratch)
            sum_lines(scratch, count, tile, statistics + first * self.step, self.step, &upcoming)

    cdef bint accumulate_assigned(
        self, Source source, Tile* tile, double* scratch, double* statistics
    ) noexcept nogil:
        cdef Entries* entries = NULL
        cdef const double* cells = NULL
        cdef double* sums
        cdef double weight
        cdef Py_ssize_t row, row_step = 0, place
        if source.is_sparse:
            entries = self.load_entries(<Sparse>source, tile, scratch)
            if entries == NULL:
                return False
        else:
            cells = (<Dense>source).load_rows(tile, scratch, &row_step)
        for row in range(tile.n_rows):
            if entries == NULL and self.check:
                if not are_counts(cells + row * row_step, self.n_columns):
                    return False
            if tile.assignments[row] < 0:
                continue
            sums, weight = statistics + tile.assignments[row] * self.n_columns, tile.weights[row]
            if entries == NULL:
                for place in range(self.n_columns):
                    sums[place] += weight * cells[row * row_step + place]
            else:
                for place in range(entries.offsets[row], entries.offsets[row + 1]):
                    sums[entries.columns[place]] += weight * entries.values[place]
        return True
