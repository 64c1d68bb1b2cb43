"""The interface that every mixture shares, over the one EM loop."""

from __future__ import annotations

from abc import ABCMeta, abstractmethod
from collections.abc import Callable
from copy import copy
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.utils.validation import check_is_fitted

from .. import _kernels
from .._checks import (
    InvalidParameterError,
    as_generator,
    as_probabilities,
    as_sample_weight,
    check_choice,
    check_number,
)
from .._engine.em import WINDOW, Auto, Climb, progress_bar
from .._engine.model import Model, Point
from .._engine.rows import NO_WEIGHT, Data, Rows
from .._engine.search import Search
from .._engine.starts import Seeder
from .._engine.sweep import Statistics
from .._estimator import all_or_nothing
from .._families.simplex import weighted_log_sum
from .._pickling import Versioned
from .._schema import Schema
from .._sources import Source, of_table, open_source, require_table
from . import _online
from ._reading import PAIRED, best_or_known, read_data
from ._report import fitted
from ._report.summary import Summary


class BaseMixture(Versioned, DensityMixin, BaseEstimator, metaclass=ABCMeta):
    """A subclass reads X, and translates between its attributes and the engine's `Model`."""

    n_components: int
    tol: float | Auto
    max_iter: int | Auto
    n_init: int | Auto
    fixed: tuple[str, ...]
    random_state: Any
    warm_start: bool
    verbose: int
    weights_: np.ndarray
    lower_bounds_: Any
    n_features_in_: int
    n_samples_seen_: float
    elbo_: float
    _running: dict[str, Any]  # the state of `partial_fit`

    # The names that `fixed` takes. Each has an argument NAME_init and an attribute NAME_.
    _parameter_names: ClassVar[tuple[str, ...]]
    _family_name: ClassVar[str] = "gaussian"  # of every column, unless `_schema` says otherwise
    _is_variational: ClassVar[bool] = False

    @abstractmethod
    def _read(self, X: Any, reset: bool) -> Rows:
        """X as blocks of columns. With `reset`, record its columns; otherwise check them."""

    @abstractmethod
    def _make_model(self) -> Model:
        """The model, from the settings and from what `_read` and `_survey` recorded."""

    @abstractmethod
    def _given_start(self) -> Point:
        """The checked ``*_init`` arguments, part by part, leaving out those that are None."""

    @abstractmethod
    def _load(self) -> Point:
        """The fitted attributes, checked, since users may have set them."""

    @abstractmethod
    def _store(self, point: Point) -> None:
        """Set the fitted attributes."""

    def _learn_columns(self, source: Source) -> None:
        """Record the columns of all the chunks, as `_read` does those of a table."""
        self._read(source.head(), reset=True)

    def _grow(self, X: Any, settled: bool) -> tuple[Schema, Schema] | None:
        """Admit a batch's new categories, and return the old and new schemas if they differ.

        Unless `settled`, a column whose family was inferred may take another.
        """
        return None

    def _result_type(self, rows: Rows) -> type:
        return np.float64

    def _survey(self, data: Data, rng: np.random.Generator) -> None:
        """Record what the model needs to know of the data before a fresh fit."""

    def _schema(self) -> Schema:
        """The fitted columns. Its groups are the model's families, in order."""
        names, columns = vars(self).get("feature_names_in_"), list(range(self.n_features_in_))
        return Schema(
            columns if names is None else list(names),
            names is not None,
            [self._family_name] * len(columns),
            [],
            [columns] if self._family_name == "multinomial" else [],
        )

    def _check_settings(self) -> None:
        most_components = _kernels.sweep.MAX_COMPONENTS
        check_number("n_components", self.n_components, 1, most=most_components, whole=True)
        check_number("tol", self.tol, 0, others=("auto",))
        check_number("max_iter", self.max_iter, 0, whole=True, others=("auto",))
        check_number("n_init", self.n_init, 1, whole=True, others=("auto",))
        check_number("verbose", self.verbose, 0, whole=True)
        check_choice("warm_start", self.warm_start, (False, True))
        for name in self._fixed():
            check_choice("each name in fixed", name, self._parameter_names)

    def _require_fixed_values(self) -> None:
        """For a fresh start. Equal weights are one that a user can mean. A random one is not."""
        for name in self._fixed() - {"weights"}:
            if not self._is_given(name):
                raise InvalidParameterError(f"fixed names {name!r}, so its initial value is needed")

    def _fixed(self) -> frozenset[str]:
        try:
            return frozenset([self.fixed] if isinstance(self.fixed, str) else self.fixed or ())
        except TypeError:
            raise InvalidParameterError(f"fixed must hold names, not {self.fixed!r}") from None

    def _is_given(self, name: str) -> bool:
        return getattr(self, f"{name}_init") is not None

    def _starts_are_given(self) -> bool:
        return all(self._is_given(name) for name in self._parameter_names if name != "weights")

    def _continues(self) -> bool:
        return bool(self.warm_start) and hasattr(self, "converged_")

    def _read_data(self, X: Any, sample_weight: Any, labels: Any, reset: bool) -> Data:
        return read_data(self, X, sample_weight, labels, reset, once=False)

    @all_or_nothing
    def fit(
        self,
        X: ArrayLike,
        y: None = None,
        sample_weight: ArrayLike | None = None,
        *,
        labels: ArrayLike | None = None,
    ) -> Self:
        """Estimate the parameters by EM. If this fails, an earlier fit is left whole.

        Parameters
        ----------
        X : array_like of shape (n_samples, n_features), or a source of chunks
            A memory map, a re-iterable source of chunks or a Dask collection is fitted exactly,
            a part at a time. `sample_weight` and `labels` may then come in chunks too, or each
            chunk may be a tuple (X, None, sample_weight, labels).
        y : ignored
        sample_weight : array_like of shape (n_samples,), optional
            How many times each row was seen.
        labels : array_like of shape (n_samples,), optional
            The component of each row where it is known, and -1 elsewhere.

        Returns
        -------
        self
        """
        self._check_settings()
        continues, rng = self._continues(), as_generator(self.random_state)
        if not continues:
            self._require_fixed_values()
        data = self._read_data(X, sample_weight, labels, reset=not continues)
        search, climb = self._climb(data, rng, continues)
        self._record(search, climb, continues)
        for name in ("_running", "n_samples_seen_"):
            self.__dict__.pop(name, None)
        climb.warn_unless_converged(stacklevel=4)
        return self

    @all_or_nothing
    def partial_fit(
        self,
        X: ArrayLike,
        y: None = None,
        sample_weight: ArrayLike | None = None,
        *,
        labels: ArrayLike | None = None,
        total_samples: float | None = None,
        step_size: float | None = None,
    ) -> Self:
        """Take one step of online EM, or of stochastic variational inference, on a batch.

        Batches should come in random order. They may be of any size, and bring new categories.
        If this fails, the model is left as it was.

        Parameters
        ----------
        X : array_like of shape (n_samples, n_features), or a source of batches
        y, sample_weight, labels
            As in `fit`.
        total_samples : float, optional
            The rows, or weight, in all the data, against which a prior is weighed. It holds for
            later calls. By default it is `n_samples_seen_`, which counts a row once an epoch.
        step_size : float, optional
            This batch's share in the running statistics, up to 1. By default it shrinks, so that
            the fit settles. A constant follows data that drifts.

        Returns
        -------
        self
        """
        _online.partial_fit(self, X, sample_weight, labels, total_samples, step_size)
        return self

    def _climb(
        self, data: Data, rng: np.random.Generator, continues: bool
    ) -> tuple[Search, Climb[Point]]:
        if not continues:
            self._survey(data, rng)
        if self.max_iter == "auto" or self.max_iter > 2:
            data = data.collapsed()
        with progress_bar(self.verbose) as report:
            search = Search(self._make_model(), data, self.tol, self.max_iter, report)
            return search, self._continue(search) if continues else self._search(search, rng)

    def _continue(self, search: Search) -> Climb[Point]:
        if len(self.weights_) != self.n_components:
            raise ValueError(
                f"warm_start continues a fit with {len(self.weights_)} components, but "
                f"n_components is {self.n_components}"
            )
        return search.climb_all([self._load()], self._recent_objectives)

    def _search(self, search: Search, rng: np.random.Generator) -> Climb[Point]:
        given = self._given_start()
        if self._starts_are_given():
            equal = search.model.mixing.maximise(np.ones(self.n_components))
            return search.climb_all([[{**equal, **given[0]}, *given[1:]]])
        seeder = Seeder(search.model, search.data, self.n_components, given, rng)
        if self.n_init == "auto" and self.n_components > 1:
            return search.relocate(search.climb_the_promising(seeder), seeder)
        return search.climb_all(
            map(seeder.draw, range(1 if self.n_init == "auto" else self.n_init))
        )

    def _record(self, search: Search, climb: Climb[Point], continues: bool) -> None:
        point, trace = climb.finish()
        self._store(point)
        self.converged_, self.n_iter_ = climb.converged, climb.n_iter
        self.history_ = trace[1:]
        self.log_likelihood_ = float(trace[-1]) - search.model.penalty(point)
        self.lower_bounds_ = (trace[:-1] / search.problem.total_weight).tolist()
        self.lower_bound_ = self.lower_bounds_[-1] if climb.n_iter else -np.inf
        self.start_objectives_ = np.array(list(search.reached.values()))
        self._design = fitted.remember(search.model, point, search.data, self.n_features_in_)
        earlier: list[float] = self._recent_objectives if continues else []
        self._recent_objectives: list[float] = [*earlier, *self.lower_bounds_][-WINDOW:]

    def fit_predict(
        self,
        X: ArrayLike,
        y: None = None,
        sample_weight: ArrayLike | None = None,
        *,
        labels: ArrayLike | None = None,
    ) -> np.ndarray:
        """Fit, and return each row's most probable component, or its label if it has one."""
        self.fit(X, y, sample_weight, labels=labels)
        if (source := open_source(X, PAIRED, labels=labels)) is None:
            return best_or_known(self, X, labels)
        return source.lines(partial(best_or_known, copy(self)), np.empty(0, np.intp))

    def _fitted(self) -> tuple[Model, Point]:
        if "weights_" not in vars(self):
            check_is_fitted(self, "weights_")
        return self._make_model(), self._load()

    def _lines(self, goal: int, X: Any, constants: bool = False) -> np.ndarray:
        model, point = self._fitted()
        return model.make_pass(goal, point, self._read(X, False), constants=constants).lines()

    def _predictions(self, goal: int, X: Any, constants: bool = False) -> Any:
        if (source := open_source(X, PAIRED)) is None:
            return self._lines(goal, X, constants)
        return self._by_chunk(source, partial(copy(self)._lines, goal, constants=constants), goal)

    def _by_chunk(self, source: Source, function: Callable[[Any], np.ndarray], goal: int) -> Any:
        """A function of each chunk, end to end, whose result is shaped as that of `goal`."""
        self._fitted()
        kernel, dtype = _kernels.sweep, self._result_type(Rows((np.empty((0, 0), source.dtype),)))
        shape = (0, len(self.weights_)) if goal == kernel.RESPONSIBILITIES else (0,)
        like: np.ndarray = np.empty(shape, np.intp if goal == kernel.BEST_COMPONENT else dtype)
        return source.lines(partial(of_table, function), like)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Each row's most probable component, of shape (n_samples,)."""
        return self._predictions(_kernels.sweep.BEST_COMPONENT, X)

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """The components' probabilities given each row, of shape (n_samples, n_components)."""
        return self._predictions(_kernels.sweep.RESPONSIBILITIES, X)

    def score_samples(self, X: ArrayLike) -> np.ndarray:
        """Each row's log-likelihood, with every constant, of shape (n_samples,)."""
        return self._predictions(_kernels.sweep.LOG_NORMALISER, X, constants=True)

    def _totals(self, X: Any, sample_weight: Any) -> Statistics:
        model, point = self._fitted()
        data = read_data(self, X, sample_weight, None, reset=False, once=True)
        totals = data.reduce(partial(model.gather, _kernels.sweep.OBJECTIVE, point))
        if not totals.counts.any():
            raise ValueError(NO_WEIGHT)
        return totals

    def score(self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None) -> float:
        """The rows' mean log-likelihood, weighted by `sample_weight`."""
        totals = self._totals(X, sample_weight)
        return totals.log_likelihood / float(totals.counts.sum())

    def _n_parameters(self) -> int:
        return fitted.n_parameters(self)

    def aic(self, X: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Akaike's criterion, -2 log-likelihood + 2 free parameters. Lower is better."""
        return -2 * self._totals(X, sample_weight).log_likelihood + 2 * self._n_parameters()

    def bic(self, X: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Schwarz's criterion, -2 log-likelihood + log(rows) free parameters. Lower is better.

        With `sample_weight`, the number of rows is its sum.
        """
        totals = self._totals(X, sample_weight)
        return (
            -2 * totals.log_likelihood + float(np.log(totals.counts.sum())) * self._n_parameters()
        )

    def elbo(
        self, X: ArrayLike, responsibilities: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> float:
        """EM's lower bound on the total log-likelihood, for any distribution q over components.

        The bound is ``sum(q * (log p(x, component) - log q))``, and falls short of the
        log-likelihood by KL(q, posterior). So it is tight at ``predict_proba(X)``.

        Parameters
        ----------
        X : array_like of shape (n_samples, n_features)
        responsibilities : array_like of shape (n_samples, n_components)
            q. Each row sums to 1.
        sample_weight : array_like of shape (n_samples,), optional

        Returns
        -------
        float
        """
        require_table(X, "elbo")
        log_joint = self._lines(_kernels.sweep.LOG_JOINT, X, constants=True)
        q = as_probabilities("responsibilities", responsibilities, log_joint.shape)
        weights = as_sample_weight(sample_weight, len(q))
        shares = q if weights is None else q * weights[:, None]
        return float(np.sum(shares * np.where(shares, log_joint, 0))) - weighted_log_sum(shares, q)

    def impute(self, X: Any, *, draw: bool = False) -> Any:
        """A copy of X, in the same form, with each missing cell filled given the rest of its row.

        Parameters
        ----------
        X : array_like of shape (n_samples, n_features)
        draw : bool, default=False
            By default a number is filled with its conditional mean, and a categorical or Bernoulli
            cell with its most probable answer. With `draw`, a row's cells are drawn together from
            their conditional distribution, using `random_state`.
        """
        require_table(X, "impute")
        check_choice("draw", draw, (False, True))
        return fitted.impute(self, X, as_generator(self.random_state) if draw else None)

    def summary(
        self, X: Any = None, sample_weight: ArrayLike | None = None, *, labels: Any = None
    ) -> Summary:
        """The estimates with their standard errors, and the statistics of the fit.

        Parameters
        ----------
        X, sample_weight, labels : optional
            The data, as given to `fit`. With it, standard errors come from the observed
            information, and the entropy is reported. Without, they come from the expected.

        Returns
        -------
        Summary
            Text, which a notebook shows as tables. `parameters` and `statistics` hold its numbers.
        """
        return fitted.report(self, X, sample_weight, labels)

    def sample(self, n_samples: int = 1) -> tuple[Any, np.ndarray]:
        """Draw rows from the fitted mixture, using `random_state`.

        Returns
        -------
        X : ndarray of shape (n_samples, n_features)
        y : ndarray of shape (n_samples,)
            The component that each row came from, in ascending order.
        """
        return self._sample(*self._fitted(), n_samples)

    def _sample(self, model: Model, point: Point, n_samples: int) -> tuple[Any, np.ndarray]:
        check_number("n_samples", n_samples, 1, whole=True)
        rng = as_generator(self.random_state)
        weights = as_probabilities("weights_", self.weights_, (None,))
        components = np.repeat(np.arange(len(weights)), rng.multinomial(n_samples, weights))
        blocks = [
            family.draw(parameters, components, rng)
            for family, parameters in zip(model.families, point[1:], strict=True)
        ]
        return self._assemble(blocks), components

    def _assemble(self, blocks: list[np.ndarray]) -> Any:
        """The families' blocks as one table, in the form that `fit` was given."""
        return blocks[0]
