"""Naive Bayes for counts, such as those of words."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._checks import check_choice
from .._engine.rows import Rows
from .._matrix import read_rows
from . import _scorers
from ._discrete import DiscreteNB
from ._statistics import gather_counts, log_shares


class CountNB(DiscreteNB):
    """Scores that are linear in a row's counts."""

    feature_count_: np.ndarray
    feature_log_prob_: np.ndarray
    _by_class = ("class_count_", "feature_count_")

    def _read(self, X: Any, reset: bool = False) -> Rows:
        return read_rows(self, X, reset, sparse="any")

    def _count(self, rows: Rows) -> None:
        statistics = gather_counts(len(self.classes_), rows)
        self.class_count_, self.feature_count_ = statistics.counts.copy(), statistics.sums[0]

    def _scorers(self, absolute: bool) -> list[_scorers.Scorer]:
        return [_scorers.multinomial(self._log_probs(), absolute)]


class MultinomialNB(CountNB):
    """Naive Bayes in which a row's counts are multinomial within each class.

    X may be dense or sparse, and the counts fractional. It may have no gaps.

    Parameters
    ----------
    {settings}

    Attributes
    ----------
    feature_count_, feature_log_prob_ : ndarray of shape (n_classes, n_features)
    {attributes}

    Examples
    --------
    >>> from fastprob.naive_bayes import MultinomialNB
    >>> model = MultinomialNB(alpha=0).fit([[2, 0, 1], [0, 3, 1]], [0, 1])
    >>> model.predict_proba([[0, 1, 1]])
    array([[0., 1.]])
    """

    def __init__(
        self,
        *,
        alpha: Any = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: Any = None,
    ) -> None:
        self.alpha, self.force_alpha = alpha, force_alpha
        self.fit_prior, self.class_prior = fit_prior, class_prior

    def _estimate(self) -> None:
        super()._estimate()
        self.feature_log_prob_ = log_shares(self.feature_count_, self._smoothing())


class ComplementNB(CountNB):
    """Multinomial naive Bayes that scores a class by how badly all the others fit the row.

    It suits text whose classes differ greatly in size. The prior is used only if there is a
    single class. The method is that of Rennie, Shih, Teevan and Karger (2003).

    Parameters
    ----------
    {settings}
    norm : bool, default=False
        Whether each class's weights are scaled to sum to 1.

    Attributes
    ----------
    feature_count_, feature_log_prob_ : ndarray of shape (n_classes, n_features)
        The second holds the weights: minus the log-probabilities in the other classes.
    feature_all_ : ndarray of shape (n_features,)
    {attributes}

    Examples
    --------
    >>> from fastprob.naive_bayes import ComplementNB
    >>> ComplementNB().fit([[2, 0, 1], [0, 3, 1]], ["a", "b"]).predict([[0, 1, 1]]).tolist()
    ['b']
    """

    def __init__(
        self,
        *,
        alpha: Any = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: Any = None,
        norm: bool = False,
    ) -> None:
        self.alpha, self.force_alpha, self.norm = alpha, force_alpha, norm
        self.fit_prior, self.class_prior = fit_prior, class_prior

    def _check_settings(self) -> None:
        super()._check_settings()
        check_choice("norm", self.norm, (True, False))

    def _estimate(self) -> None:
        super()._estimate()
        self.feature_all_ = self.feature_count_.sum(axis=0)
        weights = log_shares(self.feature_all_ - self.feature_count_, self._smoothing())
        np.negative(weights, out=weights)
        if self.norm:
            # As alpha falls to 0, the weights that grow without bound come to share the total.
            for line in np.flatnonzero(np.isinf(weights.sum(axis=1))):
                weights[line] = np.isinf(weights[line])
            totals = weights.sum(axis=1, keepdims=True)
            weights /= np.where(totals > 0, totals, 1)
        self.feature_log_prob_ = weights

    def _log_prior(self) -> np.ndarray:
        return super()._log_prior() if len(self.classes_) == 1 else np.zeros(len(self.classes_))
