"""Reading users' cells: numbering a column's distinct values, and copying lists of numbers."""

cimport numpy as cnp
from cpython.bool cimport PyBool_Check
from cpython.dict cimport PyDict_GetItemWithError
from cpython.exc cimport PyErr_CheckSignals
from cpython.float cimport PyFloat_AS_DOUBLE, PyFloat_Check, PyFloat_CheckExact
from cpython.list cimport PyList_CheckExact
from cpython.long cimport PyLong_CheckExact
from cpython.object cimport PyObject
from cpython.sequence cimport PySequence_Fast_GET_SIZE, PySequence_Fast_ITEMS
from cpython.tuple cimport PyTuple_CheckExact
from libc.math cimport NAN
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint64_t
from libc.string cimport memcmp, memcpy
from libcpp.vector cimport vector

import numpy as np

cnp.import_array()

cdef enum:
    # Values below this index a table directly, with no hash.
    N_SMALL = 256


cdef struct Slot:
    uint64_t key
    int32_t code


cdef inline uint64_t scramble(uint64_t key) noexcept nogil:
    """Spread every bit of the key over the high bits, which choose the slot."""
    return (key ^ (key >> 32)) * 0x9E3779B97F4A7C15ULL


cdef inline uint64_t key_of(const char* cell, Py_ssize_t width) noexcept nogil:
    """The cell itself if it fits in eight bytes, and otherwise its hash."""
    cdef uint64_t key = 0, word
    cdef Py_ssize_t i
    if width <= 8:
        memcpy(&key, cell, width)
        return key
    for i in range((width - 1) // 8):
        memcpy(&word, cell + 8 * i, 8)
        key = scramble(key) + word
    memcpy(&word, cell + width - 8, 8)
    return scramble(key) + word


cdef int grow(vector[Slot]& slots, int shift) except -1 nogil:
    """Move the entries to a table of 2^(64 - shift) slots."""
    cdef vector[Slot] old
    cdef Slot empty
    cdef size_t i, at
    empty.key, empty.code = 0, -1
    old.swap(slots)
    slots.assign((<size_t>1) << (64 - shift), empty)
    for i in range(old.size()):
        if old[i].code >= 0:
            at = scramble(old[i].key) >> shift
            while slots[at].code >= 0:
                at = (at + 1) & (slots.size() - 1)
            slots[at] = old[i]
    return 0


cdef inline int number_cells(
    const char* cells, Py_ssize_t n_rows, Py_ssize_t step, Py_ssize_t width,
    int32_t* codes, vector[Py_ssize_t]& first_rows,
) except -1 nogil:
    cdef int32_t small[N_SMALL]
    cdef vector[Slot] slots
    cdef int shift = 56
    cdef Py_ssize_t row
    cdef uint64_t key
    cdef size_t at
    cdef int32_t* code
    for row in range(N_SMALL):
        small[row] = -1
    grow(slots, shift)
    for row in range(n_rows):
        key = key_of(cells + row * step, width)
        if width <= 8 and key < N_SMALL:
            code = &small[key]
        else:
            at = scramble(key) >> shift
            while slots[at].code >= 0 and (
                slots[at].key != key
                or width > 8
                and memcmp(cells + row * step, cells + first_rows[slots[at].code] * step, width)
            ):
                at = (at + 1) & (slots.size() - 1)
            slots[at].key = key
            code = &slots[at].code
        if code[0] >= 0:
            codes[row] = code[0]
            continue
        if first_rows.size() == <size_t>INT32_MAX:
            raise ValueError("a column has more than 2**31 distinct values")
        codes[row] = code[0] = <int32_t>first_rows.size()
        first_rows.push_back(row)
        if 2 * first_rows.size() > slots.size():
            shift -= 1
            grow(slots, shift)
    return 0


cdef int number_objects(
    const char* cells, Py_ssize_t n_rows, Py_ssize_t step,
    int32_t* codes, vector[Py_ssize_t]& first_rows,
) except -1:
    cdef dict seen = {}
    cdef PyObject* cell
    cdef PyObject* code
    cdef Py_ssize_t row
    for row in range(n_rows):
        if row % 65536 == 0:
            PyErr_CheckSignals()
        memcpy(&cell, cells + row * step, sizeof(cell))
        value = None if cell == NULL else <object>cell
        if PyFloat_Check(value) and PyFloat_AS_DOUBLE(value) != PyFloat_AS_DOUBLE(value):
            value = None  # No NaN equals another, so each would get a code of its own.
        code = PyDict_GetItemWithError(seen, value)
        if code == NULL:
            codes[row] = seen[value] = first_rows.size()
            first_rows.push_back(row)
        else:
            codes[row] = <object>code
    return 0


def factorize(cnp.ndarray column not None):
    """Return a code for each row, in order of first appearance, and the first row of each code.

    Objects are compared as a dict compares its keys, and all other cells by their bytes.
    """
    if cnp.PyArray_NDIM(column) != 1 or (column.dtype.hasobject and column.dtype != object):
        raise ValueError("a kernel was given an array of the wrong type, layout or size")
    cdef const char* cells = <const char*>cnp.PyArray_DATA(column)
    cdef cnp.npy_intp n_rows = cnp.PyArray_DIM(column, 0)
    cdef Py_ssize_t step = cnp.PyArray_STRIDE(column, 0), width = cnp.PyArray_ITEMSIZE(column)
    cdef cnp.ndarray result = cnp.PyArray_EMPTY(1, &n_rows, cnp.NPY_INT32, 0)
    cdef int32_t* codes = <int32_t*>cnp.PyArray_DATA(result)
    cdef vector[Py_ssize_t] first_rows
    if cnp.PyArray_TYPE(column) == cnp.NPY_OBJECT:
        number_objects(cells, n_rows, step, codes, first_rows)
    else:
        with nogil:
            if width == 8:
                number_cells(cells, n_rows, step, 8, codes, first_rows)
            elif width == 4:
                number_cells(cells, n_rows, step, 4, codes, first_rows)
            elif width == 1:
                number_cells(cells, n_rows, step, 1, codes, first_rows)
            else:
                number_cells(cells, n_rows, step, width, codes, first_rows)
    cdef cnp.ndarray firsts = np.empty(first_rows.size(), np.intp)
    if n_rows:
        memcpy(cnp.PyArray_DATA(firsts), first_rows.data(), first_rows.size() * sizeof(Py_ssize_t))
    return result, firsts


cdef enum:
    HAS_INTEGER = 1
    HAS_FLOAT = 2
    HAS_BOOLEAN = 4


cdef union Number:
    int64_t integer
    double real


cdef inline bint is_sequence(PyObject* value) noexcept:
    return PyList_CheckExact(<object>value) or PyTuple_CheckExact(<object>value)


cdef int copy_numbers(
    PyObject** rows, Py_ssize_t n_rows, Py_ssize_t width, bint gaps, Number* cells
) except -1:
    """Integers until the first float, and then all floats. Returns HAS_ bits, or 0 to give up."""
    cdef Py_ssize_t row, column, earlier, place = 0
    cdef PyObject** items
    cdef PyObject* item
    cdef int found = 0
    for row in range(n_rows):
        if not is_sequence(rows[row]) or PySequence_Fast_GET_SIZE(<object>rows[row]) != width:
            return 0
        items = PySequence_Fast_ITEMS(<object>rows[row])
        for column in range(width):
            item = items[column]
            if PyFloat_CheckExact(<object>item) or (gaps and <object>item is None):
                if not found & HAS_FLOAT:
                    found |= HAS_FLOAT
                    for earlier in range(place):
                        cells[earlier].real = <double>cells[earlier].integer
                cells[place].real = NAN if <object>item is None else PyFloat_AS_DOUBLE(<object>item)
            elif PyLong_CheckExact(<object>item):
                found |= HAS_INTEGER
                cells[place].integer = <object>item
                if found & HAS_FLOAT:
                    cells[place].real = <double>cells[place].integer
            elif PyBool_Check(<object>item):
                found |= HAS_BOOLEAN
                cells[place].integer = <object>item is True
            else:
                return 0
            place += 1
    return found


def read_numbers(values, bint gaps=False):
    """A list or tuple of Python numbers, or of equally long rows of them, as NumPy would read it.

    With `gaps`, None is NaN. Anything else gives None, as do booleans beside other numbers.
    """
    cdef PyObject* whole = <PyObject*>values
    if not is_sequence(whole) or not len(values):
        return None
    cdef PyObject** rows = PySequence_Fast_ITEMS(values)
    cdef bint is_nested = is_sequence(rows[0])
    cdef cnp.npy_intp[2] shape = [len(values), len(values[0]) if is_nested else 0]
    cdef cnp.ndarray result = cnp.PyArray_EMPTY(1 + is_nested, shape, cnp.NPY_FLOAT64, 0)
    cdef Number* cells = <Number*>cnp.PyArray_DATA(result)
    cdef int found
    try:
        if is_nested:
            found = copy_numbers(rows, shape[0], shape[1], gaps, cells)
        else:
            found = copy_numbers(&whole, 1, shape[0], gaps, cells)
    except OverflowError:
        return None
    if found == HAS_BOOLEAN:
        return result.view(np.int64).astype(bool)
    if found == 0 or found & HAS_BOOLEAN:
        return None
    return result if found & HAS_FLOAT else result.view(np.int64)
