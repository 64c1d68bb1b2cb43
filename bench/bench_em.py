"""`em` and the count mixtures, beside the same iterations written by hand in JAX and NumPy."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse
from jax.experimental.sparse import BCOO

import fastprob
from fastprob import reference

jax.config.update("jax_enable_x64", True)

ITERATIONS = 20
TOSSES = np.array([(5, 5), (9, 1), (8, 2), (4, 6), (7, 3)], dtype=float)
COINS = np.array([[0.6, 0.4], [0.5, 0.5]])


def repeat(step, state, n=ITERATIONS):
    for _ in range(n):
        state = step(*state)
    return state


def numpy_step(X, family, fit_weights=True):
    """The peers are spared the log-likelihood and its constants, which fastprob computes."""

    def step(weights, table):
        offsets = np.log(weights) - (table.sum(axis=1) if family == "poisson" else 0)
        shares = X @ np.log(table).T
        shares += offsets
        shares -= shares.max(axis=1, keepdims=True)
        np.exp(shares, out=shares)
        shares /= shares.sum(axis=1, keepdims=True)
        sums, counts = (X.T @ shares).T + 1e-300, shares.sum(axis=0)
        totals = counts if family == "poisson" else sums.sum(axis=1)
        return counts / counts.sum() if fit_weights else weights, sums / totals[:, None]

    return step


def jax_step(X, family, fit_weights=True):
    @jax.jit
    def step(X, weights, table):
        offsets = jnp.log(weights) - (table.sum(axis=1) if family == "poisson" else 0)
        shares = jax.nn.softmax(X @ jnp.log(table).T + offsets, axis=1)
        sums, counts = (X.T @ shares).T + 1e-300, shares.sum(axis=0)
        totals = counts if family == "poisson" else sums.sum(axis=1)
        return counts / counts.sum() if fit_weights else weights, sums / totals[:, None]

    X = BCOO.from_scipy_sparse(X) if scipy.sparse.issparse(X) else jnp.asarray(X)
    return lambda *state: jax.block_until_ready(step(X, *state))


STEPS = {"JAX": jax_step, "NumPy": numpy_step}


@pytest.mark.parametrize("contender", ["fastprob", "JAX", "NumPy"])
@pytest.mark.parametrize("whole", [False, True])
def test_em_iteration(race, contender, whole):
    rng = np.random.default_rng(0)
    heads = rng.binomial(10, rng.choice([0.8, 0.45], 1_000_000)).astype(float)
    X = np.c_[heads, 10 - heads] + (0 if whole else rng.random((len(heads), 2)))
    job = "`em`, an iteration, 1M trials" + (" with repeats" if whole else "")
    if contender == "fastprob":
        race(job, contender, lambda: fastprob.em(X, COINS, ITERATIONS, 0), 6, ITERATIONS)
    else:
        step = STEPS[contender](X, "multinomial", fit_weights=False)
        race(job, contender, lambda: repeat(step, (np.full(2, 0.5), COINS), 3), 6, 3)


@pytest.mark.parametrize("contender", ["fastprob", "NumPy"])
def test_em_whole(race, contender):
    em = fastprob.em if contender == "fastprob" else reference.em
    race("`em`, whole, five trials", contender, lambda: em(TOSSES, COINS), 10)


def dense_counts(rng):
    rates = rng.gamma(20, 0.1, (10, 50))
    return rng.poisson(rates[rng.integers(10, size=100_000)]) + rng.random((100_000, 50)), 10


def sparse_counts(rng):
    n_rows, n_words, per_row = 100_000, 30_000, 40
    words = rng.integers(n_words, size=n_rows * per_row, dtype=np.int32)
    offsets = np.arange(n_rows + 1, dtype=np.int32) * per_row
    X = scipy.sparse.csr_array((1 + rng.random(len(words)), words, offsets), (n_rows, n_words))
    X.sum_duplicates()
    return X, 20


@pytest.mark.parametrize("contender", ["fastprob", "JAX", "NumPy"])
@pytest.mark.parametrize(
    ("family", "make", "shape"),
    [
        ("multinomial", dense_counts, "100k x 50, K 10"),
        ("poisson", dense_counts, "100k x 50, K 10"),
        ("multinomial", sparse_counts, "CSR 100k x 30k, K 20"),
    ],
)
def test_count_mixture_iteration(race, contender, family, make, shape):
    rng = np.random.default_rng(0)
    X, n_components = make(rng)
    table = rng.gamma(20, 0.1, (n_components, X.shape[1]))
    job = f"{family} mixture, an iteration, {shape}"
    if family == "multinomial":
        table /= table.sum(axis=1, keepdims=True)
        model = fastprob.MultinomialMixture(n_components, probs_init=table)
    else:
        model = fastprob.PoissonMixture(n_components, rates_init=table)
    if contender == "fastprob":
        model.set_params(tol=0, max_iter=ITERATIONS)
        race(job, contender, lambda: model.fit(X), 4, ITERATIONS)
    else:
        step, weights = STEPS[contender](X, family), np.full(n_components, 1 / n_components)
        race(job, contender, lambda: repeat(step, (weights, table), 2), 4, 2)
