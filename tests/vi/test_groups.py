import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit, logsumexp

from fastprob import vi
from fastprob.reference import vi as reference


def test_effects_are_integrated_out(instruction_set, simulate, family):
    X, y, options = simulate(family, 59, 2)
    groups, options = np.arange(59) % 3, options | {"sample_weight": np.arange(59) % 2 + 1.0}
    flat = {"gaussian": {"noise": "flat"}, "negative_binomial": {"dispersion": "flat"}}
    priors = flat.get(family, {}) | {"groups": "flat"}
    model = vi.GLM(X, y, family, prior_sd=np.inf, groups=groups, scale_priors=priors, **options)
    draw = np.linspace(0.3, -0.4, model.dim)
    effects, step = np.linspace(-4, 4, 401, retstep=True)

    def by_brute_force(draw):
        shifted = draw[:-1] + effects[:, None] * np.eye(1, model.dim - 1)
        log_prior = stats.norm.logpdf(effects, 0, np.exp(draw[-1])) + np.log(step)
        total = draw[3:].sum()  # The Jacobians, of which each twin adds its own again.
        for rows in groups == np.arange(3)[:, None]:
            own = {name: values[rows] for name, values in options.items()}
            twin = reference.GLM(X[rows], y[rows], family, prior_sd=np.inf, **own)
            total += logsumexp(twin.log_density(shifted) + log_prior) - draw[3:-1].sum()
        return total

    direction = np.cos(np.arange(model.dim))
    slope = (
        by_brute_force(draw + 1e-5 * direction) - by_brute_force(draw - 1e-5 * direction)
    ) / 2e-5
    assert_allclose(model.log_density([draw]), by_brute_force(draw), rtol=1e-10)
    assert_allclose(model.log_density_gradient([draw]) @ direction, slope, rtol=1e-6)


