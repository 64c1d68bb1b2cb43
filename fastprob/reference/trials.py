"""Trials and coins."""

import math

import numpy as np
from numpy.typing import ArrayLike

log_factorial = np.vectorize(lambda count: math.lgamma(count + 1), otypes=[float])


def count_scores(counts: np.ndarray, values: np.ndarray) -> np.ndarray:
    """sum(count * log(value)) for each row of both, taking 0 log 0 as 0."""
    scores = counts @ np.log(np.where(values > 0, values, 1)).T
    if not values.all():
        scores[(counts > 0) @ (values == 0).T] = -np.inf
    return scores


def normalise(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's exponentials over their sum, and the log of that sum."""
    top = scores.max(axis=1, keepdims=True)
    exponentials = np.exp(scores - top)
    totals = exponentials.sum(axis=1, keepdims=True)
    return exponentials / totals, (top + np.log(totals))[:, 0]


def log_likelihood(counts: ArrayLike, thetas: ArrayLike) -> np.ndarray:
    counts = np.asarray(counts, dtype=float)
    coefficients = log_factorial(counts.sum(axis=1)) - log_factorial(counts).sum(axis=1)
    return coefficients[:, None] + count_scores(counts, np.asarray(thetas, dtype=float))


def responsibilities(
    counts: ArrayLike, thetas: ArrayLike, weights: ArrayLike | None = None
) -> np.ndarray:
    scores = count_scores(np.asarray(counts, dtype=float), np.asarray(thetas, dtype=float))
    with np.errstate(divide="ignore"):
        return normalise(scores if weights is None else scores + np.log(weights))[0]


def em(
    data: ArrayLike,
    thetas: ArrayLike,
    max_iter: int = 30,
    eps: float = 1e-3,
    *,
    verbose: bool = False,
) -> np.ndarray:
    counts, coins = np.asarray(data, dtype=float), np.array(thetas, dtype=float)
    last_q, last_step = np.inf, 0.0
    for iteration in range(1, max_iter + 1):
        expected = responsibilities(counts, coins).T @ counts
        q = np.sum(expected * np.log(np.where(coins > 0, coins, 1)))
        totals = expected.sum(axis=1, keepdims=True)
        updated = np.divide(expected, totals, out=coins.copy(), where=totals > 0)
        step, coins = np.abs(updated - coins).max(), updated
        if verbose:
            print(f"iteration {iteration}: thetas {coins.round(6).tolist()}, q {q:.6f}")
        shrinking = iteration >= 3 and step < last_step
        settled = step <= 1e-15 or (shrinking and step * step / (last_step - step) < eps)
        if abs(q - last_q) < eps and settled:
            break
        last_q, last_step = q, step
    return coins
