"""Gaussians with full or tied covariances: their term, their factors, and the seeds of k-means.

A *factor* is the upper-triangular U with U U' = precision, so that U'(x - mean) is standard normal.
"""

cimport cython
cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY, M_PI, exp, fabs, log, sqrt
from libc.stdint cimport int32_t, uint8_t, uint64_t
from libc.string cimport memcmp, memcpy, memset
from libcpp.algorithm cimport nth_element, sort
from libcpp.atomic cimport atomic

from arrays cimport read_doubles, read_indices, write_doubles
from blocking cimport Upcoming, add_to, fetch_upcoming
from simd cimport (
    LANES, absolute, all_lanes, any_lane, fma, fnma, in_register, keep, load, mask, max_lane,
    maximum, minimum, prefetch, splat, square_root, store, sum_lanes, sums_of_each, vec,
)
from sweep cimport STEP, TILE, Dense, Source, Term, Tile, aligned_doubles, round_up, transpose
from vector_math cimport log_normal_range


cdef extern from "<thread>" nogil:
    void yield_thread "std::this_thread::yield"()

cnp.import_array()

cdef double CELL_LIMIT = 1e150      # beyond it, squares overflow
cdef double HALF_LOG_2PI = 0.9189385332046727

include "diagonal/members.pxi"
include "quadratic/whiten.pxi"
include "quadratic/lanes.pxi"
include "quadratic/scatter.pxi"
include "quadratic/factors.pxi"
include "quadratic/parameters.pxi"
include "quadratic/gaps.pxi"
include "quadratic/conditionals.pxi"
include "quadratic/work.pxi"
include "quadratic/term.pxi"
include "quadratic/seeds.pxi"
