"""The ELBO and its relatives, beside JAX by hand and SciPy."""

from functools import partial
from importlib import import_module

import numpy as np
from drawing import DENSE, Case, compiled, import_jax
from scipy import stats

from fastprob import vi

FORMS, DRAWS_PER_SIZE = DENSE, 2
PRIOR_SD = 2.5
KEY = np.zeros(2, np.uint32)
TIMED = np.random.default_rng(0)  # Apart from the cases' own, or timing would change their shapes.


def log_density(family, z, X, y):
    """Each draw's log p(y, z), without constants."""
    jax = import_jax()
    cumulant = {"bernoulli": jax.nn.softplus, "poisson": jax.numpy.exp}.get(family)
    predictor = X @ z[:, 1:].T + z[:, 0]
    terms = y[:, None] * predictor - (cumulant(predictor) if cumulant else predictor**2 / 2)
    return terms.sum(axis=0) - 0.5 * ((z / PRIOR_SD) ** 2).sum(axis=1)


def regression_cases(draw):
    jax, rng = import_jax(), draw.rng
    family, n_draws = draw.choice(["bernoulli", "poisson", "gaussian"]), draw.between(8, 128)
    shape = draw.shape(200, least_rows=5, cost=n_draws / 8)
    X, y = draw.convert(rng.normal(size=shape)), rng.integers(2, size=shape[0]).astype(float)
    model = vi.GLM(X, y, family, prior_sd=PRIOR_SD, noise_sd=1 if family == "gaussian" else None)
    q, noise = vi.Normal(np.zeros(model.dim), 0.1), rng.normal(size=(n_draws, model.dim))
    rows, density = (np.ascontiguousarray(X, float), y), partial(log_density, family)
    inputs = draw.describe(shape, family, f"{n_draws} draws")
    pairs = (n_draws + 1) // 2, model.dim  # Either side draws its noise, and uses both signs.

    def weigh(mean, sd, noise, X, y):
        return density(mean + sd * noise, X, y) + (0.5 * noise**2 + jax.numpy.log(sd)).sum(axis=1)

    def with_numpy_noise(formula):
        call = jax.jit(lambda half, *arrays: paired(formula, half, *arrays))
        arrays = jax.device_put((q.mean, q.sd, *rows))
        return lambda: jax.block_until_ready(call(TIMED.standard_normal(pairs), *arrays))

    def with_own_noise(formula, key, *arrays):
        return paired(formula, jax.random.normal(key, pairs), *arrays)

    def paired(formula, half, mean, sd, X, y):
        return formula(mean, sd, jax.numpy.vstack([half, -half])[:n_draws], X, y)

    for name, formula in {
        "elbo": lambda *arrays: weigh(*arrays).mean(),
        "elbo_gradient": jax.value_and_grad(lambda *arrays: weigh(*arrays).mean(), (0, 1)),
        "log_evidence": lambda *arrays: jax.nn.logsumexp(weigh(*arrays)),
    }.items():
        ours = partial(getattr(vi, name), model, q, n_draws, TIMED)
        own = compiled(partial(with_own_noise, formula), KEY, q.mean, q.sd, *rows)
        peers = {"JAX": own, "JAX, NumPy's noise": with_numpy_noise(formula)}
        yield Case(f"vi.{name}", inputs, ours, peers)
    for name, formula in {
        "log_density": density,
        "log_density_gradient": jax.grad(lambda *arrays: density(*arrays).sum()),
    }.items():
        ours, peer = partial(getattr(model, name), noise / 10), compiled(formula, noise / 10, *rows)
        yield Case(f"vi.GLM.{name}", inputs, ours, {"JAX": peer})


def sample_by_nuts(X, y):
    """NumPyro compiles again for each new sampler, so its time includes that."""
    import numpyro

    def model():
        b = numpyro.sample("b", numpyro.distributions.Normal(np.zeros(X.shape[1] + 1), PRIOR_SD))
        numpyro.sample("y", numpyro.distributions.Bernoulli(logits=b[0] + X @ b[1:]), obs=y)

    nuts, jax = numpyro.infer.NUTS(model), import_jax()
    sampler = numpyro.infer.MCMC(nuts, num_warmup=1000, num_samples=1000, progress_bar=False)
    sampler.run(jax.random.key(0))
    return jax.block_until_ready(sampler.get_samples())


