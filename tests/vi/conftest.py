import numpy as np
import pytest
from scipy.special import expit


@pytest.fixture
def simulate():
    """``simulate(family, ...)`` returns X, y and the options that the family needs."""

    def run(family, n_rows=101, n_columns=3, shift=0.0):
        rng = np.random.default_rng(0)
        X = rng.standard_normal((n_rows, n_columns))
        predictor = X @ rng.normal(0, 0.7, n_columns) / max(n_columns, 1) ** 0.5 + shift
        trials = rng.integers(0, 12, n_rows)
        y = {
            "gaussian": rng.normal(predictor, 1.5),
            "bernoulli": rng.binomial(1, expit(predictor)),
            "binomial": rng.binomial(trials, expit(predictor)),
            "poisson": rng.poisson(np.exp(predictor)),
            "negative_binomial": rng.poisson(np.exp(predictor) * rng.gamma(2, 0.5, n_rows)),
        }[family]
        return X, y, {"trials": trials} if family == "binomial" else {}

    return run


@pytest.fixture(params=["gaussian", "bernoulli", "binomial", "poisson", "negative_binomial"])
def family(request):
    return request.param


@pytest.fixture
def assert_matches():
    """Assert that a posterior is reliable, and that its first means and sds are those given."""

    def check(posterior, mean, sd, tolerance=0.04):
        size = np.size(mean)
        assert posterior.reliable
        assert np.abs((posterior.mean[:size] - mean) / sd).max() < tolerance
        assert np.abs(posterior.sd[:size] / sd - 1).max() < tolerance

    return check
