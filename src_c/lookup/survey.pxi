# Passes over raw codes that come before a sweep. Each takes the rows from `start` up to `stop`.

cdef cnp.ndarray room_for_codes(Dense source, Py_ssize_t start, Py_ssize_t stop):
    if not 0 <= start <= stop <= source.n_rows:
        raise ValueError("a kernel was given rows outside its data")
    return aligned_doubles(STEP // 2 * source.n_columns, False)


def count_levels(Dense source not None, Py_ssize_t start, Py_ssize_t stop):
    """One more than each column's largest code, up to 2^31, and the bits INVALID and FRACTION."""
    cdef cnp.ndarray memory = room_for_codes(source, start, stop)
    cdef Codes codes = lay_out(source, write_doubles(memory, 0))
    cdef cnp.npy_intp width = source.n_columns
    cdef cnp.ndarray n_levels = cnp.PyArray_ZEROS(1, &width, cnp.NPY_INTP, 0)
    cdef Py_ssize_t* sizes = write_indices(n_levels, width)
    # Eight rows' maxima are kept apart, so that a narrow table still fills the vectors.
    cdef Py_ssize_t run = 8 * width, first, n_rows, place, index
    cdef cnp.ndarray running = aligned_doubles(run // 2, False)
    cdef int32_t* tops = <int32_t*>write_doubles(running, 0)
    cdef int32_t top
    cdef int found = 0
    with nogil:
        for index in range(run):
            tops[index] = CODE_MISSING
        for first from start <= first < stop by TILE:
            n_rows = min(<Py_ssize_t>TILE, stop - first)
            found |= load_codes(source, first, n_rows, 0, codes)
            if codes.row_step == 1:
                for place in range(width):
                    top = tops[place]
                    for index in range(n_rows):
                        top = max(top, codes.cells[place * STEP + index])
                    tops[place] = top
            else:
                for place from 0 <= place < n_rows * width by run:
                    for index in range(min(run, n_rows * width - place)):
                        tops[index] = max(tops[index], codes.cells[place + index])
        for index in range(run):
            sizes[index % width] = max(sizes[index % width], <Py_ssize_t>tops[index] + 1)
    return n_levels, found


def mark_levels(Dense source not None, Py_ssize_t start, Py_ssize_t stop, cnp.ndarray n_levels):
    """Whether each slot is met: a column's levels, then its gaps, then the next column's."""
    cdef Slots slots = Slots(n_levels, 1)
    cdef cnp.ndarray memory = room_for_codes(slots.fitting(source), start, stop)
    cdef Codes places = lay_out(source, write_doubles(memory, 0))
    cdef cnp.npy_intp n_slots = slots.n_slots
    cdef cnp.ndarray marks = cnp.PyArray_ZEROS(1, &n_slots, cnp.NPY_BOOL, 0)
    cdef uint8_t* met = <uint8_t*>cnp.PyArray_DATA(marks)
    cdef Py_ssize_t first, n_rows, line, index, n_lines, length
    with nogil:
        for first from start <= first < stop by TILE:
            n_rows = min(<Py_ssize_t>TILE, stop - first)
            slots.load(source, first, n_rows, 0, places)
            n_lines = slots.n_columns if places.row_step == 1 else 1
            length = n_rows * places.row_step
            for line in range(n_lines):
                for index in range(length):
                    met[<uint32_t>places.cells[line * STEP + index]] = True
    return marks


def recode(
    Dense source not None, Py_ssize_t start, Py_ssize_t stop, cnp.ndarray n_levels,
    cnp.ndarray table, cnp.ndarray result,
):
    """Write each cell's entry in `table`, which has an int8 for each slot, to the rows of `result`.

    Returns whether every cell was missing, or a whole number within its column's levels.
    """
    cdef Slots slots = Slots(n_levels, 1)
    cdef cnp.ndarray memory = room_for_codes(slots.fitting(source), start, stop)
    cdef Codes places = lay_out(source, write_doubles(memory, 0))
    cdef Py_ssize_t width = slots.n_columns, first, n_rows, column, index
    cdef const int8_t* entries = <int8_t*>checked_data(table, cnp.NPY_INT8, slots.n_slots, False)
    cdef int8_t* cells = <int8_t*>checked_data(result, cnp.NPY_INT8, stop * width, True)
    cdef int8_t* target
    cdef int found = 0
    with nogil:
        for first from start <= first < stop by TILE:
            n_rows = min(<Py_ssize_t>TILE, stop - first)
            found |= slots.load(source, first, n_rows, 0, places)
            target = cells + first * width
            if places.row_step == 1:
                for column in range(width):
                    for index in range(n_rows):
                        target[index * width + column] = entries[
                            <uint32_t>places.cells[column * STEP + index]
                        ]
            else:
                for index in range(n_rows * width):
                    target[index] = entries[<uint32_t>places.cells[index]]
    return found == 0
