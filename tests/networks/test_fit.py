import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning

from fastprob.networks import BayesianNetwork
from fastprob.reference import networks as reference

COUNTED = {"A": ["a0"] * 3 + ["a1"], "B": ["b0", "b0", "b1", "b1"]}


def tables_of(network):
    return {name: network.table(name).values for name in network.states}


def test_counts_and_the_prior(base):
    assert base.fit(COUNTED) is base
    assert_allclose(base.table("B"), [[3 / 5, 2 / 5], [1 / 3, 2 / 3]])
    assert base.log_likelihood_ == pytest.approx(base.log_probability_batch(COUNTED).sum())
    base.fit(COUNTED, alpha={"A": [5, 1]})
    assert_allclose(base.query("A"), [0.8, 0.2])
    base.fit(COUNTED, alpha=0)
    assert_allclose(base.table("B"), [[2 / 3, 1 / 3], [0, 1]])
    with pytest.raises(ValueError, match="impossible"):
        base.query("A", {"A": "a1", "B": "b0"})


def test_an_unseen_condition_gets_a_uniform_row(base):
    assert_array_equal(
        base.fit({"A": ["a0"], "B": ["b1"]}, alpha=0).table("B"), [[0, 1], [0.5] * 2]
    )


def test_rows_with_gaps_count(base):
    """A monotone pattern has a closed form: A from all rows, and B | A from the complete ones."""
    base.fit({"A": COUNTED["A"] + ["a1"] * 4, "B": COUNTED["B"] + [None] * 4}, alpha=0)
    assert_allclose(base.query("A"), [3 / 8, 5 / 8])
    assert_allclose(base.table("B"), [[2 / 3, 1 / 3], [0, 1]], atol=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_the_fit_is_a_fixed_point_of_enumerated_em(instruction_set, random_pair, seed):
    network, _, rng = random_pair(seed, 5)
    frame = network.sample(60, seed).drop(columns="v0")
    frame = frame.mask(rng.random(frame.shape) < 0.3)
    network.fit(frame, alpha=0.5, n_init=2)
    twin = reference.BayesianNetwork(network.states, network.parents, tables_of(network))
    rows = [{k: v for k, v in row.items() if v == v} for row in frame.to_dict("records")]
    for name, table in twin.em_step(rows, 0.5).items():
        assert_allclose(network.table(name), table, atol=1e-4)
    assert network.log_likelihood_ == pytest.approx(sum(map(twin.log_probability, rows)))
    assert np.diff(network.history_).min() > -1e-9
    assert network.converged_


def test_a_weight_is_a_repeated_row(base):
    frame = pd.DataFrame({"A": ["a0", None, "a1", "a1"], "B": ["b0", "b1", "b1", "b0"]})
    weighted = tables_of(base.fit(frame, sample_weight=[2, 3, 1, 0]))
    repeated = tables_of(base.fit(frame.loc[[0, 0, 1, 1, 1, 2]]))
    assert_allclose(weighted["B"], repeated["B"], atol=1e-6)


@pytest.mark.parametrize(
    ("name", "n_classes", "log_likelihood"),
    [("carcinoma", 2, -317.2568), ("carcinoma", 3, -293.705), ("election", 2, -22127.91)],
)
def test_published_latent_classes(data_folder, name, n_classes, log_likelihood):
    """As in poLCA's manual (Linzer and Lewis). `election` keeps its rows with gaps."""
    frame = pd.read_csv(data_folder / "mixtures" / f"{name}.csv")
    network = BayesianNetwork.from_data(
        frame, dict.fromkeys(frame, "class"), states={"class": range(n_classes)}, alpha=0
    )
    assert network.log_likelihood_ == pytest.approx(log_likelihood, abs=0.01)


def test_given_tables_fix_the_meaning_of_hidden_states(star):
    frame = star([(0.9, 0.2)] * 4)[0].sample(5000, 0).drop(columns="C")
    for guess, expected in ((0.6, 0.4), [0.9, 0.2]), ((0.4, 0.6), [0.2, 0.9]):
        fitted = star([guess] * 4)[0].fit(frame)
        assert_allclose(fitted.table("x0").values[:, 0], expected, atol=0.03)
    symmetric = star([(0.5, 0.5)] * 4)[0].fit(frame)
    assert_allclose(sorted(symmetric.table("x0").values[:, 0]), [0.2, 0.9], atol=0.03)


def test_a_table_that_the_data_say_nothing_of_is_kept(base):
    base.fit({"A": ["a0", "a0"]})
    assert_array_equal(base.table("B"), [[0.9, 0.1], [0.2, 0.8]])
    with pytest.raises(ValueError, match="says nothing of 'B'"):
        BayesianNetwork(base.states, base.parents).fit({"A": ["a0"]})


def test_other_columns_are_ignored_if_no_variable_lacks_one(base):
    assert_allclose(base.fit({"id": range(4), **COUNTED}).query("A"), [2 / 3, 1 / 3])


def test_running_out_of_passes_warns(base):
    with pytest.warns(ConvergenceWarning):
        base.fit({"A": ["a0", None, "a1"], "B": ["b0", "b1", None]}, max_iter=2)
    assert (base.n_iter_, base.converged_) == (2, False)


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        ({"A": ["a0"], "Bee": ["b0"]}, {}, "'Bee' is not a variable"),
        ({"A": [], "B": []}, {}, "no rows"),
        ({"A": [None]}, {}, "no observed cell"),
        (COUNTED, {"alpha": -1}, "alpha"),
        (COUNTED, {"alpha": {"B": [1, 2, 3]}}, "alpha for 'B'"),
        (COUNTED, {"sample_weight": [1, 1, -1, 1]}, "row 2"),
        (COUNTED, {"sample_weight": [1]}, "1 entries for 4 rows"),
        (COUNTED, {"n_init": 0}, "n_init"),
        (COUNTED, {"tol": "tight"}, "tol"),
    ],
)
def test_a_failed_fit_leaves_the_network_whole(base, frame, options, message):
    with pytest.raises(ValueError, match=message):
        base.fit(frame, **options)
    assert_allclose(base.query("B"), [0.41, 0.59])
