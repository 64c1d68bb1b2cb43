# The term for multinomial counts: score = counts . coefficients.

cdef enum:
    CONSTANT_NONE = 0
    CONSTANT_POISSON = 1        # -sum of log(x!)
    CONSTANT_MULTINOMIAL = 2    # and log((sum of x)!)

NO_CONSTANT, POISSON_CONSTANT = CONSTANT_NONE, CONSTANT_POISSON
MULTINOMIAL_CONSTANT = CONSTANT_MULTINOMIAL


cdef struct SparseRoom:
    # A sparse tile's scratch. Each line has room for the tile's entries, in whole vectors.
    double* by_row
    Entries* entries
    double* spare               # two lines, for the source
    double* logs
    double* values
    double* observed
    double* gathered            # tables for this tile's entries alone


cdef inline Py_ssize_t line_length(Sparse source) noexcept nogil:
    return round_up(source.most_in_a_tile + 1, 8)


cdef class LinearTerm(Term):
    """Scores counts by (components, columns) `coefficients`, or by their logs if `take_logs`.

    Its statistics are the components' summed counts. `check` has it look for cells that are not
    counts, and `constant` names the part of the density to add to the row constants. With
    `relative`, each column's coefficients are lowered by their largest: posteriors are the same,
    and are not swamped by a huge count that favours no component.
    """

    cdef Recipe recipe
    cdef Tables tables
    cdef Py_ssize_t n_columns, step, n_tables
    cdef cnp.ndarray coefficients, packed, by_component
    cdef double* lines      # the slopes by component, for wide rows
    cdef bint check
    cdef int constant

    def __cinit__(
        self, cnp.ndarray coefficients not None, bint take_logs, bint check=True,
        int constant=CONSTANT_NONE, bint relative=False,
    ):
        self.recipe.slopes = as_matrix(coefficients)
        self.coefficients = coefficients
        self.n_components = self.recipe.n_components = coefficients.shape[0]
        self.n_columns = self.recipe.n_columns = coefficients.shape[1]
        self.step = self.recipe.step = whole_vectors(self.n_components)
        self.recipe.take_logs, self.recipe.relative = take_logs, relative
        self.check, self.constant, self.n_tables = check, constant, 1

    cdef Tables tables_at(self, double* memory, Py_ssize_t n_columns) noexcept nogil:
        cdef Py_ssize_t size = n_columns * self.step
        cdef Tables tables = Tables(memory, NULL, NULL, False)
        if self.n_tables > 1:
            tables.intercepts = memory + size
        if self.n_tables > 2:
            tables.required = memory + 2 * size
        return tables

    cdef void pack(self) noexcept nogil:
        pack_columns(&self.recipe, NULL, self.n_columns, &self.tables)
        self.pack_by_component()

    cdef void pack_by_component(self) noexcept nogil:
        if self.lines != NULL:
            lay_out_by_component(
                self.tables.slopes, self.step, self.n_columns, self.n_components, self.lines
            )

    cdef int hold_tables(self) except -1:
        if self.packed is None:
            self.packed = aligned_doubles(self.n_tables * self.n_columns * self.step, False)
            self.tables = self.tables_at(write_doubles(self.packed, 0), self.n_columns)
            self.pack()
        return 0

    cdef bint gathers(self, Source source) noexcept nogil:
        """Whether there are so few entries that packing every column would be most of the work."""
        return source.is_sparse and 4 * (<Sparse>source).n_entries < self.n_columns

    cdef bint reads_in_place(self, Source source) noexcept nogil:
        """The same for dense rows, where the coefficients can be used as they are."""
        return (
            not source.is_sparse and source.n_rows <= FEW_ROWS and self.n_columns > PANEL
            and self.n_tables == 1 and not self.constant and not self.recipe.take_logs
            and self.recipe.slopes.across == sizeof(double)
        )

    cdef bint is_wide(self, Source source) noexcept nogil:
        return (
            not source.is_sparse and (<Dense>source).has_packed_rows and self.n_columns >= WIDE
            and self.n_tables < 3 and not self.reads_in_place(source)
        )

    cdef Py_ssize_t at_wide(self, Source source) noexcept nogil:
        return round_up(max(PANEL * STEP, min(<Py_ssize_t>TILE, source.n_rows) * self.n_columns), 8)

    cdef WideTile wide_tile(self, Source source, const double* scratch) noexcept nogil:
        """The tile's rows as scoring left them."""
        if not self.is_wide(source):
            return WideTile(NULL, 0)
        return (<const WideTile*>(scratch + self.at_wide(source)))[0]

    cdef Py_ssize_t prepare(self, Source source, bint scoring) except -1:
        if source.n_columns != self.n_columns:
            raise ValueError(
                f"the data has {source.n_columns} columns, but the parameters {self.n_columns}"
            )
        if scoring and not (self.gathers(source) or self.reads_in_place(source)):
            self.hold_tables()
        if scoring and self.is_wide(source) and self.lines == NULL:
            self.by_component = aligned_doubles(
                self.n_components * whole_vectors(self.n_columns), False
            )
            self.lines = write_doubles(self.by_component, 0)
            self.pack_by_component()
        if not source.is_sparse:
            return self.at_wide(source) + self.is_wide(source) * (8 + (TILE + STEP) * self.step)
        cdef Py_ssize_t n_lines = 5 + self.gathers(source) * (1 + self.n_tables * self.step)
        return self.at_lines() + n_lines * line_length(<Sparse>source)

    cdef Py_ssize_t at_lines(self) noexcept nogil:
        return TILE * self.step + round_up(sizeof(Entries), 64) // 8

    cdef SparseRoom room_in(self, Sparse source, double* scratch) noexcept nogil:
        cdef double* entries = scratch + TILE * self.step
        cdef double* lines = scratch + self.at_lines()
        cdef Py_ssize_t length = line_length(source)
        return SparseRoom(
            scratch, <Entries*>entries, lines, lines + 2 * length, lines + 3 * length,
            lines + 4 * length, lines + 5 * length,
        )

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
        cdef Tables tables = self.tables
        if self.reads_in_place(source):
            return self.score_few(<Dense>source, tile, scratch)
        if self.constant:
            for row in range(tile.n_padded):
                row_totals[row] = 0
        if source.is_sparse:
            if not self.score_sparse(<Sparse>source, tile, scratch, row_totals, &tables):
                return False
        elif not (
            self.is_wide(source) and self.score_rows(<Dense>source, tile, scratch, row_totals)
            or self.score_dense(<Dense>source, tile, scratch, row_totals)
        ):
            return False
        if self.constant == CONSTANT_MULTINOMIAL:
            add_log_factorials(row_totals, tile.n_padded, 1.0, tile.row_constants)
        if tables.has_infinities:
            restore_infinities(tile)
        return True

    # A subclass changes how cells are read, and what is added to the product of cells and slopes.

    cdef bint load_panel(
        self, Dense source, const Tile* tile, Py_ssize_t first, Py_ssize_t count, double* lines,
        bint check,
    ) noexcept nogil:
        cdef Py_ssize_t column
        source.load_columns(tile, first, count, lines)
        for column in range(count if check else 0):
            if not are_counts(lines + column * STEP, tile.n_padded):
                return False
        return True

    cdef bint read_rows(self, Tile* tile, WideTile* wide, double* spare) noexcept nogil:
        """Whether the rows can be multiplied whole. Gaps and bad cells are left to the panels."""
        cdef Py_ssize_t row
        for row in range(tile.n_rows if self.check else 0):
            if not are_counts(wide.rows + row * wide.row_step, self.n_columns):
                return False
        return True

    cdef bint load_entries(self, Sparse source, const Tile* tile, SparseRoom room) noexcept nogil:
        if not source.load_entries(tile, room.spare, room.entries):
            return False
        return not self.check or are_counts(room.entries.values, room.entries.offsets[tile.n_rows])

    cdef void finish_panel(
        self, Tile* tile, Py_ssize_t first, Py_ssize_t count, double* lines
    ) noexcept nogil:
        pass

    cdef void finish_entries(
        self, Tile* tile, Entries* entries, const Tables* tables, SparseRoom room
    ) noexcept nogil:
        pass

    cdef void sum_panel(
        self, const Tile* tile, Py_ssize_t first, Py_ssize_t count, const double* lines,
        double* statistics, Upcoming upcoming,
    ) noexcept nogil:
        sum_lines(lines, count, tile, statistics + first * self.step, self.step, upcoming)

    cdef bint score_few(self, Dense source, Tile* tile, double* scratch) noexcept nogil:
        cdef Py_ssize_t row, row_step = 0
        cdef const double* rows = source.load_rows(tile, scratch, &row_step)
        for row in range(tile.n_rows if self.check else 0):
            if not are_counts(rows + row * row_step, self.n_columns):
                return False
        score_unpacked(&self.recipe, rows, row_step, tile)
        return True

    cdef bint score_rows(
        self, Dense source, Tile* tile, double* scratch, double* row_totals
    ) noexcept nogil:
        cdef WideTile* wide = <WideTile*>(scratch + self.at_wide(source))
        cdef Py_ssize_t row, place, n_columns = self.n_columns
        cdef vec cells, logs, total
        wide.rows = source.load_rows(tile, scratch, &wide.row_step)
        if not self.read_rows(tile, wide, scratch):
            wide.rows = NULL
            return False
        score_wide(wide[0], source, self.lines, tile)
        for row in range(tile.n_rows if self.constant else 0):
            logs = total = splat(0.0)
            for place from 0 <= place < n_columns by LANES:
                cells = load_part(wide.rows + row * wide.row_step + place, n_columns - place, 0)
                logs, total = logs + log_factorial(cells), total + cells
            tile.row_constants[row] -= sum_lanes(logs)
            row_totals[row] = sum_lanes(total)
        return True

    cdef bint score_dense(
        self, Dense source, Tile* tile, double* lines, double* row_totals
    ) noexcept nogil:
        cdef Py_ssize_t first, count, column, row
        cdef const double* line
        for first from 0 <= first < self.n_columns by PANEL:
            count = min(<Py_ssize_t>PANEL, self.n_columns - first)
            if not self.load_panel(source, tile, first, count, lines, self.check):
                return False
            for column in range(count if self.constant else 0):
                line = lines + column * STEP
                add_log_factorials(line, tile.n_padded, -1.0, tile.row_constants)
                for row in range(tile.n_padded):
                    row_totals[row] += line[row]
            score_lines(
                lines, STEP, count, self.tables.slopes + first * self.step, self.step, tile,
                next_half(source, tile, first, count, False),
            )
            self.finish_panel(tile, first, count, lines)
        return True

    cdef bint score_sparse(
        self, Sparse source, Tile* tile, double* scratch, double* row_totals, Tables* tables
    ) noexcept nogil:
        cdef SparseRoom room = self.room_in(source, scratch)
        if not self.load_entries(source, tile, room):
            return False
        cdef Entries entries = room.entries[0]
        cdef Py_ssize_t count = entries.offsets[tile.n_rows], row, entry
        cdef int32_t* places = <int32_t*>room.gathered
        if self.gathers(source):
            tables[0] = self.tables_at(room.gathered + line_length(source), count)
            pack_columns(&self.recipe, entries.columns, count, tables)
            for entry in range(count):
                places[entry] = <int32_t>entry
            entries.columns = places
        score_entries(&entries, tables.slopes, tile, room.by_row)
        if self.constant:
            for entry from 0 <= entry < count by LANES:
                store(
                    room.logs + entry,
                    log_factorial(load_part(entries.values + entry, count - entry, 0.0)),
                )
            for row in range(tile.n_rows):
                for entry in range(entries.offsets[row], entries.offsets[row + 1]):
                    tile.row_constants[row] -= room.logs[entry]
                    row_totals[row] += entries.values[entry]
        self.finish_entries(tile, &entries, tables, room)
        return True

    cdef void accumulate(
        self, Source source, Tile* tile, double* scratch, double* statistics
    ) noexcept nogil:
        if source.is_sparse:
            sum_entries(self.room_in(<Sparse>source, scratch).entries, tile, statistics, scratch)
            return
        cdef WideTile wide = self.wide_tile(source, scratch)
        if wide.rows != NULL:
            sum_wide(wide, <Dense>source, tile, statistics, scratch + self.at_wide(source) + 8)
            return
        cdef Py_ssize_t first, count
        # Backwards, because scoring left the last panel loaded.
        for first from round_up(self.n_columns, PANEL) - PANEL >= first >= 0 by PANEL:
            count = min(<Py_ssize_t>PANEL, self.n_columns - first)
            if first + count < self.n_columns or self.reads_in_place(source):
                self.load_panel(<Dense>source, tile, first, count, scratch, False)
            self.sum_panel(
                tile, first, count, scratch, statistics,
                next_half(<Dense>source, tile, first, count, True),
            )

    cdef bint accumulate_assigned(
        self, Source source, Tile* tile, double* scratch, double* statistics
    ) noexcept nogil:
        cdef SparseRoom room
        if source.is_sparse:
            room = self.room_in(<Sparse>source, scratch)
            if not self.load_entries(<Sparse>source, tile, room):
                return False
            assign_entries(room.entries, tile, statistics, self.n_columns)
            return True
        cdef Py_ssize_t row, row_step = 0
        cdef const double* cells = (<Dense>source).load_rows(tile, scratch, &row_step)
        for row in range(tile.n_rows):
            if self.check and not are_counts(cells + row * row_step, self.n_columns):
                return False
            assign_row(cells + row * row_step, tile, row, statistics, self.n_columns)
        return True
