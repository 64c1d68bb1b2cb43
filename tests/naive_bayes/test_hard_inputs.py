"""Inputs on which a plain implementation is silently wrong, and inputs to refuse."""

from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit
from sklearn.base import clone
from sklearn.exceptions import DataConversionWarning

import fastprob
from fastprob.naive_bayes import (
    BernoulliNB,
    CategoricalNB,
    ComplementNB,
    GaussianNB,
    MultinomialNB,
    NaiveBayes,
)

MODELS = [GaussianNB(), MultinomialNB(), ComplementNB(), BernoulliNB(), CategoricalNB()]
MODELS += [NaiveBayes()]
every_model = pytest.mark.parametrize("model", MODELS, ids=repr)
X4, Y4 = np.array([[0.0, 0], [1, 0], [1, 1], [2, 1]]), [0, 0, 1, 1]


@pytest.mark.parametrize("model", [GaussianNB(), GaussianNB(var_smoothing=0), NaiveBayes()])
@pytest.mark.parametrize("constant", [0, 0.1, 1e9 / 7])
@pytest.mark.parametrize(("dtype", "far"), [(float, 1e4), (float, 1e100), (np.float32, 1)])
def test_a_column_on_which_classes_agree_cannot_swamp_the_rest(model, constant, dtype, far):
    X = np.array([[-1, constant], [1, constant], [1, constant], [3, constant]], dtype)
    found = model.fit(X, Y4, [0.1, 0.1, 0.1, 0.1]).predict_proba(np.array([[0, far]], dtype))
    assert_allclose(found, [[expit(2), expit(-2)]], rtol=1e-7)


def test_a_huge_count_on_which_classes_agree():
    X = [[1, 3, 4], [3, 1, 4]]
    assert_allclose(MultinomialNB().fit(X, [0, 1]).predict_proba([[1, 0, 1e20]]), [[1 / 3, 2 / 3]])
    model = NaiveBayes("poisson", alpha=0).fit([[1, 3, 1e17], [3, 1, 1e17]], [0, 1])
    assert_allclose(model.predict_proba([[1, 0, 1e20]]), [[0.25, 0.75]])


@pytest.mark.parametrize("model", [GaussianNB(), NaiveBayes()])
@pytest.mark.parametrize("constant", [0, 0.1, 1e15])
def test_a_constant_column_leaves_the_prior(model, constant):
    model.fit(np.full((4, 1), constant), [0, 1, 1, 1])
    assert_allclose(model.predict_proba([[constant], [5]]), [[0.25, 0.75]] * 2)


def test_variance_of_many_float32_rows():
    X = np.tile(np.float32([[1000.1], [1000.3]]), (200_000, 1))
    assert_allclose(GaussianNB().fit(X, np.zeros(400_000)).var_, 0.0100012, rtol=1e-5)


def test_variances_of_timestamps_whatever_row_is_taken_as_the_centre():
    noise = np.random.default_rng(0).normal(size=(5000, 1)).round(3)
    X, y = 1.7e9 + noise, np.zeros(5000)
    X[::5], y[1], X[1] = np.nan, 1, 0
    model = GaussianNB(var_smoothing=0).fit(X, y)
    assert_allclose(model.var_[0], np.nanvar(X[y == 0] - 1.7e9), rtol=1e-12)


@pytest.mark.parametrize("odd_one", [-1, 2, 9])
def test_a_rare_class_among_many_plain_labels(odd_one):
    y = np.arange(10_000) // 5000
    y[4097] = odd_one
    model = MultinomialNB().fit(np.ones((10_000, 1)), y)
    assert_array_equal([model.classes_, model.class_count_], np.unique(y, return_counts=True))


