"""The posterior predictive of a variational Gaussian mixture: a mixture of Student's t."""

from __future__ import annotations

import numpy as np
from scipy.special import gammaln

from .. import _kernels
from .._engine.model import Parameters
from .._engine.rows import Rows, dense_cells
from .._engine.sweep import Pass
from .._families.gaussian import FACTORS
from .._families.gaussian_forms import FORMS, HALF_LOG_2PI
from .._families.gaussian_variational import VariationalGaussian
from .._families.simplex import log_allowing_zero
from .._threads import split_range
from ..special import logsumexp

CELLS_AT_ONCE = 1 << 17


def log_predictive(
    family: VariationalGaussian, parameters: Parameters, weights: np.ndarray, rows: Rows
) -> np.ndarray:
    """`family` must be exact, not `as_wishart`."""
    n_chunks = 1 + rows.n_rows * max(parameters["means"].shape) // CELLS_AT_ONCE
    result = np.empty(rows.n_rows)
    for start, stop in split_range(rows.n_rows, n_chunks):
        densities = log_densities(family, parameters, rows.take(np.arange(start, stop)))
        result[start:stop] = logsumexp(densities + log_allowing_zero(weights), axis=1)
    return result


def log_densities(family: VariationalGaussian, parameters: Parameters, rows: Rows) -> np.ndarray:
    """(rows, components). A t's marginals are t with the same degrees, so gaps just drop out."""
    means, factors = parameters["means"], parameters[FACTORS]
    size, multiple = family.wishart(len(means))
    wishart_degrees = multiple * parameters["degrees_of_freedom"]
    degrees = wishart_degrees - size + 1
    # The t's scale matrix, times its degrees, is `stretch` times the covariance.
    stretch = wishart_degrees * (1 + 1 / parameters["mean_precision"])

    def normal(means: np.ndarray, rows: Rows) -> np.ndarray:
        terms, goal = [family.form.term(means, factors)], _kernels.sweep.LOG_JOINT
        return Pass(goal, np.zeros(len(means)), terms, rows, [family.rules]).lines()

    def student(n_seen: np.ndarray, log_scale: np.ndarray, squares: np.ndarray) -> np.ndarray:
        log_scale = log_scale - n_seen / 2 * np.log(np.pi * stretch)
        tail = (degrees + n_seen) / 2 * np.log1p(squares / stretch)
        return gammaln((degrees + n_seen) / 2) - gammaln(degrees / 2) + log_scale - tail

    cells = dense_cells(rows.blocks[0])
    is_seen = ~np.isnan(cells)
    if family.form is FORMS["diag"]:  # Each column has a precision, and so a t, of its own.
        normal(means, rows)  # refuses bad cells
        result = np.zeros((len(cells), len(means)))
        for j, column in enumerate(cells.T):
            squares = ((column[:, None] - means[:, j]) * factors[:, j]) ** 2
            densities = student(np.ones(1), np.log(factors[:, j]), squares)
            np.add(result, densities, out=result, where=is_seen[:, j, None])
        return result
    # A normal's log density is peak - squares / 2, where the peak depends on the row's gaps.
    is_seen = is_seen[:1] if is_seen.all() else is_seen
    peaks = normal(np.zeros_like(means), Rows((np.where(is_seen, 0, np.nan),)))
    squares = np.maximum(2 * (peaks - normal(means, rows)), 0)
    n_seen = is_seen.sum(axis=1, keepdims=True)
    return student(n_seen, peaks + n_seen * HALF_LOG_2PI, squares)
