import itertools
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import coo_array, csr_array
from sklearn.base import clone

import fastprob
from fastprob import vi
from fastprob.mixture import (
    BayesianMixture,
    BernoulliMixture,
    CategoricalMixture,
    GaussianMixture,
    Mixture,
    MultinomialMixture,
    PoissonMixture,
    select,
)
from fastprob.naive_bayes import (
    BernoulliNB,
    CategoricalNB,
    ComplementNB,
    GaussianNB,
    MultinomialNB,
    NaiveBayes,
)

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
STEPS = {"tol": 0, "max_iter": 4, "n_init": 1, "random_state": 0}
OTHER_EDGES = [0, 7, 7, 1100, 1500]


class Iterable:
    def __init__(self, chunks):
        self.chunks = chunks

    def __iter__(self):
        return iter(self.chunks)


def mapped(path, cells):
    np.save(path / "cells.npy", cells)
    return np.load(path / "cells.npy", mmap_mode="r")


def test_mixtures_fit_chunks_as_a_table(any_mixture, chunked, as_if_large, assert_same_fit):
    X, chunks = any_mixture.X, chunked(any_mixture.X)
    whole, model = any_mixture.make().fit(X), any_mixture.make().fit(chunks)
    assert_same_fit(model, whole)
    assert_array_equal(model.predict(chunks), whole.predict(X))
    assert_allclose(model.predict_proba(chunks), whole.predict_proba(X), atol=1e-9)
    assert_allclose(model.score_samples(iter(chunks)), whole.score_samples(X), atol=1e-9)
    assert model.bic(iter(chunks)) == pytest.approx(whole.bic(X), rel=1e-12)


def test_weights_and_labels_may_be_cut_anywhere(
    any_mixture, tables, chunked, as_if_large, assert_same_fit
):
    rng, X = np.random.default_rng(1), any_mixture.X
    weights = rng.integers(0, 3, len(X)) * (np.arange(len(X)) >= 130)
    labels = np.where(rng.random(len(X)) < 0.05, tables.y, -1)
    whole, model = any_mixture.make(), any_mixture.make()
    expected = whole.fit_predict(X, sample_weight=weights, labels=labels)
    best = model.fit_predict(chunked(X), sample_weight=chunked(weights, OTHER_EDGES), labels=labels)
    assert_same_fit(model, whole)
    assert_array_equal(best, expected)


@pytest.mark.parametrize("is_weighted", [False, True])
def test_starts_come_from_all_the_chunks(is_weighted, draw, as_if_large, assert_same_fit):
    X = draw(9000).real
    weights = np.arange(9000) % 3 if is_weighted else None
    whole = GaussianMixture(3, **STEPS).fit(X, sample_weight=weights)
    model = GaussianMixture(3, **STEPS).fit(np.array_split(X, 7), sample_weight=weights)
    assert_same_fit(model, whole)


def test_classifiers_fit_chunks_as_a_table(
    any_classifier, tables, chunked, as_if_large, assert_same_fit
):
    make, X, y = any_classifier.make, any_classifier.X, np.array(["z", "mm", "a"])[tables.y]
    weights = np.arange(len(y)) % 3
    whole = make().fit(X, y, weights)
    triples = list(zip(chunked(X), chunked(y), chunked(weights), strict=True))
    assert_same_fit(make().fit(iter(triples)), whole)
    assert_same_fit(make().fit(chunked(X), chunked(y, OTHER_EDGES), weights), whole)
    assert_same_fit(make().fit([pair[:2] for pair in triples], sample_weight=weights), whole)
    halves = make().partial_fit(triples[:5], classes=["a", "mm", "z"]).partial_fit(triples[5:])
    assert_same_fit(halves, whole)
    assert_array_equal(whole.predict(triples), whole.predict(X))
    assert_allclose(whole.predict_log_proba(chunked(X)), whole.predict_log_proba(X), atol=1e-12)
    assert whole.score(triples) == pytest.approx(whole.score(X, y, weights))


