"""The Gaussian columns of a mixed table, each independent of the rest and with gaps of its own."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from .. import _kernels
from .._conjugate import gamma
from .._conjugate.normal_wishart import NormalWishart, update_mean
from .._engine.model import Parameters
from .._engine.rows import Block, dense_cells
from . import simplex
from .gaussian import FACTORS, Gaussian
from .gaussian_forms import HALF_LOG_2PI
from .gaussian_variational import GaussianPrior
from .variational_counts import STARTING_COUNT

if TYPE_CHECKING:
    from .._kernels.sweep import Term

FEWEST_GRID_POINTS = 5


def least_variances(block: Block) -> np.ndarray:
    """For each column of a sample, step^2 / (2 pi), where its values lie on a grid of that step.

    Values that repeat often show their step. Whole numbers have a step of 1, unless there are
    enough of them to show another.
    """
    cells = np.sort(dense_cells(block), axis=0)
    with np.errstate(invalid="ignore", over="ignore"):  # Bad cells are for a pass to report.
        rises = np.diff(cells, axis=0)
    n_values, n_repeats = 1 + (rises > 0).sum(axis=0), (rises == 0).sum(axis=0)
    least_rises = np.where(rises > 0, rises, np.inf).min(axis=0, initial=1e100)
    is_whole = ~(np.floor(cells) < cells).any(axis=0)
    is_grid = (n_values >= np.where(is_whole, FEWEST_GRID_POINTS, 2)) & (n_repeats >= 4 * n_values)
    return np.where(is_grid, least_rises, is_whole) ** 2 / (2 * np.pi)


@dataclass(frozen=True, eq=False)
class NormalColumns(Gaussian):
    """The diagonal form, with a `least` variance for each column.

    In a rounded column a component can shrink onto one value, where its density grows without
    bound and swamps every other column. The density times the step stands for a probability, which
    reaches 1 at the least variance. The M-step is the constrained maximum, so EM still ascends.
    """

    least: np.ndarray = field(kw_only=True)

    def factorise(self, covariances: np.ndarray) -> np.ndarray:
        return super().factorise(np.maximum(covariances, self.least))

    @property
    def _least_variances(self) -> np.ndarray:
        return np.maximum(self.floors, self.least)

    def is_degenerate(self, parameters: Parameters) -> bool:
        """Whether a component is a point in some column that is not constant."""
        floors = np.maximum(2 * self.floors, 1e-14 * self.scales.variances)
        is_point = parameters[FACTORS] ** -2 <= floors
        return bool((is_point & (self.scales.variances > floors)).any())


@dataclass(frozen=True, eq=False)
class VariationalNormalColumns(NormalColumns):
    """A Normal-Gamma posterior for each component and column.

    Its parameters are the means, the roots of the expected precisions, and the "counts" of observed
    cells. Those differ by column, so a gap costs the bound nothing. `n_rows` scales them.
    """

    prior: GaussianPrior = field(kw_only=True)
    n_rows: float = field(kw_only=True)

    def _precisions(self, parameters: Parameters) -> gamma.Gamma:
        shape = (self.prior.degrees_of_freedom + parameters["counts"]) / 2
        return gamma.Gamma(shape, shape / parameters[FACTORS] ** 2)

    def term(self, parameters: Parameters, check: bool, constants: bool) -> Term:
        of_means = 1 / (self.prior.mean_precision + parameters["counts"])
        at_means = (gamma.expected_log(self._precisions(parameters)) - of_means) / 2 - HALF_LOG_2PI
        return _kernels.diagonal.DiagonalTerm(parameters["means"], parameters[FACTORS], at_means)

    def maximise(
        self, sums: np.ndarray, counts: np.ndarray, current: Parameters, fixed: frozenset[str]
    ) -> Parameters:
        prior, means, factors = self.prior, current["means"], current[FACTORS]
        shifts, scatter, observed = self.form.moments(sums, counts, "means" not in fixed)
        if "means" in fixed:
            disagreement = np.sqrt(prior.mean_precision) * (means - prior.mean)
        else:
            columns = NormalWishart(prior.mean[:, None], *map(np.asarray, prior[1:]))
            updated = update_mean(columns, observed, (means + shifts)[..., None])
            means, disagreement = np.ascontiguousarray(updated[0][..., 0]), updated[2][..., 0]
        if FACTORS not in fixed:
            squares = prior.covariance + scatter + observed * self.floors + disagreement**2
            factors = self.factorise(squares / (prior.degrees_of_freedom + observed))
        return {"means": means, FACTORS: factors, "counts": observed}

    def penalty(self, parameters: Parameters) -> float:
        mean, worth, degrees, scale = self.prior
        arrays = parameters["counts"], parameters["means"], parameters[FACTORS], mean, scale
        return -_kernels.conjugate.normal_gamma_kl(
            worth, degrees, *map(np.ascontiguousarray, arrays)
        )

    def pack(self, parameters: Parameters) -> np.ndarray:
        counts = simplex.pack_roots(parameters["counts"] / self.n_rows)
        return np.concatenate((counts, super().pack(parameters)))

    def unpack(self, vector: np.ndarray, like: Parameters) -> Parameters:
        size = like["counts"].size
        counts = simplex.unpack_roots(vector[:size], like["counts"]) * self.n_rows
        return {**super().unpack(vector[size:], like), "counts": np.ascontiguousarray(counts)}

    @property
    def _least_variances(self) -> np.ndarray:
        return self.least

    def about(self, means: np.ndarray, variances: np.ndarray | None = None) -> Parameters:
        return {**super().about(means, variances), "counts": np.full(means.shape, STARTING_COUNT)}

    def is_degenerate(self, parameters: Parameters) -> bool:
        return False  # The prior keeps the bound finite.
