"""Exact queries on four networks of the bnlearn repository, with a quarter of the nodes observed.

pyAgrum keeps one engine and updates its evidence, which is its fastest way through many queries.
In the "first" jobs fastprob has no cached plan and, for all marginals, pyAgrum has a new engine.
"""

from functools import cache
from itertools import cycle

import numpy as np
import pytest

from fastprob.networks import read_bif

N_ROWS = 10_000
N_PEER_ROWS = 20  # pyAgrum takes one row at a time, so a few give its rate.

networks = pytest.mark.parametrize("name", ["alarm", "hepar2", "andes", "pigs"])
contenders = pytest.mark.parametrize("contender", ["fastprob", "pyAgrum"])


@cache
def problem(path):
    """The network, rows of evidence as text, and an unobserved target."""
    network = read_bif(path)
    target, *others = np.random.default_rng(0).permutation(list(network.states)).tolist()
    frame = network.sample(N_ROWS, seed=0)[others[: len(network.states) // 4]].astype(str)
    return network, frame, target


@pytest.fixture
def path(data_folder, name):
    return str(data_folder / "networks" / f"{name}.bif")


@contenders
@networks
@pytest.mark.parametrize("first", [False, True])
def test_all_marginals(race, path, name, contender, first):
    network, frame, _ = problem(path)
    rows = frame[:N_PEER_ROWS].to_dict("records")
    upcoming = cycle(rows)
    if contender == "fastprob":

        def call():
            if first:
                network._structure._cached_plan.cache_clear()
            return [table.values for table in network.marginals(next(upcoming)).values()]

    else:
        gum = pytest.importorskip("pyagrum")
        theirs = gum.loadBN(path)
        kept = gum.LazyPropagation(theirs)

        def call():
            engine = gum.LazyPropagation(theirs) if first else kept
            engine.updateEvidence(next(upcoming))
            engine.makeInference()
            return [engine.posterior(variable) for variable in network.states]

    race(f"all marginals{', first query' * first}, {name}", contender, call, target=5)


@contenders
@networks
@pytest.mark.parametrize(
    "form", ["a row of a batch", "a row of a first batch", "20% of cells empty"]
)
def test_batch(race, path, name, contender, form):
    network, frame, target = problem(path)
    gaps = "empty" in form
    if gaps:
        frame = frame.mask(np.random.default_rng(1).random(frame.shape) < 0.2)
    rows = [
        {k: v for k, v in row.items() if v == v} for row in frame[:N_PEER_ROWS].to_dict("records")
    ]
    if contender == "fastprob":

        def call():
            if "first" in form:
                network._structure._cached_plan.cache_clear()
            return network.query_batch(target, frame)

    else:
        gum = pytest.importorskip("pyagrum")
        theirs = gum.loadBN(path)
        engine = gum.LazyPropagation(theirs)
        engine.addTarget(target)

        def call():
            answers = []
            for row in rows:
                (engine.setEvidence if gaps else engine.updateEvidence)(row)
                answers.append(engine.posterior(target).toarray())
            return answers

    per = N_ROWS if contender == "fastprob" else N_PEER_ROWS
    answers = race(f"one target, {form}, {name}", contender, call, target=50, per=per)
    expected = [network.query(target, row).values for row in rows]
    np.testing.assert_allclose(answers[:N_PEER_ROWS], expected, atol=1e-6)


@pytest.mark.parametrize("name", ["munin1"])
@pytest.mark.parametrize("n_observed", [0, 46])
def test_a_dense_network(race, path, name, n_observed):
    network, frame, _ = problem(path)
    evidence = frame.iloc[0, :n_observed].to_dict()

    def call():
        network._structure._cached_plan.cache_clear()
        return network.marginals(evidence)

    race(f"all marginals, first query, {name}, {n_observed} observed", "fastprob", call)


@contenders
@networks
def test_reading(race, path, name, contender):
    read = read_bif if contender == "fastprob" else pytest.importorskip("pyagrum").loadBN
    race(f"read a BIF file, {name}", contender, lambda: read(path), target=2)
