# The one door from NumPy arrays to raw pointers. Kernels check here, then trust their loops.
# Typed memoryviews would do the same, at ten times the cost per call and twice the compile time.

cimport numpy as cnp


cdef inline void* checked_data(
    cnp.ndarray array, int type_number, Py_ssize_t size, bint writable
) except NULL:
    """The data of an aligned, native, C-ordered array of the given type and at least `size`."""
    if (
        array is None
        or not cnp.PyArray_EquivTypenums(cnp.PyArray_TYPE(array), type_number)
        or not (cnp.PyArray_ISCARRAY(array) if writable else cnp.PyArray_ISCARRAY_RO(array))
        or cnp.PyArray_SIZE(array) < size
    ):
        raise ValueError("a kernel was given an array of the wrong type, layout or size")
    return cnp.PyArray_DATA(array)


cdef inline const double* read_doubles(cnp.ndarray array, Py_ssize_t size) except NULL:
    return <const double*>checked_data(array, cnp.NPY_FLOAT64, size, False)


cdef inline double* write_doubles(cnp.ndarray array, Py_ssize_t size) except NULL:
    return <double*>checked_data(array, cnp.NPY_FLOAT64, size, True)


cdef inline const Py_ssize_t* read_indices(cnp.ndarray array, Py_ssize_t size) except NULL:
    return <const Py_ssize_t*>checked_data(array, cnp.NPY_INTP, size, False)


cdef inline Py_ssize_t* write_indices(cnp.ndarray array, Py_ssize_t size) except NULL:
    return <Py_ssize_t*>checked_data(array, cnp.NPY_INTP, size, True)