def refilling(chunks):
    buffer = np.empty_like(chunks[0])
    for chunk in chunks:
        buffer[...] = chunk
        yield buffer


@pytest.mark.parametrize(
    "wrap",
    [
        tuple,
        Iterable,
        lambda chunks: lambda: iter(chunks),
        lambda chunks: lambda: refilling(chunks),
        lambda chunks: Iterable([chunk.tolist() for chunk in chunks]),
        lambda chunks: [coo_array(chunk) for chunk in chunks],
        lambda chunks: Iterable([csr_array(chunks[0]), *chunks[1:]]),
    ],
)
def test_every_form_of_source(wrap, tables, assert_same_fit):
    X, y = tables.counts, tables.y
    source = wrap(np.split(X, 30))
    assert_same_fit(PoissonMixture(3, **STEPS).fit(source), PoissonMixture(3, **STEPS).fit(X))
    model = MultinomialNB().fit(source, lambda: refilling(np.split(y, 50)))
    assert_same_fit(model, MultinomialNB().fit(X, y))


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.DataFrame, pa.table, pa.record_batch, dict])
def test_frames_of_every_library(convert, tables, chunked, assert_same_fit):
    chunks = Iterable([convert(part.to_dict("list")) for part in chunked(tables.frame)])
    assert_same_fit(Mixture(2, **STEPS).fit(chunks), Mixture(2, **STEPS).fit(tables.frame))
    assert_same_fit(NaiveBayes().fit(chunks, tables.y), NaiveBayes().fit(tables.frame, tables.y))


def test_a_parquet_file_without_its_index(tables, tmp_path, as_if_large, assert_same_fit):
    frame = pd.DataFrame(tables.real, columns=[*"abc"], index=np.arange(1500) ** 2)
    frame.to_parquet(tmp_path / "rows.parquet", row_group_size=400)
    with pq.ParquetFile(tmp_path / "rows.parquet") as file:
        model = GaussianMixture(3, **STEPS).fit(file)
        assert_same_fit(GaussianNB().fit(file, tables.y), GaussianNB().fit(frame, tables.y))
    assert_same_fit(model, GaussianMixture(3, **STEPS).fit(frame))


@pytest.mark.parametrize("dtype", ["f8", "f2", ">f2", ">f4", ">f8", "g", "u1", ">i2", "i8", "?"])
@pytest.mark.parametrize("order", "CF")
def test_memory_maps_of_any_type(dtype, order, tables, tmp_path, as_if_large, assert_same_fit):
    cells = tables.counts.astype(dtype, order=order)
    X, plain = mapped(tmp_path, cells), cells.astype(np.float64)
    assert_same_fit(PoissonMixture(2, **STEPS).fit(X), PoissonMixture(2, **STEPS).fit(plain))
    model = GaussianNB().fit(X, tables.y)
    assert_same_fit(model, GaussianNB().fit(plain, tables.y))
    assert_array_equal(model.predict_proba(X), model.predict_proba(plain))


def test_every_mixture_takes_a_map_and_tuples(
    any_mixture, tables, chunked, tmp_path, as_if_large, assert_same_fit
):
    changes, X = {}, any_mixture.X
    if any_mixture.table == "frame":
        changes, X = {"families": {0: "poisson", 1: "categorical"}}, tables.codes
    weights, labels = np.arange(1500) % 3, np.where(np.arange(1500) % 50, -1, tables.y)
    whole, model = (any_mixture.make(**changes) for _ in range(2))
    best = whole.fit_predict(X, None, weights, labels=labels)
    assert_same_fit(model.fit(mapped(tmp_path, X), None, weights, labels=labels), whole)
    parts = zip(chunked(X), chunked(weights), chunked(labels), strict=True)
    tuples = [(cells, None, *vectors) for cells, *vectors in parts]
    assert_array_equal(model.fit_predict(tuples), best)
    assert_same_fit(model, whole)
    assert_array_equal(model.predict(tuples), whole.predict(X))
    assert model.score(iter(tuples)) == pytest.approx(whole.score(X, None, weights))
    assert any_mixture.make(**changes).partial_fit(iter(tuples)).n_samples_seen_ == weights.sum()


