"""Scores that are looked up in a table by a cell's code, for categorical columns."""

cimport cython
cimport numpy as cnp
from libc.math cimport INFINITY
from libc.stdint cimport (
    INT32_MAX, INT32_MIN, UINT32_MAX, int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t,
    uint32_t, uint64_t,
)

from arrays cimport checked_data, read_doubles, read_indices, write_doubles, write_indices
from simd cimport (
    LANES, any_lane, load, mask, minimum, prefetch, round_down, select, splat, store, vec,
    vector_log,
)
from sweep cimport (
    STEP, TILE, Column, Dense, Source, Term, Tile, aligned_doubles, round_up, transpose,
    whole_vectors,
)

cnp.import_array()

include "lookup/codes.pxi"
include "lookup/slots.pxi"
include "lookup/pairs.pxi"
include "lookup/term.pxi"
include "lookup/survey.pxi"
include "lookup/draws.pxi"
