import os
import signal

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal

from fastprob import vi
from fastprob._engine.em import Climb
from fastprob._sources import open_source
from fastprob._threads import thread_count
from fastprob.mixture import GaussianMixture, Mixture
from fastprob.naive_bayes import GaussianNB, NaiveBayes

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
STEPS = {"tol": 0, "max_iter": 4, "n_init": 1, "random_state": 0}
SIZES = (0, 1, 129, 0, 70, 100, 200, 200, 303, 97, 400, 0)  # more than one merge takes


@pytest.fixture(scope="module")
def client():
    settings = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **settings) as cluster,
        Client(cluster) as client,
    ):
        yield client


def in_blocks(values, sizes=SIZES):
    if isinstance(values, np.ndarray):
        return da.from_array(values, chunks=(sizes, *[2] * (values.ndim - 1)))
    ends = np.cumsum(sizes)
    spans = [slice(end - size, end) for end, size in zip(ends, sizes, strict=True)]
    return dd.from_map(lambda rows: values.iloc[rows], spans, meta=values.iloc[:0])


def test_mixtures(client, any_mixture, as_if_large, assert_same_fit):
    X = any_mixture.X
    model = any_mixture.make().fit(in_blocks(X, (0, 1, 700, 799)))
    assert_same_fit(model, any_mixture.make().fit(X))


def test_classifiers(client, any_classifier, tables, assert_same_fit):
    X, y, weights = any_classifier.X, np.array(["z", "mm", "a"])[tables.y], np.arange(1500) % 3
    model = any_classifier.make().fit(in_blocks(X), in_blocks(y, (900, 0, 600)), weights)
    assert_same_fit(model, any_classifier.make().fit(X, y, weights))


def test_weights_labels_and_unknown_sizes(client, tables, as_if_large, assert_same_fit):
    weights, labels = np.arange(1500) % 3, np.where(np.arange(1500) % 50, -1, tables.y)
    X = in_blocks(tables.real)
    unsized = X[X[:, 0] > 0]
    model = GaussianMixture(3, **STEPS).fit(unsized, None, in_blocks(weights), labels=labels)
    assert_same_fit(
        model, GaussianMixture(3, **STEPS).fit(tables.real, None, weights, labels=labels)
    )


def test_predictions_are_lazy(client, tables):
    def refuse(block):
        raise AssertionError("computed too soon")

    X = tables.real.astype(np.float32)
    mixture, classifier = GaussianMixture(3, random_state=0).fit(X), GaussianNB().fit(X, tables.y)
    for method in (mixture.predict, mixture.predict_proba, mixture.score_samples):
        method(in_blocks(X).map_blocks(refuse, meta=X[:0]))
    for method in (mixture.predict, mixture.predict_proba, classifier.predict_proba):
        lazy, expected = method(in_blocks(X)), method(X)
        assert (lazy.shape, lazy.dtype) == (expected.shape, expected.dtype)
        assert_allclose(lazy.compute(), expected, atol=1e-6)

    frame, y = in_blocks(tables.frame), tables.frame["colour"]
    model = NaiveBayes().fit(frame.drop(columns="colour"), frame["colour"])
    others = tables.frame.drop(columns="colour")
    lazy, expected = model.predict(frame.drop(columns="colour")), model.predict(others)
    assert model.score(in_blocks(others), y) == pytest.approx(model.score(others, y))
    model.fit(others, tables.y)
    assert_array_equal(lazy.compute(), expected)


def test_a_regression(client, tables):
    X, y = tables.counts[:, 1:] / 5, tables.counts[:, 0]
    whole = vi.fit(vi.GLM(X, y, "poisson"), seed=0)
    posterior = vi.fit(vi.GLM(in_blocks(X, (0, 1000, 500)), in_blocks(y), "poisson"), seed=0)
    assert_allclose([posterior.mean, posterior.sd], [whole.mean, whole.sd], rtol=1e-7)
    assert_allclose(posterior.predict(in_blocks(X)).compute(), whole.predict(X), rtol=1e-7)


def test_the_earliest_bad_row_is_named(client, tables):
    X = tables.real.copy()
    X[[600, 1400], 2] = np.inf
    with pytest.raises(ValueError, match="inf in row 600, column 2"):
        GaussianNB().fit(in_blocks(X), tables.y)
    with pytest.raises(ValueError, match="X has 1500 rows, and y has 1499"):
        GaussianNB().fit(in_blocks(X), in_blocks(tables.y)[1:])
    with pytest.raises(ValueError, match="same index in different orders"):
        frame = tables.frame
        NaiveBayes().fit(in_blocks(frame, [1500]), in_blocks(frame["flag"][::-1], [1500]))


def test_local_schedulers_use_one_thread_a_task(tables, as_if_large, assert_same_fit):
    with dask.config.set(scheduler="threads"):
        assert open_source(in_blocks(tables.real)).reduce(lambda _: [thread_count()]) == [1] * 9
        model = Mixture(3, **STEPS).fit(in_blocks(tables.frame))
    assert_same_fit(model, Mixture(3, **STEPS).fit(tables.frame))


def test_a_killed_worker_changes_nothing(client, tables, as_if_large, monkeypatch):
    X = in_blocks(tables.real)
    expected, take_pass, killed = GaussianMixture(3, **STEPS).fit(X), Climb._take_pass, []

    def kill_then_pass(climb):
        if climb.n_iter == 2:
            held = client.has_what()
            busiest = max(held, key=lambda worker: len(held[worker]))
            killed.extend(held[busiest])
            os.kill(client.run(os.getpid)[busiest], getattr(signal, "SIGKILL", signal.SIGTERM))
        take_pass(climb)

    monkeypatch.setattr(Climb, "_take_pass", kill_then_pass)
    model = GaussianMixture(3, **STEPS).fit(X)
    assert killed
    assert_array_equal(model.means_, expected.means_)
    assert_array_equal(model.covariances_, expected.covariances_)
