# Cells of any real type as 32-bit codes, a tile at a time and in the order that they lie in memory.

cdef enum:
    CODE_MISSING = -1
    CODE_UNSEEN = -2

    # What reading can notice, as bits.
    FOUND_INVALID = 1       # a negative or infinite cell
    FOUND_FRACTION = 2
    FOUND_UNSEEN = 4

INVALID, FRACTION = FOUND_INVALID, FOUND_FRACTION

ctypedef fused integer:
    int8_t
    int16_t
    int32_t
    int64_t
    uint8_t
    uint16_t
    uint32_t
    uint64_t


cdef struct Codes:
    # A tile's cell is at cells[row * row_step + column * column_step].
    int32_t* cells
    Py_ssize_t row_step, column_step


cdef inline Codes lay_out(Dense source, void* memory) noexcept nogil:
    """Codes in `memory`, which holds STEP of them for each column."""
    if source.has_packed_rows and source.n_columns > 1:
        return Codes(<int32_t*>memory, source.n_columns, 1)
    return Codes(<int32_t*>memory, 1, STEP)


cdef int narrow_integers(
    const integer* first, Py_ssize_t stride, Py_ssize_t count, int32_t least, int32_t* codes
) noexcept nogil:
    cdef Py_ssize_t index
    cdef integer cell, all_bits = 0
    cdef int32_t lowest = 0
    if stride == sizeof(integer):
        for index in range(count):
            all_bits |= first[index]
            codes[index] = <int32_t>first[index]
    else:
        for index in range(count):
            cell = (<const integer*>(<const char*>first + index * stride))[0]
            all_bits |= cell
            codes[index] = <int32_t>cell
    if <uint64_t>all_bits <= INT32_MAX:
        return 0
    if sizeof(integer) >= 4:
        for index in range(count):
            cell = (<const integer*>(<const char*>first + index * stride))[0]
            if cell > 0:
                codes[index] = <int32_t>min(<uint64_t>cell, <uint64_t>INT32_MAX)
            else:
                codes[index] = <int32_t>max(<int64_t>cell, <int64_t>INT32_MIN)
    for index in range(count):
        lowest = min(lowest, codes[index])
    return FOUND_INVALID if lowest < least else 0


cdef int narrow_floats(Column run, Py_ssize_t count, int32_t* codes) noexcept nogil:
    """Truncate, with NaN as missing."""
    cdef double spare[TILE]
    cdef const double* cells
    cdef const char* first
    cdef Py_ssize_t start, size, index
    cdef vec cell, whole, zero = splat(0.0)
    cdef mask invalid = zero != zero, fraction = invalid
    for start from 0 <= start < count by TILE:
        size = min(<Py_ssize_t>TILE, count - start)
        first = run.data + start * run.stride
        cells = spare
        store(spare + whole_vectors(size) - LANES, zero)
        if run.type_number == cnp.NPY_FLOAT32 and run.stride == sizeof(float):
            for index in range(size):
                spare[index] = (<const float*>first)[index]
        elif run.type_number == cnp.NPY_FLOAT32:
            for index in range(size):
                spare[index] = (<const float*>(first + index * run.stride))[0]
        elif run.stride == sizeof(double) and size % LANES == 0:
            cells = <const double*>first
        else:
            for index in range(size):
                spare[index] = (<const double*>(first + index * run.stride))[0]
        for index from 0 <= index < size by LANES:
            cell = load(cells + index)
            whole = round_down(cell)
            invalid = invalid | ((cell < zero) | (cell == splat(INFINITY)))
            fraction = fraction | (whole < cell)
            whole = minimum(whole, splat(INT32_MAX))
            store(spare + index, select(cell >= zero, whole, splat(CODE_MISSING)))
        for index in range(size):
            codes[start + index] = <int32_t>spare[index]
    return FOUND_INVALID * any_lane(invalid) + FOUND_FRACTION * any_lane(fraction)


cdef int narrow(Column run, Py_ssize_t count, int32_t least, int32_t* codes) noexcept nogil:
    """Write `count` cells as codes, saturating. An integer below `least` is invalid."""
    cdef const char* first = run.data
    if run.type_number == cnp.NPY_INT8:
        return narrow_integers[int8_t](<const int8_t*>first, run.stride, count, least, codes)
    if run.type_number == cnp.NPY_INT16:
        return narrow_integers[int16_t](<const int16_t*>first, run.stride, count, least, codes)
    if run.type_number == cnp.NPY_INT32:
        return narrow_integers[int32_t](<const int32_t*>first, run.stride, count, least, codes)
    if run.type_number == cnp.NPY_INT64:
        return narrow_integers[int64_t](<const int64_t*>first, run.stride, count, least, codes)
    if run.type_number == cnp.NPY_UINT8:
        return narrow_integers[uint8_t](<const uint8_t*>first, run.stride, count, least, codes)
    if run.type_number == cnp.NPY_UINT16:
        return narrow_integers[uint16_t](<const uint16_t*>first, run.stride, count, least, codes)
    if run.type_number == cnp.NPY_UINT32:
        return narrow_integers[uint32_t](<const uint32_t*>first, run.stride, count, least, codes)
    if run.type_number == cnp.NPY_UINT64:
        return narrow_integers[uint64_t](<const uint64_t*>first, run.stride, count, least, codes)
    return narrow_floats(run, count, codes)


cdef int load_codes(
    Dense source, Py_ssize_t first_row, Py_ssize_t n_rows, int32_t least, Codes codes
) noexcept nogil:
    """Read at most a tile of rows, and return what was noticed."""
    cdef Py_ssize_t index, width = source.n_columns
    cdef Column run
    cdef int found = 0
    if codes.row_step == 1:
        for index in range(width):
            run = source.column(index)
            run.data += first_row * run.stride
            found |= narrow(run, n_rows, least, codes.cells + index * STEP)
        return found
    run = Column(
        source.packed_row(first_row), source.column_stride, source.first_column.type_number
    )
    if source.first_column.stride == width * run.stride:
        return narrow(run, n_rows * width, least, codes.cells)
    for index in range(n_rows):
        run.data = source.packed_row(first_row + index)
        found |= narrow(run, width, least, codes.cells + index * width)
    return found


cdef struct Upcoming:
    # The next tile's cells, fetched a share for each row while this tile computes.
    const char* next
    Py_ssize_t row_bytes


cdef Upcoming find_upcoming(Dense source, Py_ssize_t first_row) noexcept nogil:
    cdef Py_ssize_t row_bytes = source.n_columns * source.column_stride
    if source.packed_row(first_row + 2 * TILE) == NULL or source.first_column.stride != row_bytes:
        return Upcoming(NULL, 0)
    return Upcoming(source.packed_row(first_row + TILE), row_bytes)


cdef inline void fetch_rows(Upcoming upcoming, Py_ssize_t row, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t place
    for place from row * upcoming.row_bytes <= place < (row + count) * upcoming.row_bytes by 64:
        prefetch(upcoming.next + place)
