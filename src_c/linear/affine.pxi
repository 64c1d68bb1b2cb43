# The term for Poisson and Bernoulli columns, in which an observed cell adds an intercept too.

cdef struct Extra:
    # What this term adds to the scratch. It stands before the rest.
    double* has_gaps        # the panel or sparse tile in hand
    double* totals          # one for each component
    double* surplus         # a tile of scores
    double* observed        # a panel's lines, or a row
    double* lines           # as many more


@cython.final
cdef class AffineTerm(LinearTerm):
    """Made by `poisson_term` and `bernoulli_term`.

    With `gaps`, NaN is summed out, and the statistics are (components, 2, columns): the weight of
    the observed cells, then the cells' sum. Without, NaN is a bad cell, and they are the sums.

    The flat statistics hold the sums, the observed weights, and for each component a weight that
    belongs to all its columns. A row with gaps may add to that, and take back from those columns.
    """

    cdef Kind kind
    cdef double threshold
    cdef bint gaps
    cdef cnp.ndarray intercepts, summed     # summed: each component's intercepts, then n_required
    cdef Py_ssize_t room_for_lines, extra_size

    cdef int take_intercepts(self, cnp.ndarray intercepts) except -1:
        self.n_tables = 2
        self.room_for_lines = max(
            min(<Py_ssize_t>PANEL, self.n_columns) * STEP, round_up(self.n_columns, 8)
        )
        self.extra_size = 8 + round_up(self.step, 8) + self.step * STEP + 2 * self.room_for_lines
        if intercepts is not None:
            if not cnp.PyArray_SAMESHAPE(intercepts, self.coefficients):
                raise ValueError("the parameters of a linear term disagree in shape")
            self.intercepts, self.recipe.intercepts = intercepts, as_matrix(intercepts)
        return 0

    cdef Py_ssize_t prepare(self, Source source, bint scoring) except -1:
        cdef double* summed
        if scoring and self.summed is None:
            self.summed = aligned_doubles(2 * self.step, True)
            summed = write_doubles(self.summed, 0)
            if sum_intercepts(&self.recipe, summed, summed + self.step):
                self.n_tables += self.recipe.is_bernoulli
        return self.extra_size + LinearTerm.prepare(self, source, scoring)

    cdef inline Extra extra_before(self, const double* scratch) noexcept nogil:
        cdef double* start = <double*>scratch - self.extra_size
        cdef double* surplus = start + 8 + round_up(self.step, 8)
        cdef double* observed = surplus + self.step * STEP
        return Extra(start, start + 8, surplus, observed, observed + self.room_for_lines)

    cdef Py_ssize_t n_statistics(self, bint hard) noexcept:
        cdef Py_ssize_t size = LinearTerm.n_statistics(self, hard)
        return 2 * size + self.step if self.gaps else size

    cdef object unpack(self, cnp.ndarray statistics, bint hard):
        if not self.gaps:
            return LinearTerm.unpack(self, statistics, hard)
        cdef Py_ssize_t size = LinearTerm.n_statistics(self, hard)
        if hard:
            parts = statistics[:2 * size].reshape(2, self.n_components, -1).transpose(1, 0, 2)
        else:
            parts = statistics[:2 * size].reshape(2, -1, self.step).transpose(2, 0, 1)
        parts = parts[:self.n_components, ::-1].copy("K")
        observed = parts[:, 0]
        observed += statistics[2 * size:2 * size + self.n_components, None]
        observed[observed < 0] = 0
        return parts

    cdef bint score(self, Source source, Tile* tile, double* scratch) noexcept nogil:
        return LinearTerm.score(self, source, tile, scratch + self.extra_size)

    cdef bint load_panel(
        self, Dense source, const Tile* tile, Py_ssize_t first, Py_ssize_t count, double* lines,
        bint check,
    ) noexcept nogil:
        cdef Extra extra = self.extra_before(lines)
        cdef bint[PANEL] is_complete
        cdef Finding found
        cdef Py_ssize_t column, row
        cdef double* line
        source.load_columns(tile, first, count, lines)
        extra.has_gaps[0] = 0
        for column in range(count):
            line = lines + column * STEP
            found = read_cells(
                line, tile.n_padded, line, extra.observed + column * STEP, self.kind, self.threshold
            )
            if self.refuses(found):
                return False
            is_complete[column] = found == COMPLETE
            extra.has_gaps[0] += found == WITH_GAPS
        for column in range(count if extra.has_gaps[0] or self.n_tables > 2 else 0):
            for row in range(tile.n_padded if is_complete[column] else 0):
                extra.observed[column * STEP + row] = 1
        return True

    cdef bint read_rows(self, Tile* tile, WideTile* wide, double* spare) noexcept nogil:
        cdef Py_ssize_t n_columns = self.n_columns, row, column
        cdef const double* cells
        cdef double threshold = self.threshold
        for row in range(tile.n_rows):
            cells = wide.rows + row * wide.row_step
            if not are_valid(cells, n_columns, self.kind):
                return False
            for column in range(n_columns if self.kind == THRESHOLDED else 0):
                spare[row * n_columns + column] = 1.0 if cells[column] > threshold else 0.0
        if self.kind == THRESHOLDED:
            wide[0] = WideTile(spare, n_columns)
        add_to_components(tile, <const double*>cnp.PyArray_DATA(self.summed), 1.0)
        return True

    cdef inline bint refuses(self, Finding found) noexcept nogil:
        return found == BAD or found == WITH_GAPS and not self.gaps

    cdef void finish_panel(
        self, Tile* tile, Py_ssize_t first, Py_ssize_t count, double* lines
    ) noexcept nogil:
        cdef Extra extra = self.extra_before(lines)
        cdef const double* intercepts = self.tables.intercepts + first * self.step
        cdef Py_ssize_t column, k, place
        cdef vec total
        cdef Tile surplus
        if extra.has_gaps[0]:
            score_lines(
                extra.observed, STEP, count, intercepts, self.step, tile, Upcoming(NULL, NULL)
            )
        else:
            for k from 0 <= k < self.step by LANES:
                total = splat(0.0)
                for column in range(count):
                    total = total + load(intercepts + column * self.step + k)
                store(extra.totals + k, total)
            add_to_components(tile, extra.totals, 1.0)
        if self.tables.required != NULL:
            for column in range(count):
                for place in range(column * STEP, column * STEP + tile.n_padded):
                    extra.lines[place] = lines[place] - extra.observed[place]
            surplus = blank_tile(tile, extra.surplus)
            score_lines(
                extra.lines, STEP, count, self.tables.required + first * self.step, self.step,
                &surplus, Upcoming(NULL, NULL),
            )
            rule_out(tile, &surplus)

    cdef bint load_entries(self, Sparse source, const Tile* tile, SparseRoom room) noexcept nogil:
        """If there are gaps, `room.observed` is left with -1 for each and 0 for other entries."""
        if not source.load_entries(tile, room.spare, room.entries):
            return False
        cdef Py_ssize_t count = room.entries.offsets[tile.n_rows], entry
        cdef Finding found = read_cells(
            room.entries.values, count, room.values, room.observed, self.kind, self.threshold
        )
        room.entries.values = room.values
        self.extra_before(room.by_row).has_gaps[0] = found == WITH_GAPS
        for entry in range(count if found == WITH_GAPS else 0):
            room.observed[entry] -= 1
        return not self.refuses(found)

    cdef void finish_entries(
        self, Tile* tile, Entries* entries, const Tables* tables, SparseRoom room
    ) noexcept nogil:
        cdef Extra extra = self.extra_before(room.by_row)
        cdef const double* summed = <const double*>cnp.PyArray_DATA(self.summed)
        cdef Tile surplus
        cdef Py_ssize_t entry
        add_to_components(tile, summed, 1.0)
        if tables.required != NULL:
            surplus = blank_tile(tile, extra.surplus)
            add_to_components(&surplus, summed + self.step, -1.0)
            score_entries(entries, tables.required, &surplus, room.by_row)
        if extra.has_gaps[0]:
            entries.values = room.observed
            score_entries(entries, tables.intercepts, tile, room.by_row)
            if tables.required != NULL:
                for entry in range(entries.offsets[tile.n_rows]):
                    room.logs[entry] = -room.observed[entry]
                entries.values = room.logs
                score_entries(entries, tables.required, &surplus, room.by_row)
        if tables.required != NULL:
            rule_out(tile, &surplus)

    cdef void accumulate(
        self, Source source, Tile* tile, double* scratch, double* statistics
    ) noexcept nogil:
        scratch += self.extra_size
        cdef Extra extra = self.extra_before(scratch)
        cdef Py_ssize_t size = self.n_columns * self.step, k, row
        cdef SparseRoom room
        cdef vec total
        for k in range(self.step if self.gaps and not source.is_sparse else 0):
            total = splat(0.0)
            for row from 0 <= row < tile.n_padded by LANES:
                total = total + load(tile.scores + k * STEP + row)
            extra.totals[k] = sum_lanes(total)
        LinearTerm.accumulate(self, source, tile, scratch, statistics)
        if self.gaps and self.wide_tile(source, scratch).rows != NULL:
            add_line(statistics + 2 * size, extra.totals, self.step)
        if not (self.gaps and source.is_sparse):
            return
        # In the rows' order, like the gaps' weights, so that a column of gaps is left with 0.
        room = self.room_in(<Sparse>source, scratch)
        for row in range(tile.n_rows):
            add_line(statistics + 2 * size, room.by_row + row * self.step, self.step)
        if extra.has_gaps[0]:
            room.entries.values = room.observed
            sum_entries(room.entries, tile, statistics + size, room.by_row)

    cdef void sum_panel(
        self, const Tile* tile, Py_ssize_t first, Py_ssize_t count, const double* lines,
        double* statistics, Upcoming upcoming,
    ) noexcept nogil:
        cdef Extra extra = self.extra_before(lines)
        cdef Py_ssize_t column
        LinearTerm.sum_panel(self, tile, first, count, lines, statistics, upcoming)
        statistics += self.n_columns * self.step
        if extra.has_gaps[0]:
            upcoming.next = upcoming.end
            LinearTerm.sum_panel(self, tile, first, count, extra.observed, statistics, upcoming)
        elif self.gaps:
            for column in range(first, first + count):
                add_line(statistics + column * self.step, extra.totals, self.step)

    cdef bint accumulate_assigned(
        self, Source source, Tile* tile, double* scratch, double* statistics
    ) noexcept nogil:
        scratch += self.extra_size
        cdef Extra extra = self.extra_before(scratch)
        cdef Py_ssize_t size = self.n_columns * self.n_components, row
        cdef SparseRoom room
        for row in range(tile.n_rows if self.gaps else 0):
            if tile.assignments[row] >= 0:
                statistics[2 * size + tile.assignments[row]] += tile.weights[row]
        if not source.is_sparse:
            return self.assign_rows(<Dense>source, tile, scratch, statistics)
        if not LinearTerm.accumulate_assigned(self, source, tile, scratch, statistics):
            return False
        if extra.has_gaps[0]:
            room = self.room_in(<Sparse>source, scratch)
            room.entries.values = room.observed
            assign_entries(room.entries, tile, statistics + size, self.n_columns)
        return True

    cdef bint assign_rows(
        self, Dense source, Tile* tile, double* scratch, double* statistics
    ) noexcept nogil:
        cdef Extra extra = self.extra_before(scratch)
        cdef Py_ssize_t n_columns = self.n_columns, row, column, row_step = 0
        cdef const double* cells = source.load_rows(tile, scratch, &row_step)
        cdef Finding found
        for row in range(tile.n_rows):
            found = read_cells(
                cells + row * row_step, n_columns, extra.lines, extra.observed, self.kind,
                self.threshold,
            )
            if self.refuses(found):
                return False
            assign_row(extra.lines, tile, row, statistics, n_columns)
            if found == WITH_GAPS:
                for column in range(n_columns):
                    extra.observed[column] -= 1
                assign_row(
                    extra.observed, tile, row, statistics + self.n_components * n_columns, n_columns
                )
        return True


