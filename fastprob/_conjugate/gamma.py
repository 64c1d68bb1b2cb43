"""The Gamma distribution, elementwise, as the prior of a Poisson rate or a normal precision.

Its density is proportional to x ** (shape - 1) * exp(-rate * x).
"""

from typing import NamedTuple

import numpy as np
from scipy.special import digamma, gammaln


class Gamma(NamedTuple):
    shape: np.ndarray
    rate: np.ndarray


def update(prior: Gamma, total: np.ndarray, exposure: np.ndarray) -> Gamma:
    """The posterior after `total` Poisson events in `exposure` units (or rows)."""
    return Gamma(prior.shape + total, prior.rate + exposure)


def mean(q: Gamma) -> np.ndarray:
    return q.shape / q.rate


def expected_log(q: Gamma) -> np.ndarray:
    """E[log x]."""
    return digamma(q.shape) - np.log(q.rate)


def kl_divergence(q: Gamma, p: Gamma) -> np.ndarray:
    of_shapes = (q.shape - p.shape) * digamma(q.shape) - gammaln(q.shape) + gammaln(p.shape)
    ratio = p.rate / q.rate
    return of_shapes - p.shape * np.log(ratio) + q.shape * (ratio - 1)
