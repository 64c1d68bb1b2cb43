"""One step of EM, scores and imputation against the reference, on every instruction set."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from scipy.stats import kstest

import fastprob
from fastprob import GaussianMixture, _kernels
from fastprob._engine.model import Model
from fastprob._engine.rows import Rows
from fastprob._families.gaussian import Gaussian, Scales, draw_normals
from fastprob._families.gaussian_forms import FORMS
from fastprob._families.weights import Weights
from fastprob.reference import gaussian as reference

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
every_form = pytest.mark.parametrize("form", FORMS)


def problem(form, n_rows, n_columns, n_components, missing=0.0, spread=1.0, seed=0):
    """Rows, and arguments for one step from a start near their clusters."""
    rng = np.random.default_rng(seed)
    means = spread * rng.normal(size=(n_components, n_columns))
    X = means[np.arange(n_rows) % n_components] + rng.normal(size=(n_rows, n_columns))
    X[rng.random(X.shape) < missing] = np.nan
    shape = FORMS[form].shape(n_components, n_columns)
    precisions = rng.uniform(0.5, 1.5, shape)
    if form in ("full", "tied"):
        roots = rng.normal(size=shape)
        precisions = roots @ roots.swapaxes(-1, -2) / n_columns / 2 + np.eye(n_columns) / 2
    return X, {
        "n_components": n_components,
        "covariance_type": form,
        "weights_init": rng.dirichlet(np.full(n_components, 9)),
        "means_init": means + 0.1,
        "precisions_init": precisions,
        "reg_covar": 0.01,
        "tol": 0,
        "max_iter": 1,
    }


def whole(model):
    matrices = reference.as_matrices(model.covariances_, model.covariance_type, model.means_.shape)
    return model.weights_, model.means_, matrices


def check_step(X, settings, sample_weight=None):
    form, means = settings["covariance_type"], settings["means_init"]
    covariances = np.linalg.inv(
        reference.as_matrices(settings["precisions_init"], form, means.shape)
    )
    expected = reference.gaussian_em_step(
        X, settings["weights_init"], means, covariances, form, 0.01, sample_weight
    )
    model = GaussianMixture(**settings).fit(X, sample_weight=sample_weight)
    for ours, theirs in zip(whole(model), expected, strict=True):
        assert_allclose(ours, theirs, rtol=1e-9, atol=1e-9)
    X = X[-20:]
    log_likelihoods, shares, _, _ = reference.gaussian_e_step(X, *whole(model))
    assert_allclose(model.score_samples(X), log_likelihoods, rtol=1e-9, atol=1e-9)
    assert_allclose(model.predict_proba(X), shares, atol=1e-9)
    assert_allclose(model.impute(X), reference.gaussian_impute(X, *whole(model)), atol=1e-8)


@pytest.mark.parametrize("form", ["full", "tied"])
@pytest.mark.parametrize("missing", [0, 0.3])
def test_every_width_of_block(instruction_set, form, missing):
    for n_columns in [*range(1, 10), 12, 13, 17, 32, 37]:
        check_step(*problem(form, 23, n_columns, 2, missing, spread=0.3))


@every_form
@pytest.mark.parametrize(("n_columns", "n_components", "missing"), [(3, 9, 0.2), (7, 3, 0.002)])
def test_several_tiles_with_weights(instruction_set, form, n_columns, n_components, missing):
    X, settings = problem(form, 261, n_columns, n_components, missing, spread=2)
    X[5] = np.nan
    check_step(X, settings, np.random.default_rng(1).integers(0, 4, len(X)))


@pytest.mark.parametrize("form", ["full", "tied"])
@pytest.mark.parametrize(("n_columns", "missing"), [(7, 0), (7, 0.1), (19, 0)])
def test_common_and_rare_components_far_from_zero(instruction_set, form, n_columns, missing):
    X, settings = problem(form, 290, n_columns, 10, missing, spread=5)
    common = problem(form, 290, n_columns, 1, missing, spread=5)[0]
    X = np.where(np.arange(290)[:, None] % 7 < 5, common, X)
    settings["means_init"] += 1e4
    check_step(X + 1e4, settings)


@pytest.mark.parametrize(("n_columns", "n_components"), [(4, 5000), (130, 8)])
def test_statistics_too_large_to_keep_in_lanes(instruction_set, n_columns, n_components):
    X, settings = problem("full", 40, n_columns, n_components, spread=0.05)
    means, factors = settings["means_init"], np.tile(np.eye(n_columns), (n_components, 1, 1))
    model = Model(Weights(), (Gaussian(FORMS["full"], Scales.survey(X)),))
    point = [{"weights": np.ones(n_components)}, {"means": means, "precisions_cholesky": factors}]
    found = model.gather(_kernels.sweep.EXPECTED, point, Rows((X,))).sums[0][n_components:]
    deviations = X - means[:, None]
    shares = softmax(-0.5 * (deviations**2).sum(axis=2), axis=0)
    expected = (shares[..., None] * deviations).swapaxes(1, 2) @ deviations
    assert_allclose(found.reshape(expected.shape), expected, atol=1e-12)


def test_normal_draws_are_independent_in_every_place(instruction_set):
    rng, draws = np.random.default_rng(0), np.empty((5000, 3, 7))
    for cells in draws:
        draw_normals(cells, rng)
    draws = draws.reshape(5000, -1)
    assert kstest(draws, "norm").pvalue.min() > 1e-4
    assert_allclose(np.corrcoef(np.c_[draws, draws**2].T), np.eye(42), atol=0.12)
    extremes = np.array([0, 1 - 2.0**-53, 0.25, 0.25])
    _kernels.diagonal.box_muller(extremes)
    assert_allclose(extremes, [0, np.sqrt(106 * np.log(2)), 0, 0], atol=1e-14)


@every_form
@pytest.mark.parametrize(("n_rows", "n_columns"), [(9, 1), (300, 2), (300, 21), (9000, 8)])
def test_draws_are_coloured_noise(instruction_set, form, n_rows, n_columns):
    X, settings = problem(form, 30, n_columns, 3)
    family, means = Gaussian(FORMS[form], Scales.survey(X)), settings["means_init"]
    parameters = {
        "means": means,
        "precisions_cholesky": family.factorise(settings["precisions_init"]),
    }
    components = np.arange(n_rows) ** 2 // 5000 % 3
    noise = family.draw(
        family.about(0 * means, np.ones(n_columns)), components, np.random.default_rng(0)
    )
    assert len(np.unique(noise)) == noise.size
    assert kstest(noise.ravel(), "norm").pvalue > 1e-3
    roots = np.linalg.cholesky(
        reference.as_matrices(settings["precisions_init"], form, means.shape)
    )
    expected = means[components] + (roots[components] @ noise[..., None])[..., 0]
    for n_threads in (1, 3):
        with fastprob.threads(n_threads):
            drawn = family.draw(parameters, components, np.random.default_rng(0))
        assert_allclose(drawn, expected, atol=1e-12)


@pytest.mark.parametrize("form", ["full", "tied"])
@pytest.mark.parametrize("n_components", [2, 11])
def test_many_rows_with_few_patterns_of_gaps(instruction_set, form, n_components):
    X, settings = problem(form, 150, 21, n_components, spread=1.5)
    X[::2, 2:] = X[1::4, :9] = X[3:40:4, 5] = np.nan
    check_step(X, settings)


@pytest.mark.parametrize("form", ["full", "tied"])
def test_gaps_in_several_strips_of_columns(instruction_set, form):
    check_step(*problem(form, 11, 136, 2, missing=0.1, spread=0.1))


@pytest.mark.parametrize("missing", [0, 0.2])
@pytest.mark.parametrize("spread", [20, 1e6])
def test_tied_clusters_far_apart(instruction_set, spread, missing):
    check_step(*problem("tied", 60, 6, 3, missing, spread))


@every_form
def test_layouts_and_types_agree(form):
    X, settings = problem(form, 300, 18, 2)
    X = np.round(3 * X)
    expected = GaussianMixture(**settings).fit(X).covariances_
    wide = np.repeat(X, 2, axis=1)
    for variant in [np.asfortranarray(X), X.astype(np.int8), X.astype(">f8"), wide[:, ::2]]:
        assert_array_equal(GaussianMixture(**settings).fit(variant).covariances_, expected)
    single = GaussianMixture(**settings).fit(X.astype(np.float32))
    assert_array_equal(single.covariances_, expected.astype(np.float32))


@every_form
def test_threads_change_no_bit(form):
    X, _ = problem(form, 20_000, 6, 5, missing=0.01, spread=4)
    fits = []
    for n_threads in (1, 3):
        with fastprob.threads(n_threads):
            fits.append(GaussianMixture(5, covariance_type=form, random_state=0).fit(X))
    assert_array_equal(fits[0].covariances_, fits[1].covariances_)


@pytest.mark.parametrize("form", ["full", "tied"])
def test_threads_that_meet_their_first_gaps_together(form):
    X, settings = problem(form, 1000, 70, 5, missing=0.05)
    model = GaussianMixture(**settings).fit(X)
    with fastprob.threads(1):
        expected = model.score_samples(X)
    with fastprob.threads(4):
        for _ in range(10):
            assert_array_equal(model.score_samples(X), expected)


@every_form
@given(st.integers(1, 7), st.integers(1, 3), st.integers(0, 99))
def test_recentred_sums_are_those_gathered_at_the_new_means(form, n_columns, n_components, seed):
    X, settings = problem(form, 30, n_columns, n_components, seed=seed)
    family = Gaussian(FORMS[form], Scales.survey(X))
    old, new = family.about(settings["means_init"]), family.about(X[:n_components])
    rows, model = Rows((X,), labels=np.arange(30) % n_components), Model(Weights(), (family,))
    at_old, at_new = (
        model.gather(_kernels.sweep.LABELLED, [{"weights": np.ones(n_components)}, at], rows)
        for at in (old, new)
    )
    moved = family.recentre(at_old.sums[0], at_old.counts, old, new)
    assert_allclose(moved, at_new.sums[0], atol=1e-10)


@every_form
@given(st.integers(1, 70), st.integers(0, 99))
def test_factors_and_packing_round_trip(instruction_set, form, n_columns, seed):
    X, settings = problem(form, 30, n_columns, 2, seed=seed)
    family, covariances = Gaussian(FORMS[form], Scales.survey(X)), settings["precisions_init"]
    parameters = {"means": X[:2], "precisions_cholesky": family.factorise(covariances)}
    back = family.unpack(family.pack(parameters), parameters)
    assert_allclose(back["means"], X[:2])
    assert_allclose(family.form.covariances(back["precisions_cholesky"]), covariances, atol=1e-12)
    expected = np.linalg.inv(covariances) if form in ("full", "tied") else 1 / covariances
    assert_allclose(family.form.precisions(back["precisions_cholesky"]), expected, atol=1e-12)


def test_seeds_reach_every_distant_cluster(instruction_set):
    rng = np.random.default_rng(0)
    centres = 1000.0 * np.arange(11)[:, None] * np.ones(5)
    X = np.repeat(centres, [200, *[3] * 10], axis=0) + rng.normal(size=(230, 5))
    X[::7, 2] = np.nan
    weights = np.ones(230)
    weights[-3:] = 0
    seeding = _kernels.quadratic.Seeding(_kernels.sweep.Dense(X), weights, np.zeros(5))
    seeds = seeding.choose(rng.random((10, 7)))
    assert np.isfinite(seeds).all()
    assert sorted(np.round(seeds[:, 0] / 1000)) == list(range(10))


def test_tied_means_that_differ_only_in_the_parts_of_a_total(instruction_set):
    X, settings = problem("tied", 60, 6, 2)
    model = GaussianMixture(**settings).fit(X)
    model.means_ = np.array([[40.0, -40, 0, 0, 0, 0], [-40, 40, 0, 0, 0, 0]])
    root = np.eye(6)
    root[:, 5] = [0.7, 0.7, 0, 0, 0, 1e-5]
    model.precisions_cholesky_, model.covariances_ = np.linalg.inv(root), root.T @ root
    X[:, [0, 1, 5]] = np.nan
    expected = reference.gaussian_e_step(X, *whole(model))[0]
    assert_allclose(model.score_samples(X), expected, atol=2e-5)
