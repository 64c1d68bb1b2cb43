"""Bayes' rule beside the same formulas written by hand in JAX, and in NumPy with SciPy."""

from functools import partial

import jax
import numpy as np
import pytest
import scipy.special
from bayes_cases import by_hand

from fastprob import bayes

jax.config.update("jax_enable_x64", True)

SHAPES = {"5": (5,), "1M x 5": (1_000_000, 5), "5k x 1k": (5000, 1000)}


@pytest.mark.parametrize("contender", ["fastprob", "JAX", "SciPy"])
@pytest.mark.parametrize("size", SHAPES)
@pytest.mark.parametrize("name", ["posterior", "log_posterior", "log_evidence"])
def test_rule(race, name, size, contender):
    rng = np.random.default_rng(0)
    arguments = rng.dirichlet(np.ones(SHAPES[size][-1])), rng.random(SHAPES[size])
    if name != "posterior":
        arguments = np.log(arguments[0]), np.log(arguments[1]) * 10
    compiled, on_device = jax.jit(partial(by_hand, name, jax.nn)), jax.device_put(arguments)
    call = {
        "fastprob": partial(getattr(bayes, name), *arguments),
        "JAX": lambda: compiled(*on_device).block_until_ready(),
        "SciPy": partial(by_hand, name, scipy.special, *arguments),
    }[contender]
    assert np.isfinite(race(f"{name}, {size}", contender, call)).all()
