"""The Normal-Wishart distribution, the prior of a normal's mean mu and precision L.

    L ~ Wishart(degrees_of_freedom, inv(inverse_scale)),  mu | L ~ N(mean, inv(mean_precision L))

Equally, the covariance inv(L) is inverse-Wishart with scale `inverse_scale`. scikit-learn's
``covariance_prior`` is the prior's `inverse_scale`, and its ``covariances_`` is the posterior's
over its degrees of freedom.

Independent columns are a batch of one-dimensional models: means (K, D, 1), inverse scales
(K, D, 1, 1). Components that share one precision are built from `update_mean`, `mean_kl` and the
``wishart_`` functions.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import digamma, gammaln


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
    of_mean = 0.5 * q.inverse_scale.shape[-1] * np.log(2 * np.pi / q.mean_precision)
    return of_mean + wishart_log_normaliser(q.degrees_of_freedom, q.inverse_scale)


def expected_log_density_at_mean(q: NormalWishart) -> np.ndarray:
    """E[log N(x | mu, inv(L))] at x = mean.

    Elsewhere, subtract (x - mean)' E[L] (x - mean) / 2, with E[L] = inv(inverse_scale / dof).
    """
    n_features = q.inverse_scale.shape[-1]
    log_det = wishart_expected_log_det(q.degrees_of_freedom, q.inverse_scale)
    return 0.5 * (log_det - n_features * (np.log(2 * np.pi) + 1 / q.mean_precision))


def kl_divergence(q: NormalWishart, p: NormalWishart) -> np.ndarray:
    return mean_kl(q, p) + wishart_kl(
        q.degrees_of_freedom, q.inverse_scale, p.degrees_of_freedom, p.inverse_scale
    )


def mean_kl(q: NormalWishart, p: NormalWishart) -> np.ndarray:
    """KL(q(mu | L), p(mu | L)), averaged over q(L)."""
    ratio = p.mean_precision / q.mean_precision
    distance = whitened_square(q.inverse_scale, (q.mean - p.mean)[..., None])
    spread = q.inverse_scale.shape[-1] * (ratio - 1 - np.log(ratio))
    return 0.5 * (spread + p.mean_precision * q.degrees_of_freedom * distance)


def predictive(q: NormalWishart) -> StudentT:
    """The distribution of one more row."""
    return _student_t(q, 1 + 1 / q.mean_precision)


def marginal_of_mean(q: NormalWishart) -> StudentT:
    """The distribution of mu, with the precision summed out."""
    return _student_t(q, 1 / q.mean_precision)


def wishart_log_normaliser(degrees_of_freedom: np.ndarray, inverse_scale: np.ndarray) -> np.ndarray:
    n_features = inverse_scale.shape[-1]
    log_multigamma = gammaln(_half_degrees(degrees_of_freedom, n_features)).sum(axis=-1)
    log_multigamma = log_multigamma + n_features * (n_features - 1) / 4 * np.log(np.pi)
    return log_multigamma - 0.5 * degrees_of_freedom * log_determinant(inverse_scale / 2)


def wishart_expected_log_det(
    degrees_of_freedom: np.ndarray, inverse_scale: np.ndarray
) -> np.ndarray:
    """E[log det L]."""
    halves = _half_degrees(degrees_of_freedom, inverse_scale.shape[-1])
    return digamma(halves).sum(axis=-1) - log_determinant(inverse_scale / 2)


def wishart_kl(
    q_degrees: np.ndarray,
    q_inverse_scale: np.ndarray,
    p_degrees: np.ndarray,
    p_inverse_scale: np.ndarray,
) -> np.ndarray:
    trace = whitened_square(q_inverse_scale, np.linalg.cholesky(p_inverse_scale))
    return (
        wishart_log_normaliser(p_degrees, p_inverse_scale)
        - wishart_log_normaliser(q_degrees, q_inverse_scale)
        + 0.5 * (q_degrees - p_degrees) * wishart_expected_log_det(q_degrees, q_inverse_scale)
        + 0.5 * q_degrees * (trace - q_inverse_scale.shape[-1])
    )


def log_determinant(matrix: np.ndarray) -> np.ndarray:
    """Of positive definite matrices; any other raises `numpy.linalg.LinAlgError`."""
    return 2 * np.log(np.linalg.cholesky(matrix).diagonal(axis1=-2, axis2=-1)).sum(axis=-1)


def _student_t(q: NormalWishart, inflation: np.ndarray) -> StudentT:
    degrees = q.degrees_of_freedom - (q.inverse_scale.shape[-1] - 1)
    factor = np.asarray(inflation / degrees)[..., None, None]
    return StudentT(q.mean, factor * q.inverse_scale, degrees)


def _half_degrees(degrees_of_freedom: np.ndarray, n_features: int) -> np.ndarray:
    return 0.5 * (np.asarray(degrees_of_freedom)[..., None] - np.arange(n_features))


def whitened_square(matrix: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """trace(columns' inv(matrix) columns)."""
    return np.square(np.linalg.solve(np.linalg.cholesky(matrix), columns)).sum(axis=(-2, -1))
