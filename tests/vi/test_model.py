import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import betaln

from fastprob import vi


def correlated_normal(mean, sd):
    precision = np.linalg.inv(0.9 + 0.1 * np.eye(len(mean)))

    def gradient(z):
        return -((z - mean) / sd) @ precision / sd

    return lambda z: 0.5 * np.sum((z - mean) * gradient(z), axis=1), gradient


@pytest.mark.parametrize("guide", ["fullrank", "mean-field"])
@pytest.mark.parametrize("with_gradient", [False, True])
def test_scales_sixteen_orders_apart(assert_matches, guide, with_gradient):
    sd = np.array([1e-8, 1, 1e8, 1e3])
    mean = sd * [50, -1e3, 3, 1e4]
    log_joint, gradient = correlated_normal(mean, sd)
    model = vi.Model(log_joint, 4, gradient=gradient if with_gradient else None)
    posterior = vi.fit(model, guide, seed=0)
    assert_matches(posterior, mean, sd, 1e-5)
    conditional = np.linalg.inv(0.9 + 0.1 * np.eye(4)).diagonal() ** -0.5
    assert_allclose(posterior.q.sd / sd, 1 if guide == "fullrank" else conditional, rtol=1e-4)


@pytest.mark.parametrize("unit", [1e-8, 1, 1e8])
def test_a_regression_with_eight_rows_is_students_t(assert_matches, unit):
    rng = np.random.default_rng(0)
    X = np.c_[np.ones(8), rng.normal(100, 10, 8)]
    y = rng.normal(X @ [3, 2]) * unit

    def log_joint(z):
        return -9 * np.log(z[:, 2]) - 0.5 * np.sum((y - z[:, :2] @ X.T) ** 2, axis=1) / z[:, 2] ** 2

    mean, (squares,) = np.linalg.lstsq(X, y)[:2]
    posterior = vi.fit(vi.Model(log_joint, 3, names=["a", "b", "sd"], positive=["sd"]), seed=0)
    assert_matches(posterior, mean, np.sqrt(np.linalg.inv(X.T @ X).diagonal() * squares / 4))


@pytest.mark.parametrize(
    ("exact", "options"),
    [
        (stats.gamma(0.5), {"positive": True}),
        (stats.invgamma(4), {"positive": [True]}),
        (stats.lognorm(2), {"bounds": [(0, None)]}),
        (stats.beta(2, 7, loc=-3, scale=10), {"bounds": {0: (-3, 7)}}),
        (stats.weibull_max(2, loc=5), {"bounds": {"z0": (None, 5)}}),
        (stats.t(4, loc=100), {}),
        (stats.laplace(3), {}),
        (stats.gamma(50, loc=1000), {"init": [1040]}),
    ],
    ids=lambda value: value.dist.name if hasattr(value, "dist") else "",
)
def test_known_distributions(assert_matches, exact, options):
    posterior = vi.fit(vi.Model(lambda z: exact.logpdf(z[:, 0]), 1, **options), seed=0)
    assert_matches(posterior, exact.mean(), exact.std())
    assert abs(posterior.log_evidence) < 0.02
    assert stats.kstest(posterior.sample(4000, seed=0)[:, 0], exact.cdf).statistic < 0.03


def test_eight_schools_written_by_hand(assert_matches):
    y, sd = np.array([[28, 8, -3, 7, -1, 1, 18, 12], [15, 10, 16, 11, 9, 11, 10, 18]])

    def log_joint(z):
        mu, tau, effects = np.hsplit(z, [1, 2])
        squares = np.c_[mu / 5, effects, (y - mu - tau * effects) / sd] ** 2
        return -0.5 * squares.sum(axis=1) - np.log1p((tau[:, 0] / 5) ** 2)

    posterior = vi.fit(vi.Model(log_joint, 10, positive=[1]), seed=0)
    assert_matches(posterior, [4.411, 3.602], [3.309, 3.198], 0.05)


def funnel(z):
    squares = np.sum(z[:, 1:] ** 2, axis=1) * np.exp(-z[:, 0])
    return -0.5 * (z[:, 0] ** 2 / 9 + (z.shape[1] - 1) * z[:, 0] + squares)


def two_modes(distance, share):
    def log_joint(z):
        near, far = (-0.5 * np.sum((z - centre) ** 2, axis=1) for centre in (0, distance))
        return np.logaddexp(near + np.log1p(-share), far + np.log(share))

    return log_joint


@pytest.mark.parametrize(
    ("log_joint", "dim", "options", "reason"),
    [
        (funnel, 2, {}, "factor of"),
        (funnel, 10, {}, "factor of"),
        (two_modes(200, 0.5), 1, {}, "another mode"),
        (two_modes(6, 0.5), 10, {}, "another mode"),
        (two_modes(12, 0.01), 2, {}, "another mode"),
        (lambda z: -np.log1p(z[:, 0] ** 2), 1, {}, "no sd"),
        (lambda z: stats.t.logpdf(z[:, 0], 2), 1, {}, "no sd"),
        (lambda z: -np.log1p(z[:, 0] ** 2), 1, {"positive": 0}, "uncertain"),
        (lambda z: np.logaddexp(-(z**2), -7 - np.log1p(z**2))[:, 0], 1, {}, "tail"),
        (lambda z: -(z.sum(axis=1) ** 2), 2, {}, "improper"),
        (lambda z: 0 * z[:, 0], 1, {}, "improper"),
        (lambda z: np.where(z[:, 0] > 0, -z[:, 0], -np.inf), 1, {}, "bounds"),
    ],
)
@pytest.mark.parametrize("seed", [0, 1])
def test_what_a_normal_cannot_describe_is_unreliable(log_joint, dim, options, reason, seed):
    with pytest.warns(vi.UnreliableWarning, match=reason):
        assert not vi.fit(vi.Model(log_joint, dim, **options), seed=seed).reliable


