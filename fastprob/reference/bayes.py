"""Bayes' rule, with hypotheses on the last axis."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike


def posterior(prior: ArrayLike, likelihood: ArrayLike) -> np.ndarray:
    """Prior times likelihood, over its sum."""
    joint = np.multiply(prior, likelihood)
    return joint / joint.sum(axis=-1, keepdims=True)


def log_evidence(log_prior: ArrayLike, log_likelihood: ArrayLike) -> Any:
    """The log of the sum of prior times likelihood."""
    return np.logaddexp.reduce(np.add(log_prior, log_likelihood), axis=-1)


def log_posterior(log_prior: ArrayLike, log_likelihood: ArrayLike) -> np.ndarray:
    """The log of `posterior`, from the logs of its arguments."""
    return np.add(log_prior, log_likelihood) - log_evidence(log_prior, log_likelihood)[..., None]
