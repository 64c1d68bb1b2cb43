"""Naive Bayes for measurements."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from sklearn.utils import Tags

from .. import _kernels
from .._checks import as_floats, check_number
from .._engine.rows import Rows
from .._matrix import is_single_precision, read_rows
from . import _scorers
from ._base import BaseNB, class_shares, read_prior
from ._moments import check_variances, estimate, gather_moments, merge, pool, variances_of


class GaussianNB(BaseNB):
    """Naive Bayes in which each column is normal within each class. Gaps are summed out.

    Parameters
    ----------
    priors : array-like of shape (n_classes,), optional
        The classes' prior probabilities. By default, their shares of the data.
    var_smoothing : float, default=1e-9
        This fraction of the largest column variance is added to every variance.

    Attributes
    ----------
    classes_, class_count_, class_prior_ : ndarray of shape (n_classes,)
    theta_, var_ : ndarray of shape (n_classes, n_features)
        Means, and variances with `epsilon_` added.
    epsilon_ : float
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Defined when X had columns named by strings.

    Examples
    --------
    >>> from fastprob.naive_bayes import GaussianNB
    >>> model = GaussianNB().fit([[-1, 7], [1, 8], [1, None], [3, 9]], ["a", "a", "b", "b"])
    >>> model.predict_proba([[0, None]]).round(4)
    array([[0.8808, 0.1192]])
    """

    theta_: np.ndarray
    var_: np.ndarray
    class_prior_: np.ndarray
    # In float64, without smoothing: the classes' weights and moments, and the unweighted
    # moments of all rows, from which `epsilon_` comes.
    _counts: np.ndarray
    _moments: np.ndarray
    _overall: np.ndarray
    _saw_only_single: bool
    _by_class = ("_counts", "_moments")

    def __init__(self, *, priors: Any = None, var_smoothing: float = 1e-9) -> None:
        self.priors = priors
        self.var_smoothing = var_smoothing

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _check_settings(self) -> None:
        check_number("var_smoothing", self.var_smoothing, 0)

    def _read(self, X: Any, reset: bool = False) -> Rows:
        return read_rows(self, X, reset, sparse=None)

    def _count(self, rows: Rows) -> None:
        self._counts, self._moments = gather_moments(len(self.classes_), rows)
        unweighted = self._moments
        if rows.weights is not None:
            unweighted = gather_moments(len(self.classes_), rows.annotated(None, rows.labels))[1]
        self._overall = pool(unweighted)
        self._saw_only_single = bool(is_single_precision(rows.blocks[0]))

    def _add(self, later: Self) -> None:
        self._counts = self._counts + later._counts
        self._moments = merge(self._moments, later._moments)
        self._overall = merge(self._overall, later._overall)
        self._saw_only_single &= later._saw_only_single

    def _estimate(self) -> None:
        counts, overall, names = (
            self._counts,
            variances_of(self._overall),
            vars(self)["_column_names"],
        )
        if not np.isfinite(largest := overall.max()):
            check_variances(self._overall[1], overall, names)
        means, variances = estimate(self._moments, counts)
        epsilon = self.var_smoothing * largest
        variances += epsilon
        check_variances(means, variances, names)
        dtype = np.float32 if self._saw_only_single and _fits_single(variances) else np.float64
        self.theta_, self.var_ = np.asarray(means, dtype), np.asarray(variances, dtype)
        self.class_count_, self.epsilon_ = counts.astype(dtype), dtype(epsilon)
        self.class_prior_ = self._prior(counts).astype(dtype)

    def _prior(self, counts: np.ndarray) -> np.ndarray:
        if self.priors is None:
            return class_shares(counts)
        priors = read_prior("priors", self.priors, len(counts))
        if not np.isclose(priors.sum(), 1):
            raise ValueError(f"The sum of the priors should be 1, not {priors.sum():.9g}")
        return priors

    def _log_prior(self) -> np.ndarray:
        prior = as_floats("class_prior_", self.class_prior_, (len(self.classes_),))
        return _kernels.simplex.logs(prior)

    def _scorers(self, absolute: bool) -> list[_scorers.Scorer]:
        return [_scorers.gaussian(self.theta_, self.var_)]

    def _is_single(self) -> bool:
        return getattr(self.theta_, "itemsize", 8) == 4

    def _result_type(self, rows: Rows) -> type:
        is_single = self._is_single() and is_single_precision(rows.blocks[0])
        return np.float32 if is_single else np.float64


def _fits_single(variances: np.ndarray) -> bool:
    return bool(((variances == 0) | ((variances > 1e-37) & (variances < 1e38))).all())
