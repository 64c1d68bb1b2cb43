import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import fastprob
from fastprob import _kernels, vi
from fastprob.reference import vi as reference

FLAT_SCALES = {"gaussian": {"noise": "flat"}, "negative_binomial": {"dispersion": "flat"}}


def random_guide(dim, dense):
    rng = np.random.default_rng(1)
    mean, sd = rng.normal(0, 0.3, dim), rng.uniform(0.1, 0.3, dim)
    if not dense:
        return vi.Normal(mean, sd)
    return vi.MultivariateNormal(mean, np.outer(sd, sd) * (0.4 + 0.6 * np.eye(dim)))


def conjugate_regression():
    rng = np.random.default_rng(0)
    X, y, noise_sd = rng.normal(1, 1, (20, 2)), rng.normal(size=20), rng.uniform(1, 2, 20)
    design, prior_sd = np.c_[np.ones(20), X], np.array([3.0, 1.0, 2.0])
    cov = np.linalg.inv(design.T / noise_sd**2 @ design + np.diag(prior_sd**-2))
    exact = vi.MultivariateNormal(cov @ design.T @ (y / noise_sd**2), cov)
    marginal = stats.multivariate_normal(cov=design * prior_sd**2 @ design.T + np.diag(noise_sd**2))
    return vi.GLM(X, y, "gaussian", prior_sd=prior_sd, noise_sd=noise_sd), exact, marginal.logpdf(y)


@pytest.mark.parametrize(
    ("n_rows", "n_columns", "n_draws", "extras"),
    [
        (1, 1, 2, False),
        (101, 9, 37, True),
        (53, 7, 300, False),
        (49, 0, 16, True),
        (103, 43, 170, True),
        (50, 13, 32, False),
        (51, 45, 18, False),
        (59, 33, 12, True),
        (59, 5, 6, False),
        (97, 12, 58, True),
    ],
)
def test_matches_the_reference_on_the_same_draws(
    instruction_set, simulate, family, n_rows, n_columns, n_draws, extras
):
    X, y, options = simulate(family, n_rows, n_columns)
    options["intercept"] = n_rows % 2 == 1 and n_rows > 1
    options["prior_sd"] = np.linspace(1, 2, n_columns + options["intercept"])
    if extras:
        options |= {
            "offset": np.linspace(-1, 1, n_rows),
            "sample_weight": np.arange(n_rows) % 3 / 2,
        }
    model = vi.GLM(X, y, family, scale_priors=FLAT_SCALES.get(family), **options)
    twin, q = reference.GLM(X, y, family, **options), random_guide(model.dim, extras)
    ours, theirs = (
        vi.elbo_gradient(model, q, n_draws, 3),
        reference.elbo_gradient(twin, q, n_draws, 3),
    )
    for part, expected in zip(ours, theirs, strict=True):
        assert_allclose(part, expected, rtol=1e-11, atol=1e-11)
    assert_allclose(vi.elbo(model, q, 50, 3)[:2], reference.elbo(twin, q, 50, 3), rtol=1e-10)
    assert_allclose(vi.elbo(model, q, n_draws, 3).value, ours.value, rtol=1e-13)


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("dense", [False, True])
def test_gradient_matches_finite_differences(simulate, family, dense, grouped):
    X, y, options = simulate(family, 60, 2)
    model = vi.GLM(X + 1, y, family, groups=np.arange(60) % 4 if grouped else None, **options)
    q = random_guide(model.dim, dense)
    rng, step = np.random.default_rng(0), 1e-5
    along_mean, along_scale = (
        rng.normal(size=q.dim),
        rng.normal(size=q.scale.shape) * (q.scale != 0),
    )
    guide = vi.MultivariateNormal.from_cholesky if dense else vi.Normal
    up, down = (
        vi.elbo(model, guide(q.mean + h * along_mean, q.scale + h * along_scale), 32, 0).value
        for h in (step, -step)
    )
    _, d_mean, d_scale = vi.elbo_gradient(model, q, 32, 0)
    slope = d_mean @ along_mean + np.sum(d_scale * along_scale)
    # With groups, the value and the gradient are separate quadratures.
    assert_allclose((up - down) / (2 * step), slope, rtol=2e-3 if grouped else 1e-6)


