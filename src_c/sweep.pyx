"""The one pass behind naive Bayes, EM and variational Bayes.

For each tile of rows: every term adds its scores, log-sum-exp turns them into responsibilities,
and every term adds the tile to its statistics. Rows lie in the vector lanes, so two components
and two columns still fill a vector, and log-sum-exp needs no horizontal step.
"""

cimport cython
cimport numpy as cnp
from cpython.mem cimport PyMem_RawCalloc, PyMem_RawFree, PyMem_RawMalloc
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t, uintptr_t
from libc.string cimport memcmp, memcpy

from arrays cimport checked_data, read_doubles, read_indices, write_doubles, write_indices
from pool cimport run_blocks
from simd cimport (
    LANES, absolute, all_lanes, drop, fma, keep, load, mask, maximum, prefetch, select, splat,
    store, sum_lanes, transpose_4x4, transpose_8x4, vec, vector_log1p,
)
from vector_math cimport exp_nonpositive, exps, log_normal_range

cnp.import_array()

TILE_ROWS = TILE

ctypedef double real

include "converting.pxi"
include "copying.pxi"
include "sweep/memory.pxi"
include "sweep/dense.pxi"
include "sweep/sparse.pxi"
include "sweep/term.pxi"
include "sweep/normalise.pxi"
include "sweep/driver.pxi"
include "sweep/distinct.pxi"
