"""The ELBO's gradient beside JAX by hand, and whole fits beside NumPyro."""

import numpy as np
import pytest
from scipy.special import expit

from fastprob import vi

PRIOR_SD, TRIALS = 2.5, 10


def import_jax():
    jax = pytest.importorskip("jax")
    jax.config.update("jax_enable_x64", True)
    return jax, jax.numpy


def regression(family, n_rows, n_columns):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_rows, n_columns))
    predictor = X @ rng.normal(0, n_columns**-0.5, n_columns)
    y = {
        "bernoulli": lambda: rng.binomial(1, expit(predictor)),
        "binomial": lambda: rng.binomial(TRIALS, expit(predictor)),
        "gaussian": lambda: rng.normal(predictor),
        "poisson": lambda: rng.poisson(np.exp(predictor)),
        "negative_binomial": lambda: rng.poisson(np.exp(predictor) * rng.gamma(2, 0.5, n_rows)),
    }[family]()
    return X, y.astype(float)


def jax_elbo_gradient(family, X, y, mean, sd, n_draws):
    """As one would write it for speed: constants left out, and the noise drawn beforehand."""
    jax, jnp = import_jax()
    size = X.shape[1] + 1
    counts, repeats = np.unique(y, return_counts=True)

    def log_likelihood(predictor, y, log_scale):
        if family in ("bernoulli", "binomial"):
            trials = TRIALS if family == "binomial" else 1
            return jnp.sum(y * predictor - trials * jax.nn.softplus(predictor))
        if family == "poisson":
            return jnp.sum(y * predictor - jnp.exp(predictor))
        if family == "gaussian":
            squares = jnp.sum((y - predictor) ** 2, axis=0)
            return jnp.sum(-0.5 * squares * jnp.exp(-2 * log_scale) - len(y) * log_scale)
        r, log_odds, gammaln = jnp.exp(-log_scale), predictor + log_scale, jax.scipy.special.gammaln
        coefficients = repeats @ (gammaln(counts[:, None] + r) - gammaln(r))
        return jnp.sum(y * log_odds - (y + r) * jax.nn.softplus(log_odds)) + coefficients.sum()

    def elbo(mean, sd, noise, X, y):
        z = mean + sd * noise
        total = log_likelihood(X @ z[:, 1:size].T + z[:, 0], y[:, None], z[:, -1])
        return (total - 0.5 * jnp.sum((z / PRIOR_SD) ** 2)) / n_draws + jnp.log(sd).sum()

    noise = np.random.default_rng(0).standard_normal((n_draws, len(mean)))
    arguments = [jnp.asarray(array) for array in (mean, sd, noise, X, y)]
    compiled = jax.jit(jax.value_and_grad(elbo, (0, 1)))
    return lambda: jax.block_until_ready(compiled(*arguments))


@pytest.mark.parametrize("contender", ["fastprob", "JAX"])
@pytest.mark.parametrize(
    ("family", "n_rows", "n_columns", "n_draws", "target"),
    [
        ("bernoulli", 100_000, 20, 32, 8),
        ("binomial", 100_000, 20, 32, 4),
        ("gaussian", 100_000, 20, 32, 4),
        ("poisson", 100_000, 20, 32, 4),
        ("negative_binomial", 100_000, 20, 32, 4),
        ("bernoulli", 3001, 3, 32, 2),
        ("bernoulli", 20_011, 203, 64, 2),
        ("gaussian", 5003, 1001, 32, 2),
        ("bernoulli", 300_007, 7, 4, 2),
    ],
)
def test_elbo_gradient(race, contender, family, n_rows, n_columns, n_draws, target):
    X, y = regression(family, n_rows, n_columns)
    trials = TRIALS if family == "binomial" else None
    model = vi.GLM(X, y, family, prior_sd=PRIOR_SD, trials=trials)
    q, rng = vi.Normal(np.zeros(model.dim), 0.1), np.random.default_rng(0)
    call = (
        (lambda: vi.elbo_gradient(model, q, n_draws, rng))
        if contender == "fastprob"
        else jax_elbo_gradient(family, X, y, q.mean, q.sd, n_draws)
    )
    job = f"ELBO and gradient, {family}, {n_rows:,} x {n_columns}, {n_draws} draws"
    if family == "gaussian" and model.dim <= 32:
        job += ", after the first call's QR"
    race(job, contender, call, target)


@pytest.mark.parametrize("contender", ["fastprob", "JAX"])
def test_amortized_elbo(race, contender):
    rng = np.random.default_rng(0)
    n_rows, n_latents, n_draws = 2000, 8, 4
    x = rng.integers(0, 2, (n_rows, 784)).astype(float)
    mean, sd = rng.standard_normal((n_rows, n_latents)), np.full((n_rows, n_latents), 0.5)
    # The decoder is the user's cost on either side, so its output is made beforehand.
    logits = rng.standard_normal((n_draws * n_rows, 784))
    job = "amortised ELBO, Bernoulli, 2,000 x 784, 4 draws, less the decoder"
    if contender == "fastprob":

        def decoder(z):
            return logits[: len(z)]

        race(job, contender, lambda: vi.amortized_elbo(x, mean, sd, decoder, "bernoulli", 4, rng))
        return
    jax, jnp = import_jax()

    @jax.jit
    def bounds(x, mean, sd, noise, logits):
        ratios = 0.5 * (noise**2 - (mean + sd * noise) ** 2) + jnp.log(sd)
        weights = jnp.sum(x * logits - jax.nn.softplus(logits), axis=-1) + ratios.sum(axis=-1)
        return weights.mean(axis=0), jax.nn.logsumexp(weights, axis=0)

    noise = rng.standard_normal((n_draws, n_rows, n_latents))
    arguments = [jnp.asarray(a) for a in (x, mean, sd, noise, logits.reshape(n_draws, n_rows, -1))]
    race(job, contender, lambda: jax.block_until_ready(bounds(*arguments)))


@pytest.mark.parametrize("contender", ["fastprob", "NumPyro NUTS"])
def test_fit_wells(race, contender, data_folder):
    table = np.loadtxt(data_folder / "regression" / "wells.csv", delimiter=",", skiprows=1)
    X, y = table[:, 1:3] / [100, 1], table[:, 0]
    job = "vi.fit, whole, wells"
    if contender == "fastprob":
        race(job, contender, lambda: vi.fit(vi.GLM(X, y, "bernoulli", prior_sd=np.inf), seed=0), 50)
        return
    jax, _ = import_jax()
    numpyro = pytest.importorskip("numpyro")
    distributions = numpyro.distributions

    def model():
        flat = distributions.ImproperUniform(distributions.constraints.real, (), (3,))
        b = numpyro.sample("b", flat)
        numpyro.sample("y", distributions.Bernoulli(logits=b[0] + X @ b[1:]), obs=y)

    def sample():  # NumPyro compiles again for each new sampler, so its time includes that.
        nuts = numpyro.infer.NUTS(model)
        sampler = numpyro.infer.MCMC(nuts, num_warmup=1000, num_samples=1000, progress_bar=False)
        sampler.run(jax.random.key(0))
        return jax.block_until_ready(sampler.get_samples())

    race(job, contender, sample, 50)
