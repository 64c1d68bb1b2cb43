import contextlib
import pickle
from dataclasses import replace
from unittest import SkipTest

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from scipy.special import gammaln
from sklearn.base import clone
from sklearn.utils import ClassifierTags
from sklearn.utils.estimator_checks import estimator_checks_generator

from fastprob._schema import as_table
from fastprob.mixture import (
    BayesianMixture,
    BernoulliMixture,
    CategoricalMixture,
    GaussianMixture,
    Mixture,
    MultinomialMixture,
    PoissonMixture,
)
from fastprob.reference import counts, trials
from fastprob.reference import latent_classes as reference

FAMILIES = {"visits": "poisson", ("won", "lost"): "multinomial"}
TRUTH = {
    "weights": np.array([0.5, 0.3, 0.2]),
    "means": np.array([[0.0], [3], [-3]]),
    "variances": np.array([[1.0], [0.5], [2]]),
    "rates": np.array([[1.0], [4], [9]]),
    "probs": {
        "smokes": np.array([0.1, 0.5, 0.9]),
        "eyes": np.array([[0.7, 0.2, 0.1], [0.1, 0.8, 0.1], [0.3, 0.2, 0.5]]),
        ("won", "lost"): np.array([[0.5, 0.5], [0.2, 0.8], [0.7, 0.3]]),
    },
}
FROM_TRUTH = {f"{name}_init": values for name, values in TRUTH.items()}


def people(n_rows=400, gaps=0.1, seed=0):
    rng, probs = np.random.default_rng(seed), TRUTH["probs"]
    k = rng.choice(3, n_rows, p=TRUTH["weights"])
    eyes = np.array(["blue", "brown", "grey"])[rng.multinomial(1, probs["eyes"][k]).argmax(axis=1)]
    frame = pd.DataFrame(
        {
            "height": rng.normal(TRUTH["means"][k, 0], np.sqrt(TRUTH["variances"][k, 0])),
            "visits": rng.poisson(TRUTH["rates"][k, 0]),
            "smokes": pd.array(rng.random(n_rows) < probs["smokes"][k]),
            "eyes": eyes,
        }
    )
    frame = frame.mask(rng.random(frame.shape) < gaps)
    frame[["won", "lost"]] = rng.multinomial(rng.integers(1, 9, n_rows), probs["won", "lost"][k])
    return frame, k


def test_a_step_on_mixed_columns_follows_the_reference(instruction_set):
    frame, probs = people()[0], TRUTH["probs"]
    model = Mixture(3, FAMILIES, tol=0, max_iter=1, reg_covar=0, **FROM_TRUTH)
    with pytest.warns(UserWarning, match="did not converge"):
        model.fit(frame)

    height, visits, games = (
        frame[c].to_numpy(float) for c in (["height"], ["visits"], ["won", "lost"])
    )
    codes = np.column_stack([pd.factorize(frame[c], sort=True)[0] for c in ("smokes", "eyes")])
    tables = [np.column_stack([1 - probs["smokes"], probs["smokes"]]), probs["eyes"]]
    shares, log_likelihood = counts.expected_shares(
        np.log(TRUTH["weights"])
        + reference.normal_scores(height, TRUTH["means"], TRUTH["variances"])
        + reference.poisson_scores(visits, TRUTH["rates"])
        + reference.answer_scores(codes, tables)
        + trials.log_likelihood(games, probs["won", "lost"])
    )
    means, tables = (
        reference.observed_means(height, shares),
        reference.answer_step(codes, shares, [2, 3]),
    )
    assert model.lower_bound_ * len(frame) == pytest.approx(log_likelihood, rel=1e-12)
    assert_allclose(model.means_, means)
    assert_allclose(model.variances_, reference.observed_variances(height, shares, means))
    assert_allclose(model.rates_, reference.observed_means(visits, shares))
    assert_allclose(model.probs_["smokes"], tables[0][:, 1])
    assert_allclose(model.probs_["eyes"], tables[1])
    assert_allclose(model.probs_["won", "lost"], counts.multinomial_step(games, shares)[1])
    assert model.log_likelihood_ == pytest.approx(model.score_samples(frame).sum(), rel=1e-12)


@pytest.mark.parametrize("kind", [Mixture, BayesianMixture])
def test_defaults_find_the_optimum_in_any_units_and_order(kind):
    frame = people()[0]
    model = kind(3, FAMILIES, random_state=0).fit(frame)
    best = kind(3, FAMILIES, **FROM_TRUTH).fit(frame)
    assert model.history_[-1] == pytest.approx(best.history_[-1], abs=1e-4)
    other = frame.assign(height=frame["height"] * 1e-7 + 1)[frame.columns[::-1]]
    scaled = pickle.loads(pickle.dumps(kind(3, FAMILIES, random_state=0).fit(other)))
    ours, theirs = np.argsort(model.weights_), np.argsort(scaled.weights_)
    expected = model.predict_proba(frame)[:, ours]
    assert_allclose(scaled.predict_proba(other[frame.columns])[:, theirs], expected, atol=1e-3)
    drawn = model.sample(20)[0]
    assert list(drawn.columns) == list(frame.columns)
    assert np.isfinite(model.score(drawn))


