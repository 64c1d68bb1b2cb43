# Log-sum-exp, softmax and Bayes' rule in float64. special/evaluate.pxi explains the constants.

from simd cimport *  # no-cython-lint
from vector_math cimport exps, log_normal_range  # no-cython-lint

ctypedef double real

cdef extern from *:
    const int REAL_TYPE "NPY_FLOAT64"
    const int HEADROOM "64"
    const real CUTOFF "-752.0"
    const real LARGE "0x1p500"
    const real COARSE "0x1p20"

include "special/evaluate.pxi"
