# From codes to places in a table. Each column has a slot for each level, then one for a gap.
# Every code, however wild, lands in its own column's slots, so no later loop checks anything.

cdef enum:
    FEWEST_IN_A_RUN = 128       # cells placed at once, when rows are packed


cdef inline bint place_run(
    int32_t* codes, Py_ssize_t count, const uint32_t* sizes, const uint32_t* starts,
    Py_ssize_t advance, uint32_t slot_size,
) noexcept nogil:
    """Turn codes into places, and say whether any was past its column's levels."""
    cdef Py_ssize_t index
    cdef uint32_t size = sizes[0], start = starts[0]
    cdef int32_t past = 0
    for index in range(count):
        if advance:
            size, start = sizes[index], starts[index]
        past |= <int32_t>(codes[index] >= <int32_t>size)
        codes[index] = <int32_t>((start + min(<uint32_t>codes[index], size)) * slot_size)
    return past


@cython.final
@cython.internal
cdef class Slots:
    """The layout of a table for columns of `n_levels`, with `slot_size` entries in a slot."""

    cdef Py_ssize_t n_columns, n_levels, n_slots, slot_size, run_length
    cdef cnp.ndarray memory
    # Each column's number of levels and first slot, repeated for the rows of a run.
    cdef uint32_t* sizes
    cdef uint32_t* starts

    def __cinit__(self, cnp.ndarray n_levels not None, Py_ssize_t slot_size):
        cdef Py_ssize_t width = cnp.PyArray_SIZE(n_levels), index
        cdef const Py_ssize_t* sizes = read_indices(n_levels, width)
        if width == 0 or slot_size < 1:
            raise ValueError("a table needs at least one column and one component")
        self.n_columns, self.slot_size = width, slot_size
        self.run_length = width
        while self.run_length < FEWEST_IN_A_RUN:
            self.run_length *= 2
        self.memory = aligned_doubles(self.run_length, False)
        self.sizes = <uint32_t*>write_doubles(self.memory, self.run_length)
        self.starts = self.sizes + self.run_length
        for index in range(width):
            if not 0 <= sizes[index] < min(UINT32_MAX // slot_size - self.n_slots, INT32_MAX):
                raise ValueError("too many categories: times the components, they exceed 2^32")
            self.sizes[index], self.starts[index] = <uint32_t>sizes[index], <uint32_t>self.n_slots
            self.n_slots += sizes[index] + 1
        self.n_levels = self.n_slots - width
        for index in range(width, self.run_length):
            self.sizes[index] = self.sizes[index - width]
            self.starts[index] = self.starts[index - width]

    cdef Dense fitting(self, Source source):
        if source.is_sparse:
            raise TypeError("categorical columns must be dense, not sparse: use .toarray()")
        if source.n_columns != self.n_columns:
            raise ValueError(
                f"the data has {source.n_columns} columns, but the parameters {self.n_columns}"
            )
        return <Dense?>source

    cdef int load(
        self, Dense source, Py_ssize_t first_row, Py_ssize_t n_rows, int32_t least, Codes codes
    ) noexcept nogil:
        """Leave each cell's place, an unsigned number, in `codes`. Returns what was noticed."""
        cdef int found = load_codes(source, first_row, n_rows, least, codes)
        cdef Py_ssize_t index, n_cells = n_rows * self.n_columns, run = self.run_length
        cdef bint past = False
        if codes.row_step == 1:
            for index in range(self.n_columns):
                past |= place_run(
                    codes.cells + index * STEP, n_rows, self.sizes + index, self.starts + index,
                    0, self.slot_size,
                )
        else:
            for index from 0 <= index < n_cells by run:
                past |= place_run(
                    codes.cells + index, min(run, n_cells - index), self.sizes, self.starts,
                    1, self.slot_size,
                )
        return found | (FOUND_UNSEEN if past else 0)
