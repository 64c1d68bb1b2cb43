import pickle
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from fastprob.mixture import (
    BayesianGaussianMixture,
    BayesianMixture,
    BernoulliMixture,
    CategoricalMixture,
    GaussianMixture,
    Mixture,
    MultinomialMixture,
    PoissonMixture,
)


def draw(name, rng, n_rows=1000):
    """Two overlapping components, weighing 0.35 and 0.65. Most kinds have gaps."""
    k = (rng.random(n_rows) < 0.65).astype(int)
    if name == "multinomial":
        probs = np.array([[0.6, 0.3, 0.1], [0.2, 0.3, 0.5]])
        return rng.multinomial(rng.integers(2, 15, n_rows), probs[k]), k
    X = {
        "bernoulli": lambda: rng.random((n_rows, 5)) < np.array([[0.15], [0.8]])[k],
        "categorical": lambda: rng.binomial(2, np.array([[0.25], [0.7]])[k], (n_rows, 5)),
        "poisson": lambda: rng.poisson(np.array([[1, 2], [5, 6]])[k]),
        "gaussian": lambda: rng.normal(size=(n_rows, 2)) @ [[1, 0.5], [0, 1]] + 3.5 * k[:, None],
    }[name]()
    return np.where(rng.random(X.shape) < 0.15, np.nan, X), k


MODELS = {
    "bernoulli": BernoulliMixture(2),
    "categorical": CategoricalMixture(2),
    "poisson": PoissonMixture(2),
    "multinomial": MultinomialMixture(2),
    "gaussian": GaussianMixture(2),
}


def estimates(model):
    parts = [model.weights_[:, None]]
    for name in ("probs_", "rates_", "means_"):
        values = getattr(model, name, [])
        parts += values if isinstance(values, list) else [values]
    if hasattr(model, "covariances_"):
        parts.append(model.covariances_[:, *np.triu_indices(2)])
    return np.hstack(parts).T.ravel()


@pytest.mark.parametrize("name", ["categorical", "multinomial", "gaussian"])
def test_standard_errors_agree_with_a_parametric_bootstrap(name):
    rng = np.random.default_rng(0)
    # So many rows put the estimates near the truth, from which the replicates are drawn.
    X = draw(name, rng, 100_000)[0]
    model = clone(MODELS[name]).set_params(random_state=0, n_init=1).fit(X)
    table = model.summary().parameters
    assert_allclose(table["estimate"], estimates(model))
    model.set_params(warm_start=True, tol=1e-7)
    replicates = [estimates(model.fit(draw(name, rng)[0])) for _ in range(800)]
    ratios = table["standard_error"] * 10 / np.std(replicates, axis=0)
    assert_allclose(ratios, 1, atol=0.1)  # The replicates know a deviation to 2.5%.


@pytest.mark.parametrize("name", MODELS)
def test_expected_and_observed_information_agree_on_many_rows(name):
    X = draw(name, np.random.default_rng(0), 20_000)[0]
    model = clone(MODELS[name]).set_params(random_state=0, n_init=1).fit(X)
    expected, observed = (model.summary(data).parameters["standard_error"] for data in (None, X))
    assert_allclose(expected, observed, rtol=0.06)


def numerical_errors(log_likelihood, values):
    steps = 1e-4 * np.eye(len(values))
    hessian = [
        [
            sum(s * t * log_likelihood(values + s * a + t * b) for s in (1, -1) for t in (1, -1))
            for b in steps
        ]
        for a in steps
    ]
    return np.sqrt(np.linalg.inv(np.array(hessian) / -4e-8).diagonal())


@pytest.mark.parametrize("form", ["full", "tied", "diag", "spherical"])
def test_observed_information_of_gaussians_is_the_hessian(form):
    X = draw("gaussian", np.random.default_rng(1), 300)[0]
    model = GaussianMixture(2, covariance_type=form, random_state=0).fit(X)
    table = model.summary(X).parameters
    is_copy = (table["parameter"] == "weights") | (form == "tied") & (
        table["parameter"] == "covariances"
    )
    table = table[~(is_copy & (table["component"] == 1))]

    def log_likelihood(values):
        spreads = values[5:]
        model.weights_, model.means_ = [values[0], 1 - values[0]], values[1:5].reshape(2, 2).T
        if form in ("full", "tied"):
            matrices = spreads.reshape(3, -1).T[:, [[0, 1], [1, 2]]].squeeze()
            model.precisions_cholesky_ = np.linalg.inv(np.linalg.cholesky(matrices)).mT
        else:
            model.precisions_cholesky_ = spreads.reshape(-1, 2).T.squeeze() ** -0.5
        return model.score(X) * len(X)

    expected = numerical_errors(log_likelihood, table["estimate"])
    assert_allclose(table["standard_error"], expected, rtol=1e-4)


