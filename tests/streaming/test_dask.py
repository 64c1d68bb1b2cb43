import os
import signal
from unittest.mock import patch

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pytest
from distributed import Client, LocalCluster, get_task_stream, wait
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

from fastprob import vi
from fastprob._engine.em import Climb
from fastprob._sources import open_source
from fastprob._threads import thread_count
from fastprob.mixture import BayesianMixture, GaussianMixture, Mixture, PoissonMixture
from fastprob.naive_bayes import GaussianNB, NaiveBayes

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning",
    "ignore:Running on a single-machine scheduler",  # Some tests do, while the cluster is up.
)
STEPS = {"tol": 0, "max_iter": 4, "n_init": 1, "random_state": 0}
SIZES = (0, 1, 129, 0, 70, 100, 200, 200, 303, 97, 400, 0)  # more than one merge takes


@pytest.fixture(scope="module")
def client():
    # With no dashboard_address, the scheduler still takes port 8787, and warns if it cannot.
    settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    settings["scheduler_kwargs"] = {"dashboard": False}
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


def test_a_regression_with_groups_on_a_frame(client, tables):
    def model(frame):
        X = frame[["hits", "misses"]]
        return vi.GLM(X, frame["visits"], "negative_binomial", groups=frame["colour"])

    ours, theirs = model(in_blocks(tables.frame, (700, 0, 800))), model(tables.frame)
    q = vi.Normal(np.zeros(theirs.dim), 0.01)
    assert ours.names == theirs.names
    assert_allclose(*(vi.elbo_gradient(m, q, seed=0).d_mean for m in (ours, theirs)), rtol=1e-9)


def test_sparse_blocks(client, tables, as_if_large, assert_same_fit):
    X = da.from_array(tables.binary, (600, 8)).map_blocks(csr_array, meta=csr_array((0, 0)))
    whole = csr_array(tables.binary)
    assert_same_fit(PoissonMixture(3, **STEPS).fit(X), PoissonMixture(3, **STEPS).fit(whole))


def test_a_model_works_inside_the_users_own_tasks(client, tables):
    model = BayesianMixture(3, **STEPS).fit(tables.frame)
    theirs = client.submit(model.predict_proba, tables.frame).result()
    assert_array_equal(theirs, model.predict_proba(tables.frame))


def test_blocks_stay_where_they_are(client, as_if_large):
    X = da.random.default_rng(0).normal(size=(2_000_000, 2), chunks=(1_000_000, 2)).persist()
    wait(X)
    before = client.who_has(X)
    with get_task_stream() as stream:
        GaussianMixture(2, **STEPS | {"max_iter": 12}).fit(X)
    # Dask calls any stall of 5 ms a "disk-read", so the workers are asked what they spilled.
    actions = {step["action"] for task in stream.data for step in task["startstops"]}
    assert actions - {"disk-read"} == {"compute"}
    spills = client.run(lambda dask_worker: list(dask_worker.data.cumulative_metrics))
    assert not any(key[0] == "disk-write" for keys in spills.values() for key in keys)
    assert client.who_has(X) == before


def test_naive_bayes_reads_a_frame_once(tables, assert_same_fit):
    reads, others = [], tables.frame.drop(columns="flag")
    X = in_blocks(others).map_partitions(lambda part: reads.append(1) or part, meta=others[:0])
    whole = NaiveBayes().fit(others, tables.frame["flag"])
    with dask.config.set(scheduler="synchronous"):
        assert_same_fit(NaiveBayes().fit(X, in_blocks(tables.frame["flag"])), whole)
        assert len(reads) == len(SIZES)
        # As many partitions, but cut elsewhere.
        assert_same_fit(NaiveBayes().fit(X, in_blocks(tables.frame["flag"], SIZES[::-1])), whole)


