"""The settings that the classifiers for counts and categories share."""

from __future__ import annotations

import warnings
from numbers import Real
from typing import Any

import numpy as np
from sklearn.utils import Tags

from .._checks import as_floats, as_nonnegative, check_choice, check_number
from .._families.simplex import log_allowing_zero
from ._base import BaseNB, class_shares, read_prior

LEAST_ALPHA = 1e-10

SETTINGS_DOC = """alpha : float or array-like of shape (n_features,), default=1.0
        Pseudo-counts added to every count. With 0, what a class never showed is impossible.
    force_alpha : bool, default=True
        If false, an `alpha` below 1e-10 is raised to that, with a warning.
    fit_prior : bool, default=True
        Whether the prior follows the classes' shares of the data, or is uniform.
    class_prior : array-like of shape (n_classes,), optional
        The classes' prior probabilities, whatever `fit_prior` says."""

ATTRIBUTES_DOC = """classes_, class_count_, class_log_prior_ : ndarray of shape (n_classes,)
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Defined when X had columns named by strings."""


class SmoothedNB(BaseNB):
    """A classifier with `alpha`, `fit_prior` and `class_prior`."""

    alpha: Any
    fit_prior: bool
    class_prior: Any
    class_log_prior_: np.ndarray

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if cls.__doc__:
            cls.__doc__ = cls.__doc__.replace("{settings}", SETTINGS_DOC)
            cls.__doc__ = cls.__doc__.replace("{attributes}", ATTRIBUTES_DOC)

    def _check_settings(self) -> None:
        check_choice("fit_prior", self.fit_prior, (True, False))

    def _estimate(self) -> None:
        if self.class_prior is not None:
            prior = read_prior("class_prior", self.class_prior, len(self.classes_))
        else:
            prior = class_shares(self.class_count_ * self.fit_prior)
        self.class_log_prior_ = log_allowing_zero(prior)

    def _log_prior(self) -> np.ndarray:
        shape = (len(self.classes_),)
        return np.ascontiguousarray(as_floats("class_log_prior_", self.class_log_prior_, shape))


class DiscreteNB(SmoothedNB):
    """The base of scikit-learn's four classifiers for counts and categories."""

    force_alpha: bool
    feature_log_prob_: Any

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.positive_only = True
        tags.classifier_tags.poor_score = True
        return tags

    def _check_settings(self) -> None:
        super()._check_settings()
        check_choice("force_alpha", self.force_alpha, (True, False))
        if self.alpha is None or isinstance(self.alpha, Real | str):
            check_number("alpha", self.alpha, 0)

    def _read_classes(self, classes: Any) -> np.ndarray:
        distinct = super()._read_classes(classes)
        if len(distinct) != len(classes):
            raise ValueError(
                f"classes must list each class once, but has {len(classes)} entries for "
                f"{len(distinct)} classes"
            )
        return distinct

    def _smoothing(self) -> Any:
        """`alpha` as a number, or an array with one for each column."""
        if isinstance(self.alpha, Real):
            alpha: Any = float(self.alpha)
        else:
            alpha = as_nonnegative("alpha", self.alpha, (self.n_features_in_,))
        if self.force_alpha or np.min(alpha) >= LEAST_ALPHA:
            return alpha
        warnings.warn(
            f"alpha too small will result in numeric errors, setting alpha = {LEAST_ALPHA:.1e}. "
            "Use `force_alpha=True` to keep alpha unchanged.",
            stacklevel=6,
        )
        return np.maximum(alpha, LEAST_ALPHA)

    def _log_probs(self) -> np.ndarray:
        return as_floats("feature_log_prob_", self.feature_log_prob_, (None, None))
