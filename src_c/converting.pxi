# Reading any real type. The including module names the type `real` that it becomes.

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


cdef inline int convertible_type(cnp.ndarray array) noexcept:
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
    if stride == 0:
        for index in range(count):
            target[index] = <real>first[0]
    elif stride == sizeof(number):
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
