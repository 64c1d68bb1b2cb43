import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from fastprob.mixture import (
    BayesianMixture,
    BernoulliMixture,
    CategoricalMixture,
    GaussianMixture,
    Mixture,
    MultinomialMixture,
    PoissonMixture,
)

PETS = {
    "mass": [3.5, 4.0, 4.5, None, 29.0, 30.0, 31.5, None],
    "sound": ["purr", None, "purr", "purr", "bark", "bark", None, "bark"],
    "swims": [False, False, None, False, None, True, True, True],
    "size": [1, 1, 1, None, 3, None, 3, 3],
    "walks": [None, 0, 1, 2, 13, 15, 14, 15],
}
FAMILIES = {"size": "categorical", "walks": "poisson"}
FILLED = {
    "mass": [3.5, 4.0, 4.5, 4.0, 29.0, 30.0, 31.5, 181 / 6],
    "sound": ["purr"] * 4 + ["bark"] * 4,
    "swims": [False] * 4 + [True] * 4,
    "size": [1] * 4 + [3] * 4,
    "walks": [1, 0, 1, 2, 13, 15, 14, 15],
}


def categorical_frame(columns):
    return pd.DataFrame(columns, index=[*"abcdefga"]).convert_dtypes().astype({"sound": "category"})


@pytest.mark.parametrize("make", [dict, pd.DataFrame, categorical_frame, pl.DataFrame, pa.table])
def test_a_table_comes_back_filled_in_its_own_form_and_order(make):
    model = Mixture(2, FAMILIES, random_state=0).fit(make(PETS))
    X = make(dict(reversed(PETS.items())))
    before = repr(X)
    filled = model.impute(X)
    assert type(filled) is type(X)
    assert repr(X) == before
    for name, expected in FILLED.items():
        assert np.asarray(filled[name]).tolist() == pytest.approx(expected)
    if make is categorical_frame:
        assert filled.index.equals(X.index)
        assert list(filled) == list(X)
        assert filled["sound"].dtype == X["sound"].dtype
    if make is pl.DataFrame:
        assert filled.schema["size"].is_integer()
        assert filled.schema["swims"] == pl.Boolean


def test_rows_of_objects_and_single_rows():
    rows = list(zip(*PETS.values(), strict=True))
    model = BayesianMixture(2, {3: "categorical", 4: "poisson"}, random_state=0).fit(rows)
    assert model.impute(rows)[:, 1].tolist() == FILLED["sound"]
    assert model.impute([[None, None, None, None, 14]])[0, 1:4].tolist() == ["bark", True, 3]


def test_the_answer_is_the_most_probable_over_all_components():
    model = CategoricalMixture(2).fit(np.tile(np.arange(3)[:, None], 3))
    model.weights_ = np.array([0.5, 0.5])
    model.probs_ = [np.array([[0.55, 0.45, 0], [0, 0.45, 0.55]])] * 3
    X = np.array([[np.nan, 1, 1], [np.nan, 2, 1]], np.float32)
    filled = model.impute(X)
    assert_array_equal(filled, [[1, 1, 1], [2, 2, 1]])
    assert filled.dtype == np.float32
    drawn = model.set_params(random_state=0).impute(X[[0] * 20_000], draw=True)
    assert_allclose(np.bincount(drawn[:, 0].astype(int)) / 20_000, [0.275, 0.45, 0.275], atol=0.01)


@pytest.mark.parametrize("make", [np.array, sparse.csr_array])
def test_counts(make):
    X = np.array([[0, 1], [1, 0], [20, 30], [22, 34], [21, np.nan]])
    filled = PoissonMixture(2, random_state=0).fit(make(X)).impute(make(X))
    assert filled[4, 1] == pytest.approx(32)
    ones = make(np.where(np.isnan(X), np.nan, X > 5)[:, [0, 0, 1]])
    assert BernoulliMixture(2, random_state=0).fit(ones).impute(ones)[4, 2] == 1
    model = MultinomialMixture().fit(make(X[:4]))
    assert model.impute(make(X[:4])).sum() == X[:4].sum()
    with pytest.raises(ValueError, match=r"NaN.*row 4, column 1"):
        model.impute(make(X))


def test_gaussian_draws_follow_the_conditional():
    model = GaussianMixture(reg_covar=0, random_state=0).fit([[0, 0], [0, 2], [2, 2], [2, 4]])
    X = np.tile([3.0, np.nan], (20_000, 1))
    assert_allclose(model.impute(X[:1]), [[3, 4]])
    drawn = model.impute(X, draw=True)
    assert_allclose([drawn.mean(axis=0), drawn.var(axis=0)], [[3, 4], [0, 1]], atol=0.03)


@pytest.mark.parametrize("kind", [CategoricalMixture, BernoulliMixture, PoissonMixture, Mixture])
def test_a_column_that_was_never_answered_stays_empty_and_costs_nothing(kind):
    X = np.array([[1, np.nan], [1, np.nan], [np.nan, np.nan]])
    assert_array_equal(kind().fit(X).impute(X), [[1, np.nan]] * 3)
    assert kind().fit(X).bic(X) == pytest.approx(kind().fit(X[:, :1]).bic(X[:, :1]))


def test_one_answer_in_many_rows_is_enough():
    X = np.column_stack([np.arange(50_000.0), np.full(50_000, np.nan)])
    X[31_234, 1] = 7
    assert PoissonMixture().fit(X).impute(X[:1])[0, 1] == pytest.approx(7)
