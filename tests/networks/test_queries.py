import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastprob import _kernels
from fastprob.networks import BayesianNetwork, TooLargeError


def random_evidence(network, rng):
    evidence = {}
    for name, states in network.states.items():
        if (draw := rng.random()) < 0.25:
            evidence[name] = states[rng.integers(len(states))]
        elif draw < 0.4:
            evidence[name] = dict(zip(states, 3 * rng.random(len(states)), strict=True))
    return evidence


def test_every_query_matches_enumeration(instruction_set, random_pair):
    n_impossible = 0
    for seed in range(80):
        network, twin, rng = random_pair(seed)
        evidence = random_evidence(network, rng)
        targets = rng.permutation(list(network.states))[: rng.integers(1, 5)].tolist()
        log_probability = twin.log_probability(evidence)
        assert network.log_probability(evidence) == pytest.approx(log_probability, abs=1e-12)
        if log_probability == -np.inf:
            n_impossible += 1
            for method in network.marginals, network.most_probable:
                with pytest.raises(ValueError, match="zero probability"):
                    method(evidence)
            with pytest.raises(ValueError, match="zero probability"):
                network.query(targets, evidence)
            continue
        answer = network.query(targets, evidence)
        assert answer.variables == targets
        assert_allclose(answer.values, twin.query(targets, evidence).values, rtol=1e-12)
        marginals = network.marginals(evidence)
        for name, expected in twin.marginals(evidence).items():
            assert_allclose(marginals[name].values, expected.values, rtol=1e-12)
        assert network.most_probable(evidence) == twin.most_probable(evidence)
    assert 0 < n_impossible < 40


def test_logarithms_match_enumeration(instruction_set, random_pair):
    """Likelihoods of 1e-307 underflow at their first product."""
    for seed in range(20):
        network, twin, rng = random_pair(seed, 6)
        soft = {n: dict(zip(s, rng.random(len(s)), strict=True)) for n, s in network.states.items()}
        tiny = {n: {s: p * 1e-307 for s, p in row.items()} for n, row in soft.items()}
        expected = twin.log_probability(soft) + 6 * np.log(1e-307)
        assert network.log_probability(tiny) == pytest.approx(expected, abs=1e-8)
        assert_allclose(network.query(["v4", "v1"], tiny), twin.query(["v4", "v1"], soft).values)
        for name, marginal in network.marginals(tiny).items():
            assert_allclose(marginal, twin.query([name], soft).values)


def test_many_unlikely_observations(instruction_set, star):
    network, evidence = star([(0.002, 0.001), (0.001, 0.002)] * 60 + [(0.002, 0.001)])
    assert_allclose(network.query("C", evidence), [2 / 3, 1 / 3], rtol=1e-13)
    assert_allclose(network.marginals(evidence)["C"], [2 / 3, 1 / 3], rtol=1e-13)
    assert_allclose(network.query_batch("C", [evidence] * 9), [[2 / 3, 1 / 3]] * 9, rtol=1e-13)
    assert network.log_probability(evidence) == pytest.approx(-793.844092815134, abs=1e-11)


@pytest.mark.parametrize(
    ("likelihoods", "expected"),
    [
        ([(0.3, 3e-9)] * 100 + [(3e-9, 0.3)] * 100 + [(0.2, 0.1)], [2 / 3, 1 / 3]),
        ([(0.0, 0.1)] + [(0.3, 3e-9)] * 200 + [(0.0, 0.1)], [0, 1]),
        ([(1e-300, 2e-300)] * 3, [1 / 9, 8 / 9]),
        ([(2.0**-530, 2.0**-530), (2.0**-530, 2.0**-529)], [1 / 3, 2 / 3]),
    ],
)
def test_odds_beyond_the_range_of_a_double(instruction_set, star, likelihoods, expected):
    network, evidence = star(likelihoods)
    assert_allclose(network.query("C", evidence), expected, rtol=1e-10)
    assert_allclose(network.marginals(evidence)["C"], expected, rtol=1e-10)
    batch = network.query_batch("C", [{}] * 9 + [evidence] + [{}] * 9)
    assert_allclose(batch, [[0.5, 0.5]] * 9 + [expected] + [[0.5, 0.5]] * 9, rtol=1e-10)
    assert network.most_probable(evidence)["C"] == f"c{np.argmax(expected)}"
    share = (network.sample(1000, 0, evidence=evidence)["C"] == "c0").mean()
    assert share == pytest.approx(expected[0], abs=0.05)


def test_impossible_evidence_far_from_the_target():
    network = BayesianNetwork(
        dict.fromkeys("TAB", (0, 1)),
        {"B": "A"},
        {"T": [0.5, 0.5], "A": [1, 0], "B": [[1, 0], [0.5, 0.5]]},
    )
    for evidence in {"A": 1}, {"B": 1}, {"B": {0: 0, 1: 2}}, {"T": {0: 0}}:
        with pytest.raises(ValueError, match="impossible"):
            network.query("T", evidence)


