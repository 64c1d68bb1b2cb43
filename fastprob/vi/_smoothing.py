"""Importance weights: Pareto smoothing, the tail's shape, and resampling."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from ._checks import Floats

MAX_K_HAT = 0.7


class UnreliableWarning(RuntimeWarning):
    """A posterior, or an estimate of the evidence, failed its checks.

    Examples
    --------
    >>> import warnings
    >>> from fastprob import vi
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("error", vi.UnreliableWarning)  # A failed check now raises.
    """


def smooth(log_weights: Floats) -> tuple[Floats, float]:
    """Pareto-smoothed weights that sum to 1, and k-hat (Vehtari and others, arXiv 1507.02646).

    Where the largest weight is under twice the smallest of the tail, there is no tail to fit:
    the weights stay as they are, and k-hat is 0. With too few weights to tell, it is infinite.
    """
    shifted = np.maximum(log_weights - log_weights.max(), -700.0)
    n_tail = int(min(len(shifted) / 5, 3 * math.sqrt(len(shifted))))
    cutoff = np.partition(shifted, -n_tail - 1)[-n_tail - 1]
    if n_tail < 5 or cutoff == -700.0:
        k_hat = 0.0 if shifted.min() > -math.log(2) else math.inf
    elif cutoff > -math.log(2):
        k_hat = 0.0
    else:
        from arviz_stats.base import array_stats

        with np.errstate(all="ignore"):
            smoothed, shape = array_stats.psislw(-shifted)  # It takes the weights' negatives.
        usable = np.isfinite(smoothed).all() and np.isfinite(shape)
        shifted, k_hat = (smoothed, float(shape)) if usable else (shifted, math.inf)
    weights = np.where(np.isfinite(log_weights), np.exp(shifted), 0.0)
    return weights / weights.sum(), k_hat


def resample(cumulative: Floats, n: int, rng: np.random.Generator) -> NDArray[np.intp]:
    """`n` ascending positions, each as often as the cumulative weights say, to within one."""
    return cumulative.searchsorted((np.arange(n) + rng.random()) / n * cumulative[-1])
