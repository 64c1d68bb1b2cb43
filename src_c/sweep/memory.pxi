# Allocating and filling doubles, and reading columns.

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
    """The first column of an array."""
    cdef int type_number = convertible_type(array)
    if type_number < 0 or array.ndim == 0:
        raise ValueError(f"a kernel cannot read this array of type {array.dtype} in place")
    return Column(<const char*>cnp.PyArray_DATA(array), cnp.PyArray_STRIDE(array, 0), type_number)


cdef inline void convert(
    Column column, Py_ssize_t start, Py_ssize_t count, double* target
) noexcept nogil:
    """Write `count` of a column's values, from `start` on, as doubles."""
    cdef const char* first = column.data + start * column.stride
    convert_run(first, column.type_number, column.stride, count, target)
