import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array

from fastprob.mixture import (
    BayesianGaussianMixture,
    BayesianMixture,
    CategoricalMixture,
    GaussianMixture,
    Mixture,
    MultinomialMixture,
    PoissonMixture,
)

DEFAULTS = {"tol": "auto", "max_iter": "auto"}


def shuffled(X, seed=0):
    return getattr(X, "iloc", X)[np.random.default_rng(seed).permutation(len(X))]


def batches(X, size):
    return [getattr(X, "iloc", X)[start : start + size] for start in range(0, len(X), size)]


def test_three_epochs_come_close_to_the_batch_fit(any_mixture, draw):
    X = getattr(draw(8000), any_mixture.table)
    best = any_mixture.make(**DEFAULTS | {"n_init": 3}).fit(X)
    model = any_mixture.make(**DEFAULTS | {"n_init": 3})
    for epoch in range(3):
        for batch in batches(shuffled(X, epoch), 400):
            model.partial_fit(batch, total_samples=len(X))
    assert model.score(X) == pytest.approx(best.score(X), rel=1e-3)
    assert model.log_likelihood_ == pytest.approx(best.log_likelihood_, rel=0.02)
    assert model.n_samples_seen_ == 3 * len(X)


def test_the_start_does_not_hang_on_luck():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(12_000, 4)) * rng.uniform(0.5, 2, (6, 4)).repeat(2000, axis=0)
    X += 3 * rng.normal(size=(6, 4)).repeat(2000, axis=0)
    best = GaussianMixture(6, n_init=5, random_state=0).fit(X).score(X)
    for seed in range(6):
        model = GaussianMixture(6, random_state=seed)
        for epoch in range(3):
            model.partial_fit(batches(shuffled(X, 3 * seed + epoch), 500))
        assert model.score(X) == pytest.approx(best, rel=1e-3)
        assert model.n_init == 1


def test_a_stream_may_begin_with_single_rows(any_mixture):
    X, model = shuffled(any_mixture.X), any_mixture.make(**DEFAULTS | {"n_init": 3})
    for batch in batches(X[:6], 1) + batches(X[6:], 83):
        model.partial_fit(batch)
    best = any_mixture.make(**DEFAULTS | {"n_init": 3}).fit(X)
    assert model.score(X) == pytest.approx(best.score(X), rel=5e-3)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_whole_step_on_all_the_data_is_a_step_of_em(any_mixture):
    X = any_mixture.X
    online = any_mixture.make().fit(X).partial_fit(X, step_size=1, total_samples=len(X))
    assert online.score(X) == pytest.approx(any_mixture.make(max_iter=5).fit(X).score(X), rel=1e-4)


def test_a_batch_does_not_wipe_out_a_fit(any_mixture):
    model = any_mixture.make(**DEFAULTS).fit(any_mixture.X)
    before = model.score(any_mixture.X)
    assert model.partial_fit(any_mixture.X[:1]).score(any_mixture.X) == pytest.approx(before, 3e-4)
    assert not hasattr(model.fit(any_mixture.X), "n_samples_seen_")


@pytest.mark.parametrize("n_before", [1, 4])
def test_a_pickle_carries_on_the_stream(n_before, any_mixture, assert_same_fit):
    parts, model = batches(shuffled(any_mixture.X), 300), any_mixture.make()
    restored = pickle.loads(pickle.dumps(model.partial_fit(iter(parts[:n_before]))))
    for batch in parts[n_before:]:
        model.partial_fit(batch)
    assert_same_fit(restored.partial_fit(parts[n_before:]), model)


def test_the_first_rows_are_dropped_from_the_state(tables):
    model, sizes = GaussianMixture(3, random_state=0), []
    for batch in batches(shuffled(tables.real), 500) * 3:
        sizes.append(len(pickle.dumps(model.partial_fit(batch))))
    assert max(sizes[1:]) == min(sizes[1:]) < 4000


def test_a_failed_batch_changes_nothing(tables):
    model, X = Mixture(2, random_state=0), shuffled(tables.frame)
    for good in (X[:100], X):
        before = pickle.dumps(model.partial_fit(good))
        with pytest.raises(ValueError, match="inf in row 0, column 'size'"):
            model.partial_fit(X[:200].assign(colour="mauve", size=np.inf))
        assert pickle.dumps(model) == before


@pytest.mark.parametrize("cls", [CategoricalMixture, BayesianMixture])
@pytest.mark.parametrize("n_first", [10, 2000])
def test_a_late_category_is_admitted(cls, n_first):
    first, later = [["b", "x"], ["c", "y"]] * n_first, [["a", "x"], ["c", "z"]] * n_first
    model = cls(1).partial_fit(first).partial_fit(later, step_size=0.5)
    assert model.categories_[0].tolist() == ["a", "b", "c"]
    assert_allclose(model.probs_[0], [[0.25, 0.25, 0.5]], atol=0.02)


def test_early_rows_do_not_settle_a_family():
    model = Mixture().partial_fit({"dose": [0, 1], "kind": [None, None]})
    model.partial_fit({"dose": [2, 5], "kind": ["u", "v"]})
    assert model.families_ == {"dose": "gaussian", "kind": "categorical"}
    assert_allclose(model.means_, [[2]])


