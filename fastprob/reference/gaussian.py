"""Gaussian mixtures, with missing cells, from the textbook formulas.

Covariances are always whole matrices here, (components, columns, columns), whatever their type.
"""

import numpy as np


def condition(
    mean: np.ndarray, covariance: np.ndarray, row: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray]:
    """The observed cells' log density, and the whole row's mean and covariance given them."""
    seen = ~np.isnan(row)
    deviation, inner = (row - mean)[seen], covariance[np.ix_(seen, seen)]
    slopes = np.linalg.solve(inner, covariance[seen]).T
    squares = deviation @ np.linalg.solve(inner, deviation)
    log_density = -(squares + np.linalg.slogdet(2 * np.pi * inner)[1]) / 2
    left = (covariance - slopes @ covariance[seen]) * np.outer(~seen, ~seen)
    return log_density, np.where(seen, row, mean + slopes @ deviation), left


def gaussian_e_step(
    X: np.ndarray, weights: np.ndarray, means: np.ndarray, covariances: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Each row's log-likelihood and responsibilities, then its mean and covariance by component."""
    found = [[condition(*pair, row) for pair in zip(means, covariances, strict=True)] for row in X]
    log_densities, expected, left = (
        np.array([[parts[place] for parts in by_row] for by_row in found]) for place in range(3)
    )
    log_joint = np.log(weights) + log_densities
    log_likelihoods = np.logaddexp.reduce(log_joint, axis=1)
    return log_likelihoods, np.exp(log_joint - log_likelihoods[:, None]), expected, left


def gaussian_em_step(
    X: np.ndarray,
    weights: np.ndarray,
    means: np.ndarray,
    covariances: np.ndarray,
    covariance_type: str = "full",
    reg_covar: float = 0.0,
    sample_weight: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The weights, means and covariances after one step of EM.

    Independent columns need no completing: their moments are those of the observed cells.
    """
    _, shares, expected, left = gaussian_e_step(X, weights, means, covariances)
    if sample_weight is not None:
        shares = shares * sample_weight[:, None]
    counts, identity = shares.sum(axis=0), np.eye(X.shape[1])
    if covariance_type in ("diag", "spherical"):
        by_cell = shares[:, :, None] * ~np.isnan(X)[:, None]
        means = (by_cell * expected).sum(axis=0) / by_cell.sum(axis=0)
        axes = 0 if covariance_type == "diag" else (0, 2)
        squares = (by_cell * (expected - means) ** 2).sum(axis=axes, keepdims=True)
        covariances = (squares / by_cell.sum(axis=axes, keepdims=True))[0, :, None] * identity
    else:
        means = np.einsum("nk,nki->ki", shares, expected) / counts[:, None]
        deviations = expected - means
        products = deviations[..., :, None] * deviations[..., None, :] + left
        scatters = np.einsum("nk,nkij->kij", shares, products)
        covariances = scatters / counts[:, None, None]
        if covariance_type == "tied":
            covariances[:] = scatters.sum(axis=0) / counts.sum()
    return counts / counts.sum(), means, covariances + reg_covar * identity


def gaussian_impute(
    X: np.ndarray, weights: np.ndarray, means: np.ndarray, covariances: np.ndarray
) -> np.ndarray:
    """X with each missing cell at its expectation."""
    _, shares, expected, _ = gaussian_e_step(X, weights, means, covariances)
    return np.einsum("nk,nki->ni", shares, expected)


def as_matrices(
    covariances: np.ndarray, covariance_type: str, shape: tuple[int, int]
) -> np.ndarray:
    """scikit-learn's `covariances_` as whole matrices, for means of this `shape`."""
    if covariance_type in ("full", "tied"):
        return np.broadcast_to(covariances, (*shape, shape[1])).copy()
    return np.reshape(covariances, (shape[0], -1, 1)) * np.eye(shape[1])
