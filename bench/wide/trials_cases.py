"""Trials and coins, beside the same formulas by hand in JAX and NumPy."""

from functools import partial

import numpy as np
import scipy.special
from drawing import CONVERSIONS, Case, compiled, import_jax
from scipy.sparse import issparse

import fastprob

FORMS, DRAWS_PER_SIZE = list(CONVERSIONS), 4
N_ITERATIONS = 10


def log_likelihood(xp, special, counts, thetas):
    if issparse(counts):
        factorials = counts.copy()
        factorials.data = special.gammaln(counts.data + 1)
    else:
        factorials = special.gammaln(counts + 1)
    orders = special.gammaln(counts.sum(axis=1) + 1) - factorials.sum(axis=1)
    return counts @ xp.log(thetas).T + orders[:, None]


def responsibilities(xp, special, counts, thetas):
    return special.softmax(counts @ xp.log(thetas).T, axis=1)


def em(xp, special, counts, thetas):
    for _ in range(N_ITERATIONS):
        sums = (counts.T @ responsibilities(xp, special, counts, thetas)).T + 1e-300
        thetas = sums / sums.sum(axis=1, keepdims=True)
    return thetas


def with_numpy(formula, counts, thetas):
    return formula(np, scipy.special, counts if issparse(counts) else np.asarray(counts), thetas)


def cases(draw):
    n_coins = draw.between(2, 20)
    counts, _, shape = draw.counts(n_coins, cost=2)
    thetas, jax = draw.rng.dirichlet(np.full(shape[1], 20), n_coins), import_jax()
    for formula in (log_likelihood, responsibilities, em):
        peers = {"NumPy": partial(with_numpy, formula, counts, thetas)}
        if draw.form != "sparse":
            peers["JAX"] = compiled(partial(formula, jax.numpy, jax.scipy.special), counts, thetas)
        settings = (N_ITERATIONS, 0) if formula is em else ()
        ours = partial(getattr(fastprob, formula.__name__), counts, thetas, *settings)
        yield Case(formula.__name__, draw.describe(shape, f"{n_coins} coins"), ours, peers)
