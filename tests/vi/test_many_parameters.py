"""Posteriors that plain importance weights cannot reach from a normal."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import log_expit, logsumexp

from fastprob import vi


def moments(log_density, means, variances=0.0):
    """The mean and sd of a mixture over the first axis."""
    weights = np.exp(log_density - logsumexp(log_density))
    mean = weights @ means
    return mean, np.sqrt(weights @ ((means - mean) ** 2 + variances))


@pytest.mark.parametrize(("n_rows", "n_columns"), [(12, 30), (25, 24), (40, 30)])
def test_a_gaussian_regression_with_few_rows_for_its_columns(
    assert_matches, simulate, n_rows, n_columns
):
    X, y, _ = simulate("gaussian", n_rows, n_columns)
    noises, step = np.linspace(0.002, 12, 3000, retstep=True)
    squares, axes = np.linalg.eigh(X @ X.T)
    totals = squares + noises[:, None] ** 2  # The variances of y along those axes.
    log_density = stats.norm.logpdf(y @ axes, 0, np.sqrt(totals)).sum(axis=1)
    log_density += stats.halfnorm.logpdf(noises, scale=2)
    means = np.c_[y @ axes / totals @ axes.T @ X, noises]
    variances = np.c_[1 - 1 / totals @ (axes.T @ X) ** 2, 0 * noises]

    model = vi.GLM(X, y, "gaussian", intercept=False, prior_sd=1, scale_priors={"noise": 2})
    posterior = vi.fit(model, seed=0)
    assert_matches(posterior, *moments(log_density, means, variances))
    assert abs(posterior.log_evidence - logsumexp(log_density) - np.log(step)) < 0.02


def test_a_noise_without_an_sd_is_unreliable():
    model = vi.GLM(None, [1, 2, 4, 3], "gaussian", prior_sd=np.inf, scale_priors={"noise": "flat"})
    with pytest.warns(vi.UnreliableWarning):
        vi.fit(model, seed=0)


def test_a_logistic_regression_with_many_skewed_coefficients(assert_matches):
    # Each coefficient has three successes to itself, so its posterior is known on a grid.
    size, grid = 40, np.linspace(-15, 25, 4001)
    log_density = 3 * log_expit(grid) + stats.norm.logpdf(grid, 0, 4)
    model = vi.GLM(np.eye(size), [3] * size, "binomial", trials=3, intercept=False, prior_sd=4)
    posterior = vi.fit(model, seed=0)
    mean, sd = moments(log_density, grid)
    assert_matches(posterior, np.full(size, mean), sd, 0.06)
    assert abs(posterior.log_evidence - size * (logsumexp(log_density) + np.log(0.01))) < 0.1


@pytest.mark.parametrize(("dim", "sd"), [(12, 3), (30, 0.6)])
def test_annealing_does_not_pass_a_funnel(dim, sd):
    def log_joint(z):
        squares = np.sum(z[:, 1:] ** 2, axis=1) * np.exp(-z[:, 0])
        return -0.5 * ((z[:, 0] / sd) ** 2 + (dim - 1) * z[:, 0] + squares)

    def gradient(z):
        rest = -z[:, 1:] * np.exp(-z[:, :1])
        return np.c_[-z[:, 0] / sd**2 - 0.5 * (dim - 1 + np.sum(rest * z[:, 1:], axis=1)), rest]

    with pytest.warns(vi.UnreliableWarning, match="factor of"):
        vi.fit(vi.Model(log_joint, dim, gradient=gradient), seed=0)
