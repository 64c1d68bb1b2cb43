"""Mixtures of counts, beside EM by hand in NumPy, which is spared the factorials in a fit."""

from functools import partial

import numpy as np
from drawing import CONVERSIONS, Case
from scipy import special
from scipy.sparse import issparse
from trials_cases import log_likelihood

import fastprob

FORMS, DRAWS_PER_SIZE = list(CONVERSIONS), 4
N_ITERATIONS = 10


def as_matrix(X):
    return X if issparse(X) else np.asarray(X, dtype=float)


def predict_proba(X, weights, table, is_poisson):
    offsets = np.log(weights) - (table.sum(axis=1) if is_poisson else 0)
    return special.softmax(as_matrix(X) @ np.log(table).T + offsets, axis=1)


def fit(X, weights, table, is_poisson):
    X = as_matrix(X)
    for _ in range(N_ITERATIONS):
        shares = predict_proba(X, weights, table, is_poisson)
        sums, counts = (X.T @ shares).T + 1e-300, shares.sum(axis=0) + 1e-300
        weights = counts / counts.sum()
        table = sums / (counts if is_poisson else sums.sum(axis=1))[:, None]
    return weights, table


def score_samples(X, weights, table, is_poisson):
    X = as_matrix(X)
    joint = log_likelihood(np, special, X, table) + np.log(weights)
    if is_poisson:
        joint -= table.sum(axis=1) + special.gammaln(X.sum(axis=1) + 1)[:, None]
    return special.logsumexp(joint, axis=1)


def cases(draw):
    n_components = draw.between(2, 20)
    X, _, shape = draw.counts(n_components, least_rows=2 * n_components, cost=3)
    weights = np.full(n_components, 1 / n_components)
    rates = draw.rng.gamma(20, 0.05 * as_matrix(X).mean(), (n_components, shape[1]))
    probs = rates / rates.sum(axis=1, keepdims=True)
    settings = {"tol": 0, "max_iter": N_ITERATIONS, "weights_init": weights}
    for model, table in (
        (fastprob.PoissonMixture(n_components, rates_init=rates, **settings), rates),
        (fastprob.MultinomialMixture(n_components, probs_init=probs, **settings), probs),
    ):
        model.fit(X)
        for formula in (fit, predict_proba, score_samples):
            yield Case(
                f"{type(model).__name__}.{formula.__name__}",
                draw.describe(shape, f"K {n_components}"),
                partial(getattr(model, formula.__name__), X),
                {"NumPy": partial(formula, X, weights, table, table is rates)},
            )
