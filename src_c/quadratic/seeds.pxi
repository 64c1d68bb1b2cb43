# What a Gaussian start needs: the columns' scales, and seeds by greedy k-means++.

def describe_columns(cnp.ndarray columns not None):
    """The mean, variance and local spread of each sorted line. Unusable cells are passed over.

    The spread is about the standard deviation within a cluster, however far apart clusters and
    outliers lie. It comes from the widths of runs of neighbouring distinct values, and is 0 if
    there are none. `columns` is overwritten.
    """
    if columns.ndim != 2:
        raise ValueError("a kernel was given columns that are not 2-D")
    cdef Py_ssize_t n_columns = columns.shape[0], n_rows = columns.shape[1]
    cdef cnp.npy_intp[2] shape = [3, n_columns]
    cdef cnp.ndarray result = cnp.PyArray_ZEROS(2, shape, cnp.NPY_FLOAT64, 0)
    cdef double* found = write_doubles(result, 0)
    cdef double* cells
    cdef double cell, middle, first, second
    cdef Py_ssize_t j, row, n_usable, n_distinct, run, n_runs
    for j in range(n_columns):
        cells, n_usable = write_doubles(columns, 0) + j * n_rows, 0
        for row in range(n_rows):
            cells[n_usable] = cell = cells[row]
            n_usable += fabs(cell) <= CELL_LIMIT
        if n_usable == 0:
            continue
        middle, first, second, n_distinct = cells[n_usable // 2], 0, 0, 0
        for row in range(n_usable):
            cell = cells[row]
            first += cell - middle
            second += (cell - middle) * (cell - middle)
            # Values that differ only by rounding are one value.
            if n_distinct == 0 or cell - cells[n_distinct - 1] > 1e-15 * fabs(cell):
                cells[n_distinct] = cell
                n_distinct += 1
        first /= n_usable
        found[j], found[n_columns + j] = middle + first, second / n_usable - first * first
        run = max(1, min(n_distinct // 8, 8), n_distinct // 64)
        n_runs = n_distinct - run
        for row in range(n_runs):
            cells[row] = cells[row + run] - cells[row]
        if n_runs:
            nth_element(cells, cells + n_runs // 4, cells + n_runs)
            # Near its middle, a normal puts 0.4 of its rows in each standard deviation.
            found[2 * n_columns + j] = 0.4 * cells[n_runs // 4] * n_distinct / run
    return result


@cython.final
cdef class Seeding:
    """Rows, and each one's squared distance to the nearest seed. Missing cells count for nothing.

    A seed takes its missing cells from `middle`.
    """

    cdef Dense source
    cdef cnp.ndarray storage, middle
    cdef Py_ssize_t n_rows, n_columns
    cdef double* lines
    cdef double* weights
    cdef double* nearest
    cdef double* ends       # of each row's stretch of the cumulative chance

    def __cinit__(self, Dense source not None, cnp.ndarray weights, cnp.ndarray middle not None):
        cdef Py_ssize_t n_padded = round_up(source.n_rows, 2 * LANES), row
        if source.n_rows == 0:
            raise ValueError("a kernel was given no rows")
        cdef const double* given = NULL
        if weights is not None:
            given = read_doubles(weights, source.n_rows)
        self.source, self.middle = source, middle
        self.n_rows, self.n_columns = source.n_rows, source.n_columns
        self.storage = aligned_doubles(self.n_columns * STEP + 3 * n_padded, True)
        self.lines = write_doubles(self.storage, 0)
        self.weights = self.lines + self.n_columns * STEP
        self.nearest, self.ends = self.weights + n_padded, self.weights + 2 * n_padded
        for row in range(self.n_rows):
            self.weights[row], self.nearest[row] = 1 if given == NULL else given[row], INFINITY

    cdef void approach(self, const double* seed) noexcept nogil:
        cdef vec[2] squares
        cdef Py_ssize_t first, row, half
        cdef double* nearest
        cdef Tile tile
        for first from 0 <= first < self.n_rows by TILE:
            place_tile(&tile, first, self.n_rows)
            self.source.load_columns(&tile, 0, self.n_columns, self.lines)
            for row from 0 <= row < tile.n_padded by 2 * LANES:
                square_distances(self.lines + row, self.n_columns, seed, 0, squares, True, 1)
                for half in range(2):
                    nearest = self.nearest + first + row + half * LANES
                    store(nearest, minimum(load(nearest), squares[half]))

    cdef void try_seeds(
        self, const double* seeds, Py_ssize_t n_seeds, double* remaining
    ) noexcept nogil:
        """The weighted sum of squares that each of a multiple of 4 seeds would leave, by lane."""
        cdef vec[8] squares
        cdef vec total
        cdef Py_ssize_t first, row, seed, k, half, place, size = self.n_columns
        cdef bint is_whole
        cdef const double* four
        cdef Tile tile
        memset(remaining, 0, n_seeds * LANES * sizeof(double))
        for first from 0 <= first < self.n_rows by TILE:
            place_tile(&tile, first, self.n_rows)
            self.source.load_columns(&tile, 0, size, self.lines)
            is_whole = are_ordinary(self.lines, size, tile.n_padded)
            for row from 0 <= row < tile.n_padded by 2 * LANES:
                for seed in range(0, n_seeds, 4):
                    four = seeds + seed * size
                    if is_whole:
                        square_distances(self.lines + row, size, four, size, squares, False, 4)
                    else:
                        square_distances(self.lines + row, size, four, size, squares, True, 4)
                    for k in range(4):
                        total = load(remaining + (seed + k) * LANES)
                        for half in range(2):
                            place = first + row + half * LANES
                            total = fma(
                                load(self.weights + place),
                                minimum(load(self.nearest + place), squares[2 * k + half]), total,
                            )
                        store(remaining + (seed + k) * LANES, total)

    cdef void sum_chances(self) noexcept nogil:
        """By weight x squared distance, or by weight alone before any seed and after every row."""
        cdef double total = 0
        cdef Py_ssize_t row
        for row in range(self.n_rows):
            total += self.weights[row] * self.nearest[row]
            self.ends[row] = total
        if not 0 < total < INFINITY:
            total = 0
            for row in range(self.n_rows):
                total += self.weights[row]
                self.ends[row] = total

    cdef void draw(self, double uniform, const double* middle, double* seed) noexcept nogil:
        cdef Py_ssize_t low = 0, high = self.n_rows - 1, row, j
        cdef double cell, point = uniform * self.ends[high]
        cdef Tile tile
        while low < high:
            row = (low + high) // 2
            low, high = (low, row) if self.ends[row] > point else (row + 1, high)
        place_tile(&tile, low, low + 1)
        self.source.load_columns(&tile, 0, self.n_columns, self.lines)
        for j in range(self.n_columns):
            cell = self.lines[j * STEP]
            seed[j] = cell if fabs(cell) <= CELL_LIMIT else middle[j]

    def add(self, cnp.ndarray seed not None):
        """Take a seed that is already chosen."""
        self.approach(read_doubles(seed, self.n_columns))

    def choose(self, cnp.ndarray uniforms not None):
        """Add and return a seed for each line of `uniforms`: the best of that many random rows."""
        if uniforms.ndim != 2 or uniforms.shape[1] == 0:
            raise ValueError("a kernel was given no trials")
        cdef Py_ssize_t n_trials = uniforms.shape[1], n_padded = round_up(n_trials, 4)
        cdef Py_ssize_t size = self.n_columns, k, trial, best
        cdef cnp.npy_intp[2] shape = [uniforms.shape[0], size]
        cdef cnp.ndarray result = cnp.PyArray_EMPTY(2, shape, cnp.NPY_FLOAT64, 0)
        cdef cnp.ndarray spare = aligned_doubles(n_padded * (size + LANES), True)
        cdef const double* uniform = read_doubles(uniforms, 0)
        cdef const double* middle = read_doubles(self.middle, size)
        cdef double* seeds = write_doubles(result, 0)
        cdef double* remaining = write_doubles(spare, 0)
        cdef double* trials = remaining + n_padded * LANES
        for k in range(shape[0]):
            PyErr_CheckSignals()
            with nogil:
                self.sum_chances()
                for trial in range(n_trials):
                    self.draw(uniform[k * n_trials + trial], middle, trials + trial * size)
                best = 0
                # The first seed is any row. The best would be the middle, every time.
                if self.nearest[0] < INFINITY:
                    self.try_seeds(trials, n_padded, remaining)
                    for trial in range(1, n_trials):
                        if sum_lanes(load(remaining + trial * LANES)) < sum_lanes(
                            load(remaining + best * LANES)
                        ):
                            best = trial
                memcpy(seeds + k * size, trials + best * size, size * sizeof(double))
                self.approach(seeds + k * size)
        return result
