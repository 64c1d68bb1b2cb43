"""A posterior, split into the prior and each feature's part."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._frames import label_codes, listing, plain_values

MOST_CELLS = 1 << 27


@dataclass(frozen=True, eq=False)
class Explanation:
    """The result of `explain`, in natural logs.

    ``log_posterior = log_prior + contributions.sum(axis=2) - log_evidence[:, None]``

    Attributes
    ----------
    classes : ndarray of shape (n_classes,)
    feature_names : list
        The columns' names, or their positions.
    log_prior : ndarray of shape (n_classes,)
    contributions : ndarray of shape (n_samples, n_classes, n_features)
        Each cell's log-likelihood under each class; 0 for a missing cell.
    log_evidence : ndarray of shape (n_samples,)
    log_posterior : ndarray of shape (n_samples, n_classes)

    Examples
    --------
    >>> from fastprob.naive_bayes import BernoulliNB
    >>> model = BernoulliNB().fit([[1, 1], [1, 0], [0, 1], [0, 0]], ["a", "a", "b", "b"])
    >>> odds = model.explain([[1, 0]]).log_odds(0)
    >>> {name: round(part, 3) for name, part in odds.items()}
    {0: 1.099, 1: 0.0}
    """

    classes: np.ndarray
    feature_names: list[Any]
    log_prior: np.ndarray
    contributions: np.ndarray
    log_evidence: np.ndarray
    log_posterior: np.ndarray

    def log_odds(self, row: int = 0, favoured: Any = None, against: Any = None) -> dict[Any, float]:
        """What each feature adds to the log-odds of one class against another, largest first.

        Parameters
        ----------
        row : int, default=0
        favoured, against : class labels, optional
            By default the row's most probable class, and the most probable of the others.

        Returns
        -------
        dict
            From feature name to log-likelihood ratio, ordered by absolute size.
        """
        ranking = np.argsort(-self.log_posterior[row], kind="stable").tolist()
        given = [None if label is None else self._place(label) for label in (favoured, against)]
        others = [place for place in ranking if place not in given] + ranking[:1]
        first, second = (others.pop(0) if place is None else place for place in given)
        ours, theirs = self.contributions[row, first], self.contributions[row, second]
        ratios = np.subtract(ours, theirs, out=np.zeros_like(ours), where=ours != theirs)
        order = np.argsort(-abs(ratios), kind="stable")
        return {self.feature_names[column]: float(ratios[column]) for column in order}

    def _place(self, label: Any) -> int:
        places = label_codes(self.classes)
        if label not in places:
            raise ValueError(
                f"{label!r} is not one of the classes {listing(plain_values(self.classes))}"
            )
        return places[label]
