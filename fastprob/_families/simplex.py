"""What every table of probabilities needs, whether of weights, words or answers.

Distributions lie along the last axis. Tables keep their memory order, which for the kernels'
statistics puts a column's components side by side.
"""

from __future__ import annotations

import numpy as np

from .. import _kernels
from .._engine.faults import Infeasible


def normalise(counts: np.ndarray, fallback: np.ndarray) -> np.ndarray:
    """Counts as probabilities. Where there are none, `fallback` stands."""
    if (probabilities := _kernels.simplex.normalise(counts)) is not None:
        return probabilities
    return divide_or_keep(counts, counts.sum(axis=-1, keepdims=True), fallback)


def divide_or_keep(counts: np.ndarray, totals: np.ndarray, fallback: np.ndarray) -> np.ndarray:
    if np.count_nonzero(totals) == totals.size:
        return counts / totals
    return np.where(totals > 0, counts / np.where(totals > 0, totals, 1), fallback)


def pack_roots(values: np.ndarray) -> np.ndarray:
    """Square roots, in which a count's information is the same everywhere and 0 is no barrier."""
    return np.sqrt(values.T).ravel()


def unpack_roots(vector: np.ndarray, like: np.ndarray) -> np.ndarray:
    return np.square(vector).reshape(like.shape[::-1]).T


def unpack_probabilities(vector: np.ndarray, like: np.ndarray) -> np.ndarray:
    probabilities = _kernels.simplex.normalise(unpack_roots(vector, like))
    if probabilities is None:
        raise Infeasible("a distribution has no mass")
    return probabilities


def log_allowing_zero(values: np.ndarray) -> np.ndarray:
    return _kernels.simplex.logs(values)


def weighted_log_sum(pseudo_counts: np.ndarray | float, values: np.ndarray) -> float:
    """The sum of pseudo_counts * log(values), taking 0 log 0 as 0."""
    return float(np.sum(pseudo_counts * log_allowing_zero(np.where(pseudo_counts, values, 1))))


def scatter(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Positive values, each scaled at random by a factor of about 1/2 to 2."""
    return values * rng.gamma(2.0, 0.5, values.shape)