def test_at_the_exact_posterior_the_bound_is_the_evidence():
    model, exact, evidence = conjugate_regression()
    joint, split = vi.elbo(model, exact, seed=0), vi.elbo(model, exact, seed=0, form="kl")
    assert_allclose([joint.value, vi.log_evidence(model, exact, seed=0).value], evidence, 1e-12)
    assert joint.standard_error < 1e-12
    assert abs(split.value - evidence) < 3 * split.standard_error
    assert_allclose(split.kl, vi.kl_divergence(exact, vi.Normal(0, [3, 1, 2])))
    assert_allclose(split.expected_log_likelihood - split.kl, split.value)
    assert_allclose(split.expected_log_joint + split.entropy, split.value)


def test_the_gap_to_the_evidence_is_the_divergence():
    model, exact, evidence = conjugate_regression()
    q = vi.MultivariateNormal(exact.mean + 0.5 * exact.sd, 2 * exact.cov)
    bound, estimate = vi.elbo(model, q, 20_000, 0), vi.log_evidence(model, q, 20_000, 0)
    assert abs(evidence - bound.value - vi.kl_divergence(q, exact)) < 3 * bound.standard_error
    assert abs(evidence - estimate.value) < 3 * estimate.standard_error
    assert_allclose(estimate, reference.log_evidence(model, q, 20_000, 0))


@pytest.mark.parametrize("prior", [None, vi.HalfNormal(2), vi.HalfCauchy(2), vi.Flat()])
def test_forms_agree_under_each_prior(simulate, prior):
    X, y, _ = simulate("gaussian", 5, 2)
    model = vi.GLM(X + 3, y, "gaussian", scale_priors={"noise": prior})
    q = random_guide(4, True)
    joint, split = (vi.elbo(model, q, 20_000, 0, form=form) for form in ("joint", "kl"))
    assert abs(joint.value - split.value) < 0.05


@pytest.mark.parametrize(
    "estimate",
    [vi.elbo, vi.log_evidence, lambda *arguments: vi.elbo(*arguments, form="kl")],
    ids=["joint", "evidence", "kl"],
)
def test_standard_error_is_the_spread_over_seeds(estimate):
    model, exact, _ = conjugate_regression()
    q = vi.MultivariateNormal(exact.mean + 0.1 * exact.sd, 1.3 * exact.cov)
    values, errors = np.transpose([estimate(model, q, 200, seed)[:2] for seed in range(400)])
    assert_allclose(np.sqrt(np.mean(errors**2)), values.std(), rtol=0.1)


@pytest.mark.parametrize(("shift", "sign"), [(0, "k-hat is"), (3, "effective sample size is only")])
def test_evidence_from_a_narrow_guide_warns(shift, sign):
    model, exact, _ = conjugate_regression()
    with pytest.warns(vi.UnreliableWarning, match=sign):
        vi.log_evidence(model, vi.Normal(exact.mean + shift * exact.sd, exact.sd / 3), seed=0)


@pytest.mark.parametrize("intercept", [False, True])
def test_tall_gaussian_rows_are_condensed_without_loss(simulate, intercept):
    X, y, _ = simulate("gaussian", 1500, 3)
    X, ramp = np.c_[X, X[:, 0]], np.linspace(0, 2, 1500)  # Collinear.
    options = {"intercept": intercept, "prior_sd": 1e9, "offset": ramp, "sample_weight": ramp}
    options |= {"noise_sd": 1 + ramp} if intercept else {}
    priors = None if intercept else FLAT_SCALES["gaussian"]
    model, q = vi.GLM(X, y, "gaussian", scale_priors=priors, **options), random_guide(5, True)
    theirs = reference.elbo_gradient(reference.GLM(X, y, "gaussian", **options), q, 10, 3)
    for part, expected in zip(vi.elbo_gradient(model, q, 10, 3), theirs, strict=True):
        assert_allclose(part, expected, rtol=1e-11)
    flat = vi.GLM(X, y, "gaussian", prior_sd=np.inf, intercept=False)
    assert np.isfinite(vi.elbo(flat, q, seed=0).value)


