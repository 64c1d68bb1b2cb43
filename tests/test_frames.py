import datetime
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

from fastprob import _kernels
from fastprob._checks import as_array
from fastprob._frames import MISSING, UNSEEN, label_codes, read_column, read_table

WORDS = ["pear", None, "apple", "pear", "fig"]
WORD_COLUMNS = {
    "list": list,
    "objects": lambda v: np.array([np.nan if x is None else x for x in v], object),
    "masked": lambda v: np.ma.masked_equal([x or "gap" for x in v], "gap"),
    "numpy strings": lambda v: np.array(v, np.dtypes.StringDType(na_object=None)),
    "pandas": pd.Series,
    "pandas objects": lambda v: pd.Series([x or pd.NA for x in v], dtype=object),
    "pandas string": lambda v: pd.Series(v, dtype="string"),
    "pandas arrow": lambda v: pd.Series(v, dtype=pd.ArrowDtype(pa.string())),
    "pandas category": lambda v: pd.Categorical(v, ["unused", "pear", "fig", "apple"]),
    "polars": pl.Series,
    "polars categorical": lambda v: pl.Series(v, dtype=pl.Categorical),
    "polars enum": lambda v: pl.Series(v, dtype=pl.Enum(["unused", "pear", "fig", "apple"])),
    "arrow": pa.array,
    "arrow chunks": lambda v: pa.chunked_array(
        [pa.array(part).dictionary_encode() for part in (v[:3], v[3:])]
    ),
}
NUMBER_COLUMNS = {
    "list": list,
    "floats": lambda v: np.array(v, float),
    "big-endian": lambda v: np.array(v, ">f4"),
    "pandas": pd.Series,
    "pandas nullable": lambda v: pd.Series(v, dtype="Int64"),
    "pandas category": lambda v: pd.Series(v, dtype="category"),
    "pandas objects": lambda v: pd.Series([pd.NA if x is None else x for x in v], dtype=object),
    "pandas sparse": lambda v: pd.Series(pd.arrays.SparseArray(np.array(v, float))),
    "polars": pl.Series,
    "arrow": pa.array,
}


@pytest.mark.parametrize("repeats", [1, 200])
@pytest.mark.parametrize("form", WORD_COLUMNS)
def test_words(form, repeats):
    column = read_column(WORD_COLUMNS[form](WORDS * repeats))
    assert column.kind == "label"
    assert column.labels().tolist() == ["apple", "fig", "pear"]
    assert column.encode(column.labels()).tolist() == [2, MISSING, 0, 2, 1] * repeats
    codes = column.encode(label_codes(["pear"]), np.int8)
    assert codes.tolist() == [0, MISSING, UNSEEN, 0, UNSEEN] * repeats
    assert column.first_unseen(codes) == (2, "apple")
    with pytest.raises(ValueError, match=r"'y' must hold numbers.*'pear', in row 0"):
        column.numbers()


@pytest.mark.parametrize("repeats", [1, 200])
@pytest.mark.parametrize("form", NUMBER_COLUMNS)
def test_numbers_with_gaps(form, repeats):
    column = read_column(NUMBER_COLUMNS[form]([300, None, -1, 0] * repeats))
    np.testing.assert_array_equal(column.numbers(), [300, np.nan, -1, 0] * repeats)
    assert column.labels().tolist() == [-1, 0, 300]
    assert column.labels().dtype != object
    codes = column.encode([0, 300.0, -1])
    assert codes.tolist() == [1, MISSING, 2, 0] * repeats
    assert column.first_unseen(codes) is None


@pytest.mark.parametrize("make", [dict, pd.DataFrame, pl.DataFrame, pa.table])
def test_kinds(make):
    day = datetime.datetime(2020, 1, 2)
    data = {"f": [0.5, None], "i": [1, 2], "b": [True, None], "s": ["a", None], "t": [day, None]}
    table = read_table(make(data))
    assert (table.names, table.n_rows, table.named) == (list(data), 2, True)
    assert [c.kind for c in table] == ["float", "integer", "boolean", "label", "datetime"]
    np.testing.assert_array_equal(table.numbers([0, 1, 2]), [[0.5, 1, 1], [np.nan, 2, np.nan]])
    assert [c.encode(c.labels())[1] for c in table] == [MISSING, 1, MISSING, MISSING, MISSING]
    with pytest.raises(ValueError, match="'t' must hold numbers"):
        table.numbers([4])


@pytest.mark.parametrize("make", [lambda v: pd.array(v, "Int64"), pl.Series, pa.array])
def test_large_integers_stay_apart_beside_a_gap(make):
    assert read_column(make([2**60, 2**60 + 1, None] * 200)).labels().tolist() == [2**60, 2**60 + 1]


@pytest.mark.parametrize("make", [list, pd.Series, pl.Series, pa.array])
@pytest.mark.parametrize("n_rows", [0, 600])
def test_nothing_but_gaps(make, n_rows):
    column = read_column(make([None] * n_rows))
    assert len(column.labels()) == 0
    assert column.encode(["a"]).tolist() == [MISSING] * n_rows
    assert np.isnan(column.numbers()).all()


