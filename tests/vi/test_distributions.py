import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import rel_entr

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


@pytest.mark.parametrize("shape", [(3,), (5, 1), (2, 67, 7), (3, 513), (9001, 31)])
@pytest.mark.parametrize("convert", [np.asarray, np.asfortranarray, np.float32])
def test_densities_of_any_shape_and_layout(instruction_set, shape, convert):
    rng = np.random.default_rng(0)
    z = convert(rng.normal(size=shape))
    full, diagonal = (random_normal(rng, shape[-1], dense) for dense in (True, False))
    expected = stats.multivariate_normal(full.mean, full.cov).logpdf(z)
    assert_allclose(full.log_prob(z), expected, rtol=1e-8)
    assert_allclose(diagonal.log_prob(z), stats.norm.logpdf(z, diagonal.mean, diagonal.sd).sum(-1))
    z[(-1,) * z.ndim] = np.inf
    for q in (full, diagonal):
        with pytest.raises(ValueError, match="z must be finite"):
            q.log_prob(z)


@pytest.mark.parametrize(
    "batches", [((), ()), ((301,), ()), ((4, 1), (5,)), ((1,), (30_001,)), ((3, 9001), (3, 1))]
)
def test_divergences_broadcast(instruction_set, batches):
    rng = np.random.default_rng(0)
    q, p = (rng.dirichlet(np.ones(5), batch) for batch in batches)
    assert_allclose(vi.kl_divergence(q, p), rel_entr(q, p).sum(axis=-1))
    expected = np.sum(np.log(p / q) + (q**2 + (q - p) ** 2) / (2 * p**2) - 0.5, axis=-1)
    assert_allclose(vi.kl_divergence(vi.Normal(q, q), vi.Normal(p, p)), expected)


def test_divergences_at_the_extremes(instruction_set):
    assert_allclose(vi.kl_divergence([1, 0], [1e-320, 1]), -np.log(1e-320))
    assert_allclose(vi.kl_divergence(vi.Normal(0, 1 + 2**-20), vi.Normal(0, 1)), 2**-40, rtol=1e-6)
    tiny, huge = vi.Normal(0, 1e-200), vi.Normal(0, 1e200)
    assert_allclose(vi.kl_divergence(tiny, huge), 400 * np.log(10) - 0.5)
    assert vi.kl_divergence(huge, tiny) == np.inf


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
        (lambda: vi.kl_divergence([0.5, 0.5], [1.5, -0.5]), r"p\[1\] is -0.5"),
        (lambda: vi.kl_divergence([1], [0.5, 0.5]), "outcomes"),
        (lambda: vi.kl_divergence(vi.Normal([0] * 3, 1), vi.Normal([0] * 2, 1)), "coordinates"),
    ],
)
def test_bad_distributions(call, message):
    with pytest.raises(ValueError, match=message):
        call()