def test_every_classifier_takes_a_map(
    any_classifier, tables, tmp_path, as_if_large, assert_same_fit
):
    changes, X = {}, any_classifier.X
    if any_classifier.table == "frame":
        changes, X = {"families": {0: "poisson", 1: "categorical"}}, tables.codes
    model = any_classifier.make(**changes).fit(mapped(tmp_path, X), tables.y)
    assert_same_fit(model, any_classifier.make(**changes).fit(X, tables.y))


@pytest.mark.parametrize(
    "model",
    [
        *(cls(3, **STEPS) for cls in (MultinomialMixture, PoissonMixture, BernoulliMixture)),
        *(cls(3, families="poisson", **STEPS) for cls in (Mixture, BayesianMixture)),
        *(cls() for cls in (MultinomialNB, ComplementNB, BernoulliNB)),
        NaiveBayes("multinomial"),
    ],
    ids=lambda model: type(model).__name__,
)
def test_sparse_chunks(model, tables, chunked, as_if_large, assert_same_fit):
    X, weights = csr_array(tables.binary), np.arange(1500) % 3
    whole = clone(model).fit(X, tables.y, weights)
    assert_same_fit(model.fit(chunked(X), tables.y, weights), whole)


@pytest.mark.parametrize("dtype", ["u1", "f2"])
def test_memory_does_not_grow_with_the_file(dtype, tmp_path, monkeypatch):
    monkeypatch.setattr("fastprob._sources.stream.MOST_ROWS", 1 << 14)

    def peak(n_rows):
        folder = tmp_path / str(n_rows)
        folder.mkdir()
        X = mapped(folder, np.random.default_rng(0).integers(0, 60, (n_rows, 4)).astype(dtype))
        tracemalloc.start()
        GaussianMixture(2, tol=0, max_iter=1).fit(X, sample_weight=X[:, 0])
        CategoricalMixture(2, tol=0, max_iter=1, n_init=1).fit(X)
        CategoricalNB().fit(X, X[:, 0])
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(1 << 20) < 1.2 * peak(1 << 18)  # The starts' sample grows up to 2^18 rows.


class Stored:
    """As a Zarr array, it can be sliced, but has no length and is no NumPy array."""

    chunks = None

    def __init__(self, cells):
        self.cells, self.shape, self.dtype = cells, cells.shape, cells.dtype

    def __getitem__(self, rows):
        return self.cells[rows]

    def __array__(self, *args, **kwargs):
        raise AssertionError("it was read whole")


def test_stored_arrays_are_read_in_slices(tables, as_if_large, assert_same_fit):
    model = GaussianNB().fit(Stored(tables.real), Stored(tables.y))
    assert_same_fit(model, GaussianNB().fit(tables.real, tables.y))


def test_threads_change_no_bit(tables, tmp_path):
    X = mapped(tmp_path, np.tile(tables.real - 1e4, (100, 3)).astype(np.float16))
    fits = []
    for n_threads in (1, 3):
        with fastprob.threads(n_threads):
            fits.append(GaussianMixture(3, **STEPS | {"max_iter": 2}).fit(X))
    assert pickle.dumps(fits[0]) == pickle.dumps(fits[1])


def test_repeated_rows_are_not_read_again(tables, assert_same_fit):
    X, passes, settings = tables.codes.repeat(200, axis=0), [], STEPS | {"max_iter": 30}
    model = CategoricalMixture(3, **settings).fit(lambda: passes.append(1) or np.split(X, 4))
    assert_same_fit(model, CategoricalMixture(3, **settings).fit(X))
    assert len(passes) <= 4  # two of them read only the first chunk


