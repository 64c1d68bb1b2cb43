# Normal draws, a vector at a time.

cdef extern from * namespace "xsimd" nogil:
    pair[vec, vec] sincos(vec)


def box_muller(cnp.ndarray cells not None):
    """Turn uniform numbers in [0, 1) into standard normal ones, in place, but for an odd last."""
    cdef Py_ssize_t half = cnp.PyArray_SIZE(cells) // 2, place
    cdef double* first = write_doubles(cells, 0)
    cdef double* second = first + half
    cdef pair[vec, vec] turn
    cdef vec radius
    with nogil:
        for place from 0 <= place < half by LANES:
            radius = log_normal_range(splat(1.0) - load_part(first + place, half - place, 0.0))
            radius = square_root(splat(-2.0) * radius)
            turn = sincos(splat(2 * M_PI) * load_part(second + place, half - place, 0.0))
            store_part(first + place, half - place, radius * turn.first)
            store_part(second + place, half - place, radius * turn.second)