def test_mixed_objects():
    column = read_column(["b", 2, 1.0, "1", 1, float("nan"), pd.NaT, -0.0, 0])
    assert column.kind == "label"
    assert column.labels().tolist() == [0, 1, 2, "1", "b"]
    assert read_column(np.array([0.0, -0.0])).labels().tolist() == [0]
    with pytest.raises(TypeError, match="must be a string or a number"):
        read_column([{}, 1]).labels()


def test_rows_keep_their_types():
    table = read_table([["a", 1, 0.5], ["b", 2, None]])
    assert (table.names, table.named) == ([0, 1, 2], False)
    assert [column.kind for column in table] == ["label", "integer", "float"]
    assert read_table([{"a": 1}, {"b": "x"}]).column("b").encode(["x"]).tolist() == [MISSING, 0]
    assert read_table(np.array([(1, "u")], "i4,U1")).names == ["f0", "f1"]


def test_floats_are_not_copied():
    X = np.ones((5, 2))
    assert read_table(X).numbers() is X
    assert np.shares_memory(read_table(X)[1].numbers(), X)
    for frame in pd.DataFrame({"a": X[:, 0]}), pl.DataFrame({"a": X[:, 0]}):
        assert np.shares_memory(read_table(frame)[0].numbers(), frame["a"].to_numpy())


def test_a_long_frame_is_one_matrix_only_if_that_needs_no_copy():
    X = np.ones((20_000, 3))
    frame = pd.DataFrame(X, copy=False)
    assert np.shares_memory(read_table(frame).matrix, X)
    assert read_table(frame.assign(more=1)).matrix is None


def test_odd_column_names():
    table = read_table(pd.DataFrame([[1, 2, 3]], columns=["a", 7, "a"]))
    assert table[2].numbers() == 3
    assert table.column(7).numbers() == 2
    with pytest.raises(ValueError, match="2 columns are named 'a'"):
        table.column("a")
    with pytest.raises(ValueError, match="no column 'b'; the columns are 'a', 7, 'a'"):
        table.column("b")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([1, 2], "Reshape your data"),
        ([[1, 2], [3]], "rows of one length"),
        ({"a": [1], "b": [1, 2]}, "differ in length"),
        ({"a": "word"}, "'a' must be one-dimensional"),
        (np.ones((2, 2), complex), "Complex"),
        (sparse.eye_array(2), "sparse"),
        (pl.LazyFrame({"a": [1]}), "collect"),
    ],
)
def test_what_is_no_table(data, message):
    with pytest.raises((TypeError, ValueError), match=message):
        read_table(data)


@pytest.mark.parametrize("dtype", ["u1", "i2", "i4", "f8", "U1", "U5", "S11", "O"])
def test_factorize(dtype, instruction_set):
    cells = np.random.default_rng(0).integers(-2000, 2000, 6000).astype(dtype)[::-2]
    codes, first_rows = _kernels.labels.factorize(cells)
    np.testing.assert_array_equal(cells[first_rows][codes], cells)
    np.testing.assert_array_equal(first_rows, np.sort(np.unique(cells, return_index=True)[1]))


@pytest.mark.parametrize(
    "values",
    [
        [1, -2, 2**62],
        [[1, 2], (3, 4.5), [2**53 + 1, True + 0]],
        (0.5, float("inf"), 3),
        [[True], [False]],
        [True, 2],
        [2**63, 1],
        [2**64, 0.5],
        [np.float32(1), 2],
        [[], []],
        [[[1]]],
        [1, None],
        ["1", 2],
        [],
    ],
)
def test_lists_are_read_as_numpy_reads_them(values, instruction_set):
    np.testing.assert_array_equal(as_array(values), np.asarray(values), strict=True)


@pytest.mark.parametrize("ragged", [[[1, 2], [3]], [[1], 2], [1, [2]], [[1], [2, 3]]])
def test_ragged_lists_are_no_matrix(ragged):
    assert _kernels.labels.read_numbers(ragged) is None


def test_a_list_of_numbers_is_one_matrix_whose_columns_keep_their_types():
    table = read_table([[2**60 + 1, 0.5], [None, 2.0]])
    np.testing.assert_array_equal(table.matrix, [[2.0**60, 0.5], [np.nan, 2]])
    assert table[0].labels().tolist() == [2**60 + 1]


def test_zoned_times_and_periods_are_read_without_warnings():
    times = pd.Series(pd.date_range("2020", periods=2, tz="Asia/Tokyo"))
    assert str(read_column(times).labels()[0]).startswith("2019-12-31T15")
    assert len(read_column(pd.Series(pd.period_range("2020", periods=2, freq="M"))).labels()) == 2


def test_arrays_need_no_frame_library():
    script = (
        "import sys; from fastprob._frames import read_table; read_table([['a']])[0].labels(); "
        "assert not {'narwhals', 'pandas'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
