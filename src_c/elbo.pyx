"""The Monte Carlo ELBO: draws, likelihoods and their gradients.

The regression kernels put draws in lanes. They take the draws in panels of 16, as an array
(panels, columns + 2, 16) whose middle axis holds the intercept, the coefficients and the log of
the family's scale, and they return gradients in the same form.
"""

cimport numpy as cnp
from libc.math cimport INFINITY, M_PI, NAN, fabs, isfinite, log, sqrt

from arrays cimport read_doubles, read_indices, write_doubles
from blocking cimport add_to, load_part, store_part
from pool cimport run_blocks
from simd cimport (
    LANES, absolute, all_lanes, drop, fma, fnma, in_register, keep, load, mask, maximum, minimum,
    prefetch, select, splat, store, sum_lanes, vec, vector_exp, vector_log, vector_log1p,
)
from vector_math cimport exp_nonpositive, exp_normal_range, log_normal_range

import numpy as np

cnp.import_array()

cdef enum:
    PANEL = 16      # draws in a panel: two of the widest vectors
    TILE = 48       # rows whose linear predictors are held at once

include "elbo/families.pxi"
include "elbo/tiles.pxi"
include "elbo/panels.pxi"
include "elbo/regression.pxi"
include "elbo/responses.pxi"
include "elbo/groups.pxi"
include "elbo/dispersion.pxi"
include "elbo/draws.pxi"
include "elbo/cells.pxi"
