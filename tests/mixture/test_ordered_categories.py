import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

from fastprob.mixture import CategoricalMixture, Mixture
from fastprob.naive_bayes import NaiveBayes

ORDER = ["none", "low", "medium", "high"]
CELLS = ["high"] * 5 + ["low"] * 3 + ["medium"] * 2
FORMS = {
    "pandas": lambda cells: pd.DataFrame({"risk": pd.Categorical(cells, ORDER, ordered=True)}),
    "polars": lambda cells: pl.DataFrame({"risk": pl.Series(cells, dtype=pl.Enum(ORDER))}),
    "arrow": lambda cells: pa.table(FORMS["pandas"](cells)),
}


@pytest.mark.parametrize("repeats", [1, 100])
@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_an_ordered_column_keeps_its_order(form, repeats):
    X = form([*CELLS, None] * repeats)
    model = CategoricalMixture().fit(X)
    assert model.categories_[0].tolist() == ORDER[1:]
    assert_allclose(model.probs_[0], [[0.3, 0.2, 0.5]])
    assert_allclose(np.exp(model.score_samples({"risk": ["high", "low"]})), [0.5, 0.3])
    text = str(model.summary())
    assert text.index("medium") < text.index("high")
    assert Mixture().fit(X).categories_["risk"].tolist() == ORDER[1:]


def test_ordered_numbers_keep_their_order_and_unordered_categories_are_sorted():
    X = pd.DataFrame(
        {
            "rank": pd.Categorical([1, 1, 1, 2], [2, 1], ordered=True),
            "kind": pd.Categorical([1, 1, 1, 2], [2, 1]),
        }
    )
    model = CategoricalMixture().fit(X)
    assert [labels.tolist() for labels in model.categories_] == [[2, 1], [1, 2]]
    assert_allclose(np.exp(model.score_samples(np.array([[1, 1]]))), 0.75**2)


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_chunks_that_each_lack_a_category_keep_the_order(form):
    parts = CELLS[:5], CELLS[5:8], CELLS[8:]
    mixture = CategoricalMixture().fit([form(part) for part in parts])
    assert mixture.categories_[0].tolist() == ORDER[1:]
    assert_allclose(mixture.probs_[0], [[0.3, 0.2, 0.5]])
    model = NaiveBayes(alpha=0)
    for part in parts:
        model = pickle.loads(pickle.dumps(model.partial_fit(form(part), [0] * len(part), [0])))
    assert model.categories_[0].tolist() == ORDER[1:]
    assert_allclose(np.exp(model.category_log_prob_[0]), [[0.3, 0.2, 0.5]])


@pytest.mark.parametrize("step", [1, -1])
def test_a_batch_in_another_order_moves_no_category(step):
    first, second = [FORMS["pandas"](CELLS), pd.DataFrame({"risk": CELLS})][::step]
    model = CategoricalMixture().partial_fit(first)
    before = model.categories_[0].tolist()
    assert model.partial_fit(second).categories_[0].tolist() == before
    assert_allclose(np.exp(model.score_samples({"risk": ORDER[1:]})), [0.3, 0.2, 0.5], atol=1e-3)
