import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats
from scipy.special import expit

import fastprob
from fastprob import vi


def by_quadrature(model, q):
    """Means and sds on a grid that reaches 20 of q's sds, and is finest at its centre."""
    axis = np.linspace(-3.3, 3.3, {1: 801, 2: 121, 3: 41}[model.dim])
    grid = np.stack(np.meshgrid(*[axis] * model.dim), axis=-1).reshape(-1, model.dim)
    draws = q.mean + 1.5 * np.sinh(grid) @ q.scale.T
    log_weights = model.log_density(draws) + np.log(np.cosh(grid)).sum(axis=1)
    weights = np.exp(log_weights - log_weights.max())
    is_scale = np.isin(model.names, ["noise_sd", "dispersion"])
    draws[:, is_scale] = np.exp(draws[:, is_scale])
    mean = np.average(draws, axis=0, weights=weights)
    return mean, np.sqrt(np.average((draws - mean) ** 2, axis=0, weights=weights))


@pytest.mark.parametrize("guide", ["fullrank", "meanfield"])
def test_a_mean_far_from_zero(guide):
    model = vi.GLM(None, [4999, 5000, 5001], "gaussian", prior_sd=1e4, noise_sd=1)
    posterior = vi.fit(model, guide, seed=0)
    assert posterior.reliable
    assert_allclose(posterior.mean, 4999.99998, atol=5e-6, rtol=0)
    assert_allclose([*posterior.sd, posterior.elbo], [0.577350, -13.641462], atol=5e-7)


def test_a_steep_poisson():
    model = vi.GLM([100, 200, 300], [3, 7, 20], "poisson", intercept=False, prior_sd=1)
    posterior = vi.fit(model, seed=0)
    assert posterior.reliable
    assert_allclose([*posterior.mean, *posterior.sd], [0.0098969, 0.000695], atol=3e-6)
    assert_allclose(posterior.log_evidence, -13.121933, atol=2e-3)
    value, error = vi.log_evidence(model, posterior.q, seed=0)
    assert abs(value + 13.121933) < 3 * error < 0.01


def test_each_family_matches_quadrature(assert_matches, simulate, family):
    X, y, options = simulate(family, 25, 1)
    model = vi.GLM(X, y, family, **options)
    posterior = vi.fit(model, seed=0)
    assert_matches(posterior, *by_quadrature(model, posterior.q))


X50 = stats.norm.ppf((np.arange(50) + 0.5) / 50)
HUGE = np.random.default_rng(0).poisson(1e12 * np.exp(X50))


@pytest.mark.parametrize(
    "build",
    [
        lambda: vi.GLM(X50, X50 > 0, "bernoulli"),
        lambda: vi.GLM(X50, np.zeros(50), "poisson"),
        lambda: vi.GLM(np.tile(X50, 9), np.isin(range(450), [9, 40]), "bernoulli", prior_sd=np.inf),
        lambda: vi.GLM(X50, HUGE, "poisson"),
        lambda: vi.GLM(X50, HUGE, "binomial", trials=2e13),
        lambda: vi.GLM(None, np.random.default_rng(0).poisson(1e6, 50), "negative_binomial"),
        lambda: vi.GLM(X50[::10], [1, 3, 2, 5, 4], "gaussian"),
    ],
    ids=["separable", "zeros", "rare", "huge", "huge trials", "no overdispersion", "five rows"],
)
def test_hard_data_matches_quadrature(assert_matches, build):
    model = build()
    posterior = vi.fit(model, seed=0)
    assert_matches(posterior, *by_quadrature(model, posterior.q))


@pytest.mark.parametrize("guide", ["fullrank", "meanfield"])
@pytest.mark.parametrize(("origin", "unit"), [(0, 1e-8), (0, 1e8), (1.7e9, 100), (1.7e18, 1e13)])
def test_units_and_origins_of_columns_do_not_matter(simulate, family, origin, unit, guide):
    X, y, options = simulate(family, 200, 2)
    plain = vi.fit(vi.GLM(X, y, family, **options), guide, seed=0)
    moved_X = X * [unit, 1] + [origin, 0]
    moved = vi.fit(vi.GLM(moved_X, y, family, **options), guide, seed=0)
    assert moved.reliable
    units = np.r_[unit, np.ones(len(plain.mean) - 2)]
    assert_allclose(moved.mean[1:] * units, plain.mean[1:], atol=1e-5)
    assert_allclose(moved.sd[1:] * units, plain.sd[1:], rtol=1e-4)
    assert_allclose(moved.predict(moved_X), plain.predict(X), atol=1e-4)


def test_timestamps_among_many_columns(simulate):
    X, y, _ = simulate("bernoulli", 500, 15)
    plain, moved = (vi.fit(vi.GLM(X + origin, y, "bernoulli"), seed=0) for origin in (0, 1.7e7))
    assert_allclose([moved.mean[1:], moved.sd[1:]], [plain.mean[1:], plain.sd[1:]], atol=1e-5)


