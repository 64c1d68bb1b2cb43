"""Random shapes, the forms in which users hold data, and what a case is."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

# Each size's range of cells, as powers of ten.
SIZES = {"tiny": (0.5, 2), "small": (2, 4), "medium": (4, 5.7), "large": (5.7, 6.8)}
MOST_LISTED_CELLS = 200_000

CONVERSIONS = {
    "float64": lambda X: X.astype(np.float64),
    "float32": lambda X: X.astype(np.float32),
    "integer": lambda X: X.round().astype(np.int64),
    "Fortran": lambda X: np.asfortranarray(X, np.float64),
    "strided": lambda X: np.repeat(X.astype(np.float64), 2, axis=-1)[..., ::2],
    "DataFrame": lambda X: pd.DataFrame(X).add_prefix("x"),
    "list": lambda X: X.tolist(),
    "sparse": lambda X: sparse.csr_array(X.astype(np.float64)),
}
DENSE = [form for form in CONVERSIONS if form != "sparse"]


class Case(NamedTuple):
    function: str
    inputs: str
    ours: Callable
    peers: dict[str, Callable]


@dataclass
class Draw:
    """A size and a form of input, with the generator that settles the rest."""

    rng: np.random.Generator
    size: str
    form: str

    @property
    def is_threaded(self):
        return self.size in ("medium", "large")

    def between(self, least, most):
        """A whole number, uniform in its logarithm."""
        return round(np.exp(self.rng.uniform(np.log(least), np.log(most))))

    def choice(self, options):
        return options[self.rng.integers(len(options))]

    def shape(self, most_columns, least_rows=1, least_columns=2, cost=1):
        """Rows and columns. A job whose cells `cost` more gets fewer of them."""
        cells = max(least_columns, 10 ** self.rng.uniform(*SIZES[self.size]) / cost)
        if self.form == "list":
            cells = min(cells, MOST_LISTED_CELLS / cost)
        n_columns = self.between(least_columns, min(most_columns, cells))
        return max(least_rows, round(cells / n_columns)), n_columns

    def convert(self, X):
        return CONVERSIONS[self.form](X)

    def describe(self, shape, *details):
        return ", ".join([" x ".join(f"{n:,}" for n in shape), *details, self.form])

    def counts(self, n_classes, least_rows=1, cost=1):
        """Counts from overlapping classes, each row's class, and the shape."""
        shape = n_rows, n_columns = self.shape(300, least_rows, cost=cost)
        classes = self.rng.permutation(n_rows) % n_classes
        if self.form != "sparse":
            rates = self.rng.gamma(8, 0.4, (n_classes, n_columns))
            return self.convert(self.rng.poisson(rates[classes])), classes, shape
        width = n_columns * self.between(10, 300)
        places = np.arange(n_rows).repeat(n_columns), self.rng.integers(width, size=np.prod(shape))
        entries = 1.0 + self.rng.poisson(1, np.prod(shape)), np.array(places, np.int32)
        return sparse.csr_array(entries, (n_rows, width)), classes, (n_rows, width)


def draws(seed, forms, count):
    """`count` draws of each size, which go through the forms in a random order."""
    for place, size in enumerate(SIZES):
        order = np.random.default_rng([*seed, place]).permutation(forms).tolist()
        for index in range(count):
            rng = np.random.default_rng([*seed, place, index + 1])
            yield Draw(rng, size, order[index % len(order)])


def import_jax():
    import jax

    jax.config.update("jax_enable_x64", True)
    return jax


def compiled(function, *arguments):
    """A call of JAX's compiled `function`. C-ordered arrays become JAX's own beforehand."""
    jax = import_jax()
    function = jax.jit(function)
    if all(isinstance(array, np.ndarray) and array.flags.c_contiguous for array in arguments):
        arguments = jax.device_put(arguments)
        return lambda: jax.block_until_ready(function(*arguments))
    return lambda: jax.block_until_ready(function(*map(np.asarray, arguments)))


def method_cases(inputs, ours, peer_name, peer, calls):
    """A case for each method in `calls`, which both objects have, with its arguments."""
    for method, arguments in calls.items():
        yield Case(
            f"{type(ours).__name__}.{method}",
            inputs,
            partial(getattr(ours, method), *arguments),
            {peer_name: partial(getattr(peer, method), *arguments)},
        )