def test_observed_information_of_mixed_columns_is_the_hessian():
    rng = np.random.default_rng(2)
    k = rng.integers(0, 2, 200)
    X = np.column_stack(
        [rng.multinomial(4, np.array([[0.2, 0.8], [0.7, 0.3]])[k]), rng.poisson(1 + 3 * k)]
        + [rng.random(200) < 0.25 + 0.5 * k for _ in range(2)]
    ).astype(float)
    X[:, 2:][rng.random((200, 3)) < 0.2] = np.nan
    families, weights = (
        ["multinomial"] * 2 + ["poisson", "bernoulli", "categorical"],
        rng.random(200),
    )
    model = Mixture(2, families, random_state=0).fit(X, sample_weight=weights)
    table = model.summary(X, weights).parameters[[0, 2, 3, 6, 7, 8, 9, 10, 11]]

    def log_likelihood(values):
        both = np.column_stack([values, 1 - values])
        model.weights_, model.rates_ = both[0], values[3:5, None]
        model.probs_ = {(0, 1): both[1:3], 3: values[5:7], 4: both[7:]}
        return model.score(X, sample_weight=weights) * weights.sum()

    expected = numerical_errors(log_likelihood, table["estimate"])
    assert_allclose(table["standard_error"], expected, rtol=1e-4)


def test_labelled_rows_have_the_errors_of_plain_proportions():
    X, labels = np.repeat([[0], [1], [0], [1]], [30, 10, 15, 45], axis=0), [0] * 40 + [1] * 60
    model = BernoulliMixture(2).fit(X, labels=labels)
    expected = np.sqrt([0.24 / 100, 0.24 / 100, 0.1875 / 40, 0.1875 / 60])
    assert_allclose(model.summary(X, labels=labels).parameters["standard_error"], expected)
    assert_allclose(model.summary().parameters["standard_error"], expected, rtol=0.02)


def test_g_squared_is_the_test_of_independence_with_one_class():
    table = np.array([[20, 5, 11], [7, 30, 0]])
    X = [*np.ndindex(2, 3), (0, None)]
    model = CategoricalMixture().fit(X[:-1], sample_weight=table.ravel())
    found, exact = model.summary().statistics, stats.chi2_contingency(table, lambda_=0)
    assert [found["g_squared"], found["p_value"], found["degrees_of_freedom"]] == pytest.approx(
        exact[:3]
    )
    assert found["pearson"] == pytest.approx(stats.chi2_contingency(table).statistic)
    assert "for the 73 complete rows" in model.fit(X, sample_weight=[*table.flat, 4]).summary()


def test_published_fit_statistics(data_folder):
    X = pd.read_csv(data_folder / "mixtures" / "carcinoma.csv")
    report = CategoricalMixture(3, n_init=5, random_state=0).fit(X).summary()
    assert report.statistics["g_squared"] == pytest.approx(15.26, abs=0.005)
    assert (report.statistics["n_parameters"], report.statistics["n_starts_at_best"]) == (23, 5)
    table = report.parameters
    at_edge = abs(table["estimate"] - 0.5) > 0.5 - 1e-6
    assert at_edge.any()
    assert (at_edge == (table["note"] == "boundary")).all()
    assert (at_edge == np.isnan(table["standard_error"])).all()
    assert "boundary" in report


def test_a_singular_information_is_reported():
    # Three trials show only three moments, and three binomials have five parameters.
    X = [[0, 3], [1, 2], [2, 1], [3, 0]]
    model = MultinomialMixture(3, random_state=0).fit(X, sample_weight=[30, 25, 25, 20])
    assert "not identified" in model.summary()
    assert np.isnan(model.summary().parameters["standard_error"]).all()
    model.set_params(n_components=2).fit(X, sample_weight=[30, 25, 25, 20])
    assert "not identified" not in model.summary()


@pytest.mark.parametrize("kind", [BayesianMixture, BayesianGaussianMixture])
def test_variational_models_report_their_bound_and_empty_components(kind):
    X = np.random.default_rng(0).normal([[0], [20]] * 150, 1)
    model = kind(n_components=4, random_state=0).fit(X)
    report = model.summary()
    assert report.statistics["elbo"] == model.elbo_
    assert report.statistics["n_rows"] == 300
    weights = report.parameters[:4]
    assert (weights["note"] == "empty").sum() == 2
    assert np.nanmax(weights["standard_error"]) == pytest.approx(0.5 / np.sqrt(300), rel=0.03)


def test_users_text_stays_text():
    nasty = ["<script>alert(1)</script>", "a\n\x1b[31mb"]
    report = CategoricalMixture().fit({"<b>&": nasty * 3}).summary()
    tags, texts = set(), []
    parser = HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.add(tag), texts.append
    parser.feed(report._repr_html_())
    assert tags <= {"div", "table", "caption", "thead", "tbody", "tr", "th", "td", "p"}
    assert {nasty[0], "<b>&"} <= set(texts)
    assert "\x1b" not in report
    assert report.parameters["level"][1:].tolist() == nasty


def test_a_pickle_holds_no_rows_and_reports_the_same():
    sizes = []
    for n_rows in (1000, 30_000):
        X = draw("categorical", np.random.default_rng(0), n_rows)[0]
        model = CategoricalMixture(2, n_init=1, random_state=0).fit(X)
        sizes.append(len(pickle.dumps(model)))
    assert max(sizes) < 5000
    assert pickle.loads(pickle.dumps(model)).summary() == model.summary()


def test_a_huge_model_is_reported_without_standard_errors():
    X = sparse.random_array((50, 4000), density=0.01, rng=0)
    report = PoissonMixture(2, n_init=1, random_state=0).fit(X).summary()
    assert "no standard errors" in report
    assert len(report.parameters) == 8002
    assert len(report.splitlines()) < 230


def test_a_summary_needs_a_fit():
    with pytest.raises(NotFittedError):
        PoissonMixture().summary()
    with pytest.raises(ValueError, match="needs X"):
        PoissonMixture().fit([[1]]).summary(sample_weight=[1])
