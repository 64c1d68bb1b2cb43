"""The five classifiers beside scikit-learn's."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import naive_bayes as peer
from sklearn.datasets import load_digits, load_wine
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.utils.estimator_checks import check_estimator

from fastprob import naive_bayes as ours

NAMES = ["GaussianNB", "MultinomialNB", "ComplementNB", "BernoulliNB", "CategoricalNB"]
SPARSE_NAMES = NAMES[1:4]
METHODS = ["predict_proba", "predict_log_proba", "predict_joint_log_proba"]


@pytest.fixture(scope="module")
def digits():
    X, y = load_digits(return_X_y=True)
    return X[:400], y[:400]


def assert_same_model(found, expected, X, rtol=1e-9):
    for name, value in vars(expected).items():
        if name.endswith("_"):
            mine = getattr(found, name)
            for a, b in zip(mine, value, strict=True) if type(value) is list else [(mine, value)]:
                assert (np.shape(a), np.asarray(a).dtype) == (np.shape(b), np.asarray(b).dtype)
                if np.asarray(b).dtype.kind == "f":
                    assert_allclose(a, b, rtol=rtol, atol=1e-13, err_msg=name)
                else:
                    assert_array_equal(a, b, err_msg=name)
    for method in METHODS:
        a, b = getattr(found, method)(X), getattr(expected, method)(X)
        assert a.dtype == b.dtype
        assert_allclose(a, b, rtol=rtol, atol=rtol)
    assert_array_equal(found.predict(X), expected.predict(X))


@pytest.mark.usefixtures("instruction_set")
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        *((name, {}) for name in NAMES),
        ("GaussianNB", {"priors": np.arange(1, 11) / 55, "var_smoothing": 0.01}),
        ("MultinomialNB", {"alpha": np.linspace(0.1, 2, 64), "fit_prior": False}),
        ("ComplementNB", {"norm": True, "alpha": 0.3}),
        ("BernoulliNB", {"binarize": 7, "class_prior": np.arange(1, 11)}),
        ("CategoricalNB", {"min_categories": 18, "alpha": 2}),
    ],
)
def test_same_numbers(digits, name, settings, weighted):
    X, y = digits
    weights = np.random.default_rng(0).random(len(y)) if weighted else None
    models = [getattr(module, name)(**settings).fit(X, y, weights) for module in (ours, peer)]
    assert_same_model(*models, X)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    "form",
    [
        np.asfortranarray,
        np.ndarray.tolist,
        lambda X: X.astype(np.uint8),
        lambda X: X.astype(">f8"),
        lambda X: X.astype(object),
        lambda X: pd.DataFrame(X).add_prefix("pixel"),
        lambda X: pd.DataFrame(X).astype("Int64"),
        pl.DataFrame,
    ],
)
def test_every_dense_form(digits, name, form):
    X, y = digits
    found = getattr(ours, name)().fit(form(X), y)
    expected = getattr(ours, name)().fit(X, y).predict_proba(X)
    assert_allclose(found.predict_proba(form(X)), expected, atol=1e-12)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_long_frames(name, frame):
    rng = np.random.default_rng(0)
    columns = {"a": rng.poisson(2, 20_000), "b": rng.poisson(1, 20_000) * 1.0}
    X, y = frame(columns), rng.choice(["u", "v"], 20_000)
    assert_same_model(getattr(ours, name)().fit(X, y), getattr(peer, name)().fit(X, y), X)


@pytest.mark.parametrize("name", SPARSE_NAMES)
@pytest.mark.parametrize("form", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array])
def test_sparse(digits, name, form):
    X, y = form(np.pad(digits[0], [(0, 0), (0, 300)])), digits[1]
    found, expected = getattr(ours, name)().fit(X, y), getattr(peer, name)().fit(X, y)
    assert_same_model(found, expected, X)
    assert_same_model(found, expected, X.tocsr()[:1])


@pytest.mark.parametrize(
    "form",
    [
        lambda y: y * 10 - 5,
        lambda y: y * 1.0,
        lambda y: y > 0,
        lambda y: y.astype(np.uint8),
        lambda y: np.array(["b", "a", "long"])[y],
        lambda y: np.array(["b", "a", "long"])[y].tolist(),
        lambda y: pd.Series(np.array(["b", "a", "long"])[y]),
        lambda y: pd.Series(np.array(["b", "a", "long"])[y], dtype="category"),
        lambda y: pl.Series(np.array(["b", "a", "long"])[y]),
    ],
)
def test_every_form_of_y(form):
    X, y = load_wine(return_X_y=True)
    assert_same_model(ours.GaussianNB().fit(X, form(y)), peer.GaussianNB().fit(X, form(y)), X)


def test_float32_stays_float32():
    pytest.importorskip("sklearn", "1.8", "older versions widen to float64")
    X, y = load_wine(return_X_y=True)
    X = X.astype(np.float32)
    assert_same_model(ours.GaussianNB().fit(X, y), peer.GaussianNB().fit(X, y), X, rtol=1e-4)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("size", [1, 37])
def test_batches_of_any_size_give_the_same_model(digits, name, size):
    X, y, weights = digits[0][:100], digits[1][:100], np.arange(100) % 3
    model = getattr(ours, name)()
    for start in range(0, len(y), size):
        batch = slice(start, start + size)
        model.partial_fit(X[batch], y[batch], range(10), weights[batch])
        model = pickle.loads(pickle.dumps(model))
    assert_same_model(model, getattr(ours, name)().fit(X, y, weights), X)


@pytest.mark.parametrize(
    ("name", "n_errors"), [("MultinomialNB", 23), ("BernoulliNB", 37), ("ComplementNB", 32)]
)
def test_sms_spam(data_folder, name, n_errors):
    messages = pd.read_csv(data_folder / "text" / "sms_spam.csv.gz")
    train, test = messages[:4000], messages[4000:]
    words = CountVectorizer().fit(train.text)
    model = getattr(ours, name)().fit(words.transform(train.text), train.label)
    assert (model.predict(words.transform(test.text)) != test.label).sum() == n_errors


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.filterwarnings("ignore:X has fractional values")
@pytest.mark.parametrize("name", [*NAMES, "NaiveBayes"])
def test_estimator_protocol(name):
    results = check_estimator(getattr(ours, name)(), on_fail=None)
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []
