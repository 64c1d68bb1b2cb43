"""Generalised linear models, whose likelihoods are compiled."""

from __future__ import annotations

import math
from contextlib import AbstractContextManager, nullcontext
from copy import copy, deepcopy
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from .._pickling import Rebuilt
from .._sources import open_source
from . import _families as families
from ._arguments import row_arguments
from ._blas import one_blas_thread
from ._bounds import Bounds
from ._checks import Floats, choose
from ._conditional import GivenNoise, draw_by_slices
from ._distributions import Guide
from ._effects import summarise_effects
from ._families import BINOMIAL, FAMILIES, GAUSSIAN, NEGATIVE_BINOMIAL, Family, Response
from ._groups import TOLERANCE, GroupedLikelihood, working_sums
from ._inputs import read_block
from ._least_squares import LeastSquares
from ._likelihood import Likelihood, Wanted
from ._priors import (
    AUTO_SPREAD,
    Flat,
    HalfCauchy,
    HalfNormal,
    Prior,
    ScalePrior,
    automatic_prior,
    read_scale_priors,
    stated_prior,
)
from ._rows import ROW_WORK, Block, Rows
from ._spread import read_source
from ._target import MAX_DENSE, Target
from ._whitening import Whitening

if TYPE_CHECKING:
    from ._posterior import Posterior

SCALE_NAMES = {"noise": "noise_sd", "dispersion": "dispersion", "groups": "group_sd"}
MAX_SERIAL_ALGEBRA = 400  # Parameters. Above this, a fit gains more from BLAS's threads than ours.


