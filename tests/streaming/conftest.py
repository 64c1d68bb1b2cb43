from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from fastprob import mixture, naive_bayes
from fastprob._engine import rows, spread
from fastprob._sources import stream

N_ROWS = 1500
EDGES = [0, 0, 1, 130, 130, 700, 1003, N_ROWS, N_ROWS]  # uneven, with empty chunks
STEPS = {"tol": 0, "max_iter": 4, "n_init": 1, "random_state": 0}


def draw_tables(n_rows, seed=0):
    """Tables of each kind from three classes, sorted by class."""
    rng = np.random.default_rng(seed)
    y = np.sort(rng.choice(3, n_rows, p=[0.5, 0.3, 0.2]))
    real = rng.normal(size=(n_rows, 3)) * (1 + y[:, None] / 3) + 3.0 * np.eye(3)[y] + 1e4
    counts = rng.poisson(np.array([[1, 4, 9, 2], [8, 1, 3, 2], [3, 9, 1, 6]])[y])
    binary = 1 * (rng.random((n_rows, 8)) < np.where(np.arange(8) % 3 == y[:, None], 0.85, 0.2))
    codes = np.where(rng.random((n_rows, 5)) < 0.7, y[:, None], rng.integers(0, 2, (n_rows, 5)))
    frame = pd.DataFrame(
        {
            "size": np.where(rng.random(n_rows) < 0.1, np.nan, real[:, 0] - 1e4),
            "colour": np.array(["red", "green", "blue"])[codes[:, 0]],
            "visits": counts[:, 0],
            "flag": binary[:, 0] > 0,
            "hits": counts[:, 1],
            "misses": counts[:, 2],
        }
    )
    gaps = np.where(rng.random(real.shape) < 0.1, np.nan, real)
    tables = {"real": real, "gaps": gaps, "counts": counts, "binary": binary, "codes": codes}
    return SimpleNamespace(y=y, frame=frame, **tables)


FAMILIES = {"visits": "poisson", ("hits", "misses"): "multinomial"}
MIXTURES = {
    "full": (mixture.GaussianMixture, {}, "gaps"),
    "tied": (mixture.GaussianMixture, {"covariance_type": "tied"}, "real"),
    "diag": (mixture.GaussianMixture, {"covariance_type": "diag"}, "gaps"),
    "spherical": (mixture.GaussianMixture, {"covariance_type": "spherical"}, "real"),
    "bayesian full": (mixture.BayesianGaussianMixture, {}, "real"),
    "bayesian diag": (mixture.BayesianGaussianMixture, {"covariance_type": "diag"}, "gaps"),
    "multinomial": (mixture.MultinomialMixture, {}, "counts"),
    "poisson": (mixture.PoissonMixture, {}, "counts"),
    "bernoulli": (mixture.BernoulliMixture, {}, "binary"),
    "categorical": (mixture.CategoricalMixture, {}, "codes"),
    "mixed": (mixture.Mixture, {"families": FAMILIES}, "frame"),
    "bayesian mixed": (mixture.BayesianMixture, {"families": FAMILIES}, "frame"),
}
CLASSIFIERS = {
    "gaussian": (naive_bayes.GaussianNB, {"priors": [0.2, 0.3, 0.5]}, "gaps"),
    "multinomial": (naive_bayes.MultinomialNB, {"class_prior": [0.2, 0.3, 0.5]}, "counts"),
    "complement": (naive_bayes.ComplementNB, {}, "counts"),
    "bernoulli": (naive_bayes.BernoulliNB, {}, "binary"),
    "categorical": (naive_bayes.CategoricalNB, {}, "codes"),
    "mixed": (naive_bayes.NaiveBayes, {"families": FAMILIES}, "frame"),
}


@pytest.fixture(scope="session")
def draw():
    return draw_tables


@pytest.fixture(scope="session")
def tables():
    return draw_tables(N_ROWS)


def case(entry, tables, **defaults):
    cls, settings, table = entry
    return SimpleNamespace(
        make=lambda **changes: cls(**defaults | settings | changes),
        X=getattr(tables, table),
        table=table,
    )


@pytest.fixture(params=MIXTURES)
def any_mixture(request, tables):
    """`make` gives the model, set to take four plain steps from one start."""
    return case(MIXTURES[request.param], tables, n_components=3, **STEPS)


@pytest.fixture(params=CLASSIFIERS)
def any_classifier(request, tables):
    return case(CLASSIFIERS[request.param], tables)


@pytest.fixture
def chunked():
    def cut(values, edges=EDGES):
        return [getattr(values, "iloc", values)[start:stop] for start, stop in pairwise(edges)]

    return cut


@pytest.fixture
def as_if_large(monkeypatch):
    """Small data is otherwise joined into one table, which would hide the merging of chunks."""
    monkeypatch.setattr(stream, "SMALL_CELLS", 0)
    monkeypatch.setattr(stream, "MOST_ROWS", 400)
    monkeypatch.setattr(spread, "MOST_HELD_CELLS", 1)
    monkeypatch.setattr(rows, "FEWEST_ROWS_TO_COLLAPSE", np.inf)  # It changes the random starts.


def compare(ours, theirs, name):
    if isinstance(theirs, dict):
        assert ours.keys() == theirs.keys(), name
        for key in theirs:
            compare(ours[key], theirs[key], f"{name}[{key}]")
    elif isinstance(theirs, list | tuple):
        for mine, other in zip(ours, theirs, strict=True):
            compare(mine, other, name)
    elif np.asarray(theirs).dtype.kind == "f":
        assert np.asarray(ours).dtype == np.asarray(theirs).dtype, name
        np.testing.assert_allclose(ours, theirs, rtol=1e-9, atol=1e-9, err_msg=name)
    else:
        np.testing.assert_array_equal(ours, theirs, err_msg=name)


@pytest.fixture
def assert_same_fit():
    def public(model):
        return {name: value for name, value in vars(model).items() if name.endswith("_")}

    return lambda ours, theirs: compare(public(ours), public(theirs), "fit")
