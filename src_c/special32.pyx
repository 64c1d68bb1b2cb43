# Log-sum-exp, softmax and Bayes' rule in float32. special/evaluate.pxi explains the constants.

cimport numpy as cnp
from simd32 cimport (
    LANES, absolute, any_lane, drop, fma, keep, load, mask, max_lane, maximum, select, splat,
    store, sum_lanes, transpose_4x4, vec, vector_log,
)
from vector_math32 cimport exps_reduced, reduce_exponent

ctypedef float real

cdef extern from *:
    const int REAL_TYPE "NPY_FLOAT32"
    const int HEADROOM "32"
    const real CUTOFF "-108.0f"
    const real LARGE "0x1p60f"
    const real COARSE "0x1p12f"

include "special/evaluate.pxi"
