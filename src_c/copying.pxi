# Converting and transposing. The including module names the type `real` and its transposes.

from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t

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


cdef int convertible_type(cnp.ndarray array) noexcept:
    """The type number by which `convert_run` reads an array, or -1 if it cannot."""
    cdef Py_ssize_t size = cnp.PyArray_ITEMSIZE(array)
    cdef char kind = array.descr.kind
    cdef int width = (size > 1) + (size > 2) + (size > 4)
    cdef int[4] signed_types = [cnp.NPY_INT8, cnp.NPY_INT16, cnp.NPY_INT32, cnp.NPY_INT64]
    cdef int[4] unsigned_types = [cnp.NPY_UINT8, cnp.NPY_UINT16, cnp.NPY_UINT32, cnp.NPY_UINT64]
    if not cnp.PyArray_ISBEHAVED_RO(array) or size > 8:
        return -1
    if kind == b"f" and size >= 4:
        return cnp.NPY_FLOAT64 if size == 8 else cnp.NPY_FLOAT32
    if kind == b"i":
        return signed_types[width]
    return unsigned_types[width] if kind == b"u" or kind == b"b" else -1


cdef inline void convert_typed(
    const number* first, Py_ssize_t stride, Py_ssize_t count, real* target
) noexcept nogil:
    cdef Py_ssize_t index
    if stride == sizeof(number):
        for index in range(count):
            target[index] = <real>first[index]
    else:
        for index in range(count):
            target[index] = <real>(<const number*>(<const char*>first + index * stride))[0]


cdef void convert_run(
    const char* first, int type_number, Py_ssize_t stride, Py_ssize_t count, real* target
) noexcept nogil:
    """Write `count` values that lie `stride` bytes apart."""
    if type_number == cnp.NPY_FLOAT64:
        convert_typed[double](<const double*>first, stride, count, target)
    elif type_number == cnp.NPY_FLOAT32:
        convert_typed[float](<const float*>first, stride, count, target)
    elif type_number == cnp.NPY_INT64:
        convert_typed[int64_t](<const int64_t*>first, stride, count, target)
    elif type_number == cnp.NPY_INT32:
        convert_typed[int32_t](<const int32_t*>first, stride, count, target)
    elif type_number == cnp.NPY_INT16:
        convert_typed[int16_t](<const int16_t*>first, stride, count, target)
    elif type_number == cnp.NPY_INT8:
        convert_typed[int8_t](<const int8_t*>first, stride, count, target)
    elif type_number == cnp.NPY_UINT64:
        convert_typed[uint64_t](<const uint64_t*>first, stride, count, target)
    elif type_number == cnp.NPY_UINT32:
        convert_typed[uint32_t](<const uint32_t*>first, stride, count, target)
    elif type_number == cnp.NPY_UINT16:
        convert_typed[uint16_t](<const uint16_t*>first, stride, count, target)
    else:
        convert_typed[uint8_t](<const uint8_t*>first, stride, count, target)


cdef inline void copy_strided(
    const real* source, Py_ssize_t source_line, Py_ssize_t source_step,
    real* target, Py_ssize_t target_line, Py_ssize_t target_step,
    Py_ssize_t n_lines, Py_ssize_t length,
) noexcept nogil:
    cdef Py_ssize_t line, i
    for line in range(n_lines):
        for i in range(length):
            target[line * target_line + i * target_step] = source[
                line * source_line + i * source_step
            ]


cdef inline void transpose_blocks(
    const real* source, Py_ssize_t source_step, Py_ssize_t n_rows, Py_ssize_t n_columns,
    real* target, Py_ssize_t target_step, Py_ssize_t height,
) noexcept nogil:
    """In blocks of `height` x 4, of which the last on each side overlaps the one before."""
    cdef Py_ssize_t row, column, i, j
    for row from 0 <= row < n_rows by height:
        i = min(row, n_rows - height)
        for column in range(0, n_columns, 4):
            j = min(column, n_columns - 4)
            if height == 8:
                transpose_8x4(
                    source + i * source_step + j, source_step, target + j * target_step + i,
                    target_step,
                )
            else:
                transpose_4x4(
                    source + i * source_step + j, source_step, target + j * target_step + i,
                    target_step,
                )


cdef void transpose(
    const real* source, Py_ssize_t source_step, Py_ssize_t n_rows, Py_ssize_t n_columns,
    real* target, Py_ssize_t target_step,
) noexcept nogil:
    """target[column * target_step + row] = source[row * source_step + column]."""
    # With constant steps, the compiler turns up to three interleaved lines into shuffles.
    if n_columns == source_step == 1 or n_rows == target_step == 1:
        copy_strided(source, 0, 1, target, 0, 1, 1, n_rows * n_columns)
    elif n_columns == source_step == 2:
        copy_strided(source, 2, 1, target, 1, target_step, n_rows, 2)
    elif n_columns == source_step == 3:
        copy_strided(source, 3, 1, target, 1, target_step, n_rows, 3)
    elif n_rows == target_step == 2:
        copy_strided(source, 1, source_step, target, 2, 1, n_columns, 2)
    elif n_rows == target_step == 3:
        copy_strided(source, 1, source_step, target, 3, 1, n_columns, 3)
    elif n_rows < 4:
        copy_strided(source, source_step, 1, target, 1, target_step, n_rows, n_columns)
    elif n_columns < 4:
        copy_strided(source, 1, source_step, target, target_step, 1, n_columns, n_rows)
    elif n_rows >= 8 and sizeof(vec) == 8 * sizeof(real):
        transpose_blocks(source, source_step, n_rows, n_columns, target, target_step, 8)
    else:
        transpose_blocks(source, source_step, n_rows, n_columns, target, target_step, 4)