@pytest.mark.parametrize("unit", [1e-8, 1e8])
def test_units_of_the_response_do_not_matter(simulate, unit):
    X, y, _ = simulate("gaussian")
    plain, scaled = (
        vi.fit(vi.GLM(X, y * factor, "gaussian", groups=np.arange(101) % 9), seed=0)
        for factor in (1, unit)
    )
    assert_allclose([scaled.mean / unit, scaled.sd / unit], [plain.mean, plain.sd], atol=1e-5)


def test_automatic_priors_are_weak_when_a_column_is_the_intercept(assert_matches, simulate):
    X, y, _ = simulate("gaussian", 400, 1)
    design = np.c_[np.ones(400), X + 2000]
    flat = vi.fit(vi.GLM(design, y, "gaussian", intercept=False, prior_sd=np.inf), seed=0)
    assert_matches(
        vi.fit(vi.GLM(design, y, "gaussian", intercept=False), seed=0), flat.mean, flat.sd
    )


def test_collinear_columns(assert_matches, simulate):
    X, y, _ = simulate("gaussian", 50, 1)
    X = np.c_[X, 2 * X + 1]
    design = np.c_[np.ones(50), X]
    cov = np.linalg.inv(design.T @ design + np.eye(3) / 1e6)
    posterior = vi.fit(vi.GLM(X, y, "gaussian", noise_sd=1, prior_sd=1e3), seed=0)
    assert_matches(posterior, cov @ design.T @ y, np.sqrt(cov.diagonal()), 1e-5)
    with pytest.raises(ValueError, match="'intercept', 'x0', 'x1' are collinear"):
        vi.fit(vi.GLM(X, y, "gaussian", prior_sd=np.inf))


@pytest.mark.parametrize(
    ("X", "y", "family"),
    [
        (X50, X50 > 0, "bernoulli"),
        (np.arange(50) < 5, (np.arange(50) < 5) | (np.arange(50) % 2 == 0), "bernoulli"),
        (None, np.zeros(9), "poisson"),
    ],
)
def test_an_improper_posterior_is_unreliable(X, y, family):
    with pytest.warns(vi.UnreliableWarning, match="improper"):
        posterior = vi.fit(vi.GLM(X, y, family, prior_sd=np.inf), seed=0)
    assert not posterior.reliable
    assert not posterior.converged
    assert "NOT reliable" in posterior.summary()


def test_a_perfect_fit_is_refused():
    with pytest.raises(ValueError, match="fits y exactly"):
        vi.fit(vi.GLM(X50, 2 * X50 + 1, "gaussian"))


def test_conflict_between_prior_and_data_finds_the_higher_mode():
    # The mode at the data costs the prior 1,250 nats. One with a wide noise costs about 430.
    model = vi.GLM(None, 5000 + X50, "gaussian", prior_sd=100, scale_priors={"noise": "flat"})
    posterior = vi.fit(model, seed=0)
    assert posterior.reliable
    assert posterior.mean[0] < 200 < 4500 < posterior.mean[1]


def test_an_integer_weight_is_a_repeated_row(simulate, family):
    X, y, options = simulate(family)
    counts = np.arange(101) % 3
    repeated = {name: np.repeat(values, counts) for name, values in options.items()}
    first = vi.fit(vi.GLM(X, y, family, sample_weight=counts, **options), seed=0)
    second = vi.fit(vi.GLM(X.repeat(counts, 0), y.repeat(counts), family, **repeated), seed=0)
    assert_allclose([first.mean, first.sd], [second.mean, second.sd], atol=1e-8)
    assert_allclose(first.elbo, second.elbo)


def unaligned(X):
    return np.frombuffer(b"\0" + X.tobytes(), offset=1).reshape(X.shape)


@pytest.mark.parametrize(
    "convert",
    [
        np.asfortranarray,
        np.float32,
        np.int16,
        np.ndarray.tolist,
        unaligned,
        lambda X: X.astype(">f8"),
        sparse.csr_array,
        sparse.coo_matrix,
        pd.DataFrame,
        pl.DataFrame,
        lambda X: pa.table(dict(zip("abc", X.T, strict=True))),
    ],
)
def test_every_container_gives_the_same_fit(simulate, convert):
    X, y, _ = simulate("bernoulli")
    X = X.round()
    expected = vi.fit(vi.GLM(X, y, "bernoulli"), seed=0)
    posterior = vi.fit(vi.GLM(convert(X), pd.Series(y == 1), "Bernoulli"), seed=0)
    assert np.array_equal(posterior.mean, expected.mean)
    assert_allclose(posterior.predict(convert(X)), expected.predict(X))


def test_column_names_reach_the_summary_and_predictions(simulate):
    X, y, options = simulate("binomial", n_columns=2)
    frame = pd.DataFrame(X, columns=["dose", "age"])
    posterior = vi.fit(vi.GLM(frame, y, "binomial", **options), seed=0)
    assert [line.split()[0] for line in posterior.summary().splitlines()[1:4]] == posterior.names
    assert posterior.names == ["intercept", "dose", "age"]
    draws = posterior.sample(20_000, seed=1)
    expected = 7 * expit(draws[:, 0] + 0.5 + X @ draws[:, 1:].T).mean(axis=1)
    shuffled = frame.assign(note="text")[["note", "age", "dose"]]
    assert_allclose(posterior.predict(shuffled, offset=0.5, trials=7), expected, rtol=2e-3)
    assert_allclose(posterior.interval(0.9), np.quantile(draws, [0.05, 0.95], 0).T, atol=2e-3)
    with pytest.raises(ValueError, match="no column 'age'"):
        posterior.predict(frame[["dose"]])


