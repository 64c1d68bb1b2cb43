"""Real files, through each library's reader of chunks."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow.csv
import pyarrow.dataset
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose

from fastprob.mixture import CategoricalMixture, GaussianMixture, Mixture
from fastprob.naive_bayes import GaussianNB, NaiveBayes

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
STEPS = {"tol": 0, "max_iter": 2, "n_init": 1, "random_state": 0}


@pytest.fixture(scope="module")
def frame(tables):
    """Early chunks lack a category, a column's every value, its gaps, and its values above 1."""
    frame, row = tables.frame, np.arange(1500)
    return frame.assign(
        colour=frame["colour"].where(row < 1490, "mauve"),
        shade=frame["colour"].where(row > 900),
        hits=frame["hits"].astype("Int64").where(row != 1200),
        misses=frame["misses"].where(row > 900, row % 2),
    )


@pytest.fixture(scope="module")
def folder(frame, tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    frame.to_csv(folder / "rows.csv", index=False)
    frame.astype({"colour": "category"}).to_parquet(folder / "rows.parquet", row_group_size=400)
    (folder / "parts").mkdir()
    for start in (0, 500, 1000):
        part = frame[start : start + 500].set_axis(np.arange(500) ** 2)  # The index is no column.
        part = part.astype({"shade": "string"})  # Else pandas 2 gives an empty column no type.
        part.to_parquet(folder / "parts" / f"{start:04}.parquet")
    return folder


def pandas_csv(path, **options):
    with pd.read_csv(path, chunksize=400, **options) as reader:
        yield from reader


def arrow_csv(path):
    types = pyarrow.csv.ConvertOptions(column_types={"shade": "string"}, strings_can_be_null=True)
    return pyarrow.csv.open_csv(path, pyarrow.csv.ReadOptions(block_size=20_000), None, types)


READERS = {
    "pandas": lambda at: lambda: pandas_csv(at / "rows.csv"),
    "pandas, Arrow types": lambda at: lambda: pandas_csv(at / "rows.csv", dtype_backend="pyarrow"),
    "pandas, categories": lambda at: lambda: pandas_csv(at / "rows.csv", dtype={1: "category"}),
    "Arrow CSV": lambda at: lambda: arrow_csv(at / "rows.csv"),
    "Arrow file": lambda at: pq.ParquetFile(at / "rows.parquet"),
    "Arrow dataset": lambda at: pyarrow.dataset.dataset(at / "parts"),
    "Polars CSV": lambda at: pl.scan_csv(at / "rows.csv"),
    "Polars Parquet": lambda at: pl.scan_parquet(at / "rows.parquet"),
    "Dask": lambda at: dd.read_parquet(at / "rows.parquet", split_row_groups=True),
}


@pytest.mark.parametrize("is_joined", [False, True])
@pytest.mark.parametrize("reader", READERS)
def test_a_file_fits_as_its_table(reader, is_joined, folder, frame, tables, request, monkeypatch):
    monkeypatch.setattr("fastprob._sources.stream.MOST_COPIED_CELLS", 3000)
    if "Polars" in reader and not hasattr(pl.LazyFrame, "collect_batches"):
        pytest.skip("this Polars cannot stream a lazy frame")
    if not is_joined:
        request.getfixturevalue("as_if_large")
    source = READERS[reader](folder)
    for cls, settings in ((NaiveBayes, {}), (Mixture, {"n_components": 3, **STEPS})):
        ours, theirs = (cls(**settings).fit(X, tables.y) for X in (source, frame))
        assert ours.families_ == theirs.families_
        assert_allclose(ours.predict_proba(source), theirs.predict_proba(frame), atol=1e-9)


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.DataFrame, pyarrow.table, dict])
def test_columns_may_change_order_and_type(convert, tables, assert_same_fit):
    columns = dict(zip("abcd", tables.counts.T, strict=True))
    chunks = [
        convert({name: columns[name][start : start + 500].astype(dtype) for name in order})
        for start, order, dtype in [(0, "abcd", "i8"), (500, "dcba", "f4"), (1000, "badc", "u1")]
    ]
    for cls, settings in ((GaussianNB, {}), (GaussianMixture, {"n_components": 2, **STEPS})):
        assert_same_fit(*(cls(**settings).fit(X, tables.y) for X in (chunks, columns)))


@pytest.mark.parametrize("cls", [GaussianMixture, Mixture, GaussianNB, NaiveBayes])
def test_a_stray_word_is_placed_in_the_file(cls, tables, tmp_path):
    cells = tables.real.astype(object)
    cells[1234, 1] = "oops"
    pd.DataFrame(cells, columns=[*"abc"]).to_csv(tmp_path / "rows.csv", index=False)
    with pytest.raises(ValueError, match=r"column 'b' .* 'oops',? in row 1234"):
        cls().fit(lambda: pandas_csv(tmp_path / "rows.csv"), tables.y)


def test_codes_that_turn_to_text_are_not_counted_twice(tmp_path):
    (tmp_path / "rows.csv").write_text("a\n" + "1\n2\n" * 300 + "x\n")
    with pytest.raises(ValueError, match="column 'a' has 1 in one chunk and '1' in another"):
        CategoricalMixture().fit(lambda: pandas_csv(tmp_path / "rows.csv"))
    model = CategoricalMixture().fit(lambda: pandas_csv(tmp_path / "rows.csv", dtype=str))
    assert model.categories_[0].tolist() == ["1", "2", "x"]