def test_a_column_takes_the_family_of_all_its_chunks(as_if_large, assert_same_fit):
    columns = {"a": [True, False, True, 2.5, 0.5, 3.0], "b": [None, None, None, "x", "y", "x"]}
    chunks = [
        {name: cells[:3] for name, cells in columns.items()},
        {name: cells[3:] for name, cells in reversed(columns.items())},
    ]
    y = [0, 0, 1, 1, 0, 1]
    assert_same_fit(NaiveBayes().fit(chunks, y), NaiveBayes().fit(columns, y))
    assert_same_fit(Mixture(**STEPS).fit(chunks), Mixture(**STEPS).fit(columns))


def test_summary_and_select_take_sources(tables, chunked, as_if_large):
    model, X = PoissonMixture(3, random_state=0), tables.counts
    assert select(model, chunked(X), [2, 3, 4]).best_.n_components == 3
    assert str(model.fit(X).summary(chunked(X))) == str(model.summary(X))


@pytest.mark.parametrize("family", ["poisson", "gaussian"])
def test_a_regression_sums_over_chunks(family, tables, chunked, as_if_large):
    X, y = tables.frame[["hits", "misses"]], tables.counts[:, 0]
    groups = tables.frame["colour"]
    whole = vi.GLM(X, y, family, groups=groups, offset=0.1)
    model = vi.GLM(chunked(X), chunked(y, OTHER_EDGES), family, groups=groups, offset=0.1)
    q = vi.Normal(np.zeros(whole.dim), np.full(whole.dim, 0.01))
    ours, theirs = (vi.elbo_gradient(each, q, seed=0) for each in (model, whole))
    assert model.names == whole.names
    assert_allclose([ours.value, *ours.d_mean], [theirs.value, *theirs.d_mean], rtol=1e-9)


def test_lists_of_rows_stay_tables():
    for rows in ([[1.0, 2.0], [3.0, 5.0]], [np.array([1.0, 2.0]), np.array([3.0, 5.0])]):
        assert GaussianMixture().fit(rows).means_.tolist() == [[2.0, 3.5]]
    assert Mixture().fit([{"a": 2.0}, {"a": 4.0}]).means_.tolist() == [[3.0]]


def test_a_one_shot_iterator_is_refused_unread(tables, chunked):
    chunks = iter(chunked(tables.real))
    with pytest.raises(ValueError, match="X is a one-shot iterator"):
        GaussianMixture(2).fit(chunks)
    assert len(list(chunks)) == len(chunked(tables.real))
    with pytest.raises(TypeError, match="sample_weight is a one-shot iterator"):
        GaussianMixture(2).fit([tables.real], sample_weight=iter([tables.y]))


@pytest.mark.parametrize("cls", [GaussianMixture, Mixture])
@pytest.mark.parametrize("size", [10, 40_000])
def test_a_source_that_changes_is_refused(cls, size):
    rng = np.random.default_rng(0)
    chunks = list(rng.normal(size=(4, size, 2)))
    once, lengths = iter(chunks), iter([4, 4, 4, 3, 3, 3])
    for source in (
        Iterable(once),
        lambda: (rng.normal(size=(size, 2)) for _ in chunks),
        lambda: chunks[: next(lengths)],
    ):
        model = cls(2)
        with pytest.raises(ValueError, match="different data on a later pass"):
            model.fit(source)
        assert not hasattr(model, "n_features_in_")


def test_errors_name_the_row_in_the_whole_source(tables, chunked, as_if_large):
    X, weights = tables.real.copy(), np.ones(1500)
    model = GaussianMixture(2, **STEPS).fit(X)
    weights[1201] = -1
    with pytest.raises(ValueError, match=r"sample_weight\[1201\] is -1"):
        model.fit(chunked(X), sample_weight=weights)
    X[1200, 1] = np.inf
    for call in (model.fit, model.predict, model.score, lambda X: GaussianNB().fit(X, tables.y)):
        with pytest.raises(ValueError, match="inf in row 1200, column 1"):
            call(chunked(X))