def test_binary_groups_match_quadrature(assert_matches):
    successes = np.array([0, 0, 1, 2, 2, 3, 5, 5])
    model = vi.GLM(None, successes, "binomial", trials=5, groups=range(8), prior_sd=2)
    intercept, sd, z = np.meshgrid(
        np.linspace(-7, 7, 71), np.arange(0.05, 11, 0.1), np.linspace(-6, 6, 121), indexing="ij"
    )
    chance = expit(intercept + sd * z)
    joint = np.array([chance**k * (1 - chance) ** (5 - k) * np.exp(-(z**2) / 2) for k in successes])
    marginal = joint.sum(axis=-1, keepdims=True)
    weight = (marginal.prod(axis=0) * np.exp(-(intercept**2) / 8 - sd**2 / 12.5))[..., :1]
    weights = weight / weight.sum() * joint / marginal
    values = [intercept, sd, *[sd * z] * 8]
    mean, square = (
        np.array([np.sum(weights[max(j - 2, 0)] * value**power) for j, value in enumerate(values)])
        for power in (1, 2)
    )
    assert_matches(vi.fit(model, seed=0), mean, np.sqrt(square - mean**2))


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_thousands_of_groups_need_no_dense_covariance(simulate, family):
    n_groups = 3000
    effects = np.random.default_rng(1).normal(0, 0.6, n_groups)
    groups = np.arange(2 * n_groups) % n_groups
    X, y, _ = simulate(family, len(groups), 1, effects[groups] + 2)
    tracemalloc.start()
    posterior = vi.fit(vi.GLM(X, y, family, groups=groups), seed=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert posterior.reliable
    assert peak < 8 * n_groups**2
    position = posterior.names.index("group_sd")
    assert abs(posterior.mean[position] - 0.6) < 3 * posterior.sd[position]
    assert_allclose(posterior.interval().mean(axis=1), posterior.mean, atol=0.01)
    # The law of total variance: the effects' mean square is the groups' variance.
    mean_square = np.mean(posterior.mean[-n_groups:] ** 2 + posterior.sd[-n_groups:] ** 2)
    assert_allclose(mean_square, posterior.mean[position] ** 2, rtol=0.02)
    assert_allclose(np.polyfit(posterior.mean[-n_groups:], effects, 1)[0], 1, atol=0.3)


@pytest.mark.parametrize(
    ("n_groups", "size", "group_sd"), [(3, 20, 1.0), (30, 4, 0.0), (20, 5, 1e5)]
)
def test_awkward_designs_match_a_grid(assert_matches, n_groups, size, group_sd):
    rng = np.random.default_rng(2)
    y = rng.normal(rng.normal(0, group_sd, (n_groups, 1)), 1, (n_groups, size))
    scale, prior_sd = max(group_sd, 1), 5 * max(group_sd, 1)
    options = {"groups": np.repeat(range(n_groups), size), "scale_priors": {"groups": 2 * scale}}
    model = vi.GLM(None, y.ravel(), "gaussian", noise_sd=1, prior_sd=prior_sd, **options)
    mu, tau = np.meshgrid(np.linspace(-15, 15, 1501) * scale, np.arange(0.005, 9, 0.01) * scale)
    variance, means = tau**2 + 1 / size, y.mean(axis=1)
    squares = n_groups * (means.var() + (means.mean() - mu) ** 2) / variance
    log_density = -0.5 * (
        squares + n_groups * np.log(variance) + (mu / prior_sd) ** 2 + (tau / 2 / scale) ** 2
    )
    weights = np.exp(log_density - logsumexp(log_density))
    values = np.array([mu, tau])
    mean = np.sum(weights * values, axis=(1, 2))
    sd = np.sqrt(np.sum(weights * values**2, axis=(1, 2)) - mean**2)
    assert_matches(vi.fit(model, seed=0), mean, sd)


def test_predictions_for_known_and_new_groups():
    labels = ["b", "a", "c", "d", "e", "f"]
    model = vi.GLM(
        None, [30, 10, 20, 25, 15, 18], "poisson", groups=labels, scale_priors={"groups": 0.3}
    )
    posterior = vi.fit(model, seed=0)
    assert posterior.names[:4] == ["intercept", "group_sd", "group[a]", "group[b]"]
    intercept, group_sd, _, b = posterior.sample(50_000, seed=1).T[:4]
    expected = [np.exp(intercept + b).mean(), np.exp(intercept + group_sd**2 / 2).mean()]
    assert_allclose(posterior.predict(groups=["b", "new"]), expected, rtol=0.01)
    assert_allclose(posterior.predict(), expected[1:], rtol=0.01)


@pytest.mark.parametrize("seed", range(3))
def test_a_new_group_among_three_has_a_rate_like_theirs(seed):
    y = np.random.default_rng(0).poisson(2, 300)
    posterior = vi.fit(vi.GLM(None, y, "poisson", groups=np.arange(300) % 3), seed=seed)
    # The groups' sd is about 0.3, and its spread raises the mean by about exp(0.3^2 * 2 / 3).
    assert 1.02 < posterior.predict(groups=["new"])[0] / y.mean() < 1.1
    with pytest.raises(ValueError, match="has '1', but the model was fitted to 1"):
        posterior.predict(groups=["1"])


@pytest.mark.parametrize("n_groups", [2, 3, 4])
@pytest.mark.parametrize("noise_sd", [0.1, 0.003])
def test_a_few_well_measured_groups_that_hardly_differ(assert_matches, n_groups, noise_sd):
    y = np.random.default_rng(0).normal(0, noise_sd, n_groups)
    # Given the groups' sd, the intercept and the effects are jointly normal with y.
    design = np.c_[np.ones(n_groups), np.eye(n_groups)]
    sds, log_weights, moments = np.geomspace(1e-7, 20, 300), [], []
    for sd in sds:
        prior = np.diag([25] + [sd**2] * n_groups)
        total = design @ prior @ design.T + noise_sd**2 * np.eye(n_groups)
        gain = np.linalg.solve(total, design @ prior).T
        mean = np.insert(gain @ y, 1, sd)
        moments.append([mean, mean**2 + np.insert(np.diag(prior - gain @ design @ prior), 1, 0)])
        log_weights.append(stats.multivariate_normal.logpdf(y, cov=total) + np.log(sd) - sd**2 / 8)
    mean, square = np.average(moments, 0, np.exp(log_weights - logsumexp(log_weights)))

    options = {"groups": range(n_groups), "prior_sd": 5, "scale_priors": {"groups": 2}}
    posterior = vi.fit(vi.GLM(None, y, "gaussian", noise_sd=noise_sd, **options), seed=0)
    assert_matches(posterior, mean, np.sqrt(square - mean**2))
    draws = posterior.sample(4000, seed=0)
    assert np.std(draws[:, 0] + draws[:, 2]) < 1.05 * noise_sd  # A group's own level is known.


def test_a_groups_sd_without_a_variance_is_unreliable():
    options = {"groups": range(4), "prior_sd": np.inf, "scale_priors": {"groups": "flat"}}
    with pytest.warns(vi.UnreliableWarning):
        vi.fit(vi.GLM(None, [1, 5, 2, 9], "gaussian", noise_sd=1, **options), seed=0)
