from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy import inf, nan
from numpy.testing import assert_allclose, assert_array_equal

from fastprob.bayes import log_evidence, log_posterior, posterior
from fastprob.reference import bayes as reference


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("prior_shape", "shape"),
    [
        ((1,), (1,)),
        ((3,), (3,)),
        ((2,), (1001, 2)),
        ((77, 13), (77, 13)),
        ((5, 1, 7), (19, 7)),
        ((21, 131), (131,)),
        ((5,), (60_001, 5)),
        ((270_001,), (270_001,)),
    ],
)
@pytest.mark.parametrize("order", "CF")
def test_against_the_reference(instruction_set, dtype, prior_shape, shape, order):
    rng = np.random.default_rng(0)
    pair = [rng.uniform(0.01, 1, size).astype(dtype, order) for size in (prior_shape, shape)]
    logs = [np.log(x) for x in pair]
    for function, arguments in [(posterior, pair), (log_posterior, logs), (log_evidence, logs)]:
        found = function(*arguments)
        wide = [x.astype(np.longdouble if x.shape[-1] > 100 else float) for x in arguments]
        expected = getattr(reference, function.__name__)(*wide).astype(dtype)
        tolerance = 16 * np.finfo(dtype).eps
        absolute = 0 if function is posterior else tolerance
        assert_allclose(found, expected, rtol=tolerance, atol=absolute, strict=True)


@pytest.mark.parametrize("scale", [5e-324, 1e-200, 1e-80, 1, 1e100, 1e300])
def test_products_that_underflow_or_overflow(instruction_set, scale):
    likelihood = np.array([[1, 1, 1], [2 * scale, scale, 7 * scale]])
    found = posterior(np.array([1, 3, 0]) * scale, likelihood)
    assert_allclose(found, [[0.25, 0.75, 0], [0.4, 0.6, 0]], rtol=1e-15)


def test_a_small_posterior_survives_its_underflowing_product():
    assert_allclose(posterior([1, 1e-170], [1e-140, 1e-170]), [1, 1e-200], rtol=1e-15)
    tiny = posterior(np.float32([1, 1e-25]), np.float32([1e-15, 1e-25]))
    assert_allclose(tiny, np.float32([1, 1e-35]), rtol=1e-6, strict=True)


@pytest.mark.parametrize("shared", [-1e7, -1e18, 1e300])
def test_a_huge_term_does_not_swallow_the_other(shared):
    logs = np.array([np.log(0.3), np.log(0.7), -inf])
    assert_allclose(log_posterior(logs, [shared, shared, 0]), logs, rtol=1e-14)
    assert_allclose(log_posterior(shared, logs), logs, rtol=1e-14)


def test_near_certainty_keeps_its_digits():
    assert_allclose(log_posterior([0, -5], [0, -40])[0], -2.8625185805493936e-20, rtol=1e-15)


def test_impossible_evidence(instruction_set):
    with pytest.raises(ValueError, match="evidence is impossible"):
        posterior([1, 0], [0, 0.5])
    likelihood = np.ones((40, 2))
    likelihood[37, 0] = 0
    with pytest.raises(ValueError, match=r"in row \[37\] is impossible"):
        posterior([1, 0], likelihood)
    logs = np.where(likelihood, 0, -inf)
    with pytest.raises(ValueError, match=r"in row \[37\] is impossible"):
        log_posterior([0, -inf], logs)
    assert_array_equal(log_evidence([0, -inf], logs), logs[:, 0])


@pytest.mark.parametrize("width", [2, 101])
@pytest.mark.parametrize(
    ("function", "bad"),
    [(posterior, -1e-9)]
    + [
        (function, bad)
        for function in (posterior, log_posterior, log_evidence)
        for bad in (nan, inf)
    ],
)
def test_a_bad_value_is_located_even_beside_a_zero(instruction_set, function, bad, width):
    spoilt, other = np.ones((20, width)), np.ones(width)
    spoilt[11, 1], other[1] = bad, 0 if function is posterior else -inf
    with pytest.raises(ValueError, match=rf"likelihood\[11, 1\] is {bad}"):
        function(other, spoilt)
    with pytest.raises(ValueError, match=rf"prior\[11, 1\] is {bad}"):
        function(spoilt, other)


@pytest.mark.parametrize(
    ("prior", "likelihood", "message"),
    [
        (np.ones(2), np.ones(3), "same hypotheses"),
        (np.ones((3, 1)), np.ones((3, 3)), "same hypotheses"),
        ([], [], "at least one"),
        (1, 1, "same hypotheses"),
        (np.ones((2, 3)), np.ones((4, 3)), "do not broadcast"),
        ([[1], [1, 2]], [1, 2], "prior must be an array"),
        ([1, None], [1, 2], r"prior\[1\] is nan"),
        (np.ma.array([1.0, 2], mask=[0, 1]), np.ones(2), "masked"),
        (pd.Series({"a": 1, "b": 2}), pd.DataFrame({"b": [1], "a": [2]}), "different orders"),
    ],
)
def test_bad_arguments(prior, likelihood, message):
    with pytest.raises(ValueError, match=message):
        posterior(prior, likelihood)


def test_inputs_as_users_hold_them():
    assert_allclose(posterior([Fraction(1, 3), Fraction(2, 3)], [True, True]), [1 / 3, 2 / 3])
    assert_allclose(posterior(1, np.uint8([200, 200])), [0.5, 0.5])
    frame = pd.DataFrame({"a": [3], "b": [1]}, dtype="Int64")
    assert_allclose(posterior(pd.Series({"a": 1, "b": 1}), frame), [[0.75, 0.25]])
    assert posterior([1, 1], np.ones((0, 2))).shape == (0, 2)
    assert log_evidence([0, 0], np.ones((0, 2))).shape == (0,)


@given(arrays(float, (3, 6), elements=st.floats(-50, 0)))
def test_evidence_in_two_steps_equals_evidence_at_once(logs):
    prior, first, second = logs
    between = log_posterior(prior, first)
    assert_allclose(
        log_posterior(between, second), log_posterior(prior, first + second), atol=1e-13
    )
    assert_allclose(
        log_evidence(prior, first) + log_evidence(between, second),
        log_evidence(prior, first + second),
        atol=1e-13,
    )