@pytest.mark.parametrize(
    ("family", "single"),
    [
        ("gaussian", GaussianMixture(2, covariance_type="diag", random_state=0)),
        ("poisson", PoissonMixture(2, random_state=0)),
        ("multinomial", MultinomialMixture(2, random_state=0)),
        ("bernoulli", BernoulliMixture(2, random_state=0)),
        ("categorical", CategoricalMixture(2, random_state=0)),
    ],
)
def test_one_family_is_that_family_s_mixture(family, single):
    rng = np.random.default_rng(0)
    X = 1.0 * (rng.random((200, 6)) < np.repeat([[0.2, 0.8] * 3, [0.8, 0.2] * 3], 100, axis=0))
    X += rng.normal(0, 0.3, X.shape) * (family == "gaussian")
    model = Mixture(2, family, random_state=0).fit(X)
    assert model.bic(X) == pytest.approx(single.fit(X).bic(X), abs=1e-3)
    if family in ("poisson", "multinomial", "bernoulli"):
        assert clone(model).fit(sparse.csr_array(X)).bic(X) == pytest.approx(model.bic(X))


@pytest.mark.parametrize("values", [[0, 1], [0.5, 9.5], np.arange(6) * 2.54, np.arange(6) * 1000])
def test_a_rounded_column_does_not_swamp_the_others(values):
    rng = np.random.default_rng(0)
    truth = rng.integers(0, 2, 600)
    X = np.column_stack([rng.normal(4 * truth, 1, (2, 600)).T, rng.choice(values, 600)])
    found = Mixture(2, random_state=0).fit_predict(X)
    assert max(np.mean(found == truth), np.mean(found != truth)) > 0.98


def test_a_spike_in_one_column_is_reported():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=200), np.r_[np.full(100, 0.5), rng.normal(9, 1, 100)]])
    assert "collapsed" in Mixture(2, random_state=0, n_init=1).fit(X).summary()


def test_named_indicators_are_bernoulli_and_make_no_clusters():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"age": rng.normal(40, 9, 3000).round(), "male": rng.integers(0, 2, 3000)})
    model = BayesianMixture(3, random_state=0, n_init=2).fit(frame)
    assert model.families_ == {"age": "gaussian", "male": "bernoulli"}
    assert model.weights_.max() > 0.99


@pytest.mark.parametrize("kind", [Mixture, BayesianMixture])
@pytest.mark.parametrize("name", TRUTH)
def test_each_parameter_can_be_fixed(kind, name):
    model = kind(
        3, FAMILIES, fixed=(name,), random_state=0, n_init=2, **{f"{name}_init": TRUTH[name]}
    )
    model.fit(people()[0])
    if name == "probs":
        for key, probs in TRUTH["probs"].items():
            assert_allclose(model.probs_[key], probs)
    else:
        assert_allclose(getattr(model, f"{name}_"), TRUTH[name])
    assert (np.diff(model.history_) > -1e-6).all()
    table = model.summary().parameters
    assert_array_equal(table["note"] == "fixed", table["parameter"] == name)


@pytest.mark.parametrize("kind", [Mixture, BayesianMixture])
def test_labels_name_the_components_and_warm_starts_continue(kind):
    frame, truth = people()
    labels = np.where(np.arange(len(frame)) < 30, truth, -1)
    model = kind(3, FAMILIES, random_state=0, warm_start=True).fit(frame, labels=labels)
    assert np.mean(model.predict(frame) == truth) > 0.9
    before = model.history_[-1]
    assert model.fit(frame, labels=labels).history_[0] == pytest.approx(before, abs=1e-5)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"probs_init": {"eyes": TRUTH["probs"]["eyes"]}}, r"probs_init must map .* lacks \('won'"),
        ({"variances_init": -TRUTH["variances"]}, r"variances_init\[0, 0\] is -1.0, but"),
        ({"means_init": [0, 1, 2]}, r"means_init must have shape \(3, 1\)"),
        ({"families": None, "rates_init": TRUTH["rates"]}, "no column is poisson"),
        ({"families": {"height": "poisson"}}, "Negative values.*column 'height'"),
        ({"families": {("visits", "won"): "multinomial"}}, "NaN.*column 'visits'"),
        ({"probs_prior": -1}, "probs_prior must be"),
        ({"rates_prior": 3}, "rates_prior must"),
        ({"unknown": "skip"}, "unknown must be"),
    ],
)
@pytest.mark.parametrize("kind", [Mixture, BayesianMixture])
def test_bad_settings_are_named(kind, settings, message):
    with pytest.raises(ValueError, match=message):
        kind(3, **{"families": FAMILIES, **settings}).fit(people()[0])


