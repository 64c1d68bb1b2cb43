# Log-sum-exp, softmax and Bayes' rule in float64. special/evaluate.pxi explains the constants.

cimport numpy as cnp
from simd cimport (
    LANES, absolute, any_lane, drop, fma, keep, load, mask, max_lane, maximum, select, splat,
    store, sum_lanes, transpose_4x4, vec, vector_log,
)
from vector_math cimport exps_reduced, reduce_exponent

ctypedef double real

cdef extern from *:
    const int REAL_TYPE "NPY_FLOAT64"
    const int HEADROOM "64"
    const real CUTOFF "-752.0"
    const real LARGE "0x1p500"
    const real COARSE "0x1p20"

include "special/evaluate.pxi"
