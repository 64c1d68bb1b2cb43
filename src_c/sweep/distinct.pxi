# Finding the distinct rows of dense data by hashing, so that repeats can become weights.


cdef inline uint64_t hash_row(const double* cells, Py_ssize_t width) noexcept nogil:
    cdef uint64_t state = 0, word = 0
    cdef Py_ssize_t place
    for place in range(width):
        memcpy(&word, cells + place, 8)
        # Whole numbers differ only in their high bits, which the shift brings down.
        state = (state ^ word ^ (word >> 32)) * <uint64_t>0x9E3779B97F4A7C15ULL
        state ^= state >> 29
    return state


cdef inline bint same_row(const double* left, const double* right, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t place
    cdef bint differs = False
    for place in range(width):
        differs |= memcmp(left + place, right + place, 8) != 0
    return not differs


@cython.final
cdef class DistinctRows:
    """Collects up to `limit` distinct rows of `source`, with their first places and weights."""

    cdef readonly Py_ssize_t count
    cdef readonly cnp.ndarray first_rows, totals
    cdef Dense source
    cdef cnp.ndarray weights, slots, cells, spare
    cdef Py_ssize_t limit, n_slots

    def __cinit__(self, Dense source not None, cnp.ndarray weights, Py_ssize_t limit):
        cdef cnp.npy_intp size = max(limit, 1)
        self.source, self.weights, self.limit = source, weights, size
        self.first_rows = cnp.PyArray_EMPTY(1, &size, cnp.NPY_INTP, 0)
        self.totals = aligned_doubles(size, True)
        self.cells = aligned_doubles(size * source.n_columns, False)
        self.spare = aligned_doubles(TILE * source.n_columns, False)
        self.n_slots = 2
        while self.n_slots < 2 * size:
            self.n_slots *= 2
        size = self.n_slots
        self.slots = cnp.PyArray_ZEROS(1, &size, cnp.NPY_INTP, 0)

    def add(self, Py_ssize_t start, Py_ssize_t stop):
        """Take in these rows. Returns False once there are too many distinct ones."""
        if not 0 <= start <= stop <= self.source.n_rows:
            raise ValueError("a kernel was given rows outside its data")
        cdef Py_ssize_t width = self.source.n_columns, row, row_step, slot, found
        cdef Py_ssize_t* slots = write_indices(self.slots, self.n_slots)     # 1 + place in `cells`
        cdef Py_ssize_t* first_rows = write_indices(self.first_rows, self.limit)
        cdef double* totals = write_doubles(self.totals, self.limit)
        cdef double* cells = write_doubles(self.cells, self.limit * width)
        cdef double* spare = write_doubles(self.spare, TILE * width)
        cdef const double* weights = NULL
        cdef const double* rows
        cdef const double* current
        cdef Tile tile
        if self.weights is not None:
            weights = read_doubles(self.weights, stop)
        tile.first_row = start
        while tile.first_row < stop:
            tile.n_rows = tile.n_padded = min(<Py_ssize_t>TILE, stop - tile.first_row)
            rows = self.source.load_rows(&tile, spare, &row_step)
            for row in range(tile.n_rows):
                current = rows + row * row_step
                slot = hash_row(current, width) & (self.n_slots - 1)
                while True:
                    found = slots[slot] - 1
                    if found < 0 or same_row(cells + found * width, current, width):
                        break
                    slot = (slot + 1) & (self.n_slots - 1)
                if found < 0:
                    if self.count == self.limit:
                        return False
                    found = self.count
                    self.count += 1
                    slots[slot] = self.count
                    first_rows[found] = tile.first_row + row
                    memcpy(cells + found * width, current, width * sizeof(double))
                totals[found] += 1.0 if weights == NULL else weights[tile.first_row + row]
            tile.first_row += TILE
        return True
