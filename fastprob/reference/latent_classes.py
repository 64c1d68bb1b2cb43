"""Latent classes and mixed columns, by plain EM from a given start.

Answers are codes from 0, with -1 for a gap; in other columns a gap is NaN. A Bernoulli column is
an answer with two levels. The log joint of mixed columns is the log weights plus each block's
scores, and `counts.expected_shares` is the E-step.
"""

import numpy as np

from .trials import log_factorial


def answer_scores(codes: np.ndarray, probs: list[np.ndarray]) -> np.ndarray:
    """(rows, components) log-likelihoods. `probs` has a (components, levels) table a column."""
    scores = np.zeros((len(codes), len(probs[0])))
    for column, table in zip(codes.T, probs, strict=True):
        scores[column >= 0] += np.log(table).T[column[column >= 0]]
    return scores


def answer_step(codes: np.ndarray, shares: np.ndarray, n_levels: list[int]) -> list[np.ndarray]:
    """The M-step: each component's shares of each level, among those who answered."""
    counts = [
        shares.T @ (column[:, None] == np.arange(size))
        for column, size in zip(codes.T, n_levels, strict=True)
    ]
    return [table / table.sum(axis=1, keepdims=True) for table in counts]


def poisson_scores(X: np.ndarray, rates: np.ndarray) -> np.ndarray:
    cells = X[:, None] * np.log(rates) - rates - log_factorial(np.nan_to_num(X))[:, None]
    return np.nansum(cells, axis=2)


def normal_scores(X: np.ndarray, means: np.ndarray, variances: np.ndarray) -> np.ndarray:
    cells = np.log(2 * np.pi * variances) + (X[:, None] - means) ** 2 / variances
    return -np.nansum(cells, axis=2) / 2


def observed_means(X: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The M-step for rates and for means."""
    return shares.T @ np.nan_to_num(X) / (shares.T @ ~np.isnan(X))


def observed_variances(X: np.ndarray, shares: np.ndarray, means: np.ndarray) -> np.ndarray:
    squares = np.nan_to_num((X[:, None] - means) ** 2)
    return np.einsum("ik,ikj->kj", shares, squares) / (shares.T @ ~np.isnan(X))