def test_a_name_that_looks_like_a_row_is_not_renumbered(as_if_large):
    chunks = [{"row 1": [0.0, 1.0]}, {"row 1": [2.0, np.inf]}]
    with pytest.raises(ValueError, match="inf in row 3, column 'row 1'"):
        Mixture().fit(chunks)


@pytest.mark.parametrize("error", [KeyboardInterrupt, OSError])
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("model", [Mixture(2, **STEPS), NaiveBayes()], ids=["mixture", "bayes"])
def test_a_broken_source_leaves_the_earlier_model(model, method, error, tables, as_if_large):
    X, y, n_passes = tables.frame, tables.y, itertools.count()
    is_mixture = isinstance(model, Mixture)

    def read():
        yield X[:700].assign(colour="mauve")
        if not (is_mixture and method == "fit") or next(n_passes) == 5:  # in the middle of EM
            raise error
        yield X[700:]

    before = pickle.dumps(model.fit(X, y))
    with pytest.raises(error):
        getattr(model, method)(read, y)
    assert pickle.dumps(model) == before


def test_methods_with_a_result_for_each_cell_want_a_table(tables, chunked, tmp_path):
    model = GaussianMixture().fit(tables.gaps)
    assert_array_equal(model.impute(mapped(tmp_path, tables.gaps)), model.impute(tables.gaps))
    with pytest.raises(TypeError, match="impute takes one table"):
        model.impute(chunked(tables.gaps))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda X, y: GaussianNB().fit([X], y[:-1]), "inconsistent numbers"),
        (lambda X, y: GaussianNB().fit([X], [y, y]), "inconsistent numbers"),
        (lambda X, y: GaussianNB().fit([(X, y[1:]), (X[1:], y)]), "inconsistent numbers"),
        (lambda X, y: GaussianNB().fit([(X, y)], y), "y is given twice"),
        (lambda X, y: GaussianNB().fit([(X, y), X]), "chunk 1 of X has 1 part"),
        (lambda X, y: GaussianNB().fit([X]), "requires y"),
        (lambda X, y: GaussianNB().fit([(X, y), (X[:, :2], y)]), "differ in their columns"),
        (lambda X, y: GaussianNB().fit([(X, y), (X, y.astype(str))]), "mixes text and numbers"),
        (lambda X, y: GaussianMixture().fit([X, X[:, :2]]), "chunk 1, from row 1500, has 2 f"),
        (lambda X, y: GaussianMixture().fit([(X, y)]), "must be tables"),
        (lambda X, y: GaussianMixture().partial_fit([(X, y)]), "takes no y"),
        (lambda X, y: GaussianMixture().fit([(X, None, y), X]), "with the same parts"),
        (lambda X, y: GaussianMixture().fit([(X, None, 0 * y)]), "zero for every row"),
        (lambda X, y: GaussianNB().fit([({"a": y}, y), ({"b": y}, y)]), "lacks 'a' and adds 'b'"),
        (lambda X, y: GaussianMixture().fit([X[:0]]), "0 sample"),
        (lambda X, y: GaussianMixture().fit(lambda: iter(X)), "not single rows"),
        (lambda X, y: GaussianMixture().fit(Iterable([1, 2])), "not single rows"),
        (lambda X, y: GaussianMixture().fit(lambda: X), "must return an iterator"),
        (lambda X, y: GaussianMixture().fit([X], sample_weight=0 * y), "zero for every row"),
        (lambda X, y: vi.GLM([X, X[:, :2]], [y, y], "poisson"), "differ in their columns"),
    ],
)
def test_bad_sources_are_explained(call, message, tables):
    with pytest.raises(ValueError, match=message):
        call(tables.real, tables.y)


def test_a_short_chunk_is_not_taken_for_identifiers():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=70_060), "place": rng.integers(3000, size=70_060)})
    frame["place"] = "p" + frame["place"].astype(str)
    chunks = [frame[:35_000], frame[35_000:70_000], frame[70_000:]]
    assert len(Mixture().fit(chunks).categories_["place"]) == 3000
