"""Gaussians with diagonal covariance: scores and moments, always from centred differences."""

cimport cython
cimport numpy as cnp
from libc.math cimport INFINITY, M_PI, fabs
from libc.stdint cimport uint8_t, uint64_t
from libc.string cimport memcpy
from libcpp.pair cimport pair

from arrays cimport read_doubles, write_doubles
from blocking cimport Upcoming, add_part, even_share, fetch_upcoming, load_part, store_part
from simd cimport (
    LANES, absolute, all_lanes, any_lane, fma, fnma, keep, load, mask, max_lane, maximum, minimum,
    prefetch, select, splat, square_root, store, sum_lanes, sums_of_each, vec, vector_log,
)
from sweep cimport STEP, TILE, Dense, Source, Term, Tile, whole_vectors
from vector_math cimport log_normal_range

cnp.import_array()

include "diagonal/cells.pxi"
include "diagonal/scores.pxi"
include "diagonal/members.pxi"
include "diagonal/moments.pxi"
include "diagonal/term.pxi"
include "diagonal/draws.pxi"
