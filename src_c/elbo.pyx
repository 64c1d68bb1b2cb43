"""The Monte Carlo ELBO: draws, likelihoods and their gradients.

The regression kernels put draws in lanes. They take the draws in panels of 16, as an array
(panels, columns + 2, 16) whose middle axis holds the intercept, the coefficients and the log of
the family's scale, and they return gradients in the same form.
"""

cimport numpy as cnp
from libc.math cimport M_PI, NAN, log

from arrays cimport read_doubles, read_indices, write_doubles
from simd cimport (
    LANES, absolute, any_lane, fma, fnma, load, mask, maximum, minimum, select, splat, store,
    sum_lanes, vec, vector_log, vector_log1p,
)
from vector_math cimport exp_nonpositive, exp_normal_range

import numpy as np

cnp.import_array()

cdef enum:
    PANEL = 16      # draws in a panel: two of the widest vectors
    TILE = 48       # rows whose linear predictors are held at once
    MAX_LANES = 8

include "elbo/families.pxi"
include "elbo/tiles.pxi"
include "elbo/regression.pxi"
include "elbo/groups.pxi"
include "elbo/dispersion.pxi"
include "elbo/draws.pxi"
include "elbo/reconstruction.pxi"
