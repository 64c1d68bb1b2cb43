import io
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from fastprob._categories import UnseenCategoryError
from fastprob._engine.rows import dense_cells
from fastprob._schema import Schema, as_table

COLUMNS = {
    "height": [1.5, None, 1.8],
    "eyes": ["grey", "blue", None],
    "smokes": [True, False, None],
    "visits": [0, 3, 1],
}


def learn(X, families=None):
    return Schema.learn(as_table(X), families)


def cells(schema, X, **options):
    return np.hstack([dense_cells(block) for block in schema.rows(as_table(X), **options).blocks])


@pytest.mark.parametrize("make", [dict, pd.DataFrame, pl.DataFrame, pa.table])
def test_every_kind_of_frame_reads_alike_in_any_order(make):
    schema = learn(make(COLUMNS))
    assert schema.families == ["gaussian", "categorical", "bernoulli", "gaussian"]
    expected = [[1, 1, 1.5, 0], [0, 0, np.nan, 3], [np.nan, -1, 1.8, 1]]
    assert_array_equal(cells(schema, make(COLUMNS)), expected)
    restored = Schema(**pickle.loads(pickle.dumps(schema.state())))
    assert_array_equal(cells(restored, make(dict(reversed(COLUMNS.items())))), expected)


def test_numeric_columns_are_not_copied():
    X = np.ones((5, 3), np.float32)
    assert learn(X).rows(as_table(X)).blocks[0] is X
    frame = pd.DataFrame({"a": np.ones(20_000, np.float32), "b": np.arange(20_000)})
    for name, column in zip(frame, learn(frame).rows(as_table(frame)).blocks[0], strict=True):
        assert np.shares_memory(column, frame[name].to_numpy())


def test_families_by_name_position_and_tuple():
    X = pd.DataFrame(np.ones((2, 7)), columns=list("abcdefg"))
    families = {("b", "a"): "multinomial", "c": "multinomial", 3: "multinomial", (4, 5): "poisson"}
    assert learn(X, families).groups == [
        ("multinomial", [1, 0]),
        ("multinomial", [2, 3]),
        ("poisson", [4, 5]),
        ("gaussian", [6]),
    ]


@pytest.mark.parametrize(
    ("families", "message"),
    [
        ("normal", "must be one of"),
        ({"weight": "poisson"}, "names column 'weight', but"),
        ({"visits": "poisson", 3: "gaussian"}, "'visits' twice"),
        ({"visits": "multinomial"}, "a column for each outcome"),
        (["poisson"], "each of the 4 columns"),
        ({"eyes": "poisson"}, "'eyes' must hold numbers.*'categorical'"),
    ],
)
def test_bad_families_are_named(families, message):
    with pytest.raises(ValueError, match=message):
        cells(learn(COLUMNS, families), COLUMNS)


def test_other_columns_are_refused():
    schema = learn(COLUMNS)
    renamed = {name.replace("eyes", "hair"): column for name, column in COLUMNS.items()}
    with pytest.raises(ValueError, match="missing: 'eyes'; unseen at fit time: 'hair'"):
        cells(schema, renamed)
    with pytest.raises(ValueError, match=r"X has 2 features, but .* is expecting 4"):
        cells(schema, np.ones((1, 2)))
    with pytest.raises(ValueError, match="2 columns are named 'a'"):
        learn(pd.DataFrame([[1, 2]], columns=["a", "a"]))


@pytest.mark.parametrize("labels", [[0, 1, 2], [10, 20, 30], [-1, 0.5, 1e9], ["a", "b", "c"]])
@pytest.mark.parametrize("stranger", [15, 1.9, -3, 20_000, "z"])
def test_any_coding_gives_the_same_codes_and_names_strangers(labels, stranger):
    codes = np.array([[2, 0], [0, 1], [1, 2]])
    X = np.array(labels)[codes]
    schema = learn(X, "categorical")
    assert_array_equal(schema.categories, [labels, labels])
    assert_array_equal(cells(schema, X), codes)
    row = [[labels[1], stranger]]
    query = row if isinstance(stranger, str) or isinstance(labels[0], str) else np.array(row)
    with pytest.raises(UnseenCategoryError, match=f"column 1 has '?{stranger}"):
        cells(schema, query)
    assert_array_equal(cells(schema, query, unknown="ignore"), [[1, -1]])


def test_blank_text_is_a_gap_and_spaces_and_accents_are_tidied():
    X = {"answer": ["sí", "", " ", "no", " no ", "si\u0301"]}
    assert learn(X).categories[0].tolist() == ["no", "sí"]
    assert_array_equal(cells(learn(X), X).ravel(), [1, -1, -1, 0, 0, 1])


