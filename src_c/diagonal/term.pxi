# The term for independent Gaussian columns.

cdef enum:
    # Places in the scratch. The tile's lines follow, then the earlier scores, then spare rows.
    # Members later take the place of the second, and in the end a strip that of the first.
    AT_GAPS = 0
    AT_LINES = 8

    MOST_KEPT_LINES = 512   # beyond this, each panel overwrites the last
    GROUP_CELLS = 256       # inspected at once under hard assignment
    FETCH_CELLS = 512       # ahead of the row in hand

cdef double HALF_LOG_TWO_PI = 0.9189385332046727


cdef cnp.ndarray as_table(values, cnp.ndarray centres):
    """A number, one for each component, or one for each cell of `centres`, as the last."""
    cdef cnp.ndarray array = cnp.PyArray_FROMANY(
        values, cnp.NPY_FLOAT64, 0, 2, cnp.NPY_ARRAY_CARRAY_RO
    )
    if cnp.PyArray_SAMESHAPE(array, centres):
        return array
    if array.ndim == 2 or array.ndim == 1 and array.shape[0] != centres.shape[0]:
        raise ValueError("the parameters of a diagonal term disagree in shape")
    table = cnp.PyArray_EMPTY(centres.ndim, centres.shape, cnp.NPY_FLOAT64, 0)
    table.T[...] = array
    return table