def test_an_observed_target_is_a_point_mass(base):
    assert_array_equal(base.query("B", {"B": "b1"}), [0, 1])
    assert_array_equal(base.marginals({"B": "b1"})["B"], [0, 1])
    assert_allclose(base.query(["B", "A"], {"A": "a0"}), [[0.9, 0], [0.1, 0]])


def test_a_long_chain():
    n = 10_000
    tables = {0: [0.5, 0.5]} | dict.fromkeys(range(1, n), ((0.9, 0.1), (0.2, 0.8)))
    network = BayesianNetwork(
        dict.fromkeys(range(n), ("a", "b")), {i: i - 1 for i in range(1, n)}, tables
    )
    assert_allclose(network.query(n - 1, {0: "b"}), [2 / 3, 1 / 3])
    evidence = dict.fromkeys(range(0, n, 2), "b")
    assert_allclose(network.marginals(evidence)[5001], [0.02 / 0.66, 0.64 / 0.66])
    assert network.log_probability(evidence) == pytest.approx(np.log(0.5) + 4999 * np.log(0.66))
    assert set(network.most_probable(evidence).values()) == {"b"}


@pytest.mark.parametrize("evidence", [None, {"v4": "s0", "v2": {"s0": 3, "s1": 1}}])
def test_samples_follow_the_posterior(instruction_set, random_pair, evidence):
    network, twin, _ = random_pair(3, 6)
    frame = network.sample(40_000, 0, evidence=evidence)
    counts = np.zeros(twin.values.shape)
    np.add.at(counts, tuple(frame[name].cat.codes for name in frame), 1)
    expected = 40_000 * twin.query(list(twin.states), evidence).values
    assert not counts[expected == 0].any()
    assert (abs(counts - expected) <= 5 * np.sqrt(expected) + 1).all()
    assert frame.equals(network.sample(40_000, 0, evidence=evidence))


def test_the_type_of_a_sample_does_not_depend_on_what_is_installed(base, monkeypatch):
    expected = base.sample(20, 1).to_dict("list")
    assert len(base.sample(0)["A"]) == 0
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(ImportError, match=r"pip install pandas.*as_frame=False"):
        base.sample(20, 1)
    columns = base.sample(20, 1, as_frame=False)
    assert {name: cells.tolist() for name, cells in columns.items()} == expected
    assert base.query_batch("A", columns).shape == (20, 2)


def test_a_grid_is_swept():
    """Only an order that runs from one corner to the other fits in this memory."""
    cells = [divmod(int(k), 17) for k in np.random.default_rng(0).permutation(17 * 17)]
    parents = {(i, j): [p for p in [(i - 1, j), (i, j - 1)] if min(p) >= 0] for i, j in cells}
    copy_either = [[0.3, 0.7], np.eye(2), [[[1, 0], [0.5, 0.5]], [[0.5, 0.5], [0, 1]]]]
    tables = {cell: copy_either[len(parents[cell])] for cell in cells}
    network = BayesianNetwork(dict.fromkeys(cells, (0, 1)), parents, tables, memory_limit=2**26)
    assert_allclose(network.query((16, 16)), [0.3, 0.7])


def pairwise(n_roots):
    """Independent roots, with a child of each pair, and evidence on all the children."""
    pairs = list(combinations(range(n_roots), 2))
    table = [[[0.9, 0.1], [0.5, 0.5]], [[0.5, 0.5], [0.1, 0.9]]]
    return BayesianNetwork(
        dict.fromkeys([*range(n_roots), *pairs], (0, 1)),
        {pair: list(pair) for pair in pairs},
        dict.fromkeys(range(n_roots), (0.5, 0.5)) | dict.fromkeys(pairs, table),
    ), dict.fromkeys(pairs, 1)


@pytest.mark.parametrize(("n_roots", "size"), [(32, r"\d GiB"), (45, "at least 8.0 TiB")])
def test_a_dense_query_is_refused_with_its_size(n_roots, size):
    network, evidence = pairwise(n_roots)
    for ask in network.marginals, network.log_probability, network.most_probable:
        with pytest.raises(TooLargeError, match=size):
            ask(evidence)
    with pytest.raises(TooLargeError, match=size):
        network.query_batch(0, [evidence] * 3)
    # Unobserved children tie nothing together.
    marginals = network.marginals({(0, 1): 1})
    assert_allclose(marginals[0], [0.3, 0.7])
    assert_allclose(marginals[0, 2], [0.42, 0.58])


