"""Naive Bayes for columns that are present or absent."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.utils import Tags

from .._checks import check_number
from .._engine.rows import Rows
from .._matrix import read_rows
from . import _scorers
from ._discrete import DiscreteNB
from ._statistics import bernoulli_log_probs, gather_binary


class BernoulliNB(DiscreteNB):
    """Naive Bayes in which each column is 0 or 1. X may be sparse. Gaps are summed out.

    Parameters
    ----------
    {settings}
    binarize : float or None, default=0.0
        Cells above it are 1, and the rest 0. With None, cells must already be from 0 to 1.

    Attributes
    ----------
    feature_count_, feature_log_prob_ : ndarray of shape (n_classes, n_features)
    {attributes}

    Examples
    --------
    >>> from fastprob.naive_bayes import BernoulliNB
    >>> model = BernoulliNB().fit([[1, 0], [1, None], [0, 1], [0, 1]], [0, 0, 1, 1])
    >>> model.predict_proba([[1, None]])
    array([[0.75, 0.25]])
    """

    feature_count_: np.ndarray
    feature_log_prob_: np.ndarray
    # The weight of each class's observed cells: in each column, or once if none had a gap.
    _observed: np.ndarray
    _by_class = ("class_count_", "feature_count_", "_observed")

    def __init__(
        self,
        *,
        alpha: Any = 1.0,
        force_alpha: bool = True,
        binarize: float | None = 0.0,
        fit_prior: bool = True,
        class_prior: Any = None,
    ) -> None:
        self.alpha, self.force_alpha, self.binarize = alpha, force_alpha, binarize
        self.fit_prior, self.class_prior = fit_prior, class_prior

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan, tags.input_tags.positive_only = True, False
        return tags

    def _check_settings(self) -> None:
        super()._check_settings()
        check_number("binarize", self.binarize, 0, others=(None,))

    def _read(self, X: Any, reset: bool = False) -> Rows:
        return read_rows(self, X, reset, sparse="summed")

    def _count(self, rows: Rows) -> None:
        statistics = gather_binary(len(self.classes_), self.binarize, True, rows)
        self.class_count_ = statistics.counts.copy()
        self._observed, self.feature_count_ = statistics.sums

    def _estimate(self) -> None:
        super()._estimate()
        self.feature_log_prob_ = bernoulli_log_probs(
            self.feature_count_, self._observed, self._smoothing()
        )

    def _scorers(self, absolute: bool) -> list[_scorers.Scorer]:
        return [_scorers.bernoulli(self._log_probs(), self.binarize, fractions=True)]