def posterior_cases(draw):
    jax, rng, shape = import_jax(), draw.rng, draw.shape(30, cost=30)
    fitted = draw.between(100, 500), shape[1]
    X, y = draw.convert(rng.normal(size=fitted)), rng.integers(2, size=fitted[0])

    def fit():
        return vi.fit(vi.GLM(X, y, "bernoulli", prior_sd=PRIOR_SD), seed=0)

    if draw.size == "small":  # The peer takes seconds.
        peers = {"NumPyro NUTS": partial(sample_by_nuts, np.asarray(X, float), y)}
        yield Case("vi.fit", draw.describe(fitted, "bernoulli"), fit, peers)

    def predict(X, z):
        return jax.nn.sigmoid(X @ z[:, 1:].T + z[:, 0]).mean(axis=1)

    posterior, new = fit(), draw.convert(rng.normal(size=shape))
    ours, peer = partial(posterior.predict, new), compiled(predict, new, posterior.sample(1000))
    yield Case("vi.Posterior.predict", draw.describe(shape, "bernoulli"), ours, {"JAX": peer})

    draws, weights = posterior._draws, posterior._weights / posterior._weights.sum()
    inputs = f"{draws.shape[1]} parameters"
    peer = partial(TIMED.choice, draws, shape[0], p=weights)
    ours = partial(posterior.sample, shape[0], TIMED)
    yield Case("vi.Posterior.sample", f"{shape[0]:,} draws, {inputs}", ours, {"NumPy": peer})
    peer = partial(np.quantile, draws, [0.025, 0.975], 0, weights=weights, method="inverted_cdf")
    yield Case("vi.Posterior.interval", inputs, posterior.interval, {"NumPy": peer})


def amortized_case(draw):
    """The decoder is the user's cost on either side, so its output is made beforehand."""
    jax, rng, shape = import_jax(), draw.rng, draw.shape(1000, cost=2)
    x, logits = draw.convert(rng.integers(2, size=shape)), rng.normal(size=shape)
    mean = rng.normal(size=(shape[0], min(8, shape[1] // 2)))
    sd = np.full(mean.shape, 0.5)

    def bound(x, mean, sd, key, logits):
        noise = jax.random.normal(key, mean.shape)
        ratios = 0.5 * (noise**2 - (mean + sd * noise) ** 2) + jax.numpy.log(sd)
        return (x * logits - jax.nn.softplus(logits)).sum(axis=1) + ratios.sum(axis=1)

    ours = partial(vi.amortized_elbo, x, mean, sd, lambda _: logits, "bernoulli", 1, TIMED)
    peers = {"JAX": compiled(bound, x, mean, sd, KEY, logits)}
    return Case("vi.amortized_elbo", draw.describe(shape), ours, peers)


def distribution_cases(draw):
    rng, shape = draw.rng, draw.shape(100, cost=4)
    z, root = draw.convert(rng.normal(size=shape)), rng.normal(size=(2 * shape[1], shape[1]))
    mean, cov = rng.normal(size=shape[1]), root.T @ root
    sd = cov.diagonal() ** 0.5
    normal, full = stats.norm(mean, sd), stats.multivariate_normal(mean, cov)
    for q, log_density, sample in (
        (vi.Normal(mean, sd), lambda: normal.logpdf(z).sum(axis=1), partial(normal.rvs, shape)),
        (vi.MultivariateNormal(mean, cov), partial(full.logpdf, z), partial(full.rvs, shape[0])),
    ):
        name, inputs = f"vi.{type(q).__name__}", draw.describe(shape)
        yield Case(f"{name}.log_prob", inputs, partial(q.log_prob, z), {"SciPy": log_density})
        peers = {"SciPy": partial(sample, TIMED)}
        yield Case(f"{name}.sample", inputs, partial(q.sample, shape[0], TIMED), peers)


def divergence_cases(draw):
    jnp, rng, shape = import_jax().numpy, draw.rng, draw.shape(100, cost=4)

    def divergence(mean, sd, other_mean, other_sd):
        ratio, gap = sd / other_sd, (mean - other_mean) / other_sd
        return (0.5 * (ratio**2 + gap**2 - 1) - jnp.log(ratio)).sum(axis=1)

    arrays = rng.uniform(1, 2, (4, *shape))
    ours = partial(vi.kl_divergence, vi.Normal(*arrays[:2]), vi.Normal(*arrays[2:]))
    inputs = f"{shape[0]:,} x {shape[1]}, normals"
    yield Case("vi.kl_divergence", inputs, ours, {"JAX": compiled(divergence, *arrays)})
    if draw.form != "integer":
        q, p = map(draw.convert, rng.dirichlet(np.ones(shape[1]), (2, shape[0])))
        ours, peer = partial(vi.kl_divergence, q, p), partial(stats.entropy, q, p, axis=1)
        yield Case("vi.kl_divergence", draw.describe(shape, "discrete"), ours, {"SciPy": peer})


def cases(draw):
    import_module("arviz_stats.base")  # Or the first call to need it would be charged for it.
    yield from regression_cases(draw)
    yield from posterior_cases(draw)
    yield amortized_case(draw)
    yield from distribution_cases(draw)
    yield from divergence_cases(draw)