def test_the_limit_is_adjustable():
    network, evidence = pairwise(14)
    expected = network.query(0, evidence).values
    network.memory_limit = 10_000
    with pytest.raises(TooLargeError, match=r"KiB of memory.*memory_limit is 9.8 KiB"):
        network.query(0, evidence)
    network.memory_limit = 2_000_000
    assert_array_equal(network.query(0, evidence), expected)
    with pytest.raises(TooLargeError, match="joint table of 105 variables"):
        network.query(list(network.states))


@pytest.mark.parametrize(
    ("targets", "evidence", "message"),
    [
        ("b", None, "'b' is not a variable .did you mean 'B'.*'A', 'B'"),
        ("A", {"C": "b0"}, "'C' is not a variable.*'A', 'B'"),
        ("A", {"B": "B0"}, "'B0' is not a state of 'B'.*'b0', 'b1'"),
        ("A", {"B": 0}, "0 is not a state of 'B'"),
        ("A", {"B": {"b2": 1}}, "'b2' is not a state of 'B'"),
        ("A", {"B": {"b0": -1}}, "likelihood of 'B' = 'b0'"),
        ("A", {"B": {"b0": np.nan}}, "likelihood of 'B' = 'b0'"),
        ("A", {"B": ["b0", "b1"]}, "use query_batch"),
        ("A", ["B"], "evidence must map"),
        (["A", "A"], None, "lists 'A' twice"),
        ([], None, "at least one"),
    ],
)
def test_bad_queries(base, targets, evidence, message):
    with pytest.raises((ValueError, TypeError), match=message):
        base.query(targets, evidence)


def test_tables_written_by_hand(base):
    tables = {"A": {"a1": 0.7, "a0": 0.3}, "B": {"a1": [0.2, 0.8], "a0": {"b0": 0.9, "b1": 0.1}}}
    network = BayesianNetwork(base.states, {"B": "A"}, tables)
    assert_allclose(network.query("B"), [0.41, 0.59])
    assert network.table("B")["a1", "b0"] == 0.2
    thirds = BayesianNetwork(base.states, base.parents, tables | {"A": [0.333, 0.666]})
    assert thirds.query("B")["b0"] == pytest.approx(13 / 30, abs=1e-15)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"tables": {"B": {"a0": [1, 0]}}}, "missing the row given 'A' = 'a1'"),
        ({"tables": {"B": [[1, 0], [1, 0.5]]}}, "'B' given 'A' = 'a1' sum to 1.5"),
        ({"tables": {"B": [[1.5, -0.5], [1, 0]]}}, "negative"),
        ({"tables": {"B": [[np.inf, -np.inf], [1, 0]]}}, "finite"),
        ({"tables": {"B": [0.5, 0.5]}}, r"shape \(2, 2\)"),
        ({"tables": {"A": [0.5, 0.5]}}, "no table for 'B'"),
        ({"parents": {"A": "B", "B": "A"}}, "cycle"),
        ({"parents": {"A": "A"}}, "cycle"),
        ({"parents": {"B": ["A", "A"]}}, "twice"),
        ({"states": {"A": ["x", "x"]}}, "listed twice"),
        ({"states": {"A": []}}, "no states"),
        ({"states": {"A": "yes"}}, "must be a list"),
        ({"memory_limit": -1}, "positive"),
    ],
)
def test_bad_networks(base, change, message):
    with pytest.raises((ValueError, TypeError), match=message):
        BayesianNetwork(**{"states": base.states, "parents": base.parents, **change}).query("A")


def test_a_pickle_holds_no_plan(base):
    before = pickle.dumps(base)
    answer = base.query("A", {"B": "b0"})
    base.marginals()
    assert pickle.dumps(base) == before
    assert b"_structure" not in before
    assert_array_equal(pickle.loads(before).query("A", {"B": "b0"}), answer)
    assert pickle.loads(pickle.dumps(answer)).to_dict() == answer.to_dict()


def test_threads_can_share_a_network(random_pair):
    network, twin, _ = random_pair(5)
    names = list(network.states) * 20
    with ThreadPoolExecutor(4) as pool:
        for name, answer in zip(names, pool.map(network.query, names), strict=True):
            assert_allclose(answer, twin.query([name]).values)


def test_the_kernel_checks_its_inputs(instruction_set):
    graph = np.array([2, 2], np.intp), np.array([0, 0, 1], np.intp)
    with pytest.raises(ValueError, match="malformed"):
        _kernels.elimination.Plan(*graph, np.array([7], np.intp), b"\0\2", (), None, 1, False)
    plan = _kernels.elimination.Plan(*graph, np.array([0], np.intp), b"\0\2", (), None, 1, False)
    for n_parameters, code in (5, 0), (6, 2), (6, -1):
        inputs = np.ones(n_parameters), np.empty(0), np.array([[code]], np.int32)
        with pytest.raises(ValueError, match="a kernel was given"):
            plan.run(*inputs, 0, 1, False, np.empty(1))
