"""The Normal-Wishart distribution, the prior of a normal's mean mu and precision L.

    L ~ Wishart(degrees_of_freedom, inv(inverse_scale)),  mu | L ~ N(mean, inv(mean_precision L))

Equally, the covariance inv(L) is inverse-Wishart with scale `inverse_scale`. scikit-learn's
``covariance_prior`` is the prior's `inverse_scale`, and its ``covariances_`` is the posterior's
over its degrees of freedom.

Independent columns are a batch of one-dimensional models: means (K, D, 1), inverse scales
(K, D, 1, 1).
"""

from typing import NamedTuple

import numpy as np


class NormalWishart(NamedTuple):
    mean: np.ndarray  # (..., d)
    mean_precision: np.ndarray  # (...)
    degrees_of_freedom: np.ndarray  # (...)
    inverse_scale: np.ndarray  # (..., d, d)


class StudentT(NamedTuple):
    location: np.ndarray  # (..., d)
    scale_matrix: np.ndarray  # (..., d, d)
    degrees_of_freedom: np.ndarray  # (...)


def update_mean(
    prior: NormalWishart, count: np.ndarray, mean: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The posterior's mean and mean precision, and the prior's disagreement with the data.

    The disagreement is the vector whose outer product joins the inverse scale.
    """
    mean_precision = prior.mean_precision + count
    data_share = np.asarray(count / mean_precision)[..., None]
    prior_share = np.asarray(prior.mean_precision / mean_precision)[..., None]
    shift = mean - prior.mean
    # Stepping from the heavier side keeps its digits when the lighter one is far away.
    new_mean = np.where(
        data_share > 0.5, mean - prior_share * shift, prior.mean + data_share * shift
    )
    return new_mean, mean_precision, np.sqrt(prior_share * np.asarray(count)[..., None]) * shift


def predictive(q: NormalWishart) -> StudentT:
    """The distribution of one more row."""
    return _student_t(q, 1 + 1 / q.mean_precision)


def marginal_of_mean(q: NormalWishart) -> StudentT:
    """The distribution of mu, with the precision summed out."""
    return _student_t(q, 1 / q.mean_precision)


def _student_t(q: NormalWishart, inflation: np.ndarray) -> StudentT:
    degrees = q.degrees_of_freedom - (q.inverse_scale.shape[-1] - 1)
    factor = np.asarray(inflation / degrees)[..., None, None]
    return StudentT(q.mean, factor * q.inverse_scale, degrees)


def half_degrees(degrees: np.ndarray, size: int) -> np.ndarray:
    """The arguments of the gamma functions in a Wishart's normaliser."""
    return (degrees[..., None] - np.arange(size)) / 2