cdef inline void add_line(double* target, const double* line, Py_ssize_t step) noexcept nogil:
    cdef Py_ssize_t k
    for k from 0 <= k < step by LANES:
        store(target + k, load(target + k) + load(line + k))


def poisson_term(
    cnp.ndarray log_rates, cnp.ndarray rates not None, bint constant=False, bint relative=False,
    bint gaps=True,
):
    """An observed count x scores x * log_rate - rate; `log_rates` may be None for log(rates).

    With `constant`, -log(x!) joins the row's constant.
    """
    cdef AffineTerm term = AffineTerm(
        rates if log_rates is None else log_rates, log_rates is None, True,
        CONSTANT_POISSON if constant else CONSTANT_NONE, relative,
    )
    term.kind, term.gaps = COUNTS, gaps
    term.take_intercepts(-rates)
    return term


def bernoulli_term(
    cnp.ndarray log_ones not None, cnp.ndarray log_zeros=None, threshold=None,
    bint fractions=False, bint gaps=True,
):
    """A 1 scores `log_ones`, and a 0 `log_zeros`, by default log(1 - exp(log_ones)).

    Either may be -inf. Cells above a `threshold` are 1, and the rest 0. Without one, cells must be
    0 or 1, or may lie between if `fractions`.
    """
    cdef AffineTerm term = AffineTerm(log_ones, False)
    term.kind, term.gaps = FRACTIONS if fractions else ZEROS_AND_ONES, gaps
    if threshold is not None:
        term.kind, term.threshold = THRESHOLDED, threshold
    term.recipe.is_bernoulli = True
    term.take_intercepts(log_zeros)
    return term
