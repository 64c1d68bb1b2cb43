"""BayesianGaussianMixture beside scikit-learn, and its ELBO and predictive beside closed forms."""

import numpy as np
import pytest
import sklearn.mixture
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import digamma, gammaln, logsumexp, multigammaln
from sklearn.datasets import load_iris

from fastprob import BayesianGaussianMixture

every_form = pytest.mark.parametrize("form", ["full", "tied", "diag", "spherical"])
every_prior = pytest.mark.parametrize("prior", ["dirichlet_process", "dirichlet_distribution"])

IRIS = load_iris().data
EXACT = {"weight_concentration_prior_type": "dirichlet_distribution", "reg_covar": 0}


@every_form
@every_prior
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_iterate_for_iterate_as_scikit_learn(form, prior):
    settings = {
        "n_components": 4,
        "covariance_type": form,
        "weight_concentration_prior_type": prior,
        "mean_precision_prior": 0.3,
        "reg_covar": 1e-3,
        "tol": 1e-3,
        "random_state": 0,
        "warm_start": True,
        "max_iter": 1,
    }
    ours = BayesianGaussianMixture(**settings).fit(IRIS)
    theirs = sklearn.mixture.BayesianGaussianMixture(**settings).fit(IRIS)
    fitted = [name for name in vars(theirs) if name.endswith("_")]
    vars(ours).update({name: getattr(theirs, name) for name in fitted})
    for model in (ours, theirs):
        model.set_params(max_iter=500).fit(IRIS[5:])
    assert ours.n_iter_ == theirs.n_iter_ > 5
    for name in fitted:
        # With tied covariances, each of scikit-learn's bounds is an array of one number.
        expected = np.squeeze(getattr(theirs, name))
        assert np.shape(getattr(ours, name)) == expected.shape
        assert_allclose(getattr(ours, name), expected, 1e-9, 1e-10, err_msg=name)
    for method in ["predict", "predict_proba", "score_samples", "score"]:
        assert_allclose(getattr(ours, method)(IRIS), getattr(theirs, method)(IRIS), atol=1e-8)
    assert ours.log_likelihood_ == pytest.approx(theirs.score_samples(IRIS[5:]).sum())


@every_form
def test_the_elbo_of_four_points_is_their_evidence(form):
    covariance = {"diag": [1], "spherical": 1}.get(form, [[1]])
    priors = {"mean_prior": [0], "degrees_of_freedom_prior": 2, "covariance_prior": covariance}
    model = BayesianGaussianMixture(covariance_type=form, **priors, **EXACT)
    assert model.fit([[-1], [0], [1], [4]]).elbo_ == pytest.approx(-10.681061367454667, abs=1e-12)


def log_evidence(X, form, model):
    """Of one normal, as the density of all the cells together under a (matrix) Student's t."""
    n_rows, n_columns = X.shape
    degrees, covariance = model.degrees_of_freedom_prior_, model.covariance_prior_
    deviations, among_rows = X - model.mean_prior_, np.eye(n_rows) + 1 / model.mean_precision_prior_
    if form == "diag":
        return sum(
            stats.multivariate_t(shape=among_rows * c / degrees, df=degrees).logpdf(cells)
            for cells, c in zip(deviations.T, covariance, strict=True)
        )
    if form == "spherical":
        shape = np.kron(among_rows, np.eye(n_columns)) * covariance / degrees
        return stats.multivariate_t(shape=shape, df=n_columns * degrees).logpdf(deviations.ravel())
    posterior = covariance + deviations.T @ np.linalg.solve(among_rows, deviations)
    return (
        multigammaln((degrees + n_rows) / 2, n_columns)
        - multigammaln(degrees / 2, n_columns)
        - n_columns / 2 * np.linalg.slogdet(np.pi * among_rows)[1]
        + degrees / 2 * np.linalg.slogdet(covariance)[1]
        - (degrees + n_rows) / 2 * np.linalg.slogdet(posterior)[1]
    )


@every_form
def test_one_component_has_the_exact_evidence_and_predictive(form):
    X, priors = IRIS[::10], {"mean_prior": [5, 3, 3, 1], "mean_precision_prior": 0.4}
    model = BayesianGaussianMixture(covariance_type=form, **priors, **EXACT).fit(X)
    evidence = log_evidence(X, form, model)
    assert model.elbo_ == pytest.approx(evidence, abs=1e-10)
    one_more = log_evidence(np.vstack([X, IRIS[77]]), form, model) - evidence
    assert model.predictive_log_density(IRIS[77:78]) == pytest.approx(one_more, abs=1e-10)


