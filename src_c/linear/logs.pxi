# Tables of logs. NumPy's log is scalar without AVX-512, and would outlast a pass over the data.

def log_shares(counts, alpha, cnp.ndarray result=None):
    """log((counts + alpha) / their total) along each row; an even split where that total is 0.

    `alpha` is a number, or has one for each column. It is written to `result`, if that is given.
    """
    cdef cnp.ndarray table = as_doubles(counts)
    cdef cnp.ndarray alphas = cnp.PyArray_EMPTY(1, table.shape + 1, cnp.NPY_FLOAT64, 0)
    alphas[...] = alpha
    if result is None:
        result = cnp.PyArray_EMPTY(2, table.shape, cnp.NPY_FLOAT64, 0)
    cdef Py_ssize_t width = table.shape[1], row
    cdef const double* cells = read_doubles(table, 0)
    cdef const double* extra = read_doubles(alphas, width)
    cdef double* logs = write_doubles(result, cnp.PyArray_SIZE(table))
    with nogil:
        for row in range(table.shape[0]):
            log_shares_of(cells + row * width, extra, width, logs + row * width)
    return result


def join_tables(tables):
    """Equally tall tables side by side, and their widths. NumPy takes ten times as long."""
    cdef list parts = [as_doubles(table) for table in tables]
    cdef cnp.npy_intp n_parts = len(parts)
    cdef cnp.ndarray widths = cnp.PyArray_EMPTY(1, &n_parts, cnp.NPY_INTP, 0), part
    cdef Py_ssize_t* width = write_indices(widths, n_parts)
    cdef cnp.npy_intp[2] shape = [len(parts[0]) if parts else 0, 0]
    cdef Py_ssize_t index, row, column
    for index, part in enumerate(parts):
        if part.shape[0] != shape[0]:
            raise ValueError("the parameters disagree on the number of components")
        width[index] = part.shape[1]
        shape[1] += part.shape[1]
    cdef cnp.ndarray joined = cnp.PyArray_EMPTY(2, shape, cnp.NPY_FLOAT64, 0)
    cdef double* target = write_doubles(joined, 0)
    cdef const double* source
    for index, part in enumerate(parts):
        source = <const double*>cnp.PyArray_DATA(part)
        for row in range(shape[0]):
            for column in range(width[index]):
                target[row * shape[1] + column] = source[row * width[index] + column]
        target += width[index]
    return joined, widths


cdef inline cnp.ndarray as_doubles(table):
    return cnp.PyArray_FROMANY(table, cnp.NPY_FLOAT64, 2, 2, cnp.NPY_ARRAY_CARRAY_RO)


cdef inline vec smoothed(
    const double* counts, const double* alphas, Py_ssize_t place, Py_ssize_t width
) noexcept nogil:
    return (
        load_part(counts + place, width - place, 0.0)
        + load_part(alphas + place, width - place, 0.0)
    )


cdef void log_shares_of(
    const double* counts, const double* alphas, Py_ssize_t width, double* logs
) noexcept nogil:
    cdef Py_ssize_t place
    cdef vec sums = splat(0.0), share
    for place from 0 <= place < width by LANES:
        sums = sums + smoothed(counts, alphas, place, width)
    cdef double total = sum_lanes(sums)
    cdef vec log_total = vector_log(splat(total if total != 0 else <double>width))
    for place from 0 <= place < width by LANES:
        share = smoothed(counts, alphas, place, width) if total != 0 else splat(1.0)
        store_part(logs + place, width - place, vector_log(share) - log_total)
