"""The Dirichlet distribution, with outcomes on the last axis. Two outcomes make a Beta.

Its density is proportional to prod(theta ** (concentration - 1)).
"""

import numpy as np
from scipy.special import digamma, gammaln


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


def kl_divergence(q: np.ndarray, p: np.ndarray) -> np.ndarray:
    """KL(q, p) between two concentrations, each with one entry for every outcome."""
    return _excess(q, p).sum(axis=-1) - _excess(q.sum(axis=-1), p.sum(axis=-1))


def _excess(q: np.ndarray, p: np.ndarray) -> np.ndarray:
    """How far log Gamma(p) lies above the tangent at q."""
    return gammaln(p) - gammaln(q) + (q - p) * digamma(q)
