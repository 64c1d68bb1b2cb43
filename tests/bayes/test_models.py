import pickle

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import betaln, gammaln

from fastprob._conjugate import dirichlet
from fastprob.bayes import BetaBinomial, DirichletMultinomial, GammaPoisson, NormalInverseWishart

NORMAL = NormalInverseWishart([1, -2], 0.5, 7, [[2, 0.6], [0.6, 1]])
MODELS = [
    (BetaBinomial(2, 3), [[3, 0, 9], [10, 4, 9]]),
    (BetaBinomial([2, 0.5], 3), [[[3, 1], [0, 0], [9, 2]], [[10, 1], [4, 0], [9, 5]]]),
    (DirichletMultinomial([0.5, 2, 3]), [[[1, 0, 4], [200, 300, 1], [0, 0, 0]]]),
    (GammaPoisson(2.5, 0.5), [[3, 0, 700], [1.5, 0, 200]]),
    (GammaPoisson([2.5, 1], 0.5), [[[3, 1], [0, 0], [7, 2]]]),
    (NORMAL, [[[0, 1], [2, 2.5], [-3, 0.1]]]),
]


def test_fifteen_heads_in_twenty():
    prior = BetaBinomial(1, 1)
    after = prior.update(15, 20)
    assert (after.a, after.b, after.mode, prior.a) == (16, 6, 0.75, 1)
    assert_allclose(after.interval(0.95), [0.52834, 0.88719], atol=5e-6)
    assert_allclose(np.exp(prior.log_evidence(15, 20)), 1 / 21, rtol=1e-13)
    fair = np.exp(BetaBinomial(1e15, 1e15).log_evidence(15, 20))
    assert_allclose(fair, 0.0147857666015625, rtol=1e-12)
    assert_allclose(fair / np.exp(prior.log_evidence(15, 20)), 0.3105011, atol=5e-8)


@pytest.mark.parametrize(("model", "data"), MODELS)
def test_one_observation_at_a_time_equals_all_at_once(model, data):
    stepwise, total = model, 0
    for observation in zip(*data, strict=True):
        total += stepwise.log_evidence(*observation)
        stepwise = pickle.loads(pickle.dumps(stepwise.update(*observation)))
    assert_allclose(total, model.log_evidence(*data), rtol=1e-13)
    for name, value in vars(model.update(*data)).items():
        assert_allclose(getattr(stepwise, name), value, rtol=1e-14)

    nothing = [np.array(part)[:0] for part in data]
    assert_allclose(model.log_evidence(*nothing), 0, atol=1e-14)
    assert repr(model.update(*nothing)) == repr(model)


@pytest.mark.parametrize("shape", [(1, 3), (700, 2), (3, 600), (20, 17), (9, 2, 5)])
@pytest.mark.parametrize("form", ["f8", "f4", "i8", "u2", "F", "reversed", "list"])
def test_counts_in_any_layout(shape, form, instruction_set):
    rng = np.random.default_rng(0)
    trials = rng.integers(1, 400, shape)
    plain, (a, b) = rng.binomial(trials, 0.4), rng.gamma(2, 60, (2, *shape[1:]))
    forms = {"F": np.asfortranarray(plain, float), "reversed": plain[::-1].copy()[::-1]}
    counts = (
        forms[form] if form in forms else plain.tolist() if form == "list" else plain.astype(form)
    )
    wins, losses, times = plain.sum(axis=0), (trials - plain).sum(axis=0), trials.sum(axis=0)

    after = BetaBinomial(a, b).update(counts, trials)
    assert_allclose([after.a, after.b], [a + wins, b + losses], rtol=1e-15)
    orders = gammaln(trials + 1) - gammaln(plain + 1) - gammaln(trials - plain + 1)
    expected = orders.sum(axis=0) + betaln(after.a, after.b) - betaln(a, b)
    assert_allclose(BetaBinomial(a, b).log_evidence(counts, trials), expected, rtol=1e-10)

    after = GammaPoisson(a, b).update(counts, trials)
    assert_allclose([after.shape, after.rate], [a + wins, b + times], rtol=1e-15)
    expected = (plain * np.log(trials) - gammaln(plain + 1)).sum(axis=0)
    expected += gammaln(a + wins) - (a + wins) * np.log(b + times) - gammaln(a) + a * np.log(b)
    assert_allclose(GammaPoisson(a, b).log_evidence(counts, trials), expected, rtol=1e-10)

    assert_allclose(DirichletMultinomial(a).update(counts).concentration, a + wins, rtol=1e-15)
    orders = gammaln(plain.sum(axis=-1) + 1) - gammaln(plain + 1).sum(axis=-1)
    expected = orders.sum(axis=0) + dirichlet.log_normaliser(a + wins) - dirichlet.log_normaliser(a)
    assert_allclose(DirichletMultinomial(a).log_evidence(counts), expected, rtol=1e-10)


