# Random answers, by inverting each column's cumulative probabilities.

def draw_codes(
    cnp.ndarray probs not None, cnp.ndarray n_levels not None, cnp.ndarray lines not None,
    cnp.ndarray uniforms not None,
):
    """A code for each row and column of `uniforms`, from that row's line of `probs`.

    The columns' levels lie end to end in `probs`. A column with no levels gives -1.
    """
    if probs.ndim != 2 or uniforms.ndim != 2:
        raise ValueError("a kernel was given an array of the wrong type, layout or size")
    cdef Py_ssize_t n_rows = uniforms.shape[0], width = uniforms.shape[1], length = probs.shape[1]
    cdef Slots slots = Slots(n_levels, 1)
    cdef const Py_ssize_t* line_of = read_indices(lines, n_rows)
    if slots.n_columns != width or slots.n_levels != length:
        raise ValueError("the probabilities do not fit the columns' categories")
    cdef cnp.ndarray cumulative = cnp.PyArray_NewCopy(probs, cnp.NPY_CORDER)
    cdef cnp.ndarray result = cnp.PyArray_EMPTY(2, uniforms.shape, cnp.NPY_INT32, 0)
    cdef int32_t* codes = <int32_t*>cnp.PyArray_DATA(result)
    cdef const double* points = read_doubles(uniforms, n_rows * width)
    cdef double* table = write_doubles(cumulative, 0)
    cdef double* ends = table
    cdef double point
    cdef Py_ssize_t n_lines = probs.shape[0], row, column, size, code, half, _
    with nogil:
        for _ in range(n_lines):
            for column in range(width):
                size = slots.sizes[column]
                for code in range(1, size):
                    ends[code] += ends[code - 1]
                ends += size
        for row in range(n_rows):
            if not 0 <= line_of[row] < n_lines:
                raise ValueError("a kernel was given a line outside its table")
            ends = table + line_of[row] * length
            for column in range(width):
                size = slots.sizes[column]
                code = 0 if size else CODE_MISSING
                point = points[row * width + column] * ends[size - 1] if size else 0
                # A search for the first end above the point, with no branch to mispredict.
                while size > 1:
                    half = size // 2
                    code += half * (ends[code + half - 1] <= point)
                    size -= half
                codes[row * width + column] = <int32_t>code
                ends += slots.sizes[column]
    return result
