"""Mixtures of counts: multinomial and Poisson."""

from __future__ import annotations

import math
from abc import abstractmethod
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from .._checks import (
    InvalidParameterError,
    as_floats,
    as_nonnegative,
    as_probabilities,
    check_number,
    refuse_where,
)
from .._engine.em import Auto, Climb
from .._engine.faults import ImpossibleRow
from .._engine.model import Family, Model, Point
from .._engine.rows import Data, Rows, is_sparse
from .._engine.search import Search
from .._families.multinomial import Multinomial
from .._families.poisson import Poisson
from .._families.weights import Weights
from .._matrix import read_rows
from .._threads import map_blocks, split_range
from ._base import BaseMixture
from ._docs import with_shared_docs


class CountMixture(BaseMixture):
    """One family over all columns, with one (components, columns) table of parameters."""

    weights_init: ArrayLike | None
    weights_prior: float | None
    n_features_in_: int

    @abstractmethod
    def _as_table(self, name: str, values: Any, shape: tuple[int, int]) -> np.ndarray: ...

    @abstractmethod
    def _family(self) -> Family: ...

    def _read(self, X: Any, reset: bool) -> Rows:
        return read_rows(self, X, reset, "summed", whole=True)

    def _lines(self, goal: int, X: Any, constants: bool = False) -> np.ndarray:
        try:
            return super()._lines(goal, X, constants)
        except ImpossibleRow as error:
            raise ImpossibleRow(
                f"{error}, since each rules out some value that it never saw in the fit. To allow "
                f"such values, fit with {self._parameter_names[1]}_prior"
            ) from None

    def _make_model(self) -> Model:
        check_number("weights_prior", self.weights_prior, 1, others=(None,))
        return Model(Weights(self.weights_prior or 1.0), (self._family(),), self._fixed())

    def _given_start(self) -> Point:
        name = self._parameter_names[1]
        weights, table = self.weights_init, getattr(self, f"{name}_init")
        given: Point = [{}, {}]
        if weights is not None:
            given[0]["weights"] = as_probabilities("weights_init", weights, (self.n_components,))
        if table is not None:
            shape = (self.n_components, self.n_features_in_)
            given[1][name] = self._as_table(f"{name}_init", table, shape).copy()
        return given

    def _load(self) -> Point:
        name = self._parameter_names[1]
        weights = as_probabilities("weights_", self.weights_, (None,))
        shape = (len(weights), self.n_features_in_)
        table = self._as_table(f"{name}_", getattr(self, f"{name}_"), shape)
        return [{"weights": weights}, {name: table}]

    def _store(self, point: Point) -> None:
        for parameters in point:
            for name, values in parameters.items():
                setattr(self, f"{name}_", np.ascontiguousarray(values))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.positive_only = True
        return tags


class ProbabilityMixture(CountMixture):
    """The settings of a mixture whose table holds probabilities."""

    _parameter_names = ("weights", "probs")

    def __init__(
        self,
        n_components: int = 1,
        *,
        tol: float | Auto = "auto",
        max_iter: int | Auto = "auto",
        n_init: int | Auto = "auto",
        weights_init: ArrayLike | None = None,
        probs_init: ArrayLike | None = None,
        weights_prior: float | None = None,
        probs_prior: ArrayLike | None = None,
        fixed: tuple[str, ...] = (),
        random_state: Any = None,
        warm_start: bool = False,
        verbose: int = 0,
    ) -> None:
        self.n_components = n_components
        self.tol = tol
        self.max_iter = max_iter
        self.n_init = n_init
        self.weights_init = weights_init
        self.probs_init = probs_init
        self.weights_prior = weights_prior
        self.probs_prior = probs_prior
        self.fixed = fixed
        self.random_state = random_state
        self.warm_start = warm_start
        self.verbose = verbose


