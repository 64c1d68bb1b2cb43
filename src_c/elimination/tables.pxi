# Make conditional tables fit for use.

def normalise_rows(cnp.ndarray rows not None, double rounding):
    """Scale each row to sum to 1, and return -1; or stop at a row that is no distribution.

    A second call changes nothing, so tables survive a round trip through a file.
    """
    if rows.ndim != 2:
        raise ValueError("a kernel was given an array of the wrong type, layout or size")
    cdef Py_ssize_t row, k, n_states = rows.shape[1]
    cdef double* entries = write_doubles(rows, rows.shape[0] * n_states)
    cdef double total, noise = n_states * 2.0 ** -51
    for row in range(rows.shape[0]):
        total = 0
        for k in range(n_states):
            total += entries[k] if entries[k] >= 0 else INFINITY
        if abs(total - 1) > rounding + noise:
            return row
        if abs(total - 1) > noise:
            for k in range(n_states):
                entries[k] /= total
        entries += n_states
    return -1
