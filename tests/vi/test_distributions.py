import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

from fastprob import vi
from fastprob.reference import vi as reference


def random_normal(rng, dim, dense):
    mean, root = rng.normal(size=dim), rng.normal(size=(dim, dim + 2))
    return vi.MultivariateNormal(mean, root @ root.T) if dense else vi.Normal(mean, abs(root[:, 0]))


@given(st.integers(0, 1000), st.integers(1, 5), st.booleans(), st.booleans())
def test_divergence_between_normals(seed, dim, first_dense, second_dense):
    rng = np.random.default_rng(seed)
    q, p = random_normal(rng, dim, first_dense), random_normal(rng, dim, second_dense)
    assert_allclose(vi.kl_divergence(q, p), reference.kl_divergence(q, p), rtol=1e-9)
    assert 0 <= vi.kl_divergence(q, q) < 1e-20


@pytest.mark.parametrize("dense", [False, True])
def test_normals_match_scipy(dense):
    q = random_normal(np.random.default_rng(0), 3, dense)
    peer, draws = stats.multivariate_normal(q.mean, q.cov), q.sample(20_000, seed=0)
    assert_allclose(q.log_prob(draws[:5]), peer.logpdf(draws[:5]))
    assert_allclose(q.entropy(), peer.entropy())
    assert_allclose((np.cov(draws.T) - q.cov) / np.outer(q.sd, q.sd), 0, atol=0.03)


def test_batches_and_zeros():
    assert_allclose(vi.kl_divergence(vi.Normal([[1, 1], [2, 0]], 1), vi.Normal(0, 1)), [1, 2])
    q, p = [[1, 0], [0.5, 0.5], [0.2, 0.8]], [[0.5, 0.5], [1, 0], [0.6, 0.4]]
    assert_allclose(vi.kl_divergence(q, p), [np.log(2), np.inf, stats.entropy(q[2], p[2])])
    assert_allclose(vi.kl_divergence(q, p), reference.kl_divergence(q, p))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: vi.Normal(0, [1, 0]), r"sd\[1\] is 0"),
        (lambda: vi.Normal(np.nan, 1), "mean must be finite"),
        (lambda: vi.Normal([0, 0], [1, 1, 1]), "one shape"),
        (lambda: vi.MultivariateNormal([0, 0], [[1, 2], [2, 1]]), "positive definite"),
        (lambda: vi.MultivariateNormal([0, 0], [[1, 0], [0.5, 1]]), "symmetric"),
        (lambda: vi.MultivariateNormal([0, 0], [1, 1]), "shapes"),
        (lambda: vi.kl_divergence([0.5, 0.6], [0.5, 0.5]), "q must sum to 1"),
        (lambda: vi.kl_divergence([1], [0.5, 0.5]), "outcomes"),
        (lambda: vi.kl_divergence(vi.Normal([0] * 3, 1), vi.Normal([0] * 2, 1)), "coordinates"),
    ],
)
def test_bad_distributions(call, message):
    with pytest.raises(ValueError, match=message):
        call()
