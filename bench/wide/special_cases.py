"""Log-sum-exp and softmax, beside JAX and SciPy."""

from functools import partial

import scipy.special
from drawing import DENSE, Case, compiled, import_jax

import fastprob

FORMS, DRAWS_PER_SIZE = DENSE, 7


def cases(draw):
    shape, axis = draw.shape(50_000), draw.choice([None, 0, 1, 1])
    if draw.form not in ("DataFrame", "list") and shape[0] > 20 and draw.rng.random() < 0.3:
        first = draw.between(2, shape[0] // 2)
        shape, axis = (first, shape[0] // first, shape[1]), draw.choice([0, 1, 2, (0, 2)])
    x, jax = draw.convert(draw.rng.normal(0, 3, shape)), import_jax()
    weights = draw.rng.random(shape[-1]).astype("f4" if draw.form == "float32" else "f8")

    def case(function, name, *b):
        def call(module, x, *b):
            if module is jax.nn and x.dtype.kind == "i":
                x = x.astype(float)
            return getattr(module, name)(x, axis, *b)

        peers = {"JAX": compiled(partial(call, jax.nn), x, *b)}
        if draw.size != "large" or draw.form in ("DataFrame", "list"):  # Else it is far behind.
            peers["SciPy"] = partial(getattr(scipy.special, name), x, axis, *b)
        ours = partial(getattr(fastprob, name), x, axis, *b)
        return Case(function, draw.describe(shape, f"axis {axis}"), ours, peers)

    yield from (case(name, name) for name in ("logsumexp", "softmax", "log_softmax"))
    yield case("logsumexp(b=)", "logsumexp", weights)
