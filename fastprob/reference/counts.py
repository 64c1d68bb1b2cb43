"""Mixtures of multinomials and of Poissons, by plain EM from a given start."""

import numpy as np

from .trials import count_scores, log_factorial, log_likelihood, normalise


def multinomial_log_joint(X: np.ndarray, weights: np.ndarray, probs: np.ndarray) -> np.ndarray:
    return np.log(weights) + log_likelihood(X, probs)


def poisson_log_joint(X: np.ndarray, weights: np.ndarray, rates: np.ndarray) -> np.ndarray:
    constants = log_factorial(X).sum(axis=1, keepdims=True)
    return np.log(weights) + count_scores(X, rates) - rates.sum(axis=1) - constants


def expected_shares(
    log_joint: np.ndarray, sample_weight: np.ndarray | None = None, labels: np.ndarray | None = None
) -> tuple[np.ndarray, float]:
    """The E-step: weight x responsibility, and the log-likelihood."""
    if labels is not None:
        allowed = (labels[:, None] < 0) | (labels[:, None] == np.arange(log_joint.shape[1]))
        log_joint = np.where(allowed, log_joint, -np.inf)
    if sample_weight is None:
        sample_weight = np.ones(len(log_joint))
    shares, log_normalisers = normalise(log_joint)
    return shares * sample_weight[:, None], float(sample_weight @ log_normalisers)


def multinomial_step(X: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The M-step: weights and probabilities."""
    sums = shares.T @ X
    return shares.sum(axis=0) / shares.sum(), sums / sums.sum(axis=1, keepdims=True)


def poisson_step(X: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The M-step: weights and rates."""
    return shares.sum(axis=0) / shares.sum(), shares.T @ X / shares.sum(axis=0)[:, None]