@cython.final
cdef class DiagonalTerm(Term):
    """An observed cell scores constant - ((cell - centre) * scale)^2 / 2; a NaN scores 0.

    `centres` is (components, columns). `scales` and `constants` are that shape too, or have one
    entry for each component. Without `scales` the score is minus half the squared distance.

    The statistics are (components, 3, columns): [k, p, j] sums share * (cell - centre)^p over the
    observed cells. Without `second_moments` they are (components, 2, columns).
    """

    cdef Gaussians gaussians
    cdef tuple tables
    cdef cnp.ndarray panel_constants
    cdef Py_ssize_t n_columns, at_earlier, at_rows
    cdef bint is_scaled, is_spherical, second_moments, keeps_lines

    def __cinit__(self, centres, cnp.ndarray scales=None, constants=0.0, bint second_moments=True):
        cdef cnp.ndarray table = cnp.PyArray_FROMANY(
            centres, cnp.NPY_FLOAT64, 2, 2, cnp.NPY_ARRAY_CARRAY_RO
        )
        self.n_components, self.n_columns = table.shape[0], table.shape[1]
        if self.n_columns == 0:
            raise ValueError("a diagonal term needs a column")
        self.is_scaled, self.second_moments = scales is not None, second_moments
        constants = cnp.PyArray_FROM_O(constants)
        self.is_spherical = (scales is None or scales.ndim < 2) and constants.ndim < 2
        self.tables = (
            table, as_table(scales if self.is_scaled else 1.0, table), as_table(constants, table)
        )
        self.gaussians = Gaussians(
            self.n_columns,
            read_doubles(table, 0),
            read_doubles(self.tables[1], 0),
            read_doubles(self.tables[2], 0),
        )
        self.keeps_lines = self.n_columns <= MOST_KEPT_LINES
        self.at_earlier = AT_LINES + STEP * (
            whole_vectors(self.n_columns) if self.keeps_lines else <Py_ssize_t>PANEL
        )
        self.at_rows = self.at_earlier + self.n_components * STEP

    cdef Py_ssize_t prepare(self, Source source, bint scoring) except -1:
        if source.is_sparse:
            raise TypeError("Gaussian columns need dense data")
        if source.n_columns != self.n_columns:
            raise ValueError(
                f"the data has {source.n_columns} columns, but the parameters {self.n_columns}"
            )
        if scoring and self.panel_constants is None:
            self.panel_constants = self.sum_constants()
        return self.at_rows + min(<Py_ssize_t>TILE, source.n_rows) * self.n_columns

    cdef cnp.ndarray sum_constants(self):
        cdef cnp.npy_intp size = (self.n_columns + PANEL - 1) // PANEL * self.n_components
        cdef cnp.ndarray result = cnp.PyArray_EMPTY(1, &size, cnp.NPY_FLOAT64, 0)
        cdef double* sums = write_doubles(result, size)
        cdef double total
        cdef Py_ssize_t first, component, column
        for first from 0 <= first < self.n_columns by PANEL:
            for component in range(self.n_components):
                total = 0
                for column in range(first, min(first + PANEL, self.n_columns)):
                    total += self.gaussians.constants[component * self.n_columns + column]
                sums[first // PANEL * self.n_components + component] = total
        return result

    cdef double cycles_per_row(self, Source source, bint scoring) noexcept:
        return 4 + (1.5 + 0.35 * self.n_components * scoring) * self.n_columns

    cdef Py_ssize_t n_statistics(self, bint hard) noexcept:
        # The moments, each component's weight of rows that had no gap, and its largest share.
        return self.n_components * (3 * self.n_columns + 2)

    cdef object unpack(self, cnp.ndarray statistics, bint hard):
        cdef Py_ssize_t size = self.n_components * 3 * self.n_columns, component, column
        cdef const double* complete = read_doubles(statistics, self.n_statistics(hard)) + size
        cdef cnp.ndarray moments = statistics[:size].reshape(-1, 3, self.n_columns).copy()
        cdef double* observed = write_doubles(moments, size)
        for component in range(self.n_components):
            for column in range(self.n_columns):
                observed[component * 3 * self.n_columns + column] += complete[component]
        return moments if self.second_moments else moments[:, :2]

    cdef bint score(self, Source source, Tile* tile, double* scratch) noexcept nogil:
        cdef Panel panel
        cdef Cells cells
        cdef double* lines = scratch + AT_LINES
        panel.earlier = scratch + self.at_earlier
        panel.constants = <const double*>cnp.PyArray_DATA(self.panel_constants)
        panel.upcoming = Upcoming(
            (<Dense>source).packed_row(tile.first_row + TILE),
            (<Dense>source).packed_row(tile.first_row + 2 * TILE),
        )
        panel.first = 0
        scratch[AT_GAPS] = 0
        while panel.first < self.n_columns:
            panel.count = min(<Py_ssize_t>PANEL, self.n_columns - panel.first)
            if panel.first or not self.is_scaled:
                panel.earlier = NULL
            panel.lines = lines + self.keeps_lines * panel.first * STEP
            (<Dense>source).load_columns(tile, panel.first, panel.count, panel.lines)
            cells = inspect(panel.lines, panel.count, tile.n_padded)
            if cells == WITH_INFINITY:
                return False
            scratch[AT_GAPS] += cells == WITH_GAPS
            score_panel(&self.gaussians, &panel, tile, self.is_spherical, cells == WITH_GAPS)
            panel.first += PANEL
            panel.constants += self.n_components
        if self.is_scaled:
            self.rescore_far_rows(<Dense>source, tile, scratch)
        return True

    cdef void rescore_far_rows(self, Dense source, Tile* tile, double* scratch) noexcept nogil:
        cdef double[TILE] tops
        cdef double far = -1e5 - 50.0 * self.n_columns     # rounding there is about 1e-11
        cdef const double* cells = NULL
        cdef Py_ssize_t row, row_step = 0
        if not find_far_rows(tile, far, tops):
            return
        for row in range(tile.n_rows):
            if tops[row] < far:
                if cells == NULL:
                    cells = source.load_rows(tile, scratch + self.at_rows, &row_step)
                rescore_far_row(
                    &self.gaussians, cells + row * row_step, scratch + self.at_earlier, tile, row
                )

    cdef void accumulate(
        self, Source source, Tile* tile, double* scratch, double* statistics
    ) noexcept nogil:
        cdef Py_ssize_t component, n_columns = self.n_columns
        cdef double* complete = statistics + self.n_components * 3 * n_columns
        cdef double* largest = complete + self.n_components
        cdef bint gaps = scratch[AT_GAPS] > 0, is_narrow = n_columns < max(2 * LANES, 12)
        cdef bint needs_strips = False
        cdef Members* members = <Members*>(scratch + self.at_earlier)
        cdef const double* shares
        cdef double total, least
        cdef Strip strip
        # Cycles for a row in the lanes, over those for a member.
        cdef double density = n_columns / (1.4 * whole_vectors(n_columns) + 2 * LANES)
        for component in range(self.n_components):
            shares = tile.scores + component * STEP
            total = note_shares(shares, tile.n_padded, largest + component)
            if not gaps:
                complete[component] += total
            least = NEGLIGIBLE * largest[component]
            if is_narrow or self.keeps_lines and all_lanes(
                minimum(load(shares), load(shares + LANES)) > splat(least)
            ):
                members[component].count = EVERY_ROW if total != 0 else 0
                continue
            list_members(members + component, shares, tile.n_padded, least)
            if self.keeps_lines and members[component].count > density * tile.n_padded:
                members[component].count = EVERY_ROW
            needs_strips |= members[component].count > 0
        if gaps:
            sum_lines(&self.gaussians, scratch + AT_LINES, tile, members, statistics, True)
        else:
            sum_lines(&self.gaussians, scratch + AT_LINES, tile, members, statistics, False)
        if needs_strips:
            strip.first, strip.copy = 0, scratch + AT_LINES
            strip.rows = (<Dense>source).load_rows(tile, scratch + self.at_rows, &strip.row_step)
            sum_strips(&self.gaussians, strip, tile, members, statistics, gaps)

    cdef bint accumulate_assigned(
        self, Source source, Tile* tile, double* scratch, double* statistics
    ) noexcept nogil:
        cdef Py_ssize_t first = 0, stop, row_step = 0, n_columns = self.n_columns
        cdef const double* rows = (<Dense>source).load_rows(tile, scratch + self.at_rows, &row_step)
        cdef Py_ssize_t group = max(1, GROUP_CELLS // n_columns) if row_step == n_columns else 1
        cdef Cells cells
        while first < tile.n_rows:
            stop = min(first + group, tile.n_rows)
            cells = inspect(rows + first * row_step, 1, (stop - first) * n_columns)
            if cells == WITH_INFINITY:
                return False
            if cells == WITH_GAPS:
                self.add_rows(tile, rows, row_step, first, stop, statistics, True, True)
            elif self.second_moments:
                self.add_rows(tile, rows, row_step, first, stop, statistics, False, True)
            else:
                self.add_rows(tile, rows, row_step, first, stop, statistics, False, False)
            first = stop
        return True

    cdef inline void add_rows(
        self, const Tile* tile, const double* rows, Py_ssize_t row_step, Py_ssize_t first,
        Py_ssize_t stop, double* statistics, bint gaps, bint squares,
    ) noexcept nogil:
        cdef Py_ssize_t row, component, column, n_columns = self.n_columns
        cdef double* complete = statistics + self.n_components * 3 * n_columns
        cdef const double* centres = self.gaussians.centres
        for row in range(first, stop):
            for column from 0 <= column < n_columns by 8:
                prefetch(rows + row * row_step + column + FETCH_CELLS)
            component = tile.assignments[row]
            if component < 0:
                continue
            if not gaps:
                complete[component] += tile.weights[row]
            add_row(
                rows + row * row_step, tile.weights[row], centres + component * n_columns,
                statistics + component * 3 * n_columns, n_columns, gaps, squares,
            )


def normal_term(means, variances):
    """The term for normal log-densities, or None unless every variance is positive and finite."""
    means = cnp.PyArray_FROMANY(means, cnp.NPY_FLOAT64, 2, 2, cnp.NPY_ARRAY_CARRAY_RO)
    cdef cnp.ndarray table = as_table(variances, means)
    cdef Py_ssize_t size = cnp.PyArray_SIZE(table), place
    cdef cnp.ndarray scales = cnp.PyArray_EMPTY(table.ndim, table.shape, cnp.NPY_FLOAT64, 0)
    cdef cnp.ndarray constants = cnp.PyArray_EMPTY(table.ndim, table.shape, cnp.NPY_FLOAT64, 0)
    cdef const double* source = read_doubles(table, size)
    cdef double* to_scales = write_doubles(scales, size)
    cdef double* to_constants = write_doubles(constants, size)
    cdef vec variance, constant
    for place from 0 <= place < size by LANES:
        variance = load_part(source + place, size - place, 1.0)
        if not all_lanes((variance > splat(0.0)) & (variance < splat(INFINITY))):
            return None
        constant = fma(splat(-0.5), vector_log(variance), splat(-HALF_LOG_TWO_PI))
        store_part(to_scales + place, size - place, splat(1.0) / square_root(variance))
        store_part(to_constants + place, size - place, constant)
    return DiagonalTerm(means, scales, constants)