def normal_wishart_divergence(model, k):
    """KL from a full component's posterior to the prior."""
    size, precision = model.n_features_in_, model.precisions_[k]
    degrees, prior_degrees = model.degrees_of_freedom_[k], model.degrees_of_freedom_prior_
    posterior = stats.wishart(degrees, precision / degrees)
    prior = stats.wishart(prior_degrees, np.linalg.inv(model.covariance_prior_))
    # The prior's log density is linear in the precision and in its log determinant.
    shortfall = (digamma((degrees - np.arange(size)) / 2) - np.log(degrees / 2)).sum()
    expected = prior.logpdf(precision) + (prior_degrees - size - 1) / 2 * shortfall
    ratio = model.mean_precision_prior_ / model.mean_precision_[k]
    shift = model.means_[k] - model.mean_prior_
    distance = model.mean_precision_prior_ * shift @ precision @ shift
    return (size * (ratio - 1 - np.log(ratio)) + distance) / 2 - posterior.entropy() - expected


@every_prior
def test_the_elbo_is_the_normalisers_less_the_divergences(prior):
    X = np.where(np.random.default_rng(0).random(IRIS.shape) < 0.1, np.nan, IRIS)
    model = BayesianGaussianMixture(3, weight_concentration_prior_type=prior, random_state=0).fit(X)
    alpha = model.weight_concentration_prior_
    divergence = sum(normal_wishart_divergence(model, k) for k in range(3))
    rng = np.random.default_rng(0)
    if prior == "dirichlet_process":
        pairs = [(pair, [1, alpha]) for pair in zip(*model.weight_concentration_, strict=True)]
    else:
        pairs = [(model.weight_concentration_, [alpha] * 3)]
    for q, p in pairs:
        logs = np.log(rng.dirichlet(q, 200_000)).mean(axis=0)
        normaliser = gammaln(p).sum() - gammaln(np.sum(p))
        divergence += normaliser - (np.array(p) - 1) @ logs - stats.dirichlet.entropy(q)
    assert model.elbo_ == pytest.approx(model.score_samples(X).sum() - divergence, abs=0.02)
    assert model.history_[-1] == model.elbo_
    assert np.diff(model.history_).min() > -1e-4


@every_form
def test_with_clusters_far_apart_the_elbo_is_the_evidence_of_their_assignment(form):
    X = IRIS[:20, :2] + 1000 * (np.arange(20) >= 8)[:, None]
    covariance = {"diag": np.ones(2), "spherical": 1}.get(form, np.eye(2))
    priors = {"mean_precision_prior": 1e-7, "weight_concentration_prior": 1}
    model = BayesianGaussianMixture(
        2, covariance_type=form, covariance_prior=covariance, **priors, **EXACT
    ).fit(X)
    expected = gammaln(9) + gammaln(13) - gammaln(22)
    expected += log_evidence(X[:8], form, model) + log_evidence(X[8:], form, model)
    if form == "tied":
        # One Wishart, with twice the prior's degrees and inverse scale, serves both clusters.
        same = np.equal.outer(X[:, 0] > 500, X[:, 0] > 500)
        among_rows, deviations = np.eye(20) + 1e7 * same, X - X.mean(axis=0)
        posterior = 2 * covariance + deviations.T @ np.linalg.solve(among_rows, deviations)
        expected = gammaln(9) + gammaln(13) - gammaln(22) + multigammaln(12, 2) - multigammaln(2, 2)
        expected += 2 * np.log(4) - np.linalg.slogdet(np.pi * among_rows)[1]
        expected -= 12 * np.linalg.slogdet(posterior)[1]
    assert model.elbo_ == pytest.approx(expected, abs=1e-5)


@every_form
@every_prior
def test_the_predictive_integrates_to_one_and_sums_out_gaps(form, prior):
    model = BayesianGaussianMixture(
        3, covariance_type=form, weight_concentration_prior_type=prior, random_state=0
    ).fit(IRIS[::5, 1:3])
    angles = np.linspace(-7, 7, 281)
    grid, log_widths = 3.5 + np.sinh(angles), np.log(np.cosh(angles) * 0.05)
    points = np.stack(np.meshgrid(grid, grid, indexing="ij"), axis=-1).reshape(-1, 2)
    joint = model.predictive_log_density(points).reshape(281, 281)
    marginal = logsumexp(joint + log_widths, axis=1)
    assert logsumexp(marginal + log_widths) == pytest.approx(0, abs=1e-5)
    summed_out = model.predictive_log_density(np.c_[grid, np.full(281, np.nan)])
    assert_allclose(summed_out[110:170], marginal[110:170], atol=1e-5)


def test_spare_components_are_emptied():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(900, 2)) + 8 * rng.integers(3, size=(900, 1))
    assert np.count_nonzero(BayesianGaussianMixture(8, random_state=0).fit(X).weights_ > 0.01) == 3


@pytest.mark.parametrize(
    "settings",
    [
        {"weight_concentration_prior_type": "flat"},
        {"weight_concentration_prior": 0},
        {"mean_precision_prior": -1},
        {"mean_prior": [0, 0]},
        {"degrees_of_freedom_prior": 3},
        {"covariance_prior": np.ones((4, 4))},
    ],
)
def test_a_bad_prior_is_named(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        BayesianGaussianMixture(**settings).fit(IRIS)
