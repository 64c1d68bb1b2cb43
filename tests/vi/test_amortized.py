import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit

from fastprob import vi
from fastprob.reference import vi as reference


def autoencoder(n_rows, n_features):
    rng = np.random.default_rng(0)
    x = rng.random((n_rows, n_features)).round(1)
    weights = rng.normal(0, 3, (5, n_features))
    return x, rng.normal(size=(n_rows, 5)), rng.uniform(0.2, 1, (n_rows, 5)), lambda z: z @ weights


@pytest.mark.parametrize(("n_rows", "n_features"), [(1, 1), (7, 13), (90, 1027)])
@pytest.mark.parametrize("kind", ["bernoulli", "fixed sd", "decoded sd"])
def test_matches_the_reference(instruction_set, n_rows, n_features, kind):
    x, mean, sd, linear = autoencoder(n_rows, n_features)
    decoder = (lambda z: (linear(z), 1 + linear(z) ** 2)) if kind == "decoded sd" else linear
    options = {"noise_sd": np.linspace(1, 2, n_features)} if kind == "fixed sd" else {}
    arguments = x, mean, sd, decoder, kind if kind == "bernoulli" else "gaussian", 3, 0
    expected = reference.amortized_elbo(*arguments, **options)
    assert_allclose(vi.amortized_elbo(*arguments, **options)[:2], expected, rtol=1e-12)


def test_linear_gaussian_decoder_gives_the_evidence():
    rng = np.random.default_rng(0)
    weights = np.linalg.qr(rng.normal(size=(6, 2)))[0].T * [[2.0], [0.5]]
    x, noise_sd = rng.normal(size=(9, 6)), 0.7
    variance = 1 / (1 + np.sum(weights**2, axis=1) / noise_sd**2)
    mean, sd = x @ weights.T * variance / noise_sd**2, np.sqrt(variance)
    evidence = stats.multivariate_normal(cov=weights.T @ weights + noise_sd**2 * np.eye(6)).logpdf(
        x
    )
    model = lambda z: z @ weights, ("gaussian", noise_sd)

    assert_allclose(vi.amortized_elbo(x, mean, sd, *model, seed=0)[:2], [evidence, evidence])
    split = vi.amortized_elbo(x, mean, sd, *model, 2000, 0, form="kl")
    assert_allclose(split.value, split.reconstruction - split.kl)
    assert np.all(np.abs(split.value - evidence) < 4 * split.standard_error)
    loose = vi.amortized_elbo(x, mean, 2 * sd, *model, 20_000, 0)
    assert_allclose(loose.elbo, evidence - (3 - np.log(4)), atol=0.1)
    assert_allclose(loose.importance_weighted, evidence, atol=0.04)


def test_other_ways_to_state_one_likelihood():
    x, mean, sd, linear = autoencoder(20, 6)
    x = x.round()

    def bound(x, decoder, likelihood):
        return vi.amortized_elbo(x, mean, sd / 9, decoder, likelihood, 2, 0).elbo

    def custom(x, logits):
        return np.sum(x * logits - np.logaddexp(0, logits), axis=1)

    def images(z):
        return linear(z).reshape(-1, 2, 3).astype(np.float32)

    expected = bound(x, linear, "bernoulli")
    assert_allclose(bound(x, linear, custom), expected)
    assert_allclose(bound(x, lambda z: expit(linear(z)), "bernoulli_probs"), expected, rtol=1e-5)
    assert_allclose(bound(x.reshape(-1, 2, 3) > 0, images, "Bernoulli"), expected, rtol=1e-6)
    with pytest.warns(UserWarning, match="takes logits"):
        bound(x, lambda z: expit(linear(z)), "bernoulli")


@pytest.mark.parametrize("column", [0, 10])
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("likelihood", ["bernoulli", "gaussian"])
def test_bad_values_are_located(instruction_set, column, value, likelihood):
    x, mean, sd, linear = autoencoder(4, 11)
    spoiled = np.zeros_like(x)
    spoiled[2, column] = value
    with pytest.raises(ValueError, match=rf"x\[2, {column}\]"):
        vi.amortized_elbo(x + spoiled, mean, sd, linear, likelihood)
    with pytest.raises(ValueError, match=rf"output\[2, {column}\]"):
        vi.amortized_elbo(x, mean, sd, lambda z: linear(z) + spoiled, likelihood)


def test_bad_arguments_are_named():
    x, mean, sd, linear = autoencoder(4, 11)
    for arguments, message in [
        ((255 * x, mean, sd, linear, "bernoulli"), "from 0 to 1"),
        ((x, mean, -sd, linear, "gaussian"), "sd must be positive"),
        ((x, mean[1:], sd, linear, "gaussian"), "shapes"),
        ((x, mean, sd, np.exp, "gaussian"), "decoder must map"),
        ((x, mean, sd, lambda z: (linear(z), -1.0), "gaussian"), "decoded sd"),
        ((x, mean, sd, linear, "poisson"), "'bernoulli'"),
    ]:
        with pytest.raises(ValueError, match=message):
            vi.amortized_elbo(*arguments)
