"""scikit-learn's `lower_bound_` for a variational Gaussian mixture, by which it stops."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import gammaln

from .. import _kernels
from .._conjugate import dirichlet
from .._conjugate.normal_wishart import half_degrees
from .._engine.model import MixtureProblem, Model, Parameters, Point
from .._engine.rows import Data, Rows
from .._engine.sweep import Pass, Statistics
from .._families.gaussian import FACTORS
from .._families.gaussian_forms import HALF_LOG_2PI
from .._families.gaussian_variational import VariationalGaussian


class BoundProblem(MixtureProblem):
    """A step's objective is the bound after its M-step, less the terms that never change.

    There the ELBO is the entropy of the responsibilities plus the posterior's log normalisers. As
    in scikit-learn it is a total, so `total_weight` is 1. `objective` is the true ELBO.
    """

    def __init__(self, model: Model, data: Data) -> None:
        super().__init__(model, data)
        (family,) = model.families
        assert isinstance(family, VariationalGaussian)
        self.family, self.total_weight = family, 1.0
        self.elbo = self.log_likelihood = np.nan  # at the last point given to `objective`

    def _gather(self, goal: int, point: Point) -> tuple[Statistics, np.ndarray]:
        """A pass's statistics, and the offsets that its scores started from."""
        offsets = self.model.mixing.log_weights(point[0]) + self.family.offsets(point[1])
        return self.data.reduce(partial(_gather, goal, offsets, self.family, point[1])), offsets

    def step(self, point: Point) -> tuple[float, Point]:
        statistics, offsets = self._gather(_kernels.sweep.EXPECTED, point)
        following = self.model.maximise(statistics, point)
        if self.model.fixed:  # The short form holds only after a whole M-step.
            return statistics.log_likelihood + self.model.penalty(point), following
        entropy = self._entropy(statistics, offsets, point[1])
        return entropy + self._log_normaliser(following), following

    def _entropy(
        self, statistics: Statistics, offsets: np.ndarray, parameters: Parameters
    ) -> float:
        """Of the responsibilities and missing cells: the log-normalisers less the mean scores."""
        form, counts, factors = self.family.form, statistics.counts, parameters[FACTORS]
        sums = form.completed(statistics.sums[0], counts, factors)
        squares = form.precisions(factors) * form.scatter(sums, len(counts))
        pivots = form.pivots(factors, parameters["means"].shape[1])
        peaks = (np.log(pivots) - HALF_LOG_2PI).sum(axis=1) + offsets
        self.constant = float(abs(squares).sum()) + abs(statistics.log_likelihood)  # These cancel.
        return statistics.log_likelihood + float(squares.sum() / 2 - counts.dot(peaks))

    def _log_normaliser(self, point: Point) -> float:
        parameters, n_columns = point[1], point[1]["means"].shape[1]
        degrees = parameters["degrees_of_freedom"]
        pivots = self.family.form.pivots(parameters[FACTORS], n_columns)
        by_column = gammaln(half_degrees(degrees, n_columns)) + degrees[..., None] * np.log(pivots)
        by_component = by_column.sum(axis=1) - n_columns / 2 * (
            degrees * np.log(degrees / 2) + np.log(parameters["mean_precision"])
        )
        return float(by_component.sum() + dirichlet.log_normaliser(point[0]["concentration"]).sum())

    def objective(self, point: Point) -> float:
        """The ELBO of the form's own conjugate model, with `predict_proba` as q."""
        statistics = self._gather(_kernels.sweep.OBJECTIVE, point)[0]
        exact = replace(self.family, as_wishart=False)
        changes = exact.offsets(point[1]) - self.family.offsets(point[1])
        self.log_likelihood = statistics.log_likelihood
        penalty = self.model.mixing.penalty(point[0]) + exact.penalty(point[1])
        self.elbo = self.log_likelihood + float((statistics.counts * changes).sum()) + penalty
        return self.elbo


def _gather(
    goal: int, offsets: np.ndarray, family: VariationalGaussian, parameters: Parameters, rows: Rows
) -> Statistics:
    terms = [family.term(parameters, True, True)]
    return Pass(goal, offsets, terms, rows, [family.rules]).statistics()
