import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

from fastprob import GaussianMixture, PoissonMixture

COUNTS = np.random.default_rng(0).poisson([3, 9], (20_000, 2))


@pytest.mark.parametrize("kind", [GaussianMixture, PoissonMixture])
@pytest.mark.parametrize("make", [dict, pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("n_rows", [20, 20_000])
def test_mixtures_of_numbers_take_any_table(kind, make, n_rows):
    X = COUNTS[:n_rows]
    table = make({"a": X[:, 0], "b": X[:, 1] * 1.0})
    model = kind().fit(table)
    assert model.feature_names_in_.tolist() == ["a", "b"]
    assert_allclose(model.score(table), kind().fit(X).score(X.tolist()))


@pytest.mark.parametrize("kind", [GaussianMixture, PoissonMixture])
def test_columns_named_by_numbers_may_not_change_places(kind):
    frame = pd.DataFrame(COUNTS)
    with pytest.raises(ValueError, match="same order"):
        kind().fit(frame).score(frame[[1, 0]])
