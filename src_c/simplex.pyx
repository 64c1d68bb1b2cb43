"""Tables of probabilities. A row lies along the last axis.

EM on a small table spends most of its time here, where each call to NumPy would cost as much as
the pass over the data.
"""

cimport numpy as cnp
from libc.math cimport INFINITY, fabs
from libc.string cimport memmove

from arrays cimport write_doubles
from blocking cimport load_part, store_part
from simd cimport LANES, all_lanes, mask, splat, sum_lanes, vec, vector_log

cdef extern from "numpy/arrayobject.h":
    cnp.ndarray PyArray_NewLikeArray(cnp.ndarray, cnp.NPY_ORDER, cnp.PyArray_Descr*, bint)

cnp.import_array()

cdef enum:
    MOST_AXES = 64


cdef cnp.ndarray without_gaps(values):
    """Doubles in C order or, as the kernels' statistics come, a matrix in Fortran order."""
    cdef cnp.ndarray array = cnp.PyArray_FROMANY(
        values, cnp.NPY_FLOAT64, 0, 0, cnp.NPY_ARRAY_ALIGNED | cnp.NPY_ARRAY_ENSUREARRAY
    )
    cdef bint by_column = array.ndim == 2 and array.strides[0] < array.strides[1]
    if cnp.PyArray_IS_C_CONTIGUOUS(array) or by_column and cnp.PyArray_IS_F_CONTIGUOUS(array):
        return array
    return cnp.PyArray_NewCopy(array, cnp.NPY_FORTRANORDER if by_column else cnp.NPY_CORDER)


cdef inline double* cells_of(cnp.ndarray array) noexcept:
    return <double*>cnp.PyArray_DATA(array)


cdef double sum_of(const double* cells, Py_ssize_t size) noexcept:
    cdef vec sums = splat(0.0)
    cdef Py_ssize_t place
    for place from 0 <= place < size by LANES:
        sums = sums + load_part(cells + place, size - place, 0.0)
    return sum_lanes(sums)


def are_nonnegative(values):
    """Whether every value is finite and not negative."""
    cdef cnp.ndarray array = without_gaps(values)
    cdef Py_ssize_t place, size = cnp.PyArray_SIZE(array)
    cdef const double* cells = cells_of(array)
    cdef vec cell, zero = splat(0.0)
    cdef mask valid = zero == zero
    for place from 0 <= place < size by LANES:
        cell = load_part(cells + place, size - place, 0.0)
        valid = valid & ((cell >= zero) & (cell < splat(INFINITY)))
    return all_lanes(valid)


def normalise(cnp.ndarray counts not None, double tolerance=INFINITY):
    """A new table whose rows sum to 1, or None if a total is 0 or not within `tolerance` of 1."""
    cdef cnp.ndarray table = without_gaps(counts)
    cdef cnp.ndarray result = table
    if table is counts or not cnp.PyArray_CHKFLAGS(table, cnp.NPY_ARRAY_OWNDATA):
        result = PyArray_NewLikeArray(table, cnp.NPY_KEEPORDER, NULL, False)
    cdef Py_ssize_t row, column, width = table.shape[table.ndim - 1] if table.ndim else 1
    cdef cnp.npy_intp height = cnp.PyArray_MultiplyList(table.shape, max(table.ndim - 1, 0))
    cdef cnp.ndarray sums = cnp.PyArray_ZEROS(1, &height, cnp.NPY_FLOAT64, 0)
    cdef double* totals = write_doubles(sums, height)
    cdef const double* cells = cells_of(table)
    cdef double* shares = cells_of(result)
    if cnp.PyArray_IS_C_CONTIGUOUS(table):
        for row in range(height):
            totals[row] = sum_of(cells + row * width, width)
            for column in range(row * width, (row + 1) * width):
                shares[column] = cells[column] / totals[row]
    else:
        for column in range(width):
            for row in range(height):
                totals[row] += cells[column * height + row]
        for column in range(width):
            for row in range(height):
                shares[column * height + row] = cells[column * height + row] / totals[row]
    for row in range(height):
        if totals[row] == 0 or fabs(totals[row] - 1) > tolerance:
            return None
    return result


def logs(values):
    """Logs, with no warning for 0. NumPy's are scalar without AVX-512."""
    cdef cnp.ndarray array = without_gaps(values)
    cdef cnp.ndarray result = PyArray_NewLikeArray(array, cnp.NPY_KEEPORDER, NULL, False)
    cdef Py_ssize_t place, size = cnp.PyArray_SIZE(array)
    cdef vec cells
    for place from 0 <= place < size by LANES:
        cells = load_part(cells_of(array) + place, size - place, 1.0)
        store_part(cells_of(result) + place, size - place, vector_log(cells))
    return result


cdef void sum_middle(
    const double* cells, Py_ssize_t n_before, Py_ssize_t count, Py_ssize_t n_after, double* sums
) noexcept:
    """Sum an (n_before, count, n_after) array over its middle. `sums` may be `cells`."""
    cdef Py_ssize_t _, index, place
    for _ in range(n_before):
        if n_after == 1:
            sums[0] = sum_of(cells, count)
        else:
            memmove(sums, cells, n_after * sizeof(double))
            for index in range(1, count):
                for place in range(n_after):
                    sums[place] += cells[index * n_after + place]
        cells += count * n_after
        sums += n_after


def marginal(values, tuple kept not None):
    """A new table of the axes `kept`, in that order. The rest are summed, outermost first."""
    cdef cnp.ndarray table = cnp.PyArray_FROMANY(
        values, cnp.NPY_FLOAT64, 0, MOST_AXES, cnp.NPY_ARRAY_CARRAY_RO
    )
    cdef cnp.npy_intp[MOST_AXES] places, shape, strides
    cdef cnp.npy_intp n_before = 1, count = 1, n_after = cnp.PyArray_SIZE(table), size
    cdef int axis, place
    cdef cnp.ndarray sums = None
    cdef const double* cells = cells_of(table)
    if n_after == 0:
        raise ValueError("a table must have cells")
    for axis in range(table.ndim):
        places[axis] = -1
    for place, axis in enumerate(kept):
        if not (0 <= axis < table.ndim and places[axis] < 0):
            raise ValueError("a marginal needs distinct axes of its table")
        places[axis], shape[place] = place, table.shape[axis]
    for axis in range(table.ndim):
        n_after //= table.shape[axis]
        if places[axis] >= 0:
            n_before *= table.shape[axis]
            continue
        count *= table.shape[axis]
        # Neighbouring axes are summed at once while that leaves long lines to add.
        if axis + 1 < table.ndim and places[axis + 1] < 0 and n_after >= 64 * table.shape[axis + 1]:
            continue
        if sums is None:
            size = n_before * n_after
            sums = cnp.PyArray_EMPTY(1, &size, cnp.NPY_FLOAT64, 0)
        sum_middle(cells, n_before, count, n_after, cells_of(sums))
        cells, count = cells_of(sums), 1

    size = sizeof(double)
    for axis in range(table.ndim - 1, -1, -1):
        if places[axis] >= 0:
            strides[places[axis]] = size
            size *= table.shape[axis]
    view = cnp.PyArray_New(
        cnp.ndarray, len(kept), shape, cnp.NPY_FLOAT64, strides, <void*>cells, 0, 0, None
    )
    return cnp.PyArray_NewCopy(view, cnp.NPY_CORDER)
