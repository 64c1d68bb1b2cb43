# Compressed sparse rows, read in place a tile at a time. No index is trusted.

cdef inline int64_t index_at(Column indices, Py_ssize_t place) noexcept nogil:
    if indices.type_number == cnp.NPY_INT32:
        return (<const int32_t*>indices.data)[place]
    return (<const int64_t*>indices.data)[place]


cdef Column describe_indices(cnp.ndarray indices) except *:
    cdef Column column = describe(indices)
    if (
        indices.ndim != 1
        or not cnp.PyArray_IS_C_CONTIGUOUS(indices)
        or column.type_number not in (cnp.NPY_INT32, cnp.NPY_INT64)
    ):
        raise ValueError("malformed CSR matrix: its indices are not 1-D int32 or int64")
    return column


@cython.final
cdef class Sparse(Source):
    """The three arrays of a CSR matrix, and its shape."""

    def __cinit__(
        self, cnp.ndarray values not None, cnp.ndarray columns not None,
        cnp.ndarray offsets not None, Py_ssize_t n_rows, Py_ssize_t n_columns,
    ):
        cdef Py_ssize_t row
        cdef int64_t offset, previous = 0, tile_start = 0
        self.arrays = [values, columns, offsets]
        self.is_sparse = True
        self.n_rows, self.n_columns = n_rows, n_columns
        self.values = describe(values)
        self.columns = describe_indices(columns)
        self.offsets = describe_indices(offsets)
        if not 0 <= n_columns < 1 << 31:
            raise ValueError(f"a sparse matrix may have under 2^31 columns, not {n_columns}")
        if n_rows < 0 or offsets.shape[0] != n_rows + 1 or values.ndim != 1:
            raise ValueError("malformed CSR matrix: its arrays do not fit its shape")
        cdef int64_t n_stored = min(values.shape[0], columns.shape[0])
        for row in range(n_rows + 1):
            offset = index_at(self.offsets, row)
            if not previous <= offset <= n_stored:
                raise ValueError(f"malformed CSR matrix: indptr[{row}] is {offset}")
            previous = offset
            if row % TILE == 0 or row == n_rows:
                self.most_in_a_tile = max(self.most_in_a_tile, offset - tile_start)
                tile_start = offset
        self.n_entries = previous

    cdef bint load_entries(self, const Tile* tile, double* spare, Entries* entries) noexcept nogil:
        """Point `entries` at the tile, and say whether every column index is in range.

        `spare` holds 2 * most_in_a_tile doubles.
        """
        cdef Py_ssize_t first = index_at(self.offsets, tile.first_row), row, entry
        for row in range(tile.n_rows + 1):
            entries.offsets[row] = index_at(self.offsets, tile.first_row + row) - first
        cdef Py_ssize_t count = entries.offsets[tile.n_rows]

        if self.values.type_number == cnp.NPY_FLOAT64 and self.values.stride == 8:
            entries.values = <const double*>self.values.data + first
        else:
            convert(self.values, first, count, spare)
            entries.values = spare

        cdef int32_t* narrowed = <int32_t*>(spare + self.most_in_a_tile)
        cdef const int64_t* wide
        cdef uint64_t limit = self.n_columns
        cdef uint32_t largest = 0
        if self.columns.type_number == cnp.NPY_INT32:
            entries.columns = <const int32_t*>self.columns.data + first
        else:
            wide = <const int64_t*>self.columns.data + first
            for entry in range(count):
                narrowed[entry] = <int32_t>min(<uint64_t>wide[entry], limit)
            entries.columns = narrowed
        for entry in range(count):
            largest = max(largest, <uint32_t>entries.columns[entry])
        return count == 0 or largest < limit

    def repeats_a_cell(self):
        """Whether some cell is stored as several entries. It checks every column index too."""
        cdef Py_ssize_t row, entry
        cdef int64_t column
        cdef bint repeats = False
        if self.n_entries and self.columns.type_number == cnp.NPY_INT32 and is_canonical(self):
            return False
        cdef Py_ssize_t* seen_in = <Py_ssize_t*>PyMem_RawCalloc(self.n_columns + 1, sizeof(row))
        if seen_in == NULL:
            raise MemoryError
        try:
            for row in range(self.n_rows):
                for entry in range(index_at(self.offsets, row), index_at(self.offsets, row + 1)):
                    column = index_at(self.columns, entry)
                    if not 0 <= column < self.n_columns:
                        raise ValueError(f"malformed CSR matrix: row {row} has column {column}")
                    repeats |= seen_in[column] == row + 1
                    seen_in[column] = row + 1
            return repeats
        finally:
            PyMem_RawFree(seen_in)


cdef bint is_canonical(Sparse matrix) noexcept:
    """Whether 32-bit columns are in range, and rise along every row."""
    cdef const int32_t* columns = <const int32_t*>matrix.columns.data
    cdef Py_ssize_t row, entry, start, n_falls = 0
    cdef uint32_t largest = columns[0]
    for entry in range(1, matrix.n_entries):
        n_falls += columns[entry] <= columns[entry - 1]
        largest = max(largest, <uint32_t>columns[entry])
    for row in range(matrix.n_rows):
        start = index_at(matrix.offsets, row)
        if 0 < start < index_at(matrix.offsets, row + 1):
            n_falls -= columns[start] <= columns[start - 1]
    return n_falls == 0 and largest < matrix.n_columns
