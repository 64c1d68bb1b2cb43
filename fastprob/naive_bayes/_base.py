"""What every naive Bayes classifier shares: the steps of a fit, and prediction by the sweep."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence, Set
from copy import copy
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError

from .. import _kernels
from .._checks import as_nonnegative, as_sample_weight
from .._engine.faults import ImpossibleRow
from .._engine.rows import NO_WEIGHT, Rows, block_shape, dense_cells
from .._engine.sweep import Pass
from .._estimator import all_or_nothing
from .._frames import listing, read_column
from .._pickling import Versioned
from .._sources import Source, of_table, open_source, require_table
from ..special import logsumexp
from ._chunks import PAIRED, Tally, count_chunk_hits, count_hits
from ._explanation import MOST_CELLS, Explanation
from ._scorers import Scorer
from ._targets import find_classes, read_targets


class BaseNB(Versioned, ClassifierMixin, BaseEstimator, ABC):
    """A fit counts rows into each class's statistics, which merge, and then estimates."""

    classes_: np.ndarray
    class_count_: np.ndarray
    n_features_in_: int
    # The attributes in which `_count` leaves statistics for each class.
    _by_class: ClassVar[tuple[str, ...]]

    @abstractmethod
    def _check_settings(self) -> None: ...

    @abstractmethod
    def _read(self, X: Any, reset: bool = False) -> Rows:
        """X as blocks. With `reset` its columns are recorded, and otherwise checked."""

    def _read_more(self, X: Any) -> Rows:
        """A later batch of `partial_fit`."""
        return self._read(X)

    @abstractmethod
    def _count(self, rows: Rows) -> None:
        """Set the statistics to those of these labelled rows alone."""

    def _add(self, later: Self) -> None:
        """Add the statistics of other rows, with the same classes and columns."""
        for name in self._by_class:
            setattr(self, name, getattr(self, name) + getattr(later, name))

    def _merge(self, later: Self) -> None:
        """`_add`, for a chunk whose columns have not been checked."""
        ours, theirs = self._feature_names(), later._feature_names()
        if ours != theirs:
            raise ValueError(
                f"the chunks of X differ in their columns: one has {len(ours)} features "
                f"({listing(ours, 10)}), and a later one {len(theirs)} ({listing(theirs, 10)})"
            )
        self._add(later)

    @abstractmethod
    def _estimate(self) -> None:
        """Set the fitted attributes that follow from the statistics."""

    @abstractmethod
    def _log_prior(self) -> np.ndarray: ...

    @abstractmethod
    def _scorers(self, absolute: bool) -> list[Scorer]:
        """One for each block. Unless `absolute`, scores may be off by a constant in each row."""

    def _result_type(self, rows: Rows) -> type:
        return np.float64

    def _block_positions(self) -> Sequence[Any]:
        """Where each block's columns stand among the features."""
        return [slice(None)]

    def _feature_names(self) -> list[Any]:
        return list(vars(self).get("_column_names") or range(self.n_features_in_))

    @all_or_nothing
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the model, forgetting any earlier fit.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features), or a source of chunks
            A memory map, an iterable of chunks or a Dask collection is read in one pass. `y` and
            `sample_weight` may then come in chunks too, or each chunk may be a tuple (X, y).
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        self
        """
        self._learn(X, y, None, sample_weight, first=True)
        if not self.class_count_.any():
            raise ValueError("sample_weight must contain at least one weight that is not zero")
        return self

    @all_or_nothing
    def partial_fit(
        self, X: Any, y: Any = None, classes: Any = None, sample_weight: Any = None
    ) -> Self:
        """Add a batch of rows. Batches of any size give the model that `fit` gives on them all.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        classes : array-like of shape (n_classes,), optional
            Every class that can occur. The first call needs it.
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        self
        """
        first = "classes_" not in vars(self)
        if classes is not None:
            classes = self._read_classes(classes)
            if not first and classes.tolist() != self.classes_.tolist():
                raise ValueError(
                    f"classes ({listing(classes.tolist())}) is not the same as on last call to "
                    f"partial_fit ({listing(self.classes_.tolist())})"
                )
        elif first:
            raise ValueError("classes must be passed on the first call to partial_fit.")
        self._learn(X, y, classes if first else self.classes_, sample_weight, first)
        return self

    def _read_classes(self, classes: Any) -> np.ndarray:
        listed = list(classes) if isinstance(classes, Set | range) else classes
        return find_classes(read_column(listed, "classes"))

    def _learn(
        self, X: Any, y: Any, classes: np.ndarray | None, sample_weight: Any, first: bool
    ) -> None:
        self._check_settings()
        source = open_source(X, PAIRED, y=y, sample_weight=sample_weight)
        if source is not None:
            counted = source.reduce(partial(Tally.of, copy(self), classes)).model
            if first:
                self.__dict__ = counted.__dict__
            else:
                self._merge(counted)
        elif first:
            self._count_rows(self._read(X, reset=True), y, classes, sample_weight)
        else:
            later = copy(self)
            later._count_rows(later._read_more(X), y, classes, sample_weight)
            self._add(later)
        self._estimate()

    def _count_rows(
        self, rows: Rows, y: Any, classes: np.ndarray | None, sample_weight: Any
    ) -> None:
        classes, labels = read_targets(y, classes, rows.n_rows, type(self).__name__)
        self._set_classes(classes)
        self._count(rows.annotated(as_sample_weight(sample_weight, rows.n_rows), labels))

    def _set_classes(self, classes: np.ndarray) -> None:
        if len(classes) > _kernels.sweep.MAX_COMPONENTS:
            raise ValueError(
                f"y has {len(classes):,} classes, but the limit is "
                f"{_kernels.sweep.MAX_COMPONENTS:,}"
            )
        self.classes_ = classes

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The share of the rows, by `sample_weight`, whose class is predicted rightly."""
        self._require_fit()
        if (source := open_source(X, PAIRED, y=y, sample_weight=sample_weight)) is None:
            right, total = count_hits(self, X, y, sample_weight)
        else:
            right, total = source.reduce(partial(count_chunk_hits, copy(self)))
        if not total:
            raise ValueError(NO_WEIGHT)
        return float(right / total)

    def predict(self, X: Any) -> np.ndarray:
        """The most probable class of each row, of shape (n_samples,)."""
        if (source := open_source(X, PAIRED)) is not None:
            self._require_fit()
            return self._by_chunk(source, BaseNB.predict, np.asarray(self.classes_)[:0].copy())
        best = self._predict(_kernels.sweep.BEST_COMPONENT, X)
        return np.asarray(self.classes_).take(best)

    def predict_proba(self, X: Any) -> np.ndarray:
        """P(class | row), of shape (n_samples, n_classes), in the order of `classes_`."""
        return self._predict(_kernels.sweep.RESPONSIBILITIES, X)

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """log P(class | row), of shape (n_samples, n_classes)."""
        return self._predict(_kernels.sweep.LOG_RESPONSIBILITIES, X)

    def predict_joint_log_proba(self, X: Any) -> np.ndarray:
        """log P(class) + log P(row | class), of shape (n_samples, n_classes)."""
        return self._predict(_kernels.sweep.LOG_JOINT, X, absolute=True)

    def explain(self, X: Any) -> Explanation:
        """Split each row's log-posterior into the prior and each feature's part.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        Explanation
        """
        require_table(X, "explain")
        self._require_fit()
        rows, kernel = self._read(X), _kernels.sweep
        shape = (rows.n_rows, len(self.classes_), sum(block_shape(b)[1] for b in rows.blocks))
        if shape[0] * shape[1] * shape[2] > MOST_CELLS:
            raise ValueError(
                f"explaining {shape[0]:,} rows takes an array of shape {shape}, but the limit is "
                f"{MOST_CELLS:,} cells: pass fewer rows at a time"
            )
        scorers = self._scorers(absolute=True)
        log_posterior = self._sweep(kernel.LOG_RESPONSIBILITIES, rows, self._scorers(False))
        log_evidence = logsumexp(self._sweep(kernel.LOG_JOINT, rows, scorers), axis=1)
        contributions = np.empty(shape)
        for scorer, block, at in zip(scorers, rows.blocks, self._block_positions(), strict=True):
            cells = dense_cells(block)[:, None]
            contributions[:, :, at] = np.where(np.isnan(cells), 0, scorer.by_cell(cells))
        return Explanation(
            self.classes_.copy(),
            self._feature_names(),
            self._log_prior().copy(),
            contributions,
            log_evidence,
            log_posterior,
        )

    def _require_fit(self) -> None:
        if "classes_" not in vars(self):
            raise NotFittedError(
                f"This {type(self).__name__} instance is not fitted yet. Call 'fit' first."
            )
        if np.ndim(self.classes_) != 1:
            raise ValueError(f"classes_ must be 1-D, not of shape {np.shape(self.classes_)}")

    def _predict(self, goal: int, X: Any, absolute: bool = False) -> np.ndarray:
        self._require_fit()
        if (source := open_source(X, PAIRED)) is not None:
            dtype = self._result_type(Rows((np.empty((0, 0), source.dtype),)))
            method = partial(_predict_chunk, goal, absolute)
            return self._by_chunk(source, method, np.empty((0, len(self.classes_)), dtype))
        rows = self._read(X)
        return self._sweep(goal, rows, self._scorers(absolute), self._result_type(rows))

    def _by_chunk(self, source: Source, method: Any, like: np.ndarray) -> Any:
        return source.lines(partial(of_table, partial(method, copy(self))), like)

    def _sweep(
        self, goal: int, rows: Rows, scorers: list[Scorer], dtype: type = np.float64
    ) -> np.ndarray:
        terms, rules, _ = zip(*scorers, strict=True)
        try:
            return Pass(goal, self._log_prior(), terms, rows, rules).lines(dtype)
        except ImpossibleRow as error:
            raise ValueError(str(error).replace("every component", "every class")) from None


def _predict_chunk(goal: int, absolute: bool, model: BaseNB, X: Any) -> np.ndarray:
    return model._predict(goal, X, absolute)


def read_prior(name: str, prior: Any, n_classes: int) -> np.ndarray:
    """A new array of the classes' prior probabilities, as given."""
    values = as_nonnegative(name, prior, (None,))
    if len(values) != n_classes:
        raise ValueError(
            f"Number of priors must match number of classes: {name} has {len(values)} entries, "
            f"and there are {n_classes} classes"
        )
    if not values.any():
        raise ValueError(f"{name} is 0 for every class")
    return values.copy()


def class_shares(counts: np.ndarray) -> np.ndarray:
    total = counts.sum()
    return counts / total if total else np.full(len(counts), 1 / len(counts))