@pytest.mark.parametrize("bad", [-1, np.nan, np.inf, 1e101])
@pytest.mark.parametrize("shape", [(600, 3), (3, 601)])
def test_a_bad_count_is_found_anywhere(bad, shape, instruction_set):
    spoilt, fine, ones = np.ones(shape), np.ones(shape), np.ones(shape[1])
    spoilt[-1, -1] = bad
    for update in BetaBinomial(ones).update, GammaPoisson(ones, 1).update:
        for data in (spoilt, fine), (fine, spoilt):
            with pytest.raises(ValueError, match=rf"\[{shape[0] - 1}, {shape[1] - 1}\] is"):
                update(*data)
    with pytest.raises(ValueError, match=r"counts\["):
        DirichletMultinomial(ones).log_evidence(spoilt)


def test_the_evidence_of_one_observation_is_the_predictive():
    coin, die, rate = BetaBinomial(2.5, 3), DirichletMultinomial([0.5, 2, 3]), GammaPoisson(2.5, 4)
    assert_allclose(coin.log_evidence(3, 10), coin.predictive(10).logpmf(3))
    assert_allclose(die.log_evidence([1, 0, 4]), die.predictive(5).logpmf([1, 0, 4]))
    assert_allclose(rate.log_evidence(3, 1.5), rate.predictive(1.5).logpmf(3))
    assert_allclose(NORMAL.log_evidence([0, 1]), NORMAL.predictive().logpdf([0, 1]))