def test_float32_variances_that_float32_cannot_hold():
    X = np.float32([[-1], [1], [1], [3]]) * np.float32(1e-30)
    assert_allclose(GaussianNB().fit(X, Y4).predict_proba(X[:1] * 0)[0, 0], expit(2), rtol=1e-6)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_no_smoothing(form):
    X = form([[2, 0, 1], [0, 3, 1]])
    for model in (MultinomialNB(alpha=0), ComplementNB(alpha=0), BernoulliNB(alpha=0)):
        assert_array_equal(model.fit(X, [0, 1]).predict_proba(form([[0, 1, 1]])), [[0, 1]])
        with pytest.raises(ValueError, match=r"row 1 of X is impossible.*every class"):
            model.predict(form([[0, 1, 1], [1, 1, 1]]))
    assert ComplementNB(alpha=0, norm=True).fit(X, [0, 1]).predict(form([[0, 1, 1]])) == 1


def test_unseen_category():
    with pytest.raises(IndexError, match="has 3 in row 0, column 0") as caught:
        CategoricalNB().fit(X4, Y4).predict([[3, 1]])
    assert isinstance(caught.value, ValueError)
    found = CategoricalNB(unknown="ignore").fit(X4, Y4).predict_proba([[3, 1], [None, 1]])
    assert_allclose(found, [[0.25, 0.75]] * 2)


def test_fractional_categories():
    with pytest.warns(DataConversionWarning, match="truncates"):
        model = CategoricalNB().fit(X4 + 0.9, Y4)
    with pytest.warns(DataConversionWarning, match="truncates"):
        assert_array_equal(model.predict_proba([[1.9, 0]]), model.predict_proba([[1, 0]]))
    assert 1.9 in NaiveBayes("categorical").fit(X4 + 0.9, Y4).categories_[0]


@pytest.mark.parametrize("model", [GaussianNB(var_smoothing=0), BernoulliNB(), CategoricalNB()])
@pytest.mark.parametrize("gap", [np.nan, None, pd.NA])
def test_gaps_are_summed_out(model, gap):
    rng = np.random.default_rng(0)
    X, y = rng.integers(3, size=(200, 2)), np.arange(200) % 2
    holed = X.astype(object)
    holed[:50, 0] = gap
    model = clone(model).fit(holed, y)
    first, second = clone(model).fit(X[50:, :1], y[50:]), clone(model).fit(X[:, 1:], y)
    assert_allclose(model.predict_proba([[2, gap]]), first.predict_proba([[2]]))
    assert_allclose(model.predict_proba([[gap, 2]]), second.predict_proba([[2]]))
    assert_allclose(model.predict_proba([[gap, gap]]), 0.5)


def test_a_class_that_never_showed_a_column_takes_the_pooled_estimate():
    model = GaussianNB().fit([[1], [3], [np.nan]], [0, 0, 1])
    assert_allclose(model.predict_proba([[0], [2.5]]), [[2 / 3, 1 / 3]] * 2)


def test_a_sparse_cell_stored_twice_is_one_cell():
    twice = sparse.csr_array(([1.0, 1, 1], [0, 0, 1], [0, 2, 3]), shape=(2, 2))
    assert_array_equal(BernoulliNB().fit(twice, [0, 1]).feature_count_, np.eye(2))
    assert twice.nnz == 3