@pytest.mark.parametrize("pair", [["Yes", "yes"], ["yes", "yes."]])
def test_categories_that_look_alike_are_named(pair):
    with pytest.warns(UserWarning, match=f"'answer' has both {pair[0]!r} and {pair[1]!r}"):
        learn({"answer": [*pair, "no"]})
    assert len(learn({"genotype": ["AA", "Aa", "aa"]}).categories[0]) == 3


def test_a_number_and_its_text_are_one_category():
    typed = {"year": [2007, "2007", " 2007 ", 2008.0, "2008", "later"]}
    assert learn(typed).categories[0].tolist() == [2007, 2008, "later"]
    assert_array_equal(cells(learn(typed), typed).ravel(), [0, 0, 0, 1, 1, 2])
    numbers, texts = {"year": [2008.0, 2007.0, None]}, {"year": ["2007", "2008"]}
    assert_array_equal(cells(learn(numbers, "categorical"), texts).ravel(), [0, 1])
    assert_array_equal(cells(learn(texts), numbers).ravel(), [1, 0, -1])


def test_chunks_that_spell_a_category_differently_are_noticed():
    with pytest.raises(ValueError, match="'a' has 1 in one chunk and '1' in another"):
        learn({"a": [1, 2]}, "categorical") + learn({"a": ["1", "x"]})
    with pytest.warns(UserWarning, match="'a' has both 'Yes' and 'yes'"):
        learn({"a": ["Yes"]}) + learn({"a": ["yes"]})


@pytest.mark.parametrize("library", [pd, pl])
def test_a_saved_row_index_is_not_taken_for_a_measurement(library):
    frame = library.read_csv(io.BytesIO(pd.DataFrame({"a": [0.5, 2]}).to_csv().encode()))
    with pytest.raises(ValueError, match="looks like a row index"):
        learn(frame)
    assert learn(frame, "gaussian").families == ["gaussian"] * 2


@pytest.mark.parametrize("make", [dict, pd.DataFrame, pl.DataFrame])
def test_numeric_frames_are_judged_column_by_column(make):
    nine = np.arange(9)
    X = {"late": np.where(nine < 8, 1, 2.5), "coin": nine % 2, "gaps": nine * np.nan, "n": nine}
    schema = Schema.learn(as_table(make(X)), {"n": "categorical"}, for_mixture=True)
    assert schema.families == ["gaussian", "bernoulli", "gaussian", "categorical"]
    assert (schema.undecided, schema.categories[0].dtype.kind) == ([2], "i")


def test_measurements_that_were_read_as_text_are_refused():
    digits = [str(100 + number) for number in range(20)]
    assert learn({"zip": digits}).families == ["categorical"]
    with pytest.raises(ValueError, match=r"'income' is mostly numbers.*'#DIV/0!' in row 21"):
        learn({"income": [*digits, "1.5", "#DIV/0!"]})
    with pytest.raises(ValueError, match=r"'1,100' in row 0"):
        learn({"income": [f"1,{text}" for text in digits]})
    for form in "{} mm", "${}", "{}%", "\u2212{}", "({}.5)":
        with pytest.raises(ValueError, match="mostly numbers"):
            learn({"size": [form.format(text) for text in digits]})
    with pytest.raises(ValueError, match="'2008' in row 1"):
        learn({"year": [2007, "2008"]})
    with pytest.raises(ValueError, match="'n/a' in row 20"):
        learn({"income": [*range(20), "n/a"]})
    seats = [f"{row}{letter}" for row in range(15) for letter in "ABC"]
    assert learn({"seat": seats}).families == ["categorical"]
    spaced = {"income": [*digits, " 1.5", " "]}
    assert_array_equal(cells(learn(spaced, "gaussian"), spaced)[-2:, 0], [1.5, np.nan])


def test_chunks_merge_to_the_schema_of_the_whole():
    first = {"a": [np.nan, np.nan], "b": ["y", "z"], "c": [3, 1], "d": [True, False]}
    second = {"d": [2.5, 1], "c": [2.0, np.nan], "b": ["x", "y"], "a": ["q", "p"]}
    merged = learn(first, {"c": "categorical"}) + learn(second, {"c": "categorical"})
    assert merged.families == ["categorical"] * 3 + ["gaussian"]
    assert [labels.tolist() for labels in merged.categories] == [[*"pq"], [*"xyz"], [1, 2, 3]]
    with pytest.raises(ValueError, match="'a' looks categorical in one chunk and gaussian"):
        learn({"a": [1.0]}) + learn({"a": ["x"]})


def test_sparse_matrices_serve_the_count_families():
    X = sparse.csr_array(np.eye(3))
    assert_array_equal(
        cells(learn(X, {(0, 2): "poisson", 1: "bernoulli"}), X), np.eye(3)[[0, 2, 1]]
    )
    with pytest.raises(TypeError, match="sparse"):
        learn(X)
