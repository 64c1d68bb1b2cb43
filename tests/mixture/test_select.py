import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import entr

from fastprob import (
    BayesianGaussianMixture,
    BayesianMixture,
    CategoricalMixture,
    GaussianMixture,
    MultinomialMixture,
    PoissonMixture,
    select,
)

RNG = np.random.default_rng(0)
CLUSTERS = RNG.normal(np.repeat([[0, 0], [8, 0], [0, 8]], 60, axis=0))


@pytest.mark.parametrize("criterion", ["bic", "icl", "entropy"])
def test_the_table_holds_each_model_s_criteria(criterion):
    estimator = GaussianMixture(random_state=0)
    result = select(estimator, CLUSTERS, [4, 1, 3], criterion)
    best, record = result.best_, result.table[1]
    assert not hasattr(estimator, "weights_")
    assert best.n_components == record["n_components"] == 3
    entropy = entr(best.predict_proba(CLUSTERS)).sum()
    assert record["bic"] == pytest.approx(best.bic(CLUSTERS))
    assert record["aic"] == pytest.approx(best.aic(CLUSTERS))
    assert record["icl"] - record["bic"] == pytest.approx(2 * entropy, rel=1e-3)
    assert record["entropy"] == pytest.approx(1 - entropy / (180 * np.log(3)))
    assert pd.DataFrame(result.table).shape == (3, 9)
    assert "n_components=3" in str(result)
    assert result._repr_html_().count("<tr>") == 4


@pytest.mark.parametrize("kind", [BayesianMixture, BayesianGaussianMixture])
def test_the_elbo_chooses_among_variational_models(kind):
    best, table = select(kind(random_state=0, n_init=2), CLUSTERS, 4, "elbo")
    assert best.n_components == 3
    assert best.elbo_ == table["elbo"].max()


def test_weights_count_as_rows():
    X, weights = np.array([[0], [1], [2], [7], [9]]), [9, 12, 5, 4, 6]
    model = PoissonMixture(random_state=0, n_init=2)
    weighted = select(model, X, 2, sample_weight=weights).table
    repeated = select(model, X.repeat(weights, axis=0), 2).table
    assert_allclose(weighted["icl"], repeated["icl"], rtol=1e-6)


def test_a_collapsed_fit_is_passed_over():
    X = np.r_[RNG.normal(size=40), [9.0] * 3][:, None]
    best, table = select(GaussianMixture(random_state=0), X, 2)
    assert table["bic"].argmin() == 1
    assert (best.n_components, table["collapsed"].tolist()) == (1, [False, True])


@pytest.mark.parametrize("form", ["full", "diag"])
def test_a_fit_that_collapses_in_one_rounded_column_is_flagged(form):
    X = np.repeat([[2.0, 50], [4, 80], [5, 80]], [90, 100, 80], axis=0)
    X[:, 1] += np.random.default_rng(0).normal(0, 6, len(X))
    model = GaussianMixture(covariance_type=form, random_state=0)
    with pytest.warns(UserWarning, match="rounded or discrete"):
        table = select(model, X, 4).table
    assert table["collapsed"].tolist() == [False, True, True, True]
    assert "collapsed" in model.set_params(n_components=2).fit(X).summary()
    best, table = select(model.set_params(reg_covar=1 / 6), X, 4)
    assert (best.n_components, table["collapsed"].any()) == (2, False)


def test_the_bootstrap_test_finds_two_classes_of_values(data_folder):
    X = pd.read_csv(data_folder / "mixtures" / "values.csv")
    model = CategoricalMixture(random_state=0, n_init=1)
    best, table = select(model, X, 3, "blrt", n_bootstrap=19)
    assert best.n_components == 2
    assert_allclose(table["likelihood_ratio"][1:], [78.364, 2.333], atol=0.01)
    assert table["p_value"][1] == 1 / 20
    assert table["p_value"][2] > 0.2


def test_the_bootstrap_test_holds_its_level():
    rng, model = np.random.default_rng(1), MultinomialMixture(n_init=1, tol=1e-3, random_state=0)
    p_values = []
    for seed in range(20):
        X = rng.multinomial(rng.integers(3, 30, 60), [0.3, 0.7])
        p_values.append(select(model, X, 2, n_bootstrap=9, random_state=seed).table["p_value"][1])
    assert 0.4 < np.mean(p_values) < 0.85
    assert np.mean(np.array(p_values) <= 0.1) <= 0.25


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"criterion": "elbo"}, "needs BayesianMixture"),
        ({"criterion": "BIC"}, "criterion must be one of"),
        ({"criterion": "blrt", "n_bootstrap": 5}, "too few"),
        ({"n_components": []}, "empty"),
        ({"n_components": [0, 1]}, "each of n_components"),
        ({"n_components": 2.5}, "n_components must be"),
        ({"estimator": GaussianMixture}, "must be a fastprob mixture"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        select(**{"estimator": GaussianMixture(), "X": CLUSTERS, "n_components": 2, **arguments})