@pytest.mark.parametrize("count", [0, 3, 40, 10**9])
@pytest.mark.parametrize("log_dispersion", [-40, -12, 0, 9])
def test_negative_binomial_from_the_poisson_limit_up(instruction_set, count, log_dispersion):
    model = vi.GLM(
        None, [count], "negative_binomial", prior_sd=np.inf, scale_priors={"dispersion": "flat"}
    )
    draw = [np.log(count + 0.5), log_dispersion]

    def exact(predictor, log_scale):
        r, mean = mpmath.exp(-log_scale), mpmath.exp(predictor)
        choices = mpmath.loggamma(count + r) - mpmath.loggamma(r) - mpmath.loggamma(count + 1)
        return (
            choices + count * mpmath.log(mean / (mean + r)) - r * mpmath.log1p(mean / r) + log_scale
        )

    with mpmath.workdps(60):
        value = float(exact(*map(mpmath.mpf, draw)))
        slopes = [float(mpmath.diff(exact, draw, order)) for order in [(1, 0), (0, 1)]]
    rounding = 1e-12 + 2e-14 * count
    assert_allclose(model.log_density([draw]), [value], atol=rounding)
    assert_allclose(model.log_density_gradient([draw]), [slopes], atol=rounding)


@pytest.mark.parametrize("weight", [None, 1])
def test_logistic_tails_neither_overflow_nor_round_off(instruction_set, weight):
    predictors = np.array([[-1e4], [-750], [-30], [0], [30], [750], [1e4]])
    model = vi.GLM(None, [1], "bernoulli", prior_sd=np.inf, sample_weight=weight)
    assert_allclose(model.log_density(predictors), -np.logaddexp(0, -predictors[:, 0]), atol=3e-16)
    expected = np.exp(-np.logaddexp(0, predictors))
    assert_allclose(model.log_density_gradient(predictors), expected, rtol=1e-14, atol=1e-300)


def test_many_blocks_give_one_answer_on_any_number_of_threads(simulate):
    X, y, _ = simulate("poisson", 140_001, 4)
    model, q = vi.GLM(X, y, "poisson", prior_sd=1), random_guide(5, False)
    results = []
    for n_threads in (1, 3):
        with fastprob.threads(n_threads):
            results.append(np.hstack(vi.elbo_gradient(model, q, 4, 0)))
    assert np.array_equal(*results)
    twin = reference.GLM(X, y, "poisson", prior_sd=1)
    assert_allclose(results[0], np.hstack(reference.elbo_gradient(twin, q, 4, 0)), rtol=1e-10)


def test_bad_arguments_are_named():
    model, exact, _ = conjugate_regression()
    with pytest.raises(ValueError, match="3 parameters"):
        vi.elbo(model, vi.Normal([0, 0], 1))
    with pytest.raises(ValueError, match="n_draws"):
        vi.elbo_gradient(model, exact, 0)
    with pytest.raises(TypeError, match=r"vi\.Model"):
        vi.log_evidence(np.sum, exact)
    with pytest.raises(ValueError, match="NaN"):
        vi.elbo(vi.Model(lambda z: np.log(z[:, 0]), 1), vi.Normal(0, 1), seed=0)
    exact.scale = np.ones((2, 2))
    with pytest.raises(ValueError, match="size"):
        vi.elbo(model, exact)


def test_kernel_refuses_a_group_without_an_effect():
    rows = (np.zeros((1, 0)), np.zeros(1), None, None, None, None)
    panels, centres = np.zeros((1, 2, 16)), np.zeros((1, 16))
    with pytest.raises(ValueError, match="group"):
        _kernels.elbo.group_sums(
            0, 0, rows, np.ones(1, np.intp), panels, centres, centres, np.zeros(1)
        )