@pytest.mark.parametrize("strength", [1e-200, 1e-3, 1, 130, 1e14])
@pytest.mark.parametrize("size", [0, 0.5, 40, 1e13])
def test_evidence_is_exact_for_any_strength_of_prior_and_data(strength, size, instruction_set):
    with mpmath.workdps(60):
        a, b, k, rest = map(mpmath.mpf, (strength, 2 * strength, size, 3 * size))
        log_gamma = mpmath.loggamma

        def ways(shape, count):
            return log_gamma(shape + count) - log_gamma(shape) - log_gamma(count + 1)

        binomial = ways(a, k) + ways(b, rest) - ways(a + b, k + rest)
        poisson = ways(a, k) + a * mpmath.log(b / (b + 1)) - k * mpmath.log(b + 1)
    found = BetaBinomial(strength, 2 * strength).log_evidence(size, 4 * size)
    assert_allclose(found, float(binomial), rtol=1e-12, atol=1e-12)
    found = GammaPoisson(strength, 2 * strength).log_evidence(size)
    assert_allclose(found, float(poisson), rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize("model", [model for model, _ in MODELS])
def test_draws_agree_with_the_mean_and_the_interval(model):
    draws = model.sample(40_000, seed=0)
    assert_array_equal(model.sample(3, seed=1)[0], model.sample(3, seed=1)[0])
    if model is NORMAL:
        draws, covariances = draws
        assert_allclose(covariances.mean(axis=0), model.expected_covariance, rtol=0.03)
    low, high = model.interval(0.8)
    assert_allclose(draws.mean(axis=0), model.mean, rtol=0.03)
    assert_allclose([(draws < low).mean(axis=0), (draws > high).mean(axis=0)], 0.1, atol=0.006)


def test_tiny_pseudo_counts_still_give_probabilities():
    assert_allclose(DirichletMultinomial([1e-9] * 3).sample(99, seed=0).sum(axis=1), 1)
    assert_allclose(DirichletMultinomial([1e20, 1]).interval(0.5)[0], [1, 2.876821e-21], rtol=1e-6)


def test_modes():
    assert_allclose(BetaBinomial([0.5, 1, 3, 1], [2, 0.5, 1, 4]).mode, [0, 1, 1, 0])
    assert_allclose(DirichletMultinomial([0.5, 2, 4]).mode, [0, 0.25, 0.75])
    assert_allclose(GammaPoisson([0.5, 5], 2).mode, [0, 2])

    def log_density(covariance):
        of_mean = stats.multivariate_normal(NORMAL.mean, covariance / 0.5).logpdf(NORMAL.mode)
        return of_mean + stats.invwishart(7, NORMAL.scale).logpdf(covariance)

    assert np.argmax([log_density(NORMAL.covariance_mode * x) for x in (0.99, 1, 1.01)]) == 1


def test_normal_rows_far_from_the_origin():
    rows = np.random.default_rng(0).integers(-9, 9, (1001, 2))
    moved = NormalInverseWishart(NORMAL.mean + 2.0**40, 0.5, 7, NORMAL.scale)
    assert_allclose(moved.update(rows + 2**40).scale, NORMAL.update(rows).scale, rtol=1e-6)
    assert_allclose(moved.log_evidence(rows + 2**40), NORMAL.log_evidence(rows), rtol=1e-8)
    # Far from the prior's mean, the density falls as the distance to the posterior's degrees.
    fall = NORMAL.log_evidence(rows + 2**40) - NORMAL.log_evidence(rows + 2**41)
    assert_allclose(fall, 1008 * np.log(2))
    with pytest.raises(ValueError, match="too far from the prior's mean"):
        NORMAL.update(rows + 2**40)


def test_many_normal_rows():
    rows = np.random.default_rng(0).normal(1e6, 1, (40_000, 2))
    after = NormalInverseWishart(rows.mean(axis=0), 1, 3, 1).update(rows)
    assert_allclose(after.scale, np.eye(2) + np.cov(rows.T, ddof=0) * len(rows), rtol=1e-9)


def test_a_model_does_not_share_its_arguments():
    concentration = np.ones(3)
    model = DirichletMultinomial(concentration)
    concentration[0] = 9
    assert_allclose(model.mean, 1 / 3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: BetaBinomial(0, 1), "a is 0.0, but it must be positive"),
        (lambda: BetaBinomial().update([1, 21], 20), r"successes\[1\] is 21.*at most trials"),
        (lambda: BetaBinomial().log_evidence(np.nan, 20), "successes is nan.*finite"),
        (lambda: BetaBinomial([1, 1]).update([1, 2, 3], 5), "model's shape"),
        (lambda: BetaBinomial().mode, "no single mode"),
        (lambda: BetaBinomial().interval(95), "mass must be from 0 to 1"),
        (lambda: BetaBinomial().predictive(2.5), "whole number"),
        (lambda: BetaBinomial().sample(-1), "n must be"),
        (lambda: DirichletMultinomial(1), "two or more outcomes"),
        (lambda: DirichletMultinomial([1, 1]).update([3]), "needs 2 outcomes"),
        (lambda: GammaPoisson(1, 1).update([1, -1]), r"counts\[1\] is -1"),
        (lambda: GammaPoisson(1, 1).update(1, 0), "0 where exposure is 0"),
        (lambda: NormalInverseWishart([0, 0], 1, 1, 1), "degrees_of_freedom .* above 1"),
        (lambda: NormalInverseWishart([0, 0], 1, 2, [[1, 2], [2, 1]]), "positive definite"),
        (lambda: NormalInverseWishart([0, 0], 1, 2, [[1, 0], [0.5, 1]]), "symmetric"),
        (lambda: NormalInverseWishart(0, 1, 2, 1).expected_covariance, "above 2"),
        (lambda: NORMAL.update([[0, 0], [1, np.inf]]), r"X\[1, 1\] is inf"),
        (lambda: NORMAL.log_evidence([[1e200, 0]]), r"X\[0, 0\] is 1e\+200"),
        (lambda: NORMAL.update([1, 2, 3, 4]), r"shape \(rows, 2\)"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call()
