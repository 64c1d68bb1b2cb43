"""The Dirichlet distribution, with outcomes on the last axis. Two outcomes make a Beta.

Its density is proportional to prod(theta ** (concentration - 1)).
"""

import numpy as np
from scipy.special import digamma, gammaln

from .. import _kernels


def update(concentration: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The posterior's concentration."""
    return concentration + counts


def log_normaliser(concentration: np.ndarray) -> np.ndarray:
    """The log of the multivariate beta function."""
    return gammaln(concentration).sum(axis=-1) - gammaln(concentration.sum(axis=-1))


def mean(concentration: np.ndarray) -> np.ndarray:
    """E[theta], which is also the predictive probability of each outcome."""
    return concentration / concentration.sum(axis=-1, keepdims=True)


def expected_log(concentration: np.ndarray) -> np.ndarray:
    """E[log theta]."""
    return digamma(concentration) - digamma(concentration.sum(axis=-1, keepdims=True))


def kl_divergence(q: np.ndarray, p: np.ndarray | float) -> float:
    """KL(q, p), summed over a batch of concentrations `q`, to whose shape `p` broadcasts."""
    return _kernels.conjugate.dirichlet_kl(
        np.ascontiguousarray(q, float), np.full(q.shape, p, float)
    )
