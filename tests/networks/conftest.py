import numpy as np
import pytest

from fastprob.networks import BayesianNetwork
from fastprob.reference import networks as reference


@pytest.fixture
def base():
    """P(B) = 0.41, 0.59."""
    return BayesianNetwork(
        {"A": ["a0", "a1"], "B": ["b0", "b1"]},
        {"B": ["A"]},
        {"A": [0.3, 0.7], "B": [[0.9, 0.1], [0.2, 0.8]]},
    )


@pytest.fixture
def random_pair():
    """``random_pair(seed)`` is a random network, its brute-force twin, and the generator.

    Variables come in no particular order, and some have one state, or zeros in their tables.
    """

    def make(seed, n_variables=9):
        rng = np.random.default_rng(seed)
        names = [f"v{i}" for i in range(n_variables)]
        sizes = rng.choice([1, 2, 3, 4], n_variables, p=[0.05, 0.45, 0.35, 0.15])
        states = {
            names[i]: [f"s{k}" for k in range(sizes[i])] for i in rng.permutation(n_variables)
        }
        parents, tables = {}, {}
        for i, name in enumerate(names):
            parents[name] = [names[j] for j in rng.permutation(i)[: rng.integers(5)]]
            table = rng.random([len(states[member]) for member in (*parents[name], name)])
            if rng.random() < 0.3:
                table[table < 0.6 * table.max(-1, keepdims=True)] = 0
            tables[name] = table / table.sum(-1, keepdims=True)
        parts = states, parents, tables
        return BayesianNetwork(*parts), reference.BayesianNetwork(*parts), rng

    return make


@pytest.fixture
def star():
    """``star(likelihoods)``: C is 50:50, and child i is "seen" with likelihoods[i][state of C]."""

    def make(likelihoods):
        children = {f"x{i}": [[p, 1 - p] for p in pair] for i, pair in enumerate(likelihoods)}
        network = BayesianNetwork(
            {"C": ["c0", "c1"], **{name: ["seen", "unseen"] for name in children}},
            dict.fromkeys(children, "C"),
            {"C": [0.5, 0.5], **children},
        )
        return network, dict.fromkeys(children, "seen")

    return make
