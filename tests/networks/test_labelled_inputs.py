"""Inputs that carry their own labels are read by them, never by position."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from fastprob.networks import BayesianNetwork, JointTable

STATES = {"A": ["a0", "a1"], "B": ["b0", "b1"]}
THREE = {**STATES, "C": ["z", "y", "x"]}


@pytest.fixture
def joint():
    return JointTable(np.arange(1, 13).reshape(2, 2, 3) ** 2, THREE)


def test_series_and_frames_in_another_order():
    tables = {
        "A": pd.Series({"a1": 0.7, "a0": 0.3}),
        "B": pd.DataFrame([[0.8, 0.2], [0.1, 0.9]], ["a1", "a0"], ["b1", "b0"]),
    }
    assert_allclose(BayesianNetwork(STATES, {"B": "A"}, tables).query("B"), [0.41, 0.59])


def test_crosstabs_and_grouped_counts(joint):
    frame = joint.chain_rule().sample(3000, 0).astype(str)
    expected = JointTable.from_data(frame, states=THREE)
    assert_allclose(JointTable(frame[["C", "A", "B"]].value_counts(), THREE), expected)
    assert_allclose(JointTable(pd.crosstab(frame.B, frame.A), STATES), expected.marginal("A", "B"))
    tables = {
        "A": frame.A.value_counts(normalize=True),
        "B": [0.5, 0.5],
        "C": pd.crosstab([frame.B, frame.A], frame.C, normalize="index"),
    }
    network = BayesianNetwork(THREE, {"C": ["A", "B"]}, tables)
    assert_allclose(network.table("C"), expected.conditional("C", ["A", "B"]))
    assert_allclose(network.table("A"), expected.marginal("A"))


def test_our_own_tables_with_their_axes_in_another_order(joint):
    tables = {
        "A": joint.marginal("A"),
        "B": joint.conditional("B", "A"),
        "C": joint.conditional("C", ["B", "A"]),
    }
    network = BayesianNetwork(THREE, {"B": "A", "C": ["A", "B"]}, tables)
    assert_allclose(network.query(list(THREE)), joint)


def test_labels_that_name_no_state_go_by_position(base):
    assert_allclose(JointTable(pd.Series([1, 2, 7]), {"A": [1, 2, 3]}), [0.1, 0.2, 0.7])
    twin = BayesianNetwork(
        {"X": ["p", "q"], "Y": ["r", "s"]}, {"Y": "X"}, {"X": base.table("A"), "Y": base.table("B")}
    )
    assert_allclose(twin.query("Y"), [0.41, 0.59])


def test_misspelt_or_transposed_labels_are_refused():
    with pytest.raises(ValueError, match="'a2' is not a state of 'A'"):
        JointTable(pd.Series({"a1": 0.7, "a2": 0.3}), {"A": STATES["A"]})
    with pytest.raises(ValueError, match="'b0' is not a state of 'A'"):
        JointTable(pd.DataFrame([[1, 2], [3, 4]], STATES["B"], STATES["A"]), STATES)


def test_soft_evidence_from_a_series_or_a_table(base):
    expected = base.query("A", {"B": {"b0": 0.25, "b1": 0.75}})
    for likelihoods in pd.Series({"b1": 3, "b0": 1}), JointTable([3, 1], {"B": ["b1", "b0"]}):
        assert_allclose(base.query("A", {"B": likelihoods}), expected)
    with pytest.raises(TypeError, match="use query_batch"):
        base.query("A", pd.DataFrame({"B": ["b0"]}))


def test_a_categorical_keeps_its_order_and_unused_states():
    frame = pd.DataFrame({"size": pd.Categorical(["low", "high", "low"], ["low", "mid", "high"])})
    assert JointTable.from_data(frame).to_dict() == {"low": 2 / 3, "mid": 0, "high": 1 / 3}
    assert_allclose(BayesianNetwork.from_data(frame, {}).query("size"), [3 / 6, 1 / 6, 2 / 6])


def test_nested_rows_and_no_parents():
    rows = {"a0": {"b0": [1, 0, 0], "b1": {"y": 1}}, "a1": {"b1": [0, 0, 1], "b0": [0, 1, 0]}}
    tables = {"A": [0.49, 0.49], "B": [0.51, 0.51], "C": rows}
    network = BayesianNetwork(THREE, {"A": None, "C": ["A", "B"]}, tables)
    assert_allclose(network.query("C"), [0.25, 0.5, 0.25])


@pytest.mark.parametrize("dtype", ["category", "str", "string", object])
def test_a_few_rows_are_read_as_many_are(joint, dtype):
    if dtype == "str":
        pytest.importorskip("pandas", "3")  # Earlier, this cast spells a gap as "nan".
    network = joint.chain_rule()
    frame = network.sample(100, 0).drop(columns="A")
    frame = frame.mask(np.random.default_rng(0).random(frame.shape) < 0.3).astype(dtype)
    expected = network.query_batch("A", frame)
    for rows in slice(9), slice(1), slice(1, 2), slice(0):
        assert_allclose(network.query_batch("A", frame[rows]), expected[rows], rtol=1e-14)
    with pytest.raises(ValueError, match="row 1: 'b7' is not a state of 'B'"):
        network.query_batch("A", pd.DataFrame({"B": ["b0", "b7"]}, dtype=dtype))


def test_numbers_that_cannot_be_used_are_refused(base):
    frame = base.sample(10, 0)
    with pytest.raises(ValueError, match="sample_weight must be finite"):
        base.fit(frame, sample_weight=np.full(10, 1e308))
    with pytest.raises(ValueError, match="masked"):
        JointTable(np.ma.masked_equal([[1, 2], [3, 4]], 1), STATES)
    with pytest.raises(ValueError, match="likelihood of 'B'"):
        base.query("A", {"B": {"b0": 10**400}})
