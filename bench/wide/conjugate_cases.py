"""The conjugate models, beside `scipy.stats` and the textbook formulas in NumPy.

The formulas refuse negative and non-finite data, as fastprob does.
"""

from functools import partial

import numpy as np
from drawing import DENSE, Case
from scipy import stats
from scipy.special import betaln, gammaln, multigammaln

from fastprob import bayes

FORMS, DRAWS_PER_SIZE = DENSE, 2


def checked(values, least=0):
    array = np.asarray(values, dtype=float)
    if not (np.isfinite(array).all() and (array >= least).all()):
        raise ValueError
    return array


def beta_update(a, b, successes, trials):
    wins = checked(successes)
    return a + wins.sum(axis=0), b + checked(trials - wins).sum(axis=0)


def beta_evidence(a, b, successes, trials):
    wins = np.asarray(successes, dtype=float)
    orders = gammaln(trials + 1) - gammaln(wins + 1) - gammaln(trials - wins + 1)
    return orders.sum(axis=0) + betaln(*beta_update(a, b, wins, trials)) - betaln(a, b)


def dirichlet_update(prior, counts):
    return prior + checked(counts).sum(axis=0)


def dirichlet_evidence(prior, counts):
    counts = np.asarray(counts, dtype=float)
    after = dirichlet_update(prior, counts)
    orders = gammaln(counts.sum(axis=1) + 1).sum() - gammaln(counts + 1).sum()
    ratio = gammaln(prior.sum()) - gammaln(after.sum())
    return orders + ratio + (gammaln(after) - gammaln(prior)).sum()


def gamma_update(shape, rate, counts):
    return shape + checked(counts).sum(axis=0), rate + len(counts)


def gamma_evidence(shape, rate, counts):
    counts = np.asarray(counts, dtype=float)
    new_shape, new_rate = gamma_update(shape, rate, counts)
    ratio = gammaln(new_shape) - new_shape * np.log(new_rate) - gammaln(shape)
    return ratio + shape * np.log(rate) - gammaln(counts + 1).sum(axis=0)


def normal_update(mean, precision, degrees, scale, X):
    X = checked(X, -np.inf)
    n, centre = len(X), X.mean(axis=0)
    centred, gap = X - centre, centre - mean
    scale = scale + centred.T @ centred + precision * n / (precision + n) * np.outer(gap, gap)
    return mean + gap * n / (precision + n), precision + n, degrees + n, scale


def normal_evidence(*arguments):
    def log_normaliser(mean, precision, degrees, scale):
        volume = degrees * np.linalg.slogdet(scale)[1] + len(mean) * np.log(precision)
        return multigammaln(degrees / 2, len(mean)) - volume / 2

    constant = np.size(arguments[-1]) * np.log(np.pi) / 2
    return log_normaliser(*normal_update(*arguments)) - log_normaliser(*arguments[:-1]) - constant


def cases(draw):
    shape = n_rows, n_columns = draw.shape(40, cost=4)
    X, rng = draw.convert(draw.rng.binomial(20, 0.3, shape)), draw.rng
    a, b = 1 + rng.gamma(2, size=(2, n_columns))
    normal = np.zeros(n_columns), 1.0, n_columns + 2.0, np.eye(n_columns)
    beta, gamma = bayes.BetaBinomial(a, b), bayes.GammaPoisson(a, b)
    dirichlet, wishart = bayes.DirichletMultinomial(a), bayes.NormalInverseWishart(*normal)
    n_matrices, drawn = 1 + n_rows // (10 * n_columns), {"size": shape, "random_state": rng}

    def case(model, method, arguments, peer, *peer_arguments):
        ours = partial(getattr(model, method), *arguments)
        peers = {"SciPy": partial(peer, *peer_arguments)}
        return Case(f"{type(model).__name__}.{method}", draw.describe(shape), ours, peers)

    yield case(beta, "update", (X, 20), beta_update, a, b, X, 20)
    yield case(beta, "log_evidence", (X, 20), beta_evidence, a, b, X, 20)
    yield case(beta, "interval", (0.9,), stats.beta.interval, 0.9, a, b)
    yield case(beta, "sample", (n_rows, rng), partial(stats.beta.rvs, **drawn), a, b)
    yield case(dirichlet, "update", (X,), dirichlet_update, a, X)
    yield case(dirichlet, "log_evidence", (X,), dirichlet_evidence, a, X)
    yield case(dirichlet, "interval", (0.9,), stats.beta.interval, 0.9, a, a.sum() - a)
    yield case(dirichlet, "sample", (n_rows, rng), stats.dirichlet.rvs, a, n_rows, rng)
    yield case(gamma, "update", (X,), gamma_update, a, b, X)
    yield case(gamma, "log_evidence", (X,), gamma_evidence, a, b, X)
    yield case(gamma, "interval", (0.9,), stats.gamma.interval, 0.9, a, 0, 1 / b)
    yield case(gamma, "sample", (n_rows, rng), partial(stats.gamma.rvs, **drawn), a, 0, 1 / b)
    yield case(wishart, "update", (X,), normal_update, *normal, X)
    yield case(wishart, "log_evidence", (X,), normal_evidence, *normal, X)
    yield case(
        wishart, "sample", (n_matrices, rng), stats.invwishart.rvs, *normal[2:], n_matrices, rng
    )