def log_dirichlet_evidence(totals, prior):
    return (
        gammaln(prior * len(totals))
        - gammaln(prior * len(totals) + totals.sum())
        + (gammaln(prior + totals) - gammaln(prior)).sum()
    )


def test_with_one_component_the_elbo_is_the_evidence():
    frame = people(60)[0]
    games, visits = frame[["won", "lost"]].to_numpy(), frame["visits"].dropna()
    heights = np.array([-1.0, 0, 1, 4])
    evidence = {
        "smokes": log_dirichlet_evidence(frame["smokes"].value_counts().to_numpy(float), 0.7),
        "eyes": log_dirichlet_evidence(frame["eyes"].value_counts().to_numpy(), 0.7),
        ("won", "lost"): log_dirichlet_evidence(games.sum(axis=0), 0.7)
        + gammaln(games.sum(axis=1) + 1).sum()
        - gammaln(games + 1).sum(),
        "visits": 2 * np.log(3)
        + gammaln(2 + visits.sum())
        - (2 + visits.sum()) * np.log(3 + len(visits))
        - gammaln(visits + 1).sum(),
        "height": stats.multivariate_t(np.zeros(4), (np.eye(4) + 1) / 2, df=2).logpdf(heights),
    }
    assert evidence["height"] == pytest.approx(-10.681061367454667)
    frame["height"] = np.resize([*heights, *[np.nan] * 56], 60)
    model = BayesianMixture(
        probs_prior=0.7,
        rates_prior=(2, 3),
        mean_prior=0,
        degrees_of_freedom_prior=2,
        covariance_prior=1,
        reg_covar=0,
    )
    for key, exact in evidence.items():
        columns = frame[list(key) if isinstance(key, tuple) else [key]]
        model.set_params(families={key: FAMILIES[key]} if key in FAMILIES else None)
        assert model.fit(columns).elbo_ == pytest.approx(exact, rel=1e-11), key
    together = model.set_params(families=FAMILIES).fit(frame)
    assert together.elbo_ == pytest.approx(sum(evidence.values()), rel=1e-11)


@pytest.mark.parametrize("prior", ["dirichlet_distribution", "dirichlet_process"])
@pytest.mark.parametrize("seed", range(2))
def test_unneeded_components_are_emptied(prior, seed):
    frame = people(1500, seed=seed)[0]
    model = BayesianMixture(8, FAMILIES, n_init=1, weight_concentration_prior_type=prior)
    model.set_params(random_state=seed).fit(frame)
    assert_allclose(np.sort(model.weights_), [0] * 5 + [0.2, 0.3, 0.5], atol=0.04)
    assert np.count_nonzero(model.weights_ > 1e-3) == 3
    assert (np.diff(model.history_) > -1e-6).all()
    assert model.history_[-1] == pytest.approx(model.elbo_)
    assert model.elbo_ < model.log_likelihood_ == pytest.approx(model.score(frame) * len(frame))


class Thresholded:
    """scikit-learn's checks feed real numbers. Invalid ones stay, and must be refused."""

    def _read(self, X, reset):
        table = as_table(X)
        cells = table.matrix.toarray() if sparse.issparse(X) else table.numbers()
        with np.errstate(invalid="ignore"):
            cells = np.where((cells > 0) & (cells < np.inf), cells % 1 > 0.5, cells)
        if table.named:
            cells = pd.DataFrame(cells, columns=table.names)
        return super()._read(sparse.csr_array(cells) if sparse.issparse(X) else cells, reset)


class ThresholdedAnswers(Thresholded, CategoricalMixture):
    pass


class ThresholdedCoins(Thresholded, BernoulliMixture):
    def __sklearn_tags__(self):
        # The sparse checks take whatever has predict_proba for a classifier, here of two classes.
        return replace(
            super().__sklearn_tags__(), classifier_tags=ClassifierTags(multi_class=False)
        )


@pytest.mark.parametrize(
    ("kind", "apart"),
    [
        (
            CategoricalMixture,
            {"check_sample_weight_equivalence_on_dense_data": ThresholdedAnswers()},
        ),
        (
            ThresholdedCoins,
            {f"check_estimator_sparse_{form}": ThresholdedCoins(2) for form in ("array", "matrix")},
        ),
        (Mixture, {}),
        (BayesianMixture, {}),
    ],
)
def test_scikit_learn_s_conventions(kind, apart):
    """A check whose data or assumptions do not suit the default model runs `apart`, on another."""
    for model, check in estimator_checks_generator(kind()):
        with contextlib.suppress(SkipTest):
            check(apart.get(check.func.__name__, model))
