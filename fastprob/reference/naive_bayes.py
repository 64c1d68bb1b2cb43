"""Naive Bayes for mixed columns, one column and one class at a time. NaN is a gap."""

from __future__ import annotations

from collections.abc import Sequence
from math import lgamma
from typing import Any, Self

import numpy as np

from .special import logsumexp

log_factorial = np.vectorize(lambda count: lgamma(count + 1), otypes=[float])


class NaiveBayes:
    """X is a float matrix, and `families` names each column's. Multinomial columns form one."""

    def __init__(
        self, families: Sequence[str], alpha: float = 1.0, var_smoothing: float = 1e-9
    ) -> None:
        self.families, self.alpha, self.var_smoothing = np.array(families), alpha, var_smoothing

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        self.X = np.asarray(X, float)
        self.classes_ = np.unique(y)
        self.weights = np.ones(len(X)) if sample_weight is None else np.asarray(sample_weight)
        self.class_weights = [self.weights * (np.asarray(y) == label) for label in self.classes_]
        return self

    def predict_joint_log_proba(self, X: Any) -> np.ndarray:
        X = np.asarray(X, float)
        joint = np.empty((len(X), len(self.classes_)))
        for k, weights in enumerate(self.class_weights):
            joint[:, k] = np.log(weights.sum() / self.weights.sum()) + self._multinomial(X, weights)
            for j in np.flatnonzero(self.families != "multinomial").tolist():
                present = ~np.isnan(X[:, j])
                joint[present, k] += self._log_likelihood(j, weights, X[present, j])
        return joint

    def predict_proba(self, X: Any) -> np.ndarray:
        joint = self.predict_joint_log_proba(X)
        return np.exp(joint - logsumexp(joint, axis=1, keepdims=True))

    def _log_likelihood(self, j: int, weights: np.ndarray, x: np.ndarray) -> np.ndarray:
        present = ~np.isnan(self.X[:, j])
        seen, weights, everyone = self.X[present, j], weights[present], self.weights[present]
        pooled_mean = np.average(seen, weights=everyone)
        if self.families[j] == "gaussian":
            mean = np.average(seen, weights=weights)
            variance = np.average((seen - mean) ** 2, weights=weights)
            variance += self.var_smoothing * np.average((seen - pooled_mean) ** 2, weights=everyone)
            return -0.5 * (np.log(2 * np.pi * variance) + (x - mean) ** 2 / variance)
        if self.families[j] == "poisson":
            rate = (weights @ seen + self.alpha * pooled_mean) / (weights.sum() + self.alpha)
            return x * np.log(rate) - rate - log_factorial(x)
        n_levels = 2 if self.families[j] == "bernoulli" else len(np.unique(seen))
        counts = (x[:, None] == seen) @ weights
        return np.log((counts + self.alpha) / (weights.sum() + self.alpha * n_levels))

    def _multinomial(self, X: np.ndarray, weights: np.ndarray) -> np.ndarray:
        columns = self.families == "multinomial"
        totals, counts = weights @ self.X[:, columns] + self.alpha, X[:, columns]
        coefficient = log_factorial(counts.sum(axis=1)) - log_factorial(counts).sum(axis=1)
        return coefficient + counts @ np.log(totals / totals.sum())