class GLM(Target, Rebuilt):
    """A Bayesian generalised linear model, with varying intercepts if wanted.

    Row i's linear predictor is ``offset[i] + intercept + X[i] @ coefficients + effect[groups[i]]``,
    and the effects are Normal(0, group_sd).

    Parameters
    ----------
    X : array_like, sparse matrix or DataFrame of shape (rows, columns), or None
        None means no columns. A C-ordered float64 or float32 array is not copied. A Dask
        collection, or a re-iterable source of chunks, is summed over a part at a time.
    y : array_like of shape (rows,)
    family : {"gaussian", "bernoulli", "binomial", "poisson", "negative_binomial"}
        The links are the identity, the logit and the log. The negative binomial's variance is
        ``mean + dispersion * mean**2``.
    intercept : bool, default True
    prior_sd : "auto", float or array_like, default "auto"
        The sds of zero-mean normal priors, the intercept's first; `inf` is flat. "auto" is weakly
        informative whatever the units and origins of the columns.
    trials : int or array_like, optional
        The binomial's numbers of trials.
    noise_sd : float or array_like, optional
        The Gaussian's known noise. By default it is inferred.
    groups : array_like, optional
        A label for each row.
    scale_priors : dict, optional
        Maps "noise", "groups" or "dispersion" to ``("half_normal", scale)``,
        ``("half_cauchy", scale)`` or ``"flat"``, or to `HalfNormal`, `HalfCauchy` or `Flat`.
    offset, sample_weight : array_like, optional
        An integer weight equals a repeated row.

    Attributes
    ----------
    names : list of str
        The intercept, the coefficients, "noise_sd" or "dispersion", and "group_sd".
    dim : int
        Their number. A guide has one coordinate for each, which for a scale is its log. The group
        effects are integrated out, so they have none.

    Examples
    --------
    >>> from fastprob import vi
    >>> X = {"dose": [0, 1, 2, 3], "age": [30, 61, 45, 52]}
    >>> vi.GLM(X, [1, 3, 9, 20], "negative_binomial", groups=["a", "a", "b", "b"]).names
    ['intercept', 'dose', 'age', 'dispersion', 'group_sd']
    """

    def __init__(
        self,
        X: Any,
        y: ArrayLike,
        family: str,
        *,
        intercept: bool = True,
        prior_sd: ArrayLike | str = "auto",
        trials: ArrayLike | None = None,
        noise_sd: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        scale_priors: dict[str, Any] | None = None,
        offset: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> None:
        self._family = kind = choose(family, FAMILIES, "family")
        _check_options(kind, intercept, trials, noise_sd)
        self.family, self.intercept = kind.name, bool(intercept)
        vectors = {"offset": offset, "trials": trials, "noise_sd": noise_sd}
        rows, self._n_rows, n_columns, self._columns, self._labels = _read_rows(
            X, y, groups, sample_weight, vectors
        )
        rows = rows.map(families.prepare, kind, self._columns or list(range(n_columns)))
        columns, responses, constant = rows.sum(families.describe, kind)
        if not columns.weight:
            raise ValueError("sample_weight is zero for every row")
        self._response = response = Response.of(kind, responses, noise_sd is not None)

        spread = response.spread or abs(response.level) or 1.0
        defaults: dict[str, ScalePrior] = {}
        if kind == GAUSSIAN and noise_sd is None:
            defaults["noise"] = HalfNormal(AUTO_SPREAD * spread)
        if kind == NEGATIVE_BINOMIAL:
            defaults["dispersion"] = HalfCauchy(1.0)
        shared = (rows, kind, n_columns, self.intercept, bool(defaults), columns.weight, constant)
        self._likelihood = Likelihood(*shared)
        if self._labels is not None:
            defaults["groups"] = HalfNormal(AUTO_SPREAD * spread)
            (sums,) = rows.sum(working_sums, kind, response.rate, len(self._labels))
            self._likelihood = GroupedLikelihood(*shared, sums, 2 if kind == GAUSSIAN else 41)

        self._n_coefficients = size = self.intercept + n_columns
        if isinstance(prior_sd, str) and prior_sd == "auto":
            normals = automatic_prior(columns, response.level, spread, self.intercept)
        else:
            normals = stated_prior(prior_sd, size)
        self._prior = Prior(*normals, read_scale_priors(scale_priors, defaults))
        self._stated = deepcopy({"prior_sd": prior_sd, "scale_priors": scale_priors})

        labels = self._columns or [f"x{j}" for j in range(n_columns)]
        self.names = ["intercept"] * self.intercept + [str(label) for label in labels]
        self.names += [SCALE_NAMES[key] for key in defaults]
        self.dim = len(self.names)
        if not self.dim:
            raise ValueError("the model has no parameters: X has no columns and intercept is False")
        lower = np.r_[np.full(size, -np.inf), np.zeros(len(defaults))]
        self._bounds = Bounds(lower, np.full(self.dim, np.inf))
        self._cost = self._n_rows * (n_columns + ROW_WORK)
        self._is_least_squares = kind == GAUSSIAN and self._labels is None

    def __repr__(self) -> str:
        groups = f", {len(self._labels)} groups" if self._labels else ""
        return f"<GLM: {self.family}, {self._n_rows} rows, {self.dim} parameters{groups}>"

    def _saved(self) -> dict[str, Any]:
        rows = row_arguments(self._likelihood.rows, self._columns, self._labels)
        return {**rows, "family": self.family, "intercept": self.intercept, **self._stated}

    def _values(self, draws: Floats) -> Floats:
        return self._quickest(draws).evaluate(draws, "values")[0] + self._prior.log_density(draws)

    def _gradients(self, draws: Floats, frame: Whitening | None = None) -> tuple[Floats, Floats]:
        wanted: Wanted = "gradients" if frame is None else "paired gradients"
        values, gradients = self._quickest(draws).evaluate(draws, wanted)
        return values + self._prior.log_density(draws, gradients), gradients

    def _log_prior(self, draws: Floats) -> Floats:
        return self._prior.log_density(draws)

    def _prior_divergence(self, q: Guide) -> float:
        return -self._prior.expectation(q) - float(q.entropy())

    def _quickest(self, draws: Floats) -> Likelihood:
        """The triangle is worth finding if it costs no more than reading X did, or these draws."""
        is_tall = self._is_least_squares and self._n_rows > max(1000, 4 * self.dim)
        if is_tall and self.dim <= min(max(32, len(draws) // 8), MAX_DENSE):
            return self._on_triangle
        return self._likelihood

    @cached_property
    def _on_triangle(self) -> Likelihood:
        """A Gaussian's rows enter by their cross-products alone, which R of their QR shares."""
        R = self._least_squares.R
        rows = Rows([Block(0, R[:, :-1].copy(), R[:, -1].copy())])
        return replace(self._likelihood, rows=rows, n_columns=self._n_coefficients, intercept=False)

    def _condensed(self) -> GLM:
        if not self._is_least_squares:
            return self
        likelihood, condensed = self._on_triangle, copy(self)
        condensed._likelihood = likelihood
        condensed._cost = len(self._least_squares.R) * (self._n_coefficients + ROW_WORK)
        return condensed

    def _fitting(self) -> AbstractContextManager[Any]:
        return one_blas_thread if self.dim <= MAX_SERIAL_ALGEBRA else nullcontext()

    def _near(self, frame: Whitening) -> GLM:
        if not isinstance(self._likelihood, GroupedLikelihood):
            return self
        tuned = copy(self)
        tuned._likelihood = likelihood = self._likelihood.accurate_near(frame)
        tuned._cost = self._n_rows * (self.dim + ROW_WORK) * (likelihood.n_nodes + 2)
        return tuned

    def _exact_draws(
        self, frame: Whitening, n_draws: int, rng: np.random.Generator
    ) -> tuple[Floats, Floats] | None:
        if self._labels is not None:  # Many groups fix their sd, and leave no funnel.
            is_funnel = frame.sd[-1] > 0.25 and 1 < self.dim <= 200
            return draw_by_slices(self, frame, n_draws, rng) if is_funnel else None
        if list(self._prior.scales) != ["noise"] or not self._n_coefficients:
            return None
        return GivenNoise(self._least_squares, frame.mean[-1]).draw(self._values, n_draws, rng)

    def _doubts(self, frame: Whitening, log_evidence: float, rng: np.random.Generator) -> list[str]:
        if getattr(self._likelihood, "error", 0.0) < 10 * TOLERANCE:
            return []
        return ["the groups differ so much that their effects could not be integrated accurately"]

    @cached_property
    def _least_squares(self) -> LeastSquares:
        if self.dim > MAX_DENSE:
            raise ValueError(
                f"fit takes a GLM of up to {MAX_DENSE} parameters, not {self.dim}. Give a factor "
                "with many levels as groups, which have no limit"
            )
        return LeastSquares(
            self._likelihood.rows, self._family, self._response.rate, self.intercept, self._prior
        )

    def _start(self) -> Whitening:
        solver, scales = self._least_squares, self._prior.scales
        solver.check_identified(self.names)
        spread = self._response.spread
        if "noise" not in scales:
            return self._with_scales(solver.solve(1.0), {"dispersion": 0.5, "groups": spread / 2})
        # Each round trusts the data more, until the residuals stop shrinking.
        noise = spread or abs(self._response.level) or 1.0
        rounding = 1e-15 * math.hypot(spread, self._response.level)
        for _ in range(4):
            noise = solver.residual_sd(solver.solve(noise).mean)
            if noise <= rounding:
                break
        if self._likelihood.total_weight < self._n_coefficients + 1:
            noise = spread or 1.0  # So few rows are fitted exactly whatever the noise.
        elif noise <= rounding:
            raise ValueError(
                "the posterior is improper: the model fits y exactly, so the noise has no scale. "
                "Give noise_sd"
            )
        if len(scales) == 1 and self._likelihood.total_weight < 2 * self._n_coefficients:
            # With so few rows, the noise and the coefficients' spread would creep along together.
            noise = GivenNoise(solver, math.log(noise)).likeliest(self._values)
        return self._with_scales(solver.solve(noise), {"noise": noise, "groups": noise / 2})

    def _with_scales(self, coefficients: Whitening, scales: dict[str, float]) -> Whitening:
        """A narrow start, from which the first steps are Newton's."""
        size = self._n_coefficients
        root = np.eye(self.dim) / np.sqrt(2 * self._likelihood.total_weight + 4)
        log_determinant = coefficients.log_determinant + np.log(root.diagonal()[size:]).sum()
        root[:size, :size] = coefficients.root
        mean = np.r_[coefficients.mean, [math.log(scales[key]) for key in self._prior.scales]]
        start = Whitening(mean, root, log_determinant)
        return start if self._family == GAUSSIAN else start.moved(mean, 0.5)

    def _other_starts(self, found: Whitening, rng: np.random.Generator) -> list[Whitening]:
        """Where prior and data conflict, a second mode may side with the prior."""
        size, scales = self._n_coefficients, self._prior.scales
        fitted = dict(zip(scales, np.exp(found.mean[size:]), strict=True))
        starts = []
        for position, (key, prior) in enumerate(scales.items(), size):
            if not isinstance(prior, Flat) and fitted[key] > 10 * prior.scale and key != "noise":
                mean = found.mean.copy()
                mean[position] = math.log(prior.scale)
                starts.append(found.moved(mean))
        if scales and np.any(np.abs(self._prior.standardise(found.mean[None])) > 3):
            solver = self._least_squares
            misfit = solver.residual_sd(np.zeros(size)) + self._response.spread
            coefficients = solver.solve(misfit * math.sqrt(solver.weight) * 10)
            coefficients = solver.solve(misfit).moved(coefficients.mean)
            starts += [self._with_scales(coefficients, fitted | {key: misfit}) for key in scales]
        return starts

    def _complete(self, posterior: Posterior, rng: np.random.Generator) -> None:
        posterior._design = {
            "link": self._family.link,
            "family": self.family,
            "intercept": self.intercept,
            "n_columns": self._n_coefficients - self.intercept,
            "columns": self._columns,
            "labels": self._labels,
        }
        if isinstance(self._likelihood, GroupedLikelihood) and self._labels:
            posterior._effects, mean, sd = summarise_effects(
                self._likelihood, posterior._draws, posterior._weights, rng
            )
            posterior.names += [f"group[{label}]" for label in self._labels]
            posterior.mean, posterior.sd = np.r_[posterior.mean, mean], np.r_[posterior.sd, sd]


def _check_options(family: Family, intercept: Any, trials: Any, noise_sd: Any) -> None:
    if not isinstance(intercept, bool | np.bool_):
        raise TypeError(f"intercept must be True or False, not {intercept!r}")
    if family == BINOMIAL and trials is None:
        raise ValueError("the binomial family needs trials; for 0/1 outcomes use 'bernoulli'")
    if family != BINOMIAL and trials is not None:
        raise ValueError(f"trials is for the binomial family, not {family.name!r}")
    if family != GAUSSIAN and noise_sd is not None:
        raise ValueError(f"noise_sd is for the gaussian family, not {family.name!r}")


def _read_rows(
    X: Any, y: Any, groups: Any, sample_weight: Any, vectors: dict[str, Any]
) -> tuple[Rows, int, int, list[Any] | None, list[Any] | None]:
    """The rows, their shape, the columns' names and the groups' labels."""
    given = {"y": y, "groups": groups, "sample_weight": sample_weight, **vectors}
    # A file of floats is used where it lies, and is then checked only once.
    is_in_place = isinstance(X, np.memmap) and X.dtype in ("f4", "f8") and X.flags.c_contiguous
    if not is_in_place and (source := open_source(X, ("y",), **given)) is not None:
        return read_source(source, groups is not None)
    whole, columns, labels = read_block(X, **given)
    return Rows.split(whole, len(labels or ())), len(whole.y), whole.X.shape[1], columns, labels
