# Log-sum-exp, softmax and Bayes' rule in float32. special/evaluate.pxi explains the constants.

from simd32 cimport *  # no-cython-lint
from vector_math32 cimport exps, log_normal_range  # no-cython-lint

ctypedef float real

cdef extern from *:
    const int REAL_TYPE "NPY_FLOAT32"
    const int HEADROOM "32"
    const real CUTOFF "-108.0f"
    const real LARGE "0x1p60f"
    const real COARSE "0x1p12f"

include "special/evaluate.pxi"
