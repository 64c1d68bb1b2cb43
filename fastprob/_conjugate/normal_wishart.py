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
from scipy.special import gammaln


class NormalWishart(NamedTuple):
    mean: np.ndarray  # (..., d)
    mean_precision: np.ndarray  # (...)
    degrees_of_freedom: np.ndarray  # (...)
    inverse_scale: np.ndarray  # (..., d, d)


class StudentT(NamedTuple):
    location: np.ndarray  # (..., d)
    scale_matrix: np.ndarray  # (..., d, d)
    degrees_of_freedom: np.ndarray  # (...)


def update(
    prior: NormalWishart, count: np.ndarray, mean: np.ndarray, scatter: np.ndarray
) -> NormalWishart:
    """The posterior after `count` rows with this mean and scatter, sum((x - mean)(x - mean)').

    Where the count is 0, any finite mean gives the prior back.
    """
    new_mean, mean_precision, disagreement = update_mean(prior, count, mean)
    between = disagreement[..., :, None] * disagreement[..., None, :]
    return NormalWishart(
        new_mean,
        mean_precision,
        prior.degrees_of_freedom + count,
        prior.inverse_scale + scatter + between,
    )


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


def log_normaliser(q: NormalWishart) -> np.ndarray:
    """The evidence of n rows is the rise in this, less n d log(2 pi) / 2."""
    n_features = q.inverse_scale.shape[-1]
    log_multigamma = gammaln(half_degrees(np.asarray(q.degrees_of_freedom), n_features)).sum(
        axis=-1
    )
    pivots = np.linalg.cholesky(q.inverse_scale / 2).diagonal(axis1=-2, axis2=-1)
    return (
        n_features / 2 * np.log(2 * np.pi / q.mean_precision)
        + n_features * (n_features - 1) / 4 * np.log(np.pi)
        + log_multigamma
        - q.degrees_of_freedom * np.log(pivots).sum(axis=-1)
    )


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


def whitened_square(matrix: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """trace(columns' inv(matrix) columns)."""
    return np.square(np.linalg.solve(np.linalg.cholesky(matrix), columns)).sum(axis=(-2, -1))
