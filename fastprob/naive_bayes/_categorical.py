"""Naive Bayes for categories coded 0, 1, 2, ..."""

from __future__ import annotations

import warnings
from typing import Any, Self

import numpy as np
from sklearn.exceptions import DataConversionWarning
from sklearn.utils import Tags

from .. import _kernels
from .._categories import UnseenCategoryError
from .._checks import check_choice, check_number
from .._engine.faults import NO_INFINITY, explain
from .._engine.rows import Rows
from .._matrix import read_rows
from .._threads import map_blocks, split_range
from . import _scorers
from ._discrete import DiscreteNB
from ._scorers import Scorer
from ._statistics import gather_categories, log_shares

SURVEY_CELLS = 1 << 19  # in one call


class CategoricalNB(DiscreteNB):
    """Naive Bayes for columns of category codes, from 0 up. Gaps are summed out.

    Fractions are truncated, with a warning. `NaiveBayes` takes labels of any kind.

    Parameters
    ----------
    {settings}
    min_categories : int or array-like of shape (n_features,), optional
        The fewest categories of a column, seen or not.
    unknown : {"error", "ignore"}, default="error"
        Whether a code of `n_categories_` or more is an error in prediction, or a gap.

    Attributes
    ----------
    category_count_, feature_log_prob_ : list of ndarray of shape (n_classes, n_categories)
    n_categories_ : ndarray of shape (n_features,)
    {attributes}

    Examples
    --------
    >>> from fastprob.naive_bayes import CategoricalNB
    >>> X, y = [[0, 0], [1, 0], [1, 1], [2, 1]], [0, 0, 1, 1]
    >>> CategoricalNB(unknown="ignore").fit(X, y).predict_proba([[3, 1]])
    array([[0.25, 0.75]])
    """

    category_count_: list[np.ndarray]
    feature_log_prob_: list[np.ndarray]
    n_categories_: np.ndarray
    _by_class = ("class_count_", "category_count_")

    def __init__(
        self,
        *,
        alpha: float = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: Any = None,
        min_categories: Any = None,
        unknown: str = "error",
    ) -> None:
        self.alpha, self.force_alpha = alpha, force_alpha
        self.fit_prior, self.class_prior = fit_prior, class_prior
        self.min_categories, self.unknown = min_categories, unknown

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = tags.input_tags.allow_nan = True
        tags.input_tags.sparse = False
        return tags

    def _check_settings(self) -> None:
        super()._check_settings()
        check_number("alpha", self.alpha, 0)
        check_choice("unknown", self.unknown, ("error", "ignore"))
        if np.ndim(self.min_categories) == 0:
            check_number("min_categories", self.min_categories, 1, whole=True, others=(None,))

    def _read(self, X: Any, reset: bool = False) -> Rows:
        return read_rows(self, X, reset, sparse=None)

    def _count(self, rows: Rows) -> None:
        n_levels = np.maximum(_count_levels(rows), self._least_levels())
        statistics = gather_categories(len(self.classes_), n_levels, False, rows)
        self.class_count_, self.category_count_ = statistics.counts.copy(), statistics.sums

    def _add(self, later: Self) -> None:
        self.class_count_ = self.class_count_ + later.class_count_
        pairs = zip(self.category_count_, later.category_count_, strict=True)
        self.category_count_ = [_padded_sum(*pair) for pair in pairs]

    def _estimate(self) -> None:
        super()._estimate()
        self.n_categories_ = np.array([c.shape[1] for c in self.category_count_], np.int64)
        alpha = self._smoothing()
        self.feature_log_prob_ = [log_shares(counts, alpha) for counts in self.category_count_]

    def _least_levels(self) -> np.ndarray:
        least = np.asarray(0 if self.min_categories is None else self.min_categories)
        if least.dtype.kind not in "iu" or least.shape not in [(), (1,), (self.n_features_in_,)]:
            raise ValueError(
                f"'min_categories' should have shape ({self.n_features_in_},) and integral type, "
                f"not shape {least.shape} and type {least.dtype}"
            )
        return least.astype(np.intp)

    def _scorers(self, absolute: bool) -> list[Scorer]:
        check_choice("unknown", self.unknown, ("error", "ignore"))
        return [_scorers.categorical(self.feature_log_prob_, False, self.unknown == "ignore")]

    def _sweep(
        self, goal: int, rows: Rows, scorers: list[Scorer], dtype: type = np.float64
    ) -> np.ndarray:
        try:
            result = super()._sweep(goal, rows, scorers, dtype)
        except ValueError as error:
            if str(error).startswith(_scorers.UNSEEN_CODE):
                raise UnseenCategoryError(*error.args) from None
            raise
        if scorers[0].term.saw_fraction:  # type: ignore[attr-defined]
            _warn_of_fractions(stacklevel=5)
        return result


def _padded_sum(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    narrow, wide = (first, second) if first.shape[1] < second.shape[1] else (second, first)
    total = wide.copy()
    total[:, : narrow.shape[1]] += narrow
    return total


def _count_levels(rows: Rows) -> np.ndarray:
    """One more than each column's largest code."""
    kernel, tile = _kernels.lookup, _kernels.sweep.TILE_ROWS
    source = _kernels.sweep.Dense(rows.blocks[0])
    parts = split_range(rows.n_rows, 1 + rows.n_rows * source.n_columns // SURVEY_CELLS, tile)
    surveys = map_blocks(lambda part: kernel.count_levels(source, *part), parts)
    for (start, stop), (_, found) in zip(parts, surveys, strict=True):
        for row in range(start, stop, tile) if found & kernel.INVALID else ():
            if kernel.count_levels(source, row, min(row + tile, stop))[1] & kernel.INVALID:
                raise explain(rows, row, [(NO_INFINITY, _scorers.NEGATIVE_CODE)])
    if any(found & kernel.FRACTION for _, found in surveys):
        _warn_of_fractions(stacklevel=8)
    return np.max([n_levels for n_levels, _ in surveys], axis=0)


def _warn_of_fractions(stacklevel: int) -> None:
    warnings.warn(
        "X has fractional values, which CategoricalNB truncates to whole codes; to "
        "NaiveBayes(families='categorical') each value is a category",
        DataConversionWarning,
        stacklevel=stacklevel,
    )
