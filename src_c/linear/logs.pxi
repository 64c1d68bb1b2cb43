# Logarithms of tables. NumPy's are scalar without AVX-512, and would outlast a pass over the data.

def log_in_place(cnp.ndarray values not None):
    """Replace C-ordered doubles by their logs, with no warning for 0, and return the array."""
    cdef Py_ssize_t size = cnp.PyArray_SIZE(values), place
    cdef double* cells = write_doubles(values, size)
    for place from 0 <= place < size by LANES:
        store_part(
            cells + place, size - place, vector_log(load_part(cells + place, size - place, 1.0))
        )
    return values


def log_shares(counts, alpha):
    """log((counts + alpha) / their total) along each row; an even split where that total is 0.

    `alpha` is a number, or has one for each column.
    """
    cdef cnp.ndarray table = cnp.PyArray_FROMANY(
        counts, cnp.NPY_FLOAT64, 2, 2, cnp.NPY_ARRAY_CARRAY_RO
    )
    cdef cnp.ndarray result = cnp.PyArray_EMPTY(2, table.shape, cnp.NPY_FLOAT64, 0)
    cdef cnp.ndarray alphas = cnp.PyArray_EMPTY(1, table.shape + 1, cnp.NPY_FLOAT64, 0)
    alphas[...] = alpha
    cdef Py_ssize_t width = table.shape[1], row
    cdef const double* cells = read_doubles(table, 0)
    cdef const double* extra = read_doubles(alphas, width)
    cdef double* logs = write_doubles(result, 0)
    with nogil:
        for row in range(table.shape[0]):
            log_shares_of(cells + row * width, extra, width, logs + row * width)
    return result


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