def test_a_fault_in_a_frame_is_placed(client, tables):
    good = tables.frame[["size", "hits"]]
    X = in_blocks(good.assign(size=np.where(np.arange(1500) == 600, np.inf, 1.0)))
    with pytest.raises(ValueError, match="inf in row 600, column 'size'"):
        GaussianNB().fit(X, in_blocks(tables.frame["flag"]))
    with pytest.raises(ValueError, match=r"(?s)inf in row 100, .* start of partition 7"):
        GaussianNB().fit(good, tables.y).predict(X).compute(scheduler="synchronous")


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


def test_workers_use_one_thread_a_task(client, tables):
    def threads_used(chunk):
        with patch("fastprob._threads._default_count", lambda: 8):  # as if Dask had set no limit
            return [thread_count()]

    assert open_source(in_blocks(tables.real)).reduce(threads_used) == [1] * 9


@pytest.mark.filterwarnings("ignore:Running on a single-machine scheduler")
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


@pytest.fixture
def keyed(tables):
    """A frame with y and a key of few values, and the same on Dask."""
    keys = np.random.default_rng(0).integers(0, 7, 1500)
    frame = tables.frame[["visits", "hits"]].assign(y=tables.y, key=keys)
    with dask.config.set({"scheduler": "threads", "dataframe.shuffle.method": "disk"}):
        yield frame, dd.from_pandas(frame, npartitions=8)


@pytest.mark.parametrize(
    "shuffle",
    [
        lambda frame: frame.merge(frame[["key"]].drop_duplicates(split_out=8), on="key"),
        lambda frame: frame.set_index("key"),
        lambda frame: frame.sort_values("key").reset_index(drop=True),
        lambda frame: frame.shuffle("key"),
    ],
)
def test_columns_of_a_shuffled_frame_stay_in_step(shuffle, keyed, assert_same_fit, as_if_large):
    (frame, blocks), names = keyed, ["visits", "hits"]
    blocks = shuffle(blocks)
    model = GaussianNB().fit(blocks[names], blocks.y, blocks.hits + 1)
    assert_same_fit(model, GaussianNB().fit(frame[names], frame.y, frame.hits + 1))
    ours, theirs = (vi.GLM(rows[names], rows.y, "poisson") for rows in (blocks, frame))
    assert_allclose(ours.log_density([[0, 0.1, 0.1]]), theirs.log_density([[0, 0.1, 0.1]]))


def test_vectors_that_were_shuffled_apart_are_refused(keyed):
    blocks = keyed[1].set_index("key")
    X, y = blocks[["visits", "hits"]], blocks.y
    for pair in [(X.values, y.values), (X, y.compute()), (X, y.repartition(npartitions=2))]:
        with pytest.raises(ValueError, match="persist the frame first"):
            GaussianNB().fit(*pair)
    kept = blocks.persist()
    assert GaussianNB().fit(kept[["visits", "hits"]].values, kept.y.values).theta_[1, 0] > 7


def test_a_frame_that_dask_sorted_is_not_paired_with_an_unsorted_y(keyed, assert_same_fit):
    frame = keyed[0].sample(frac=1, random_state=0)
    X, y = frame[["visits", "hits"]], frame.y
    blocks = dd.from_pandas(X, npartitions=3)
    with pytest.raises(ValueError, match="sort_index"):
        GaussianNB().fit(blocks, y)
    assert_same_fit(GaussianNB().fit(blocks, y.sort_index()), GaussianNB().fit(X, y))


def test_frames_with_as_many_partitions_may_be_cut_elsewhere(client, tables, assert_same_fit):
    X, y = tables.frame[["visits", "hits"]], tables.frame.misses
    blocks = dd.from_pandas(X, npartitions=2), dd.from_pandas(y, chunksize=1000)
    assert_same_fit(GaussianNB().fit(*blocks), GaussianNB().fit(X, y))


def test_collections_that_are_not_tables_are_explained(tables):
    X = in_blocks(tables.real)
    with pytest.raises(ValueError, match="unknown number of columns"):
        GaussianNB().fit(X[:, X.std(axis=0) > 0], tables.y)
    with pytest.raises(TypeError, match="Dask array or DataFrame, not a Delayed"):
        GaussianNB().fit(dask.delayed(tables.real), tables.y)
