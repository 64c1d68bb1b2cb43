# Allocating, converting and transposing doubles.

ctypedef fused number:
    double
    float
    int8_t
    int16_t
    int32_t
    int64_t
    uint8_t
    uint16_t
    uint32_t
    uint64_t


cdef cnp.ndarray aligned_doubles(Py_ssize_t size, bint zeroed):
    """A new array that starts on a cache line."""
    cdef cnp.npy_intp padded = size + 8
    cdef cnp.ndarray array = (
        cnp.PyArray_ZEROS(1, &padded, cnp.NPY_FLOAT64, 0) if zeroed
        else cnp.PyArray_EMPTY(1, &padded, cnp.NPY_FLOAT64, 0)
    )
    cdef Py_ssize_t skipped = (64 - <uintptr_t>cnp.PyArray_DATA(array) % 64) % 64 // 8
    return array[skipped:skipped + size]


cdef inline void fill(double* line, Py_ssize_t size, double value) noexcept nogil:
    cdef Py_ssize_t index
    for index in range(size):
        line[index] = value


cdef inline void fill_line(double* line, Py_ssize_t n_padded, double value) noexcept nogil:
    cdef Py_ssize_t row
    for row from 0 <= row < n_padded by 2 * LANES:
        store(line + row, splat(value))
        store(line + row + LANES, splat(value))


cdef Column describe(cnp.ndarray array) except *:
    """The first column of an array, if its type is one that `convert` reads."""
    cdef Column column
    cdef Py_ssize_t size = cnp.PyArray_ITEMSIZE(array)
    cdef char kind = array.descr.kind
    cdef int width = (size > 1) + (size > 2) + (size > 4)
    if not cnp.PyArray_ISBEHAVED_RO(array) or size > 8 or array.ndim == 0:
        raise ValueError("a kernel was given an unaligned, byte-swapped or too wide array")
    if kind == b"f" and size >= 4:
        column.type_number = cnp.NPY_FLOAT64 if size == 8 else cnp.NPY_FLOAT32
    elif kind == b"i":
        column.type_number = (cnp.NPY_INT8, cnp.NPY_INT16, cnp.NPY_INT32, cnp.NPY_INT64)[width]
    elif kind == b"u" or kind == b"b":
        column.type_number = (cnp.NPY_UINT8, cnp.NPY_UINT16, cnp.NPY_UINT32, cnp.NPY_UINT64)[width]
    else:
        raise ValueError(f"a kernel cannot read an array of type {array.dtype}")
    column.data = <const char*>cnp.PyArray_DATA(array)
    column.stride = cnp.PyArray_STRIDE(array, 0)
    return column


cdef inline void convert_typed(
    const number* first, Py_ssize_t stride, Py_ssize_t count, double* target
) noexcept nogil:
    cdef Py_ssize_t index
    if stride == sizeof(number):
        for index in range(count):
            target[index] = <double>first[index]
    else:
        for index in range(count):
            target[index] = <double>(<const number*>(<const char*>first + index * stride))[0]


cdef void convert(
    Column column, Py_ssize_t start, Py_ssize_t count, double* target
) noexcept nogil:
    """Write `count` of a column's values, from `start` on, as doubles."""
    cdef const char* first = column.data + start * column.stride
    if column.type_number == cnp.NPY_FLOAT64:
        convert_typed[double](<const double*>first, column.stride, count, target)
    elif column.type_number == cnp.NPY_FLOAT32:
        convert_typed[float](<const float*>first, column.stride, count, target)
    elif column.type_number == cnp.NPY_INT64:
        convert_typed[int64_t](<const int64_t*>first, column.stride, count, target)
    elif column.type_number == cnp.NPY_INT32:
        convert_typed[int32_t](<const int32_t*>first, column.stride, count, target)
    elif column.type_number == cnp.NPY_INT16:
        convert_typed[int16_t](<const int16_t*>first, column.stride, count, target)
    elif column.type_number == cnp.NPY_INT8:
        convert_typed[int8_t](<const int8_t*>first, column.stride, count, target)
    elif column.type_number == cnp.NPY_UINT64:
        convert_typed[uint64_t](<const uint64_t*>first, column.stride, count, target)
    elif column.type_number == cnp.NPY_UINT32:
        convert_typed[uint32_t](<const uint32_t*>first, column.stride, count, target)
    elif column.type_number == cnp.NPY_UINT16:
        convert_typed[uint16_t](<const uint16_t*>first, column.stride, count, target)
    else:
        convert_typed[uint8_t](<const uint8_t*>first, column.stride, count, target)


cdef inline void transpose_cells(
    const double* source, Py_ssize_t source_step, Py_ssize_t n_lines, Py_ssize_t line_length,
    double* target, Py_ssize_t target_step,
) noexcept nogil:
    cdef Py_ssize_t line, place
    for line in range(n_lines):
        for place in range(line_length):
            target[place * target_step + line] = source[line * source_step + place]


cdef void transpose(
    const double* source, Py_ssize_t source_step, Py_ssize_t n_lines, Py_ssize_t line_length,
    double* target, Py_ssize_t target_step,
) noexcept nogil:
    """target[place * target_step + line] = source[line * source_step + place]."""
    cdef Py_ssize_t whole_lines = n_lines - n_lines % 4
    cdef Py_ssize_t whole_length = line_length - line_length % 4
    cdef Py_ssize_t line, place
    # Too narrow for a 4 x 4 block. With constant sizes, the compiler shuffles whole vectors.
    if source_step == line_length == 2 and target_step == STEP:
        transpose_cells(source, 2, n_lines, 2, target, STEP)
        return
    if source_step == line_length == 3 and target_step == STEP:
        transpose_cells(source, 3, n_lines, 3, target, STEP)
        return
    if target_step == n_lines == 2 and source_step == STEP:
        for place in range(line_length):
            target[2 * place], target[2 * place + 1] = source[place], source[STEP + place]
        return
    for line in range(0, whole_lines, 4):
        for place in range(0, whole_length, 4):
            transpose_4x4(
                source + line * source_step + place, source_step,
                target + place * target_step + line, target_step,
            )
    for place in range(whole_length, line_length):
        for line in range(whole_lines):
            target[place * target_step + line] = source[line * source_step + place]
    for line in range(whole_lines, n_lines):
        for place in range(line_length):
            target[place * target_step + line] = source[line * source_step + place]
