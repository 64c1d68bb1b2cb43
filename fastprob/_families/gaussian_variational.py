"""Normal columns under a Normal-Wishart prior, by variational Bayes (Bishop, 2006, section 10.2).

The parameters are the posterior's: "means", "mean_precision", "degrees_of_freedom", and
"precisions_cholesky", the factors of the expected precisions. With nu degrees of freedom and a
covariance C, in the prior or the posterior, each form's precision is distributed as:

    full        Wishart(nu, inv(C)) for each of the K components
    tied        Wishart(K nu, inv(K C)), once
    diag        Gamma(nu / 2, C[j] / 2) for each component and each of the D columns
    spherical   Gamma(D nu / 2, D C / 2) for each component

These are the conjugate models whose updates are scikit-learn's.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy.special import digamma, gammaln

from .. import _kernels
from .._conjugate.normal_wishart import NormalWishart, half_degrees, update_mean
from .._engine.model import Parameters
from .._engine.rows import Data, Rows, dense_cells
from .._engine.sweep import Pass, Statistics
from .gaussian import COLLINEAR, FACTORS, Gaussian, Scales
from .gaussian_forms import FORMS, Form, Full, Tied
from .variational_weights import pack_counts, unpack_counts

STEPS_WITH_GAPS = 20


class GaussianPrior(NamedTuple):
    mean: np.ndarray
    mean_precision: float
    degrees_of_freedom: float
    covariance: np.ndarray  # the inverse scale, shaped as one component's covariance


def default_prior(
    form: Form, scales: Scales, data: Data, sample: Rows, block: int
) -> GaussianPrior:
    """scikit-learn's prior, from the mean and covariance of one block. It takes one pass.

    Missing cells are completed by a normal fitted to `sample`. A singular covariance, which is no
    prior, gains the floors of reg_covar="auto".
    """
    n_columns = len(scales.means)
    family = Gaussian(FORMS["full" if isinstance(form, Full) else "diag"], scales)
    parameters = family.blank(1, None)
    if isinstance(form, Full) and np.isnan(dense_cells(sample.blocks[block])).any():
        independent = Gaussian(FORMS["diag"], scales)
        margins = _refit(independent, block, independent.blank(1, None), sample)
        parameters = family.about(margins["means"], margins[FACTORS][0] ** -2.0)
        for _ in range(STEPS_WITH_GAPS):
            parameters = _refit(family, block, parameters, sample)
    statistics = data.reduce(partial(_gather, family, block, parameters))
    shifts, scatter, counts = family.form.moments(statistics.sums[0], statistics.counts)
    # Weights count rows, unless they are too small to.
    covariance = (scatter / np.where(counts >= 2, counts - 1, np.where(counts, counts, 1)))[0]
    if isinstance(form, Full):
        factor = form.factorise(covariance)
        if factor is None or (factor.diagonal() ** 2 * covariance.diagonal()).max() > 1 / COLLINEAR:
            ridge = np.maximum(n_columns * scales.floors, COLLINEAR * covariance.diagonal())
            covariance = covariance + np.diag(ridge)
    else:
        covariance = form.diagonal(covariance)
        covariance = np.where(covariance > 0, covariance, form.diagonal(n_columns * scales.floors))
    return GaussianPrior(parameters["means"][0] + shifts[0], 1.0, n_columns, covariance[()])


def _gather(family: Gaussian, block: int, parameters: Parameters, rows: Rows) -> Statistics:
    """The statistics of one block, under one component."""
    names = rows.column_names and (rows.column_names[block],)
    alone = replace(rows, blocks=(rows.blocks[block],), labels=None, column_names=names)
    terms = [family.term(parameters, True, True)]
    return Pass(_kernels.sweep.EXPECTED, np.zeros(1), terms, alone, [family.rules]).statistics()


def _refit(family: Gaussian, block: int, parameters: Parameters, rows: Rows) -> Parameters:
    statistics = _gather(family, block, parameters, rows)
    return family.maximise(statistics.sums[0], statistics.counts, parameters, frozenset())


@dataclass(frozen=True, eq=False)
class VariationalGaussian(Gaussian):
    """With `as_wishart`, expected logs and the penalty are scikit-learn's.

    It takes every precision for a whole Wishart matrix, whose posterior alone has the form.
    """

    prior: GaussianPrior = field(kw_only=True)
    as_wishart: bool = field(default=False, kw_only=True)

    def wishart(self, n_components: int) -> tuple[int, int]:
        """The size of each Wishart matrix, and its degrees of freedom over nu."""
        n_columns = len(self.prior.mean)
        if self.as_wishart:
            return n_columns, 1
        size = n_columns if isinstance(self.form, Full) else 1
        return size, self.form.n_pooled(n_components, n_columns)

    def offsets(self, parameters: Parameters) -> np.ndarray:
        # E[log det precision] - log det E[precision], and the mean's uncertainty.
        n_components, n_columns = parameters["means"].shape
        size, multiple = self.wishart(n_components)
        degrees = multiple * parameters["degrees_of_freedom"]
        shortfall = digamma(half_degrees(degrees, size)).sum(axis=-1) / size - np.log(degrees / 2)
        return n_columns / 2 * (shortfall - 1 / parameters["mean_precision"])

    def maximise(
        self, sums: np.ndarray, counts: np.ndarray, current: Parameters, fixed: frozenset[str]
    ) -> Parameters:
        prior, form, means = self.prior, self.form, current["means"]
        sums = form.completed(sums, counts, current[FACTORS])
        shifts, scatter, divisors = form.moments(sums, counts, "means" not in fixed)
        if "means" in fixed:
            disagreement = np.sqrt(prior.mean_precision) * (means - prior.mean)
        else:
            means, _, disagreement = update_mean(self._conjugate, counts, means + shifts)
        parameters = self.with_counts({"means": means, FACTORS: current[FACTORS]}, counts)
        if FACTORS not in fixed:
            n_pooled = form.n_pooled(*means.shape)
            scatter = scatter + divisors * self.ridge + form.outer(disagreement)
            degrees = n_pooled * prior.degrees_of_freedom + divisors
            parameters[FACTORS] = self.factorise((n_pooled * prior.covariance + scatter) / degrees)
        return parameters

    @cached_property
    def _conjugate(self) -> NormalWishart:
        return NormalWishart(*map(np.asarray, self.prior))

    def with_counts(self, parameters: Parameters, counts: np.ndarray) -> Parameters:
        shared = counts.sum() / len(counts) if isinstance(self.form, Tied) else counts
        return {
            **parameters,
            "mean_precision": self.prior.mean_precision + counts,
            "degrees_of_freedom": np.asarray(self.prior.degrees_of_freedom + shared),
        }

    @cached_property
    def _prior_log_determinant(self) -> float:
        factor = self.form.factorise(self.prior.covariance[None], self.scales.units)
        assert factor is not None
        return -2 * np.log(self.form.pivots(factor, len(self.prior.mean))).sum()

    def penalty(self, parameters: Parameters) -> float:
        prior, form, means = self.prior, self.form, parameters["means"]
        n_components, n_columns = means.shape
        size, multiple = self.wishart(n_components)
        degrees, prior_degrees = parameters["degrees_of_freedom"], prior.degrees_of_freedom
        halves = half_degrees(multiple * degrees, size)
        prior_halves = half_degrees(np.asarray(multiple * prior_degrees), size)
        gammas = gammaln(prior_halves) - gammaln(halves) + (halves - prior_halves) * digamma(halves)
        ratio = prior.mean_precision / parameters["mean_precision"]
        log_pivots = np.log(form.pivots(parameters[FACTORS], n_columns)).sum(axis=1)
        log_determinants = n_columns * np.log(degrees) - 2 * log_pivots  # of the inverse scales
        by_component = (
            gammas.sum(axis=-1) * (n_columns / (size * multiple))
            + prior_degrees / 2 * (log_determinants - self._prior_log_determinant)
            + n_columns / 2 * (ratio - 1 - np.log(ratio) - degrees)
        )
        scatter = form.n_pooled(n_components, n_columns) * prior.covariance
        scatter = scatter + prior.mean_precision * form.outer(means - prior.mean)
        trace = (form.precisions(parameters[FACTORS]) * scatter).sum()
        return -float(by_component.sum() + trace / 2)

    def _counts(self, parameters: Parameters) -> np.ndarray:
        return parameters["mean_precision"] - self.prior.mean_precision

    def pack(self, parameters: Parameters) -> np.ndarray:
        return np.concatenate((pack_counts(self._counts(parameters)), super().pack(parameters)))

    def unpack(self, vector: np.ndarray, like: Parameters) -> Parameters:
        n_components = len(like["means"])
        counts = unpack_counts(vector[:n_components], self._counts(like))
        return self.with_counts(super().unpack(vector[n_components:], like), counts)

    @property
    def _least_variances(self) -> np.ndarray:
        return np.zeros_like(self.floors)

    def about(self, means: np.ndarray, variances: np.ndarray | None = None) -> Parameters:
        # As sure as after a few rows for each column, so as to compete with fitted components.
        counts = np.full(len(means), 5.0 * means.shape[1])
        return self.with_counts(super().about(means, variances), counts)

    def is_degenerate(self, parameters: Parameters) -> bool:
        return False  # The prior keeps the bound finite.
