"""Scores that are linear in a row, on dense or sparse data, and the loop of `fastprob.em`."""

cimport cython
cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY, fabs
from libc.stdint cimport int32_t
from libc.string cimport memcpy

from arrays cimport read_doubles, write_doubles
from simd cimport (
    LANES, all_lanes, drop, fma, load, mask, prefetch, round_down, select, splat, store,
    sum_lanes, vec, vector_log,
)
from sweep cimport (
    STEP, TILE, Dense, Entries, Source, Sparse, Term, Tile, aligned_doubles, round_up, transpose,
    whole_vectors,
)

cnp.import_array()

include "linear/factorials.pxi"
include "linear/dense.pxi"
include "linear/sparse.pxi"
include "linear/term.pxi"
include "linear/coins.pxi"
