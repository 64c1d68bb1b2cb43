"""Data on which Gaussian mixtures are easily, and silently, wrong."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import ndtri

from fastprob import BayesianGaussianMixture, GaussianMixture

every_form = pytest.mark.parametrize("form", ["full", "tied", "diag", "spherical"])
both = pytest.mark.parametrize("estimator", [GaussianMixture, BayesianGaussianMixture])


def quantiles(n):
    return ndtri((np.arange(n) + 0.5) / n)


def column(*parts):
    return np.concatenate(parts)[:, None]


TWO = column(quantiles(500), 8 + quantiles(500))
PLANE = np.c_[TWO, np.random.default_rng(0).normal(size=(1000, 5))]


def fit(X, form="full", n_components=2, estimator=GaussianMixture, **settings):
    return estimator(n_components, covariance_type=form, **{"random_state": 0, **settings}).fit(X)


@every_form
def test_integers(form):
    model = fit([[0], [4]], form, 1, reg_covar=0)
    assert model.score_samples([[1]]) == pytest.approx(-1.737085713765, abs=1e-12)


@every_form
def test_float32_far_from_zero(form):
    X = (column([-1, 0, 1, 99, 100, 101]) + 1e4).astype(np.float32)
    assert_allclose(fit(X, form).covariances_, 0.66667, atol=1e-5)


@every_form
@pytest.mark.parametrize("far", [1e9, 1e100])
def test_probabilities_of_a_far_outlier_sum_to_one(form, far):
    X = [[centre + x, y] for centre in (0, 10) for x in (-1, 1) for y in (-1, 1)]
    assert fit(X, form).predict_proba([[5, far]]).sum() == pytest.approx(1, abs=1e-15)


@every_form
@pytest.mark.parametrize("start", ["kmeans", "k-means++"])
def test_the_log_likelihood_holds_with_an_outlier_or_a_tight_start(form, start):
    X = np.vstack([PLANE, np.full(6, 1e4)])
    model = fit(X, form, 3, init_params=start)
    assert model.log_likelihood_ == pytest.approx(model.score_samples(X).sum(), abs=1e-6)


@every_form
@pytest.mark.parametrize("unit", [1e-25, 1e25])
def test_float32_cells_whose_squares_are_out_of_range(form, unit):
    X = (unit * PLANE).astype(np.float32)
    model, expected = fit(X, form), fit(X.astype(np.float64), form)
    assert_allclose(model.covariances_, expected.covariances_, rtol=1e-6)
    assert_allclose(model.precisions_, expected.precisions_, rtol=1e-6)
    assert_allclose(model.sample(9)[0] / unit, expected.sample(9)[0] / unit, atol=1e-5)
    assert model.predict_proba(X).dtype == model.means_.dtype == np.float32


def test_the_log_likelihood_of_float32_timestamps_is_that_of_the_stored_means():
    X = (1.7e9 + 200 * PLANE).astype(np.float32)
    model = fit(X)
    assert model.log_likelihood_ == pytest.approx(model.score(X) * len(X), abs=1e-3)


def test_overlapping_clusters_converge():
    model = fit(column(quantiles(800), 2 + quantiles(200)))
    assert model.log_likelihood_ == pytest.approx(-1650.619, abs=5e-4)
    assert_allclose(np.sort(model.weights_), [0.194, 0.806], atol=5e-4)


@both
@every_form
@pytest.mark.parametrize("n_rows", [500, 50_000])
def test_a_random_start_leaves_the_saddle(estimator, form, n_rows):
    X = column(quantiles(n_rows), 8 + quantiles(n_rows))
    for seed in range(3):
        model = fit(X, form, 2, estimator, init_params="random", random_state=seed)
        assert_allclose(np.sort(model.means_.ravel()), [0, 8], atol=0.01)


@both
@every_form
@pytest.mark.parametrize(
    ("unit", "origin"), [(1e-5, 0), (1e-60, 0), (1e60, 0), (1, 1.7e9), (1e6, 1.7e15)]
)
def test_units_and_origin_change_nothing(estimator, form, unit, origin):
    usual = fit(PLANE, form, 2, estimator)
    moved = fit(PLANE * unit + origin, form, 2, estimator)
    ours, theirs = (np.argsort(model.means_[:, 0]) for model in (moved, usual))
    assert_allclose((moved.means_[ours] - origin) / unit, usual.means_[theirs], atol=1e-5)
    assert_allclose(
        np.sort(moved.covariances_, None) / unit**2, np.sort(usual.covariances_, None), atol=1e-5
    )


@every_form
@pytest.mark.parametrize(("unit", "distance"), [(1, 1e6), (1, 1e10), (1e-5, 1)])
def test_clusters_far_apart_keep_their_variances(form, unit, distance):
    model = fit(column(unit * quantiles(500), distance + unit * quantiles(500)), form)
    assert_allclose(model.covariances_ / unit**2, quantiles(500).var(), rtol=1e-5)


def test_a_short_duration_between_two_timestamps_is_resolved():
    rng = np.random.default_rng(0)
    start, duration = 1.7e9 + 1e6 * rng.normal(size=1000), 60 + 10 * quantiles(1000)
    model = fit(np.c_[start, start + duration], n_components=1)
    assert 1 / model.precisions_cholesky_[0, 1, 1] == pytest.approx(10, rel=0.01)


def test_ordinary_data_gets_scikit_learns_regularisation():
    X = np.c_[PLANE, PLANE[:, 0] > 4, np.zeros(1000), PLANE[:, 1] ** 3 * 100]
    assert_allclose(fit(X).covariances_, fit(X, reg_covar=1e-6).covariances_, rtol=0, atol=1e-11)


@both
@every_form
@pytest.mark.parametrize(
    "X",
    [
        np.c_[TWO, TWO, 3 * TWO] * 1e6,
        np.c_[TWO, TWO, 3 * TWO] * 100,
        np.c_[TWO, TWO, 3 * TWO],
        np.c_[TWO, TWO, 3 * TWO].astype(np.float32) * 1000,
        np.c_[TWO, np.full(1000, 1.7e9)],
        np.c_[TWO, np.full(1000, np.nan)],
        np.zeros((20, 3)),
        np.tile([[0.1, 5.0], [0.7, 1e9]], (400, 1)),
        np.random.default_rng(0).normal(size=(6, 30)),
    ],
    ids=["huge", "large", "line", "float32", "constant", "gaps", "point", "points", "wide"],
)
def test_degenerate_data_has_a_finite_fit(estimator, form, X):
    for n_components in (2, 3):
        model = fit(X, form, n_components, estimator)
        for values in [model.means_, model.covariances_, model.score_samples(X), model.history_]:
            assert np.isfinite(values).all()
        assert np.isfinite(model.sample(3)[0]).all()
        assert model.weights_.sum() == pytest.approx(1)


@pytest.mark.parametrize("form", ["full", "diag", "spherical"])
def test_a_collapsed_start_never_wins_over_a_sound_one(form):
    X = np.vstack([PLANE[::10, :2], np.tile([4.0, 3.0], (4, 1))])
    model = fit(X, form, 3, n_init=12, init_params="random_from_data")
    assert model.start_objectives_.max() > model.log_likelihood_ + 10
    assert model.precisions_.max() < 1e4


def test_too_few_rows_for_their_columns_are_a_collapse_but_a_constant_column_is_not():
    X, labels = np.c_[PLANE, np.ones(1000), 2 * PLANE[:, 1]], np.zeros(1000)
    for n_rows, collapsed in [(4, True), (50, False)]:
        labels[:n_rows] = 1
        model, point = GaussianMixture(2).fit(X, labels=labels)._fitted()
        assert model.is_degenerate(point) == collapsed


def test_a_start_far_from_the_data_recovers():
    X = PLANE + 1.7e9
    start = {"means_init": np.zeros((1, 6)), "precisions_init": [np.eye(6)], "reg_covar": 1e-6}
    assert_allclose(fit(X, "full", 1, **start).covariances_[0], np.cov(PLANE.T), atol=0.02)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_a_distant_cluster_too_rare_for_the_sample_is_found(seed, weighted):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(40_000, 2)) + 9 * rng.integers(2, size=(40_000, 1))
    X[rng.choice(len(X), 5, replace=False)] += 900
    weights = rng.uniform(1, 2, len(X)) if weighted else None
    model = GaussianMixture(3, random_state=seed).fit(X, sample_weight=weights)
    assert_allclose(np.sort(model.means_[:, 0])[:2], [0, 9], atol=0.05)
    assert model.means_.max() > 890


@pytest.mark.parametrize("form", ["full", "tied"])
@pytest.mark.parametrize("unit", [1, 100, 1e6])
def test_float32_matrices_of_collinear_columns_stay_definite(form, unit):
    X = (unit * np.c_[PLANE, PLANE.sum(axis=1), 3 * TWO]).astype(np.float32)
    model = GaussianMixture(2, covariance_type=form, random_state=0).fit(X)
    for matrices in (model.covariances_, model.precisions_):
        assert np.linalg.eigvalsh(matrices.astype(np.float64)).min() > 0


@every_form
def test_the_predictive_keeps_its_power_law_far_out(form):
    model = BayesianGaussianMixture(covariance_type=form).fit(PLANE[:9, 1:3])
    steps = np.diff(model.predictive_log_density([[1e20, 0], [1e40, 0], [1e60, 0]]))
    assert_allclose(steps[0], steps[1])


@both
def test_nothing_to_fit_is_refused(estimator):
    with pytest.raises(ValueError, match="every cell of X is missing"):
        estimator().fit(np.full((9, 2), np.nan))
    with pytest.raises(ValueError, match="n_samples >= n_components"):
        estimator(3, warm_start=True, random_state=0).fit(TWO * 0).fit(TWO[:2])
