import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastprob.vi._smoothing import resample, smooth


@pytest.mark.parametrize("shape", [0.3, 0.9])
def test_k_hat_is_the_shape_of_a_pareto_tail(shape):
    log_weights = -shape * np.log((np.arange(10_000) + 0.5) / 10_000)
    weights, k_hat = smooth(log_weights + 1e4)
    assert k_hat == pytest.approx(shape, abs=0.03)
    assert np.all(np.diff(weights) <= 0)


def test_even_and_degenerate_weights():
    assert smooth(np.zeros(1000))[1] == 0
    weights, k_hat = smooth(np.r_[0, np.full(999, -np.inf)])
    assert (weights[0], k_hat) == (1, np.inf)


@given(st.lists(st.floats(0.001, 1), min_size=1), st.integers(1, 500))
def test_resampling_is_within_one_of_the_weights(weights, n):
    shares = np.array(weights) / sum(weights)
    counts = np.bincount(
        resample(shares.cumsum(), n, np.random.default_rng(0)), minlength=len(shares)
    )
    assert np.abs(counts - n * shares).max() <= 1 + 1e-9
