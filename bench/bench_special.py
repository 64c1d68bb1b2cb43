"""Log-sum-exp and softmax beside JAX, compiled and on its own arrays, and SciPy."""

from functools import partial

import jax
import numpy as np
import pytest
import scipy.special

import fastprob

jax.config.update("jax_enable_x64", True)

# function, shape, axis, dtype, order, target
JOBS = {
    "logsumexp, 10M": ("logsumexp", 10_000_000, None, "f8", "C", 2),
    "logsumexp, 1M x 8, axis 1": ("logsumexp", (1_000_000, 8), 1, "f8", "C", 2),
    "logsumexp, 10k x 1k, axis 0": ("logsumexp", (10_000, 1000), 0, "f8", "C", 2),
    "logsumexp, 100": ("logsumexp", 100, None, "f8", "C", 4),
    "softmax, 10k x 1k, axis 1": ("softmax", (10_000, 1000), 1, "f8", "C", 2),
    "logsumexp, 10M, float32": ("logsumexp", 10_000_000, None, "f4", "C", 2),
    "logsumexp, 50k x 101, axis 1, Fortran": ("logsumexp", (50_000, 101), 1, "f8", "F", 2),
    "logsumexp, 150^3, axes 0 and 2": ("logsumexp", (150, 150, 150), (0, 2), "f8", "C", 2),
    "logsumexp, 1M x 3, axis 0, int64": ("logsumexp", (1_000_000, 3), 0, "i8", "C", 2),
    "softmax, 64 x 50257, axis 1, float32": ("softmax", (64, 50_257), 1, "f4", "C", 2),
    "log_softmax, 100k x 10, axis 1": ("log_softmax", (100_000, 10), 1, "f8", "C", 2),
}
each_contender = pytest.mark.parametrize("contender", ["fastprob", "JAX", "SciPy"])


def call_of(contender, name, axis, x, **arrays):
    if contender == "JAX":
        compiled = jax.jit(partial(getattr(jax.nn, name), axis=axis))
        x, arrays = jax.device_put((x, arrays))
        return lambda: compiled(x, **arrays).block_until_ready()
    module = fastprob if contender == "fastprob" else scipy.special
    return partial(getattr(module, name), x, axis=axis, **arrays)


@each_contender
@pytest.mark.parametrize("job", JOBS)
def test_special(race, job, contender):
    name, shape, axis, dtype, order, target = JOBS[job]
    x = np.random.default_rng(0).normal(0, 3, shape).astype(dtype, order)
    result = race(job, contender, call_of(contender, name, axis, x), target)
    assert np.isfinite(result).all()


@each_contender
def test_weights(race, contender):
    rng = np.random.default_rng(0)
    call = call_of(contender, "logsumexp", 1, rng.normal(size=(20_000, 200)), b=rng.random(200))
    assert np.isfinite(race("logsumexp with b, 20k x 200, axis 1", contender, call)).all()
