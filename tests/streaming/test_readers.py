"""Sources as people write them."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import coo_matrix, dok_array

from fastprob import GaussianMixture, GaussianNB, MultinomialNB, NaiveBayes
from fastprob._engine import spread
from fastprob._sources import stream

STEPS = {"tol": 0, "max_iter": 4, "n_init": 1, "random_state": 0}
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.mark.parametrize(
    "wrap",
    [
        dict,
        lambda columns: pd.DataFrame(columns, copy=False),
        lambda columns: pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype),
        pl.DataFrame,
        pa.table,
        pa.record_batch,
    ],
)
@pytest.mark.parametrize("size", [1, 100])
def test_frames_may_be_views_of_one_buffer(wrap, size, tables, assert_same_fit):
    X, y = tables.real[:: 100 // size], tables.y[:: 100 // size]

    def read():
        buffer = np.empty((3, size))
        for rows in np.split(X, 15):
            buffer[:] = rows.T
            yield wrap(dict(zip("abc", buffer, strict=True)))

    whole = pd.DataFrame(X, columns=list("abc"))
    assert_same_fit(GaussianNB().fit(read, y), GaussianNB().fit(whole, y))


class Reader:
    def __init__(self, chunks):
        self._chunks = chunks


class Numbered(Reader):
    def __len__(self):
        return len(self._chunks)

    def __getitem__(self, index):
        return self._chunks[index % len(self)]  # It never raises IndexError.


class WithShape(Reader):
    shape = (1500, 3)

    def __iter__(self):
        return iter(self._chunks)


class WithColumns(Reader):
    columns = ("a", "b", "c")

    def __iter__(self):
        return iter(self._chunks)


@pytest.mark.parametrize(
    "wrap", [Numbered, WithShape, WithColumns, lambda chunks: [np.array([]), [], *chunks]]
)
def test_classes_that_hand_out_chunks(wrap, tables, chunked, assert_same_fit):
    model = GaussianMixture(3, **STEPS).fit(wrap(chunked(tables.real)))
    assert_same_fit(model, GaussianMixture(3, **STEPS).fit(tables.real))


@pytest.mark.parametrize("form", [coo_matrix, dok_array])
def test_sparse_chunks_that_cannot_be_sliced(form, tables, assert_same_fit):
    whole = MultinomialNB().fit(tables.counts, tables.y)
    chunks = [form(rows) for rows in np.split(tables.counts, 3)]
    assert_same_fit(MultinomialNB().fit(chunks, tables.y), whole)
    assert_same_fit(MultinomialNB().fit(form(tables.counts), tables.y), whole)


@pytest.mark.parametrize("cls", [GaussianNB, NaiveBayes, GaussianMixture])
def test_a_map_of_records_is_read_in_parts(cls, tmp_path, monkeypatch):
    monkeypatch.setattr(stream, "MOST_COPIED_CELLS", 1 << 14)
    monkeypatch.setattr(spread, "MOST_HELD_CELLS", 1)
    n_rows, rng = 600_000, np.random.default_rng(0)
    records = np.memmap(tmp_path / "records", [("a", ">f4"), ("b", "f2")], "w+", shape=n_rows)
    records["a"], records["b"] = rng.normal(size=(2, n_rows))
    y = None if cls is GaussianMixture else np.arange(n_rows) % 2
    settings = STEPS if cls is GaussianMixture else {}
    tracemalloc.start()
    model = cls(**settings).fit(records, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * n_rows
    head, whole = np.array(records[:9]), cls(**settings).fit(np.array(records), y)
    method = "score_samples" if y is None else "predict_proba"
    assert_allclose(getattr(model, method)(head), getattr(whole, method)(head), rtol=1e-9)
