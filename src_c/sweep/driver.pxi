# The loop over tiles.

cdef enum:
    # Goals that add to a vector of totals.
    GOAL_EXPECTED = 0           # rows are shared out by their responsibilities
    GOAL_NEAREST = 1            # each row goes to its best component; the objective sums the tops
    GOAL_LABELLED = 2           # each row goes to its label; nothing is scored
    GOAL_OBJECTIVE = 3          # the objective and the counts alone
    # Goals that write a line of an array for each row.
    GOAL_LOG_JOINT = 4
    GOAL_RESPONSIBILITIES = 5
    GOAL_LOG_RESPONSIBILITIES = 6
    GOAL_LOG_NORMALISER = 7
    GOAL_BEST_COMPONENT = 8

    # Places in the totals. The terms' statistics follow the components' counts.
    AT_OBJECTIVE = 0
    AT_ROW_CONSTANTS = 1
    AT_COUNTS = 2

    COMPONENT_LIMIT = 10000
    CACHE_LINE = 8              # doubles
    BLOCK_LIMIT = 64
    OUT_OF_MEMORY = -2

EXPECTED, NEAREST = GOAL_EXPECTED, GOAL_NEAREST
LABELLED, OBJECTIVE = GOAL_LABELLED, GOAL_OBJECTIVE
LOG_JOINT, LOG_NORMALISER = GOAL_LOG_JOINT, GOAL_LOG_NORMALISER
RESPONSIBILITIES, LOG_RESPONSIBILITIES = GOAL_RESPONSIBILITIES, GOAL_LOG_RESPONSIBILITIES
BEST_COMPONENT = GOAL_BEST_COMPONENT
MAX_COMPONENTS, MAX_BLOCKS = COMPONENT_LIMIT, BLOCK_LIMIT


cdef struct Part:
    # A term, its source, and where its scratch and statistics start.
    void* term
    void* source
    Py_ssize_t scratch, statistics


cdef struct Block:
    void* sweep
    Py_ssize_t start, stop
    void* target
    bint single                 # whether the target holds float32
    Py_ssize_t n_cleared        # doubles of the target
    Py_ssize_t outcome          # a bad row, -1 or OUT_OF_MEMORY


cdef bint run_block(void* blocks, Py_ssize_t index) noexcept nogil:
    cdef Block* block = <Block*>blocks + index
    cdef char* memory = <char*>PyMem_RawMalloc(((<Sweep>block.sweep).n_scratch + CACHE_LINE) * 8)
    block.outcome = OUT_OF_MEMORY
    # Written, not calloc'ed: a page that is read before it is written faults twice, and the second
    # fault interrupts every other thread.
    fill(<double*>block.target, block.n_cleared, 0.0)
    if memory != NULL:
        block.outcome = (<Sweep>block.sweep).run_tiles(
            block.start, block.stop, <double*>(memory + (64 - <uintptr_t>memory % 64) % 64),
            block.target, block.single,
        )
    PyMem_RawFree(memory)
    return block.outcome == -1


