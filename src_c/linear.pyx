"""Scores that are linear in a row, on dense or sparse data, and the loop of `fastprob.em`."""

cimport cython
cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY, fabs
from libc.stdint cimport int32_t
from libc.string cimport memset

from arrays cimport read_doubles, write_doubles, write_indices
from blocking cimport Upcoming, even_share, fetch_upcoming, load_part, store_part
from simd cimport (
    LANES, absolute, all_lanes, drop, fma, in_register, keep, load, mask, max_lane, maximum,
    prefetch, round_down, select, splat, store, sum_lanes, sums_of_each, vec, vector_log,
)
from sweep cimport (
    STEP, TILE, Dense, Entries, Source, Sparse, Term, Tile, aligned_doubles, round_up, transpose,
    whole_vectors,
)
from vector_math cimport exp_nonpositive, log_normal_range

cnp.import_array()

include "linear/factorials.pxi"
include "linear/dense.pxi"
include "linear/wide.pxi"
include "linear/sparse.pxi"
include "linear/cells.pxi"
include "linear/tables.pxi"
include "linear/unpacked.pxi"
include "linear/term.pxi"
include "linear/affine.pxi"
include "linear/logs.pxi"
include "linear/coins.pxi"
