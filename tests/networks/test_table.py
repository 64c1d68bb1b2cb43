from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose

from fastprob.networks import JointTable, TooLargeError
from fastprob.reference import networks as reference

STATES = {"A": ["a0", "a1"], "B": ["b0", "b1", "b2"], "C": ["c0", "c1"]}


def counts(least):
    return arrays(int, (2, 3, 2), elements=st.integers(least, 50), fill=st.nothing()).filter(np.any)


@given(counts(1))
def test_bayes_rule_with_two_conditions(values):
    """P(A|B,C) = P(A) P(B|A) P(C|A,B) / (P(B) P(C|B))."""
    joint = JointTable(values, STATES)
    expected = np.einsum(
        "a,ab,abc,b,bc->bca",
        joint.marginal("A"),
        joint.conditional("B", "A"),
        joint.conditional("C", ["A", "B"]),
        1 / joint.marginal("B").values,
        1 / joint.conditional("C", "B").values,
    )
    assert_allclose(joint.conditional("A", ["B", "C"]), expected, rtol=1e-13)
    for model in joint, joint.chain_rule():
        assert_allclose(model.query("A", {"B": "b2", "C": "c0"}), expected[2, 0], rtol=1e-13)


@given(counts(0))
def test_the_chain_rule_holds_in_every_order(values):
    joint = JointTable(values, STATES)
    for order in permutations("ABC"):
        network = joint.chain_rule(order)
        assert network.parents[order[2]] == list(order[:2])
        assert_allclose(network.query(list("ABC")), values / values.sum(), rtol=1e-13)


@given(counts(1), st.permutations("ABC"))
def test_queries_match_the_reference(values, order):
    evidence = {"B": "b1", "C": {"c0": 0.2, "c1": 3}}
    expected = reference.JointTable(values, STATES).query(order[:2], evidence).values
    assert_allclose(JointTable(values, STATES).query(order[:2], evidence), expected)


def test_extreme_likelihoods():
    joint = JointTable(np.ones((2, 3, 2)), STATES)
    evidence = {"A": {"a0": 1e-300, "a1": 3e-300}, "B": {"b0": 1e-300}}
    assert_allclose(joint.query("A", evidence), [0.25, 0.75])


def test_independence():
    exclusive_or = JointTable([[[1, 0], [0, 1]], [[0, 1], [1, 0]]], dict.fromkeys("ABC", (0, 1)))
    assert exclusive_or.independent("A", "B")
    assert not exclusive_or.independent("A", "B", "C")
    assert not exclusive_or.independent("A", "B", {"C": 0})
    assert not exclusive_or.independent("A", ["B", "C"])
    chain = np.einsum("a,ab,bc->abc", [1, 3], [[1, 2, 0], [5, 1, 0]], [[1, 7], [2, 3], [1, 1]])
    assert JointTable(chain, STATES).independent("A", "C", ["B"])
    assert not JointTable(chain, STATES).independent("A", "C")
    rare = JointTable([[1 - 1e-12, 0], [0, 1e-12]], dict.fromkeys("AB", (0, 1)))
    assert not rare.independent("A", "B")


def test_impossible_conditions():
    joint = JointTable([[1, 3], [0, 0]], dict.fromkeys("AB", (0, 1)))
    conditional = joint.conditional("B", "A")
    assert conditional.defined.tolist() == [True, False]
    assert conditional[{"B": 1, "A": 0}] == 0.75
    with pytest.raises(ValueError, match="zero probability"):
        conditional[1, 0]
    for evidence in {"A": 1}, {"A": {1: 0.5}}:
        with pytest.raises(ValueError, match="zero probability"):
            joint.query("B", evidence)


def test_from_data():
    frame = pd.DataFrame({"A": ["y", "x", "y ", "y"], "B": [2, 1, "1", 2], "n": [1, 2, 3, 4]})
    joint = JointTable.from_data(frame, ["A", "B"])
    assert joint.to_dict() == {("x", 1): 0.25, ("x", 2): 0, ("y", 1): 0.25, ("y", 2): 0.5}
    weighted = JointTable.from_data(frame, "B", states={"B": [3, 2, 1]}, sample_weight=frame.n)
    assert weighted.to_dict() == {3: 0, 2: 0.5, 1: 0.5}


def test_from_data_drops_no_row():
    frame = pd.DataFrame({"A": list("xxyyyyyy"), "B": [1, 2, 1, 1, *[None] * 4]})
    joint = JointTable.from_data(frame)
    assert joint.states == {"A": ["x", "y"], "B": [1, 2]}
    assert_allclose(joint, [[1 / 8, 1 / 8], [3 / 4, 0]], atol=1e-6)


def test_too_large_a_table():
    with pytest.raises(TooLargeError, match=r"8 variables needs about 2\*\*"):
        JointTable.from_data({name: range(1000) for name in "abcdefgh"})


def test_printing():
    assert repr(JointTable([1, 3], {"Sky": ["a\nb", "dry"]})).splitlines() == [
        "Sky     P(Sky)",
        r"'a\nb'  0.25",
        "dry     0.75",
    ]
    assert "... 960 more" in repr(JointTable(np.ones(1000), {"n": range(1000)}))


@pytest.mark.parametrize(
    ("values", "message"),
    [([0.5, 1.0], "sum to 1.5"), ([2, -1], "negative"), ([0, 0], "sum to 0"), ([1], "shape")],
)
def test_bad_values(values, message):
    with pytest.raises(ValueError, match=message):
        JointTable(values, {"A": ["a0", "a1"]})


def test_bad_names():
    joint = JointTable(np.ones((2, 3, 2)), STATES)
    with pytest.raises(ValueError, match="'A' is in both targets and given"):
        joint.conditional("A", ["B", "A"])
    with pytest.raises(ValueError, match=r"lacks \['C'\]"):
        joint.chain_rule(["B", "A"])
    with pytest.raises(ValueError, match="the variables are 'A', 'B', 'C'"):
        joint.marginal("D")