@cython.final
cdef class Sweep:
    """A pass toward `goal`, with each term reading the source beside it.

    A component's score starts at its entry in `offsets`. `weights` (float64) and `labels`
    (intp, -1 for unknown) have an entry for each row, or are None. A label rules out the row's
    other components.
    """

    cdef readonly Py_ssize_t n_rows, n_components, n_totals, first_statistic
    cdef readonly double cycles
    cdef int goal
    cdef Py_ssize_t n_parts, n_scratch
    cdef Part* parts
    cdef const double* offsets
    cdef const double* weights
    cdef const Py_ssize_t* labels
    cdef tuple kept_alive

    def __cinit__(
        self, int goal, cnp.ndarray offsets not None, terms, sources,
        cnp.ndarray weights=None, cnp.ndarray labels=None,
    ):
        cdef Term term
        cdef Source source
        cdef Py_ssize_t index
        cdef bint scoring = goal != GOAL_LABELLED
        terms, sources = tuple(terms), tuple(sources)
        self.kept_alive = (offsets, terms, sources, weights, labels)
        self.goal = goal
        self.n_parts = len(terms)
        self.n_components = cnp.PyArray_SIZE(offsets)
        if not 1 <= self.n_components <= COMPONENT_LIMIT:
            raise ValueError(
                f"there must be 1 to {COMPONENT_LIMIT} components, not {self.n_components}"
            )
        if self.n_parts == 0 or len(sources) != self.n_parts or not (scoring or labels is not None):
            raise ValueError("a sweep needs a source for each term, and labels to go by them")
        self.n_rows = sources[0].n_rows
        self.offsets = read_doubles(offsets, self.n_components)
        if weights is not None:
            self.weights = read_doubles(weights, self.n_rows)
        if labels is not None:
            self.labels = read_indices(labels, self.n_rows)
        self.parts = <Part*>PyMem_RawMalloc(self.n_parts * sizeof(Part))
        if self.parts == NULL:
            raise MemoryError

        self.n_scratch = whole_vectors(self.n_components) * STEP
        self.first_statistic = round_up(AT_COUNTS + self.n_components, CACHE_LINE)
        self.n_totals = self.first_statistic
        self.cycles = 4 + 4 * self.n_components * scoring
        for index in range(self.n_parts):
            term, source = terms[index], sources[index]
            if term is None or source is None or term.n_components != self.n_components:
                raise ValueError("the parameters disagree on the number of components")
            if source.n_rows != self.n_rows:
                raise ValueError("the blocks of columns disagree on the number of rows")
            self.parts[index] = Part(<void*>term, <void*>source, self.n_scratch, self.n_totals)
            self.n_scratch += round_up(term.prepare(source, scoring), CACHE_LINE)
            self.cycles += term.cycles_per_row(source, scoring)
            if goal < GOAL_OBJECTIVE:
                self.n_totals += round_up(term.n_statistics(goal != GOAL_EXPECTED), CACHE_LINE)
        self.cycles *= self.n_rows

    def __dealloc__(self):
        PyMem_RawFree(self.parts)

    def new_totals(self):
        """Room for totals, which `run` clears."""
        return aligned_doubles(self.n_totals, False)

    def unpack(self, cnp.ndarray totals not None):
        """The objective, the row constants, the counts, and a list of the terms' statistics."""
        cdef const double* first = read_doubles(totals, self.n_totals)
        cdef bint hard = self.goal != GOAL_EXPECTED
        cdef Py_ssize_t index, start
        cdef Term term
        statistics = []
        for index in range(self.n_parts if self.goal < GOAL_OBJECTIVE else 0):
            term, start = <Term>self.parts[index].term, self.parts[index].statistics
            statistics.append(term.unpack(totals[start:start + term.n_statistics(hard)], hard))
        counts = totals[AT_COUNTS:AT_COUNTS + self.n_components]
        return first[AT_OBJECTIVE], first[AT_ROW_CONSTANTS], counts, statistics

    def run(
        self, list results not None, Py_ssize_t first=0, Py_ssize_t n_shares=1,
        Py_ssize_t n_threads=1, bint clear=True,
    ):
        """Deal the tiles into even shares. From `first` on, each result takes one share.

        A result is a vector of totals to `clear` and add to, or the array of lines to write.
        Returns -1, or the row at which it stopped. Either that row has no finite score, or the
        tile that holds it has a bad cell or label.
        """
        cdef Block[BLOCK_LIMIT] blocks
        cdef Py_ssize_t index, n_blocks = len(results)
        if not (0 < n_blocks <= BLOCK_LIMIT and 0 <= first <= n_shares - n_blocks):
            raise ValueError("a sweep was given rows outside its data")
        for index in range(n_blocks):
            blocks[index] = Block(
                <void*>self, self.start_of(first + index, n_shares),
                self.start_of(first + index + 1, n_shares), NULL, False,
                self.n_totals if clear and self.goal <= GOAL_OBJECTIVE else 0, -1,
            )
            self.aim(&blocks[index], results[index])
        if n_blocks == 1:
            with nogil:
                run_block(blocks, 0)
        else:
            run_blocks(run_block, blocks, n_blocks, n_threads)
        for index in range(n_blocks):
            if blocks[index].outcome == OUT_OF_MEMORY:
                raise MemoryError
            if blocks[index].outcome >= 0:
                return blocks[index].outcome
        return -1

    cdef Py_ssize_t start_of(self, Py_ssize_t share, Py_ssize_t n_shares) noexcept:
        cdef Py_ssize_t n_tiles = (self.n_rows + TILE - 1) // TILE
        cdef Py_ssize_t tile = n_tiles // n_shares * share + min(share, n_tiles % n_shares)
        return min(tile * TILE, self.n_rows)

    cdef int aim(self, Block* block, cnp.ndarray result) except -1:
        cdef int result_type = cnp.NPY_FLOAT64
        cdef Py_ssize_t size = self.n_rows
        if self.goal <= GOAL_OBJECTIVE:
            size = self.n_totals
        elif self.goal == GOAL_BEST_COMPONENT:
            result_type = cnp.NPY_INTP
        elif result is not None and cnp.PyArray_TYPE(result) == cnp.NPY_FLOAT32:
            result_type = cnp.NPY_FLOAT32
        if GOAL_LOG_JOINT <= self.goal <= GOAL_LOG_RESPONSIBILITIES:
            size *= self.n_components
        block.target = checked_data(result, result_type, size, True)
        block.single = result_type == cnp.NPY_FLOAT32
        return 0

    cdef Py_ssize_t run_tiles(
        self, Py_ssize_t start, Py_ssize_t stop, double* scratch, void* target, bint single
    ) noexcept nogil:
        cdef double row_constants[TILE]
        cdef double weights[TILE]
        cdef Py_ssize_t assignments[TILE]
        cdef Tile tile = Tile(
            start, 0, 0, self.n_components, scratch, &row_constants[0], &weights[0], &assignments[0]
        )
        cdef Py_ssize_t bad_row, line
        for line in range(self.n_components, whole_vectors(self.n_components)):
            fill(scratch + line * STEP, TILE, 0.0)
        while tile.first_row < stop:
            tile.n_rows = min(<Py_ssize_t>TILE, stop - tile.first_row)
            tile.n_padded = round_up(tile.n_rows, 2 * LANES)
            if not self.load_weights_and_labels(&tile):
                return tile.first_row
            if self.goal != GOAL_LABELLED and not self.score(&tile, scratch):
                return tile.first_row
            if self.goal == GOAL_NEAREST or self.goal == GOAL_LABELLED:
                bad_row = self.add_assigned(&tile, scratch, <double*>target)
            elif self.goal <= GOAL_OBJECTIVE:
                bad_row = self.add_expected(&tile, scratch, <double*>target)
            else:
                bad_row = self.write_lines(&tile, target, single)
            if bad_row >= 0:
                return tile.first_row + bad_row
            tile.first_row += TILE
        return -1

    cdef bint load_weights_and_labels(self, Tile* tile) noexcept nogil:
        cdef Py_ssize_t row
        cdef bint in_range = True
        if self.weights == NULL:
            fill_line(tile.weights, tile.n_padded, 1.0)
        else:
            memcpy(tile.weights, self.weights + tile.first_row, tile.n_rows * sizeof(double))
        fill(tile.weights + tile.n_rows, tile.n_padded - tile.n_rows, 0.0)
        if self.labels != NULL:
            for row in range(tile.n_rows):
                tile.assignments[row] = self.labels[tile.first_row + row]
                in_range &= -1 <= tile.assignments[row] < self.n_components
        return in_range

    cdef bint score(self, Tile* tile, double* scratch) noexcept nogil:
        cdef Py_ssize_t index, component, row
        cdef Part part
        fill_line(tile.row_constants, tile.n_padded, 0.0)
        for component in range(self.n_components):
            fill_line(tile.scores + component * STEP, tile.n_padded, self.offsets[component])
        for index in range(self.n_parts):
            part = self.parts[index]
            if not (<Term>part.term).score(<Source>part.source, tile, scratch + part.scratch):
                return False
        for row in range(tile.n_rows, tile.n_padded):
            clear_row(tile, row)
        if self.labels != NULL:
            for component in range(self.n_components):
                for row in range(tile.n_rows):
                    if tile.assignments[row] >= 0 and tile.assignments[row] != component:
                        tile.scores[component * STEP + row] = -INFINITY
        return True

    cdef Py_ssize_t add_expected(self, Tile* tile, double* scratch, double* totals) noexcept nogil:
        cdef Normaliser normaliser
        cdef TileSums sums
        cdef Py_ssize_t index
        cdef Part part
        cdef Py_ssize_t bad_row = find_finite_tops(
            tile, normaliser.top, self.goal == GOAL_OBJECTIVE
        )
        if bad_row >= 0:
            return bad_row
        exponentiate(tile, &normaliser)
        if self.weights == NULL and tile.n_rows == tile.n_padded:
            sums = sum_normalisers(tile, &normaliser, False)
        else:
            sums = sum_normalisers(tile, &normaliser, True)
        if sums.log_normalisers != sums.log_normalisers:
            return max(0, first_nan(tile, normaliser.total))
        totals[AT_OBJECTIVE] += sums.log_normalisers
        totals[AT_ROW_CONSTANTS] += sums.row_constants
        weigh(tile, normaliser.scale, totals + AT_COUNTS)
        for index in range(self.n_parts if self.goal == GOAL_EXPECTED else 0):
            part = self.parts[index]
            (<Term>part.term).accumulate(
                <Source>part.source, tile, scratch + part.scratch, totals + part.statistics
            )
        return -1

    cdef Py_ssize_t add_assigned(self, Tile* tile, double* scratch, double* totals) noexcept nogil:
        cdef double top[TILE]
        cdef Py_ssize_t index, row, bad_row
        cdef Part part
        if self.goal == GOAL_NEAREST:
            bad_row = assign_best(tile, top)
            if bad_row >= 0:
                return bad_row
            totals[AT_ROW_CONSTANTS] += weighted_sum(tile, tile.row_constants)
            totals[AT_OBJECTIVE] += weighted_sum(tile, top)
        for row in range(tile.n_rows):
            if tile.assignments[row] >= 0:
                totals[AT_COUNTS + tile.assignments[row]] += tile.weights[row]
        for index in range(self.n_parts):
            part = self.parts[index]
            if not (<Term>part.term).accumulate_assigned(
                <Source>part.source, tile, scratch + part.scratch, totals + part.statistics
            ):
                return 0
        return -1

    cdef Py_ssize_t write_lines(self, Tile* tile, void* target, bint single) noexcept nogil:
        cdef Normaliser normaliser
        cdef Py_ssize_t row, bad_row
        if self.goal == GOAL_BEST_COMPONENT:
            bad_row = assign_best(tile, normaliser.top)
            if bad_row < 0:
                memcpy(
                    <Py_ssize_t*>target + tile.first_row, tile.assignments,
                    tile.n_rows * sizeof(Py_ssize_t),
                )
            return bad_row
        if self.goal == GOAL_LOG_JOINT:
            add_to_scores(tile, tile.row_constants, 1.0)
            write_transposed(tile, tile.scores, self.n_components, target, single)
            return first_nan_score(tile)

        bad_row = find_finite_tops(tile, normaliser.top, self.goal == GOAL_LOG_NORMALISER)
        if bad_row >= 0:
            return bad_row
        if self.goal == GOAL_RESPONSIBILITIES:
            exponentiate(tile, &normaliser)
            bad_row = first_nan(tile, normaliser.total)
            for row from 0 <= row < tile.n_padded by LANES:
                store(normaliser.scale + row, splat(1.0) / load(normaliser.total + row))
            weigh(tile, normaliser.scale, NULL)
        else:
            bad_row = find_log_totals(tile, &normaliser)
        if self.goal == GOAL_LOG_NORMALISER:
            for row in range(tile.n_rows):
                normaliser.total[row] += normaliser.top[row] + tile.row_constants[row]
            write_transposed(tile, normaliser.total, 1, target, single)
            return bad_row
        if self.goal == GOAL_LOG_RESPONSIBILITIES:
            add_to_scores(tile, normaliser.total, -1.0)
        write_transposed(tile, tile.scores, self.n_components, target, single)
        return bad_row


cdef Py_ssize_t assign_best(Tile* tile, double* top) noexcept nogil:
    cdef Py_ssize_t bad_row = first_nan_score(tile)
    if bad_row < 0:
        bad_row = find_finite_tops(tile, top, False)
        assign_to_tops(tile, top)
    return bad_row


cdef void write_transposed(
    const Tile* tile, const double* lines, Py_ssize_t n_lines, void* target, bint single
) noexcept nogil:
    """Write the tile's rows of a (rows, n_lines) array of doubles, or of floats if `single`."""
    cdef Py_ssize_t first = tile.first_row * n_lines, row, line
    if single:
        for row in range(tile.n_rows):
            for line in range(n_lines):
                (<float*>target)[first + row * n_lines + line] = <float>lines[line * STEP + row]
    else:
        transpose(lines, STEP, n_lines, tile.n_rows, <double*>target + first, n_lines)
