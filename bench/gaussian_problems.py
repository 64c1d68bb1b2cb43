"""Data and starts for the Gaussian mixtures' benchmarks."""

import numpy as np
import sklearn.mixture

import fastprob

LIBRARIES = {"fastprob": fastprob, "scikit-learn": sklearn.mixture}


def clusters(n_rows, n_columns, n_components, distance, seed=0):
    """Rows from unit normals whose means lie about `distance` apart, and those means."""
    rng = np.random.default_rng(seed)
    means = rng.normal(size=(n_components, n_columns)) * distance / np.sqrt(2 * n_columns)
    X = rng.normal(size=(n_rows, n_columns))
    X += means[rng.integers(n_components, size=n_rows)]
    return X, means


def from_start(library, means, form, n_passes):
    n_components, n_columns = means.shape
    precisions = {
        "full": np.tile(np.eye(n_columns), (n_components, 1, 1)),
        "tied": np.eye(n_columns),
        "diag": np.ones(means.shape),
        "spherical": np.ones(n_components),
    }
    return LIBRARIES[library].GaussianMixture(
        n_components,
        covariance_type=form,
        tol=0,
        reg_covar=1e-6,
        max_iter=n_passes,
        weights_init=np.full(n_components, 1 / n_components),
        means_init=means,
        precisions_init=precisions[form],
    )
