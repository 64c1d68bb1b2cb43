# Dense rows of any real type and layout, read in place a tile at a time.

cdef enum:
    PANEL = 16      # columns converted at once on the way to a transpose


cdef class Source:
    """Rows for a term to read. It keeps their arrays alive."""


@cython.final
cdef class Dense(Source):
    """A 2-D array, or a list of equally long 1-D columns whose types may differ."""

    def __cinit__(self, block not None):
        cdef cnp.ndarray array
        cdef Py_ssize_t index
        if cnp.PyArray_Check(block):
            array = block
            if array.ndim != 2:
                raise ValueError("a kernel was given rows that are not 2-D")
            self.arrays = [array]
            self.first_column = describe(array)
            self.n_rows, self.n_columns = array.shape[0], array.shape[1]
            self.column_stride = cnp.PyArray_STRIDE(array, 1)
            self.has_packed_rows = self.column_stride == cnp.PyArray_ITEMSIZE(array)
            return
        self.arrays = list(block)
        self.n_columns = len(self.arrays)
        self.n_rows = len(block[0])
        self.separate_columns = <Column*>PyMem_RawMalloc(self.n_columns * sizeof(Column))
        if self.separate_columns == NULL:
            raise MemoryError
        for index, array in enumerate(self.arrays):
            if array is None or array.ndim != 1 or array.shape[0] != self.n_rows:
                raise ValueError("a kernel was given columns of different shapes")
            self.separate_columns[index] = describe(array)

    def __dealloc__(self):
        PyMem_RawFree(self.separate_columns)

    cdef Column column(self, Py_ssize_t index) noexcept nogil:
        if self.separate_columns != NULL:
            return self.separate_columns[index]
        cdef Column column = self.first_column
        column.data += index * self.column_stride
        return column

    cdef const char* packed_row(self, Py_ssize_t row) noexcept nogil:
        """Where a row starts, or NULL if it is past the end or its cells are not adjacent."""
        if not self.has_packed_rows or row >= self.n_rows:
            return NULL
        return self.first_column.data + row * self.first_column.stride

    cdef void load_columns(
        self, const Tile* tile, Py_ssize_t first, Py_ssize_t count, double* lines
    ) noexcept nogil:
        """lines[j * STEP + row] = the tile's column first + j, with zeros in the padding."""
        cdef Column column = self.column(first)
        cdef Column across = Column(NULL, self.column_stride, column.type_number)
        cdef double rows[8 * 8 * PANEL]
        cdef Py_ssize_t j, row, within, n_rows, width
        if self.has_packed_rows and column.type_number == cnp.NPY_FLOAT64:
            transpose(
                <const double*>(column.data + tile.first_row * column.stride), column.stride // 8,
                tile.n_rows, count, lines, STEP,
            )
            # A narrow tile is over before the hardware sees a stream.
            if 0 < column.stride <= 32 and tile.first_row + 3 * TILE <= self.n_rows:
                for j from 0 <= j < TILE * column.stride by 64:
                    prefetch(column.data + (tile.first_row + 2 * TILE) * column.stride + j)
        elif self.has_packed_rows and count >= PANEL:
            for row in range(0, tile.n_rows, 8):
                n_rows = min(8, tile.n_rows - row)
                for j from 0 <= j < count by 8 * PANEL:
                    width = min(8 * PANEL, count - j)
                    for within in range(n_rows):
                        across.data = column.data + (tile.first_row + row + within) * column.stride
                        convert(across, j, width, rows + within * width)
                    transpose(rows, width, n_rows, width, lines + j * STEP + row, STEP)
        else:
            for j in range(count):
                convert(self.column(first + j), tile.first_row, tile.n_rows, lines + j * STEP)
        if tile.n_padded > tile.n_rows:
            for j in range(count):
                fill(lines + j * STEP + tile.n_rows, tile.n_padded - tile.n_rows, 0.0)

    cdef const double* load_rows(
        self, const Tile* tile, double* spare, Py_ssize_t* row_step
    ) noexcept nogil:
        """The tile's rows, `row_step` apart: in place if they are doubles, else in `spare`.

        `spare` holds TILE * n_columns doubles. Nothing past a row's last cell may be read.
        """
        cdef Column across = Column(NULL, self.column_stride, self.first_column.type_number)
        cdef double lines[PANEL * STEP]
        cdef Py_ssize_t j, row, width
        if self.has_packed_rows and across.type_number == cnp.NPY_FLOAT64:
            row_step[0] = self.first_column.stride // 8
            return <const double*>self.packed_row(tile.first_row)
        row_step[0] = self.n_columns
        if self.has_packed_rows and self.first_column.stride == self.n_columns * across.stride:
            across.data = self.packed_row(tile.first_row)
            convert(across, 0, tile.n_rows * self.n_columns, spare)
        elif self.has_packed_rows:
            for row in range(tile.n_rows):
                across.data = self.packed_row(tile.first_row + row)
                convert(across, 0, self.n_columns, spare + row * self.n_columns)
        else:
            for j from 0 <= j < self.n_columns by PANEL:
                width = min(<Py_ssize_t>PANEL, self.n_columns - j)
                self.load_columns(tile, j, width, lines)
                transpose(lines, STEP, width, tile.n_rows, spare + j, self.n_columns)
        return spare
