"""Each class's moments in each column, held as one array of shape (3, classes, columns).

Its three parts are the weight of the observed cells, their mean, and their weighted sum of squared
deviations from it.
"""

cimport numpy as cnp
from libc.math cimport isfinite

from arrays cimport read_doubles, write_doubles

cnp.import_array()

# About a centre that is m standard deviations from the mean, a variance loses log10(m^2) digits.
cdef double MOST_SQUARED_SHIFT = 1e4


cdef cnp.ndarray new_moments(Py_ssize_t n_classes, Py_ssize_t width):
    cdef cnp.npy_intp[3] shape = [3, n_classes, width]
    return cnp.PyArray_EMPTY(3, shape, cnp.NPY_FLOAT64, 0)


def from_sums(cnp.ndarray sums not None, cnp.ndarray centres not None):
    """The moments, and whether they are precise, from (classes, 3, columns) sums about `centres`.

    Each centre that was too far from its mean is moved there, for another pass.
    """
    if centres.ndim != 2:
        raise ValueError("a kernel was given an array of the wrong type, layout or size")
    cdef Py_ssize_t n_classes = centres.shape[0], width = centres.shape[1], k, j, at
    cdef Py_ssize_t size = n_classes * width
    cdef const double* line = read_doubles(sums, 3 * size)
    cdef double* centre = write_doubles(centres, size)
    cdef cnp.ndarray result = new_moments(n_classes, width)
    cdef double* moments = write_doubles(result, 3 * size)
    cdef double observed, shift, excess, squares, mean
    cdef bint is_precise = True
    for k in range(n_classes):
        for j in range(width):
            at, observed = k * width + j, line[j]
            shift = line[width + j] / observed if observed > 0 else 0
            mean = centre[at] + shift if observed > 0 else 0
            excess = line[width + j] * shift
            squares = line[2 * width + j] - excess
            moments[at], moments[size + at] = observed, mean
            moments[2 * size + at] = 0 if squares < 0 else squares
            if not excess * (1 / MOST_SQUARED_SHIFT) <= moments[2 * size + at]:
                centre[at], is_precise = mean if isfinite(mean) else 0, False
        line += 3 * width
    return result, is_precise


def pool(cnp.ndarray moments not None):
    """The moments of all classes together, as one class."""
    if moments.ndim != 3 or moments.shape[1] == 0:
        raise ValueError("a kernel was given an array of the wrong type, layout or size")
    cdef Py_ssize_t width = moments.shape[2], size = moments.shape[1] * width, j, at, heaviest
    cdef const double* observed = read_doubles(moments, 3 * size)
    cdef const double* means = observed + size
    cdef cnp.ndarray result = new_moments(1, width)
    cdef double* pooled = write_doubles(result, 3 * width)
    cdef double total, mean, shift, squares
    for j in range(width):
        total, heaviest = 0, j
        for at from j <= at < size by width:
            total += observed[at]
            heaviest = at if observed[at] > observed[heaviest] else heaviest
        # About one class's mean, so that a constant column stays exactly constant.
        shift = squares = 0
        for at from j <= at < size by width:
            shift += (observed[at] / total if total > 0 else 0) * (means[at] - means[heaviest])
        mean = means[heaviest] + shift
        for at from j <= at < size by width:
            shift = means[at] - mean
            squares += means[size + at] + (observed[at] * shift) * shift
        pooled[j], pooled[width + j], pooled[2 * width + j] = total, mean, squares
    return result