def test_a_negligible_mode_at_the_start_is_left_behind(assert_matches):
    def log_joint(z):
        return np.logaddexp(-0.5 * z[:, 0] ** 2 - 40, -0.5 * (z[:, 0] - 30) ** 2)

    assert_matches(vi.fit(vi.Model(log_joint, 1), seed=0), 30, 1)


def test_rounding_errors_far_out_are_not_modes():
    rng = np.random.default_rng(0)
    heads = rng.binomial(20, rng.beta(2, 5, 40))

    def log_joint(z):  # Past 1e17 the counts round away, and every toss seems certain.
        a, b = np.hsplit(z, 2)
        terms = betaln(a + heads, b + 20 - heads) - betaln(a, b)
        return terms.sum(axis=1) - 5.5 * np.log(z.sum(axis=1))

    assert vi.fit(vi.Model(log_joint, 2, positive=True), seed=0).reliable


def test_thousands_of_dimensions_take_the_mean_field(assert_matches):
    sd = np.geomspace(0.1, 10, 2001)
    model = vi.Model(
        lambda z: -0.5 * np.sum(((z - 1) / sd) ** 2, axis=1),
        2001,
        gradient=lambda z: (1 - z) / sd**2,
    )
    with pytest.raises(ValueError, match="meanfield"):
        vi.fit(model)
    assert_matches(vi.fit(model, "meanfield", seed=0), np.ones(2001), sd)


@pytest.mark.parametrize("factor", [[1, 1, -1], [1, 1, 1.05], [1, 1, 0]])
def test_a_wrong_gradient_is_refused(factor):
    log_joint, gradient = correlated_normal(np.arange(3.0), 1.0)
    model = vi.Model(log_joint, 3, gradient=lambda z: gradient(z) * factor)
    with pytest.raises(ValueError, match="gradient does not match log_joint in 'z2'"):
        vi.fit(model, seed=0)


def test_gradients_pass_through_bounds():
    log_joint, gradient = correlated_normal(np.arange(4.0), 1.0)
    options = {"bounds": [None, (1, None), (None, 4), (-1, 5)]}
    q = vi.MultivariateNormal(np.ones(4) / 2, 0.1 + 0.2 * np.eye(4))
    given = vi.elbo_gradient(vi.Model(log_joint, 4, gradient=gradient, **options), q, seed=0)
    numerical = vi.elbo_gradient(vi.Model(log_joint, 4, **options), q, seed=0)
    for first, second in zip(given, numerical, strict=True):
        assert_allclose(first, second, rtol=1e-6)


@pytest.mark.parametrize("with_gradient", [False, True])
def test_single_precision_and_a_callable_that_changes_its_input(assert_matches, with_gradient):
    def log_joint(z):
        z -= 3
        return np.float32(-1000 - 50 * np.sum(z**2, axis=1))

    gradient = (lambda z: np.float32(100 * (3 - z))) if with_gradient else None
    assert_matches(vi.fit(vi.Model(log_joint, 3, gradient=gradient), seed=0), [3, 3, 3], 0.1)


def test_a_callable_may_refuse_draws_that_round_to_a_bound(assert_matches):
    exact = stats.gamma(3)

    def log_joint(z):  # As PyTorch's distributions do.
        if not np.all(np.float32(z) > 0):
            raise ValueError("the scale must be positive")
        return exact.logpdf(z[:, 0])

    assert_matches(vi.fit(vi.Model(log_joint, 1, positive=True), seed=0), exact.mean(), exact.std())
    with pytest.raises(ValueError, match="scale must be positive"):
        vi.fit(vi.Model(log_joint, 1))


def test_a_stated_prior_gives_the_other_form():
    prior = vi.Normal(0, 1)
    model = vi.Model(lambda z: prior.log_prob(z) + stats.norm.logpdf(2, z[:, 0]), 1, prior=prior)
    result = vi.elbo(model, vi.Normal(1, 0.5**0.5), seed=0, form="kl")
    assert abs(result.value - stats.norm.logpdf(2, 0, 2**0.5)) < 3 * result.standard_error
    assert vi.elbo(vi.Model(model.log_joint, 1), prior).kl is None


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"dim": 0}, "dim must be"),
        ({"dim": 60}, "needs gradient="),
        ({"names": ["a", "a"]}, "different names"),
        ({"positive": ["b"]}, "positive has 'b'"),
        ({"bounds": {0: (1, 1)}}, "lower < upper"),
        ({"positive": [0], "init": [-1, 0]}, r"init\[0\]"),
        ({"log_joint": np.sum}, "Write it for a batch"),
        ({"log_joint": lambda z: np.log(z[:, 0] - 99)}, "Give init="),
        ({"gradient": lambda z: z[:, 0]}, "gradient must map"),
    ],
)
def test_bad_models_are_named(changes, message):
    with pytest.raises(ValueError, match=message):
        vi.fit(vi.Model(**{"log_joint": lambda z: -np.sum(z**2, axis=1), "dim": 2} | changes))


def test_an_undefined_log_density_names_its_draw():
    model = vi.Model(lambda z: np.where(z[:, 0] > 5, np.nan, -(z[:, 0] ** 2)), 1)
    with pytest.raises(ValueError, match=r"draws\[1\]"):
        model.log_density([[0.0], [6.0]])