@pytest.mark.parametrize(
    ("model", "X", "y", "message"),
    [
        (GaussianNB(priors=[-1, 2]), X4, Y4, r"priors\[0\] is -1"),
        (MultinomialNB(class_prior=[-1, 2]), X4, Y4, r"class_prior\[0\] is -1"),
        (MultinomialNB(alpha=-1), X4, Y4, "alpha must be"),
        (MultinomialNB(), -X4, Y4, "Negative values.*row 1, column 0"),
        (ComplementNB(), [[1, np.nan]], [0], "NaN.*row 0, column 1"),
        (CategoricalNB(), -X4, Y4, "Negative values.*row 1, column 0"),
        (CategoricalNB(), X4 * 1e9, Y4, "column 0 would need"),
        (BernoulliNB(binarize=None), X4, Y4, "from 0 to 1.*row 3, column 0"),
        (GaussianNB(), [[0], [np.inf]], [0, 1], "infinity.*row 1, column 0"),
        (GaussianNB(), X4 * 1e200, Y4, "column 0 of X is too large"),
        (NaiveBayes(), X4 * 1e200, Y4, "column 0 of X is too large"),
        (GaussianNB(), X4 * 1e-170, Y4, "column 0 of X is too small"),
        (NaiveBayes(), X4 * [1, 1e-170], Y4, "column 1 of X is too small"),
        (GaussianNB(), pl.DataFrame({"n": [1], "day": [date(2020, 1, 1)]}), [0], "'day' must hold"),
        (GaussianNB(), X4, ["a", None, "b", "b"], "row 1 has no class"),
        (GaussianNB(), X4, [0, 0.5, 1, 1], "continuous"),
        (GaussianNB(), X4, [0, 1], "4 and 2"),
        (GaussianNB(), [["a"], ["b"]], [0, 1], "could not convert 'a'"),
    ],
)
def test_refusals(model, X, y, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, y)
    assert not hasattr(model, "classes_")


@every_model
def test_a_failed_batch_leaves_the_model_whole(model):
    model = clone(model).fit(X4, Y4)
    for X, y in [([[1, np.inf]], [0]), ([[1, 1]], [7])]:
        with pytest.raises(ValueError, match=r"infinity|label 7"):
            model.partial_fit(X, y)
    expected = clone(model).fit(np.r_[X4, X4], Y4 * 2).predict_proba(X4)
    assert_allclose(model.partial_fit(X4, Y4).predict_proba(X4), expected)


@pytest.mark.parametrize("model", MODELS[:-1], ids=repr)
@pytest.mark.parametrize("names", [["a", "b"], [0, 1]])
def test_columns_in_another_order_are_refused(model, names):
    frame = pd.DataFrame(X4, columns=names)
    with pytest.raises(ValueError, match="same order"):
        clone(model).fit(frame, Y4).predict(frame[names[::-1]])


def test_overwritten_attributes_are_honoured_or_refused():
    model = GaussianNB().fit(X4, Y4)
    model.theta_[1], model.var_[1], model.class_prior_ = model.theta_[0], model.var_[0], [0.1, 0.9]
    assert_allclose(model.predict_proba(X4), [[0.1, 0.9]] * 4)
    model.var_ = np.ones((2, 1))
    with pytest.raises(ValueError, match="shape"):
        model.predict(X4)
    model = MultinomialNB().fit(X4, Y4)
    model.feature_log_prob_ = model.feature_log_prob_[:1]
    with pytest.raises(ValueError, match="disagree"):
        model.predict(X4)


@every_model
def test_threads_change_no_bit(model):
    rng = np.random.default_rng(0)
    X, y, weights = rng.poisson(2, (40_000, 12)), rng.integers(3, size=40_000), rng.random(40_000)
    results = []
    for n in (1, 3):
        with fastprob.threads(n):
            results.append(clone(model).fit(X, y, weights).predict_proba(X))
    assert_array_equal(*results)


@every_model
def test_explanations_add_up(model):
    model = clone(model).fit(X4, Y4)
    parts = model.explain(X4)
    joint = parts.log_prior + parts.contributions.sum(axis=2)
    assert_allclose(joint, model.predict_joint_log_proba(X4))
    assert_allclose(joint - parts.log_evidence[:, None], parts.log_posterior, atol=1e-7)
    assert_allclose(sum(parts.log_odds(0, 1, 0).values()), joint[0, 1] - joint[0, 0])


def test_too_large_an_explanation_is_refused():
    X = sparse.eye_array(10_000, format="csr")
    with pytest.raises(ValueError, match="fewer rows"):
        MultinomialNB().fit(X, np.arange(10_000) % 2).explain(X)
