import io

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastprob
from fastprob.networks import BayesianNetwork, _batch


def as_rows(frame):
    return [{k: v for k, v in row.items() if v == v} for row in frame.to_dict("records")]


@pytest.mark.parametrize("by_pattern", [False, True])
def test_rows_match_enumeration(instruction_set, random_pair, by_pattern, monkeypatch):
    if by_pattern:
        monkeypatch.setattr(_batch, "planning_work", lambda structure: -1e12)
        monkeypatch.setattr(_batch, "_ALWAYS_SHARED", -1e12)
    for seed in range(12):
        network, twin, rng = random_pair(seed, 7)
        frame = network.sample(int(rng.integers(1, 40)), seed)
        frame = frame.mask(rng.random(frame.shape) < rng.choice([0, 0.4, 1], 7))
        rows = as_rows(frame)
        assert_allclose(network.query_batch("v3", frame), twin.query_batch("v3", rows), rtol=1e-12)
        joint = [twin.query(["v5", "v0"], row).values for row in rows]
        assert_allclose(network.query_batch(["v5", "v0"], frame), joint, rtol=1e-12)
        expected = [twin.log_probability(row) for row in rows]
        assert_allclose(network.log_probability_batch(frame), expected, atol=1e-12)


def test_results_do_not_depend_on_threads(random_pair):
    network, _, rng = random_pair(2, 10)
    frame = network.sample(20_001, 0).drop(columns="v1")
    frame = frame.mask(rng.random(frame.shape) < 0.3)
    results = []
    for n_threads in 1, 3:
        with fastprob.threads(n_threads):
            fitted = random_pair(2, 10)[0].fit(frame, tol=10, n_init=1)
            results.append([*network.query_batch("v1", frame).ravel(), *fitted.history_])
    assert_array_equal(*results)


def test_gaps_in_a_network_too_dense_for_one_plan():
    """With every root observed in most rows, but none in all."""
    n = 34
    pairs = [(i, j) for i in range(n) for j in range(i)]
    table = [[[0.9, 0.1], [0.6, 0.4]], [[0.5, 0.5], [0.1, 0.9]]]
    network = BayesianNetwork(
        dict.fromkeys([*range(n), *pairs], (0, 1)),
        {pair: list(pair) for pair in pairs},
        dict.fromkeys(range(n), (0.5, 0.5)) | dict.fromkeys(pairs, table),
    )
    rows = [dict.fromkeys(network.states, 1) | {0: None, i: None} for i in range(1, n)]
    assert_allclose(network.query_batch(0, rows), [network.query(0, row).values for row in rows])


@pytest.mark.parametrize("make", [dict, pd.DataFrame, pl.DataFrame, pa.table])
def test_every_kind_of_frame(base, make):
    answer = base.query_batch("A", make({"B": ["b0", None, "", " b1 "] * 10}))
    assert_allclose(answer[:, 0], [27 / 41, 0.3, 0.3, 3 / 59] * 10)
    assert base.query_batch("A", make({"B": []})).shape == (0, 2)


def test_a_frame_without_columns(base):
    assert_allclose(base.query_batch("B", pd.DataFrame(index=range(3))), [[0.41, 0.59]] * 3)


def with_states(states):
    tables = {"A": [0.3, 0.7], "B": [[0.9, 0.1], [0.2, 0.8]]}
    return BayesianNetwork({"A": ["a0", "a1"], "B": states}, {"B": "A"}, tables)


@pytest.mark.parametrize("gap", ["", "a0,\n"])
@pytest.mark.parametrize(
    "states",
    [["TRUE", "FALSE"], ["true", "false"], ["1", "0"], ["01", "2.50"], [1, 0], [True, False]],
)
@pytest.mark.parametrize("options", [{}, {"dtype": str}])
def test_states_as_pandas_reads_them_back(states, gap, options):
    text = f"A, B\n,{states[0]}\n,{states[1]}\n{gap}"
    answer = with_states(states).query_batch("A", pd.read_csv(io.StringIO(text), **options))
    assert_allclose(answer[:2, 0], [27 / 41, 3 / 59])


def test_a_number_that_is_not_clearly_one_state():
    with pytest.raises(ValueError, match="1 is not a state of 'B'"):
        with_states(["1", "01"]).query_batch("A", {"B": [1]})
    with pytest.raises(ValueError, match="15 is not a state of 'B'"):
        with_states(["1_5", "2_5"]).query_batch("A", {"B": [15]})


def test_a_state_that_pandas_reads_as_missing():
    network = with_states(["None", "Mild"])

    def ask(n_rows, **options):
        text = "B\n" + "None\nMild\n" * n_rows
        return network.query_batch("A", pd.read_csv(io.StringIO(text), **options))

    assert_allclose(ask(1, keep_default_na=False)[:, 0], [27 / 41, 3 / 59])
    with pytest.raises(ValueError, match="keep_default_na=False"):
        ask(100)
    with pytest.warns(UserWarning, match="keep_default_na=False"):
        ask(1)
    for gaps in ["Mild", ""], [None, None], pd.Categorical(["Mild", None], ["Mild", "None"]):
        assert_allclose(network.query_batch("A", pd.DataFrame({"B": gaps}))[1], [0.3, 0.7])


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        ({"B": ["b0", "b9"]}, "row 1: 'b9' is not a state of 'B'.*'b0', 'b1'"),
        ({"b": ["b0"]}, "the column 'b' is not a variable.*'A', 'B'"),
        (pd.DataFrame([["b0", "b1"]], columns=["B", "B"]), "two columns for 'B'"),
        ([["b0"]], "unnamed columns"),
    ],
)
def test_bad_frames(base, frame, message):
    with pytest.raises(ValueError, match=message):
        base.query_batch("A", frame)


def test_an_impossible_row_is_named():
    network = BayesianNetwork(dict.fromkeys("TA", (0, 1)), tables={"T": [0.5, 0.5], "A": [1, 0]})
    frame = {"A": [0] * 11 + [1, 0, 1]}
    with pytest.raises(ValueError, match=r"row 11 \(and 1 more\).*zero probability"):
        network.query_batch("T", frame)
    assert network.log_probability_batch(frame).tolist() == [0] * 11 + [-np.inf, 0, -np.inf]