@pytest.mark.parametrize("cls", [MultinomialMixture, PoissonMixture])
def test_an_outcome_that_no_batch_has_shown_stays_possible(cls, tables):
    X, model = shuffled(tables.counts), cls(3, random_state=0)
    model.partial_fit(batches(X * [1, 1, 1, 0], 300))
    assert np.isfinite(model.score(X))
    model.partial_fit([csr_array(batch) for batch in batches(X, 100)] * 6)
    assert model.score(X) == pytest.approx(cls(3, random_state=0).fit(X).score(X), rel=5e-3)


def test_the_posterior_is_as_sure_as_the_whole_data_makes_it(tables):
    parts = batches(shuffled(tables.real), 500) * 2
    told = BayesianGaussianMixture(3, random_state=0).partial_fit(parts[0], total_samples=1500)
    assert told.partial_fit(parts[1:]).mean_precision_.sum() == pytest.approx(1500 + 3)
    best = BayesianGaussianMixture(3, random_state=0).fit(tables.real)
    assert told.elbo_ == pytest.approx(best.elbo_, rel=0.01)
    untold = BayesianGaussianMixture(3, random_state=0).partial_fit(parts)
    assert untold.mean_precision_.sum() == pytest.approx(3000 + 3)


def test_a_weight_is_a_repeated_row(tables):
    weights = np.arange(100) % 3
    models = [PoissonMixture(3, random_state=0).fit(tables.counts) for _ in range(2)]
    models[0].partial_fit(tables.counts[:100], sample_weight=weights)
    models[0].partial_fit(tables.counts[:100], sample_weight=0)
    models[1].partial_fit(tables.counts[:100].repeat(weights, axis=0))
    assert_allclose(models[0].rates_, models[1].rates_, rtol=1e-12)


def test_a_constant_step_follows_drift_far_from_the_origin():
    rng, model = np.random.default_rng(0), GaussianMixture()
    for level in [1e9] * 5 + [1e9 + 50] * 40:
        model.partial_fit(rng.normal(level, 1, (500, 1)), step_size=0.5)
    assert model.means_[0, 0] - 1e9 == pytest.approx(50, abs=0.1)
    assert model.covariances_[0, 0, 0] == pytest.approx(1, abs=0.1)


def test_fixed_parameters_stay(tables):
    rates = [[1.0, 4, 9, 0], [8, 1, 3, 2]]
    model = PoissonMixture(2, rates_init=rates, fixed=("rates",))
    assert model.partial_fit(batches(tables.counts, 400)).rates_.tolist() == rates


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"step_size": 0}, "step_size must be"),
        ({"total_samples": -1}, "total_samples must be"),
        ({"sample_weight": 0}, "zero for every row"),
    ],
)
def test_bad_arguments_are_named(arguments, message, tables):
    with pytest.raises(ValueError, match=message):
        GaussianMixture().partial_fit(tables.real, **arguments)


def test_parameters_may_be_fixed_in_mid_stream(tables):
    X = np.random.default_rng(0).permutation(tables.real)
    model = GaussianMixture(3, random_state=0).partial_fit(X[:1200])
    means, weights = model.means_, model.weights_
    model.set_params(fixed=("means",)).partial_fit(X[1200:])
    assert model.means_.tolist() == means.tolist()
    assert model.weights_.tolist() != weights.tolist()
    with pytest.raises(ValueError, match="initial value is needed"):
        GaussianMixture(3, fixed=("means",)).partial_fit(X)


def test_a_setting_that_cannot_change_is_blamed(tables):
    model = GaussianMixture(2, random_state=0).partial_fit(tables.real)
    with pytest.raises(ValueError, match="had other settings"):
        model.set_params(covariance_type="diag").partial_fit(tables.real)


def test_an_empty_batch_changes_nothing(any_mixture):
    model = any_mixture.make().partial_fit(any_mixture.X)
    before = pickle.dumps(model)
    assert pickle.dumps(model.partial_fit(any_mixture.X[:0])) == before


def test_a_new_prior_is_not_passed_over(tables):
    priors = {"mean_prior": [1e4, 1e4, 1e4], "covariance_prior": np.eye(3, dtype=np.float32) / 3}
    model = BayesianGaussianMixture(2, **priors).partial_fit(tables.real).partial_fit(tables.real)
    with pytest.raises(ValueError, match="weight_concentration_prior has changed"):
        model.set_params(weight_concentration_prior=50).partial_fit(tables.real)
    priors = {"families": {"visits": "poisson"}, "rates_prior": (2, None), "mean_prior": 0}
    model = BayesianMixture(2, **priors).partial_fit(tables.frame).partial_fit(tables.frame)
    with pytest.raises(ValueError, match="rates_prior has changed"):
        model.set_params(rates_prior=(3, None)).partial_fit(tables.frame)


@pytest.mark.parametrize(
    "change",
    [
        {"weight_concentration_prior_type": "dirichlet_distribution"},
        {"fixed": ("weights",)},
        {"fixed": ("probs",)},
    ],
)
def test_a_posterior_of_another_form_is_not_continued(change, tables):
    model = BayesianMixture(2, weight_concentration_prior_type="dirichlet_process", random_state=0)
    model.partial_fit(tables.frame).set_params(**change)
    with pytest.raises(ValueError, match="had other settings"):
        model.partial_fit(tables.frame)