@pytest.mark.parametrize(
    "spelling",
    [("half_cauchy", 2), ["HalfCauchy", 2.0], "half-cauchy(2)", {"cauchy": 2}, vi.HalfCauchy(2)],
)
def test_spellings_of_a_scale_prior(spelling):
    model = vi.GLM(None, [1.0], "gaussian", prior_sd=np.inf, scale_priors={"noise": spelling})
    expected = stats.norm.logpdf(1, 0, 3) + stats.halfcauchy.logpdf(3, scale=2) + np.log(3)
    assert_allclose(model.log_density([[0, np.log(3)]]), expected)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"X": {"a": [1, None, 3]}}, "column 'a' is nan in row 1"),
        ({"X": {"a": ["u", "v", "w"]}}, "column 'a' must hold numbers"),
        ({"X": pd.DataFrame({"a": [1, 5, 9]}, dtype="category")}, "column 'a' is categorical"),
        ({"X": pd.Series([1, 5, 9], dtype="category")}, "is categorical"),
        ({"X": [[1], [2]]}, "2 rows"),
        ({"X": np.ma.masked_equal([[1.0], [2], [3]], 3)}, "row 2"),
        ({"X": None, "intercept": False}, "no parameters"),
        ({"y": []}, "empty"),
        ({"y": [1, np.inf, 0]}, r"y\[1\] is inf"),
        ({"y": [1, 0, 0.5]}, r"y\[2\] is 0.5"),
        ({"y": [1, 2, 1], "family": "bernoulli"}, "0 or 1"),
        ({"family": "gamma"}, "'negative_binomial'"),
        ({"family": "binomial"}, "needs trials"),
        ({"family": "binomial", "trials": [1, 1, 1]}, "no more than trials"),
        ({"family": "gaussian", "noise_sd": 0}, "noise_sd must be positive"),
        ({"family": "gaussian", "scale_priors": {"noise": ("gamma", 1)}}, "half_cauchy"),
        ({"scale_priors": {"noise": "flat"}}, "infers no scale"),
        ({"noise_sd": 1}, "gaussian family"),
        ({"prior_sd": [1, 1, 1]}, "one number or 2"),
        ({"prior_sd": -1}, "prior_sd must be positive"),
        ({"prior_sd": "weak"}, "'auto'"),
        ({"offset": [0, -np.inf, 0]}, r"offset\[1\]"),
        ({"sample_weight": [1, -1, 1]}, r"sample_weight\[1\]"),
        ({"sample_weight": 0}, "zero for every row"),
        ({"groups": ["a", None, "b"]}, "row 1"),
        ({"groups": ["a", "b"]}, "groups has 2 values"),
    ],
)
def test_bad_input_is_named(changes, message):
    with pytest.raises(ValueError, match=message):
        vi.GLM(**{"X": [[1], [2], [3]], "y": [0, 1, 2], "family": "poisson"} | changes)


def test_an_error_in_a_later_block_gives_the_row_in_the_whole():
    with pytest.raises(ValueError, match=r"y\[99999\] is -1"):
        vi.GLM(None, np.r_[np.ones(99_999), -1], "poisson")


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_fit_does_not_copy_the_data(simulate, dtype):
    X, y, _ = simulate("bernoulli", 100_000, 50)
    X = X.astype(dtype)
    vi.fit(vi.GLM(X[:500, :2], y[:500], "bernoulli"), seed=0)  # Imports what a fit needs.
    tracemalloc.start()
    with fastprob.threads(2):
        posterior = vi.fit(vi.GLM(X, y, "bernoulli"), seed=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert posterior.reliable
    assert peak < X.nbytes


@pytest.mark.parametrize("family", ["gaussian", "bernoulli", "poisson"])
def test_predictions_average_over_the_posterior(instruction_set, simulate, family):
    X, y, _ = simulate(family, 301, 7)
    groups, offset = np.arange(301) % 20, np.linspace(-1, 1, 301)
    posterior = vi.fit(vi.GLM(X, y, family, groups=groups), seed=0)
    draws, dim = posterior.sample(10_000, seed=1), posterior.q.dim
    unseen = draws[:, dim - 1 : dim] * np.random.default_rng(0).normal(size=(10_000, 1))
    labels = np.arange(301) % 21
    predictors = draws[:, :1] + draws[:, 1:8] @ X.T + np.c_[draws[:, dim:], unseen][:, labels]
    inverse_link = {"gaussian": np.asarray, "bernoulli": expit, "poisson": np.exp}[family]
    responses = inverse_link(predictors + offset)
    errors = posterior.predict(X, groups=labels, offset=offset) - responses.mean(axis=0)
    assert np.abs(errors / responses.std(axis=0)).max() < 0.05