@with_shared_docs
class MultinomialMixture(ProbabilityMixture):
    """A mixture of multinomials, for rows that count the outcomes of repeated trials.

    Two columns, successes and failures, make a mixture of binomials. The number of trials may
    vary by row. X may be dense or sparse, and its counts fractional.

    Parameters
    ----------
    {parameters}
    probs_init : array_like of shape (n_components, n_features), optional
        The outcomes' initial probabilities. If given, it is the only start.
    probs_prior : float or array_like of shape (n_features,), optional
        The concentration, 1 or more, of a Dirichlet prior on each component's probabilities.
        2 adds one to every count, so that no outcome is impossible in new data.

    Attributes
    ----------
    probs_ : ndarray of shape (n_components, n_features)
    n_trials_ : int
        The typical number of trials in a training row, which `sample` uses by default.
    {attributes}

    Examples
    --------
    >>> tosses = [[9, 1], [10, 0], [8, 2], [1, 9], [2, 8], [0, 10]]
    >>> model = MultinomialMixture(2, random_state=0).fit(tosses)
    >>> sorted(model.probs_[:, 0].round(2).tolist())
    [0.1, 0.9]
    """

    _family_name = "multinomial"

    def _survey(self, data: Data, rng: np.random.Generator) -> None:
        if self.n_features_in_ < 2:
            raise ValueError(
                "X has 1 feature(s), but a multinomial needs a column for each outcome. For "
                "binomial data, pass successes and failures"
            )
        rows = data.sample(1001, rng)
        with np.errstate(all="ignore"):  # Bad cells are reported by the first pass.
            totals = np.ravel(rows.blocks[0].sum(axis=1, dtype=np.float64))
        order = totals.argsort()
        ends = rows.row_weights()[order].cumsum()
        median = float(totals[order[ends.searchsorted(ends[-1] / 2)]])
        self.n_trials_ = round(median) if 1 <= median < np.inf else 1

    def _as_table(self, name: str, values: Any, shape: tuple[int, int]) -> np.ndarray:
        return as_probabilities(name, values, shape)

    def _family(self) -> Multinomial:
        if self.probs_prior is None:
            return Multinomial()
        shape = (self.n_features_in_,) if np.ndim(self.probs_prior) else ()
        prior = as_nonnegative("probs_prior", self.probs_prior, shape)
        refuse_where("probs_prior", prior, prior < 1, "below 1 the posterior has no mode")
        return Multinomial(prior)

    def sample(
        self, n_samples: int = 1, n_trials: ArrayLike | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Draw rows from the fitted mixture, using `random_state`.

        Parameters
        ----------
        n_samples : int, default=1
        n_trials : int or array_like of shape (n_samples,), optional
            Each row's total, by default `n_trials_`.

        Returns
        -------
        X : ndarray of shape (n_samples, n_features)
        y : ndarray of shape (n_samples,)
            The component that each row came from, in ascending order.
        """
        model, point = self._fitted()
        wanted = self.n_trials_ if n_trials is None else n_trials
        totals = as_floats("n_trials", wanted, (n_samples,) if np.ndim(wanted) else ())
        valid = (totals >= 0) & (totals < 2**63) & (totals == np.floor(totals))
        refuse_where("n_trials", totals, ~valid, "it must be a whole number from 0 up")
        family = Multinomial(n_trials=totals.astype(np.int64))
        return self._sample(replace(model, families=(family,)), point, n_samples)


@with_shared_docs
class PoissonMixture(CountMixture):
    """A mixture in which each column is a Poisson count, independent given the component.

    X may be dense or sparse, and its counts fractional. NaN is a missing count, and is summed out.

    Parameters
    ----------
    {parameters}
    rates_init : array_like of shape (n_components, n_features), optional
        The initial rates. If given, it is the only start.
    rates_prior : (float, float), optional
        The shape, 1 or more, and the rate of a Gamma prior on every rate.

    Attributes
    ----------
    rates_ : ndarray of shape (n_components, n_features)
    {attributes}

    Examples
    --------
    Death notices a day in the London Times (Hasselblad, 1969), as a table of frequencies:

    >>> deaths = [[0], [1], [2], [3], [4], [5], [6], [7], [8], [9]]
    >>> days = [162, 267, 271, 185, 111, 61, 27, 8, 3, 1]
    >>> model = PoissonMixture(2, random_state=0).fit(deaths, sample_weight=days)
    >>> sorted(model.rates_[:, 0].round(3).tolist()), round(model.log_likelihood_, 3)
    ([1.256, 2.663], -1989.946)
    """

    _parameter_names = ("weights", "rates")
    _family_name = "poisson"

    def __init__(
        self,
        n_components: int = 1,
        *,
        tol: float | Auto = "auto",
        max_iter: int | Auto = "auto",
        n_init: int | Auto = "auto",
        weights_init: ArrayLike | None = None,
        rates_init: ArrayLike | None = None,
        weights_prior: float | None = None,
        rates_prior: tuple[float, float] | None = None,
        fixed: tuple[str, ...] = (),
        random_state: Any = None,
        warm_start: bool = False,
        verbose: int = 0,
    ) -> None:
        self.n_components = n_components
        self.tol = tol
        self.max_iter = max_iter
        self.n_init = n_init
        self.weights_init = weights_init
        self.rates_init = rates_init
        self.weights_prior = weights_prior
        self.rates_prior = rates_prior
        self.fixed = fixed
        self.random_state = random_state
        self.warm_start = warm_start
        self.verbose = verbose

    def _as_table(self, name: str, values: Any, shape: tuple[int, int]) -> np.ndarray:
        return as_nonnegative(name, values, shape)

    def _family(self) -> Poisson:
        return Poisson(gamma_prior(self.rates_prior))

    def _search(self, search: Search, rng: np.random.Generator) -> Climb[Point]:
        if not search.data.reduce(_has_gaps):
            search.use(replace(search.model, families=(replace(self._family(), complete=True),)))
        return super()._search(search, rng)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def gamma_prior(rates_prior: Any) -> tuple[float, float] | None:
    if rates_prior is None:
        return None
    shape, rate = as_nonnegative("rates_prior", rates_prior, (2,))
    if shape < 1:
        raise InvalidParameterError(
            f"rates_prior has shape {shape}, but below 1 the posterior has no mode"
        )
    return shape, rate


def _has_gaps(rows: Rows) -> bool:
    (block,) = rows.blocks
    cells = block.data if is_sparse(block) else block
    if cells.dtype.kind != "f":
        return False
    parts = split_range(len(cells), cells.size >> 19)
    return any(map_blocks(lambda part: math.isnan(cells[slice(*part)].min()), parts))
