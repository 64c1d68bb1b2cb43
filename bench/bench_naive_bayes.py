"""Naive Bayes beside scikit-learn's: fitting, predicting, and predicting one row."""

from functools import cache

import numpy as np
import pytest
from scipy import sparse
from sklearn import naive_bayes as peer

from fastprob import naive_bayes as ours

MODULES = {"fastprob": ours, "scikit-learn": peer}
every_contender = pytest.mark.parametrize("contender", MODULES)


@cache
def measurements():
    rng = np.random.default_rng(0)
    y = rng.integers(10, size=500_000)
    return rng.normal(size=(500_000, 32)) + rng.normal(size=(10, 32))[y], y


@cache
def words():
    """Forty distinct words a row, evenly spread: the hardest case for the caches."""
    rng = np.random.default_rng(0)
    columns = (np.arange(40) * 1250 + rng.integers(1250, size=(200_000, 40))).astype(np.int32)
    offsets = np.arange(0, columns.size + 1, 40, dtype=np.int32)
    counts = 1.0 + rng.poisson(0.5, columns.size)
    X = sparse.csr_array((counts, columns.ravel(), offsets), shape=(200_000, 50_000))
    return X, rng.integers(20, size=200_000)


@cache
def answers():
    rng = np.random.default_rng(0)
    return rng.integers(6, size=(200_000, 20)), rng.integers(5, size=200_000)


WORDS = "CSR 200k x 50k, 8M entries, 20 classes"
# The data, its description, and the targets for fitting and predicting.
JOBS = {
    "GaussianNB": (measurements, "500k x 32, 10 classes", 15, 25),
    "MultinomialNB": (words, WORDS, 5, 4),
    "ComplementNB": (words, WORDS, 2, 2),
    "BernoulliNB": (words, WORDS, 2, 2),
    "CategoricalNB": (answers, "200k x 20, 5 classes", 20, 15),
}


@every_contender
@pytest.mark.parametrize("name", JOBS)
def test_fit(race, name, contender):
    data, shape, target, _ = JOBS[name]
    model = getattr(MODULES[contender], name)()
    race(f"{name} fit, {shape}", contender, lambda: model.fit(*data()), target)


@every_contender
def test_fit_with_text_labels(race, contender):
    X, y = measurements()
    labels = np.array([f"class {k}" for k in range(10)])[y]
    model = MODULES[contender].GaussianNB()
    race("GaussianNB fit, 500k x 32, text labels", contender, lambda: model.fit(X, labels))


@every_contender
@pytest.mark.parametrize("name", JOBS)
def test_predict_proba(race, name, contender):
    data, shape, _, target = JOBS[name]
    X, y = data()
    model = getattr(MODULES[contender], name)().fit(X, y)
    race(f"{name} predict_proba, {shape}", contender, lambda: model.predict_proba(X), target)


@every_contender
@pytest.mark.parametrize("name", ["GaussianNB", "MultinomialNB", "BernoulliNB", "CategoricalNB"])
def test_one_row(race, name, contender):
    X, y = (part[:2000] for part in measurements())
    X = X if name == "GaussianNB" else abs(X).astype(int)
    model, row = getattr(MODULES[contender], name)().fit(X, y), X[:1]
    job = f"{name} predict_proba, one row of 32 features"
    race(job, contender, lambda: model.predict_proba(row), 15)


@every_contender
@pytest.mark.parametrize("name", ["MultinomialNB", "BernoulliNB"])
def test_one_sparse_row(race, name, contender):
    X, y = (part[:20_000] for part in words())
    model, row = getattr(MODULES[contender], name)().fit(X, y), X[:1]
    job = f"{name} predict_proba, one sparse row of 50k features"
    race(job, contender, lambda: model.predict_proba(row))
