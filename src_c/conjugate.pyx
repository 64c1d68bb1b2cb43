"""Updates and evidence of the conjugate models, in one pass over the observations.

At any parameter, evidence = likelihood * prior / posterior. For counts, at the posterior mean, all
three are products of Poisson probabilities near their peaks, and those can be had to full
precision, where a difference of log-gammas would cancel.

A model of counts takes its parameters, as floats or C-ordered arrays, and data that broadcasts to
(observations, models). It returns None for other data, or if a cell is not valid.
"""

from numpy import errstate

cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from libc.float cimport DBL_MIN
from libc.math cimport NAN, lgamma, log, log1p, sqrt

from arrays cimport read_doubles, write_doubles
from blocking cimport add_part
from simd cimport (
    LANES, all_lanes, any_lane, drop, fma, load, mask, maximum, round_down, select, splat, store,
    sum_lanes, vec, vector_log, vector_log1p,
)
from vector_math cimport log_normal_range

cnp.import_array()

ctypedef double real

include "converting.pxi"
include "linear/factorials.pxi"
include "conjugate/grids.pxi"
include "conjugate/terms.pxi"
include "conjugate/models.pxi"
include "conjugate/normal.pxi"
include "conjugate/divergences.pxi"
