"""Bayes' rule, beside the same formulas by hand in JAX, and in NumPy with SciPy."""

from functools import partial

import numpy as np
import scipy.special
from drawing import DENSE, Case, compiled, import_jax

from fastprob import bayes

FORMS, DRAWS_PER_SIZE = DENSE, 5


def by_hand(name, special, prior, likelihood):
    if name == "posterior":
        joint = prior * likelihood
        return joint / joint.sum(axis=-1, keepdims=True)
    reduce = special.logsumexp if name == "log_evidence" else special.log_softmax
    return reduce(prior + likelihood, axis=-1)


def with_scipy(name, prior, likelihood):
    return by_hand(name, scipy.special, prior, np.asarray(likelihood))


def cases(draw):
    shape = draw.shape(10_000)
    prior = draw.rng.dirichlet(np.ones(shape[1])).astype("f4" if draw.form == "float32" else "f8")
    likelihood = 1 + 20 * draw.rng.random(shape)
    for name in ("posterior", "log_posterior", "log_evidence"):
        if name == "posterior":
            arguments = prior, draw.convert(likelihood)
        else:
            arguments = np.log(prior), draw.convert(-likelihood)
        peers = {
            "JAX": compiled(partial(by_hand, name, import_jax().nn), *arguments),
            "SciPy": partial(with_scipy, name, *arguments),
        }
        yield Case(name, draw.describe(shape), partial(getattr(bayes, name), *arguments), peers)
