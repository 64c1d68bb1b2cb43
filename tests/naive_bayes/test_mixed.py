import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone

from fastprob.naive_bayes import BernoulliNB, MultinomialNB, NaiveBayes
from fastprob.reference import naive_bayes as reference

FAMILIES = {
    "height": "gaussian",
    "heads": "multinomial",
    "colour": "categorical",
    "visits": "poisson",
    "smokes": "bernoulli",
    "tails": "multinomial",
    "born": "gaussian",
}
DECLARED = {"visits": "poisson", ("heads", "tails"): "multinomial"}


def people(n_rows=300):
    """A float matrix with gaps, the same as a frame of natural types, and the classes."""
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=n_rows)
    X = np.column_stack(
        [
            rng.normal(y, 1 + y),
            rng.poisson(2 + y),
            rng.binomial(3, 0.2 + 0.3 * y),
            rng.poisson(1 + y),
            rng.random(n_rows) < 0.2 + 0.2 * y,
            rng.poisson(3, n_rows),
            1e4 + rng.normal(y),
        ]
    )
    X[(rng.random(X.shape) < 0.15) & [family != "multinomial" for family in FAMILIES.values()]] = (
        np.nan
    )
    frame = pd.DataFrame(X, columns=list(FAMILIES)).astype({"smokes": "boolean", "visits": "Int64"})
    frame["colour"] = frame["colour"].map({0: "red", 1: "green", 2: "blue", 3: "grey"})
    return X, frame, y


@pytest.mark.usefixtures("instruction_set")
@pytest.mark.parametrize("form", [lambda frame: frame, pl.from_pandas, lambda f: f.to_dict("list")])
def test_against_the_reference(form):
    X, frame, y = people()
    weights = np.random.default_rng(1).random(len(y))
    model = NaiveBayes(DECLARED, alpha=0.5).fit(form(frame), y, weights)
    expected = reference.NaiveBayes(list(FAMILIES.values()), alpha=0.5).fit(X, y, weights)
    assert model.families_ == FAMILIES
    joint = expected.predict_joint_log_proba(X)
    assert_allclose(model.predict_joint_log_proba(form(frame)), joint, rtol=1e-10)
    assert_allclose(model.predict_proba(form(frame)), expected.predict_proba(X), atol=1e-10)
    parts = model.explain(form(frame))
    assert parts.feature_names == list(FAMILIES)
    assert_allclose(parts.log_prior + parts.contributions.sum(axis=2), joint, rtol=1e-10)
    assert_array_equal(
        parts.contributions[:, 0] == 0, np.isnan(X) | (parts.contributions[:, 1] == 0)
    )


@given(st.integers(-100, 100), st.integers(-100, 100), st.floats(-1e4, 1e4))
def test_units_do_not_matter(first_power, second_power, shift):
    _, frame, y = people(60)
    rescaled = frame.assign(
        height=(frame.height + shift) * 10.0**first_power, born=frame.born * -(10.0**second_power)
    )
    expected = NaiveBayes().fit(frame, y).predict_proba(frame)
    assert_allclose(NaiveBayes().fit(rescaled, y).predict_proba(rescaled), expected, atol=1e-9)


@pytest.mark.parametrize("size", [1, 25])
@pytest.mark.parametrize("form", [lambda frame: frame, lambda frame: frame.to_dict("records")])
def test_batches_may_bring_new_categories_and_first_values(size, form):
    _, frame, y = people(60)
    frame.loc[:29, ["colour", "smokes"]] = None
    model = NaiveBayes(DECLARED)
    for start in range(0, 60, size):
        batch = frame[start : start + size]
        model.partial_fit(form(batch.iloc[:, :: -1 if start else 1]), y[start:][:size], [0, 1, 2])
        model = pickle.loads(pickle.dumps(model))
    expected = NaiveBayes(DECLARED).fit(frame, y)
    assert model.families_ == expected.families_
    assert_allclose(model.predict_joint_log_proba(frame), expected.predict_joint_log_proba(frame))


def test_an_integer_weight_is_a_repeated_row():
    _, frame, y = people(80)
    weights = np.arange(80) % 3
    repeated = np.repeat(np.arange(80), weights)
    expected = NaiveBayes(DECLARED).fit(frame.iloc[repeated], y[repeated]).predict_proba(frame)
    assert_allclose(NaiveBayes(DECLARED).fit(frame, y, weights).predict_proba(frame), expected)


def test_columns_are_matched_by_name():
    _, frame, y = people()
    model = NaiveBayes(DECLARED).fit(frame, y)
    assert_array_equal(model.predict_proba(frame.iloc[:, ::-1]), model.predict_proba(frame))
    with pytest.raises(ValueError, match="missing: 'born'"):
        model.predict(frame.drop(columns="born"))


def test_unseen_category():
    _, frame, y = people()
    model = NaiveBayes().fit(frame, y)
    with pytest.raises(ValueError, match=r"colour.*mauve|mauve.*colour"):
        model.predict(frame.assign(colour="mauve"))
    found = model.set_params(unknown="ignore").predict_proba(frame.assign(colour="mauve"))
    assert_array_equal(found, model.predict_proba(frame.assign(colour=None)))


@pytest.mark.parametrize("family", ["gaussian", "poisson", "bernoulli", "categorical"])
@pytest.mark.parametrize("alpha", [0, 1])
def test_a_column_of_nothing_but_gaps_says_nothing(family, alpha):
    X, y = [[0.0, None], [1, None], [1, None], [3, None]], [0, 0, 1, 1]
    expected = NaiveBayes().fit(np.array(X)[:, :1], y).predict_proba([[0.5]])
    model = NaiveBayes({1: family}, alpha=alpha, unknown="ignore").fit(X, y)
    assert_allclose(model.predict_proba([[0.5, 1]]), expected)


@pytest.mark.parametrize(
    ("family", "twin"), [("multinomial", MultinomialNB()), ("bernoulli", BernoulliNB())]
)
def test_one_family_on_sparse_data_is_the_classifier_of_that_name(family, twin):
    rng = np.random.default_rng(0)
    X, y = sparse.csr_array(rng.random((50, 30)) < 0.2), rng.integers(3, size=50)
    expected = clone(twin).fit(X, y).predict_proba(X)
    assert_allclose(NaiveBayes(family).fit(X, y).predict_proba(X), expected)


def test_bad_cells_are_named_by_their_column():
    _, frame, y = people()
    with pytest.raises(ValueError, match=r"NaN.*column 'tails'"):
        NaiveBayes(DECLARED).fit(frame.assign(tails=np.nan), y)
    with pytest.raises(ValueError, match=r"takes 0 and 1.*column 'heads'"):
        NaiveBayes({"heads": "bernoulli"}).fit(frame, y)


def test_classes_that_look_alike_are_named():
    with pytest.warns(UserWarning, match="'y' has both 'cat' and 'cat '"):
        NaiveBayes().fit([[1.0], [2.0]], ["cat", "cat "])
