"""Random Bayesian networks and joint tables, beside pyAgrum, which keeps one engine.

`most_probable` has no case, because pyAgrum's search fails on some of these networks.
"""

import tempfile
from functools import partial
from itertools import cycle
from pathlib import Path

import numpy as np
import pyagrum as gum
from drawing import Case

from fastprob.networks import BayesianNetwork, JointTable, read_bif

FORMS, DRAWS_PER_SIZE = ["DataFrame"], 2
NODES = {"tiny": (4, 8), "small": (8, 30), "medium": (30, 100), "large": (100, 300)}
AXES = {"tiny": (3, 4), "small": (5, 7), "medium": (8, 10), "large": (11, 12)}
REACH = 6  # Parents come from this many earlier nodes, which bounds the tree width.
N_ROWS = 200
FOLDER = tempfile.TemporaryDirectory()


def random_network(draw):
    names = [f"v{index}" for index in range(draw.between(*NODES[draw.size]))]
    states = {name: [f"s{k}" for k in range(draw.between(2, 4))] for name in names}
    parents, tables = {}, {}
    for index, name in enumerate(names):
        earlier = draw.rng.permutation(names[max(0, index - REACH) : index]).tolist()
        parents[name] = earlier[: draw.between(1, 3)]
        shape = [len(states[parent]) for parent in parents[name]]
        tables[name] = draw.rng.dirichlet(np.full(len(states[name]), 3), shape)
    return BayesianNetwork(states, parents, tables)


def network_cases(draw):
    network, path = random_network(draw), str(Path(FOLDER.name, "network.bif"))
    network.write_bif(path)
    theirs, complete = gum.loadBN(path), network.sample(10 * N_ROWS, seed=0).astype(str)
    target, *others = draw.rng.permutation(list(network.states)).tolist()
    frame = complete[others[: len(network.states) // 4]][:N_ROWS]
    rows = frame.to_dict("records")
    upcoming, engine, targeted = cycle(rows), *(gum.LazyPropagation(theirs) for _ in range(2))
    targeted.addTarget(target)

    def informed(engine):
        engine.updateEvidence(next(upcoming))
        return engine

    def marginals():
        informed(engine).makeInference()
        return [engine.posterior(name) for name in network.states]

    def learn():
        learner = gum.BNLearner(complete, theirs)
        learner.useSmoothingPrior(1)
        return learner.learnParameters(theirs.dag())

    learner = read_bif(path)
    calls = {
        "query": (
            lambda: network.query(target, next(upcoming)),
            lambda: informed(targeted).posterior(target),
        ),
        "marginals": (lambda: network.marginals(next(upcoming)), marginals),
        "log_probability": (
            lambda: network.log_probability(next(upcoming)),
            lambda: informed(engine).evidenceProbability(),
        ),
        "query_batch": (
            partial(network.query_batch, target, frame),
            lambda: [informed(targeted).posterior(target).toarray() for _ in rows],
        ),
        "sample": (
            partial(network.sample, 10 * N_ROWS),
            partial(gum.generateSample, theirs, 10 * N_ROWS),
        ),
        "fit": (partial(learner.fit, complete, alpha=1), learn),
        "write_bif": (partial(network.write_bif, path), partial(theirs.saveBIF, path)),
    }
    inputs = f"{len(network.states)} nodes"
    yield Case("read_bif", inputs, partial(read_bif, path), {"pyAgrum": partial(gum.loadBN, path)})
    for method, (ours, peer) in calls.items():
        yield Case(f"BayesianNetwork.{method}", inputs, ours, {"pyAgrum": peer})


def table_cases(draw):
    shape = [draw.between(2, 4) for _ in range(draw.between(*AXES[draw.size]))]
    states = {f"v{axis}": [f"s{k}" for k in range(size)] for axis, size in enumerate(shape)}
    values = draw.rng.dirichlet(np.ones(np.prod(shape))).reshape(shape)
    table, tensor = JointTable(values, states), gum.Tensor()
    for name in reversed(states):
        tensor.add(gum.LabelizedVariable(name, name, states[name]))
    tensor.fillWith(values.ravel().tolist())
    a, b = draw.rng.permutation(list(states))[:2].tolist()

    def conditional():
        pair = tensor.sumIn([a, b])
        return pair / pair.sumIn([b])

    for method, arguments, peer in (
        ("marginal", ([a, b],), partial(tensor.sumIn, [a, b])),
        ("query", (a, {b: "s0"}), lambda: tensor.extract({b: "s0"}).sumIn([a]).normalize()),
        ("conditional", (a, b), conditional),
    ):
        ours = partial(getattr(table, method), *arguments)
        yield Case(f"JointTable.{method}", f"{values.size:,} cells", ours, {"pyAgrum": peer})


def cases(draw):
    yield from network_cases(draw)
    yield from table_cases(draw)
