"""The error bounds in docs/special.md, in every layout and on every instruction set."""

import itertools
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastprob import special, threads
from fastprob.reference import special as reference

NAMES = ["logsumexp", "softmax", "log_softmax"]
each_type = pytest.mark.parametrize("dtype", [np.float32, np.float64])
EXP_ULPS = 1.25
LOG_ULPS = 2
ULPS = 6


def widened(x):
    """In a type with enough extra digits to count as exact."""
    if x.dtype == np.float32:
        return x.astype(np.float64)
    if np.finfo(np.longdouble).nmant < 63:
        pytest.skip("long double is no wider than double")
    return x.astype(np.longdouble)


def ulp(values, dtype):
    return np.spacing(np.abs(values).astype(dtype)).astype(values.dtype)


def bounds(x, axis):
    """For each function, its exact value and the error allowed."""
    wide = widened(x)
    peak = wide.max(axis=axis, keepdims=True)
    log_softmax = reference.log_softmax(wide, axis)
    log_total = -log_softmax.max(axis=axis, keepdims=True)
    softmax = np.exp(log_softmax)
    # Rounding x - peak moves a term by up to |x - peak| ulps, and the sum by their mean.
    gaps = peak - wide
    others = np.where(gaps > 0, softmax, 0)
    mean_gap = (others * gaps).sum(axis=axis, keepdims=True) / np.maximum(
        others.sum(axis=axis, keepdims=True), np.finfo(wide.dtype).tiny
    )
    logsumexp = peak + log_total
    larger = np.maximum(np.abs(logsumexp), log_total)
    return {
        "logsumexp": (
            logsumexp.squeeze(axis),
            ((ULPS + mean_gap) * ulp(larger, x.dtype)).squeeze(axis),
        ),
        "softmax": (softmax, (ULPS + gaps) * ulp(softmax, x.dtype)),
        "log_softmax": (log_softmax, (ULPS + mean_gap) * ulp(log_softmax, x.dtype)),
    }


def assert_within_bounds(x, axis, known=None):
    for name, (exact, allowed) in (known or bounds(x, axis)).items():
        found = getattr(special, name)(x, axis=axis)
        assert (found.dtype, found.shape) == (x.dtype, exact.shape)
        assert np.max(np.abs(found - exact) / allowed) <= 1, (name, x.shape, x.strides, axis)


@each_type
def test_the_vector_exponential_down_to_the_last_subnormal(instruction_set, dtype):
    # Below -40, softmax([0, x])[1] is the kernels' exp(x), with no other rounding.
    lowest = np.log(np.finfo(dtype).smallest_subnormal) - 10
    x = np.random.default_rng(0).uniform(lowest, -40, 100_000).astype(dtype)
    exact = np.exp(widened(x))
    pairs = np.stack([np.zeros_like(x), x])
    for found in (special.softmax(pairs, axis=0)[1], special.logsumexp(pairs, axis=0)):
        assert np.max(np.abs(found - exact) / ulp(exact, dtype)) <= EXP_ULPS


@each_type
def test_the_vector_logarithm(instruction_set, dtype):
    # With a zero exponent, logsumexp is the kernels' log of the weight.
    rng = np.random.default_rng(0)
    x = np.r_[rng.uniform(0.5, 2, 50_000), np.exp(rng.uniform(-40, 40, 50_000))].astype(dtype)
    exact = np.log(widened(x))
    found = special.logsumexp(np.zeros_like(x), axis=(), b=x)
    assert np.max(np.abs(found - exact) / ulp(exact, dtype)) <= LOG_ULPS


@each_type
def test_every_short_length(instruction_set, dtype):
    rng = np.random.default_rng(1)
    for length in [*range(1, 36), 47, 48, 49, 57, 73, 97, 113, 145, 257]:
        x = rng.normal(0, rng.choice([0.1, 3, 30]), (rng.choice([1, 3, 19, 70]), length))
        for axis in (0, 1):
            assert_within_bounds(x.astype(dtype), axis)


@cache
def long_case(pattern, shape, axis, dtype):
    size = np.prod(shape)
    x = {
        "random": lambda: np.random.default_rng(2).normal(0, 3, size),
        "rising": lambda: np.linspace(-1, 0, size),
        "equal terms": lambda: np.where(np.arange(size) < 7, 0, -0.3),
    }[pattern]()
    x = x.astype(dtype).reshape(shape)
    return x, axis, bounds(x, axis)


@each_type
@pytest.mark.parametrize(
    ("pattern", "shape", "axis"),
    [
        ("random", (270_001,), None),
        ("random", (130, 2100), 0),
        ("random", (50, 1024), 0),
        ("random", (9, 30_011), 1),
        ("random", (90_001, 3), 1),
        ("rising", (16_000, 17), 0),
        ("rising", (70_000, 2), 0),
        ("equal terms", (5_000, 7), 0),
        ("equal terms", (20_000,), None),
    ],
)
def test_errors_do_not_grow_with_length(instruction_set, pattern, shape, axis, dtype):
    assert_within_bounds(*long_case(pattern, shape, axis, dtype))


def layouts(x):
    yield x
    yield np.asfortranarray(x)
    yield x.transpose(1, 0, 2)[::-1]
    yield x[:, 1:, ::2]
    yield np.broadcast_to(x[:, :1], x.shape)


@each_type
@pytest.mark.parametrize("shape", [(3, 37, 5), (18, 2, 70), (35, 9, 7)])
def test_every_layout_and_set_of_axes(instruction_set, dtype, shape):
    rng = np.random.default_rng(3)
    all_axes = [axes for n in range(4) for axes in itertools.combinations(range(3), n)]
    for x in layouts(rng.normal(0, 3, shape).astype(dtype)):
        before = x.copy()
        for axes in all_axes:
            assert_within_bounds(x, axes)
            weights = rng.choice([0, 0.5, 3], [rng.choice([1, n]) for n in x.shape]).astype(dtype)
            found, sign = special.logsumexp(x, axes, -weights, True, True)
            exact = reference.logsumexp(widened(x), axes, -weights, True, True)
            assert_allclose(found, exact[0].astype(dtype), atol=32 * np.finfo(dtype).eps)
            assert_array_equal(sign, exact[1])
        assert_array_equal(x, before)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("axis", [None, 0, 1, 2, (0, 2)])
def test_threads_change_no_bit(name, axis):
    x = np.random.default_rng(4).normal(size=(70, 90, 80))
    with threads(1):
        alone = getattr(special, name)(x, axis)
    with threads(3):
        assert_array_equal(getattr(special, name)(x, axis), alone)
    assert_allclose(alone, getattr(reference, name)(x, axis), rtol=1e-13)


@pytest.mark.parametrize("dtype", ["i8", "i4", "u2", "i1", "?"])
@pytest.mark.parametrize("shape", [(3, 37, 5), (18, 2, 70), (2100, 2, 2)])
def test_integers_in_every_layout_equal_their_floats(instruction_set, dtype, shape):
    for x in layouts(np.random.default_rng(4).integers(0, 40, shape).astype(dtype)):
        weights = np.linspace(0, 1, x.shape[-1])
        for axes in (None, 0, 1, 2, (0, 1), (0, 2), (1, 2)):
            for name in NAMES:
                function = getattr(special, name)
                assert_allclose(function(x, axes), function(x.astype(float), axes), rtol=1e-14)
            weighted = special.logsumexp(x, axes, weights)
            assert_allclose(weighted, special.logsumexp(x + 0.0, axes, weights), atol=1e-13)


@each_type
@pytest.mark.parametrize("shape", [(33, 700, 2), (40, 2, 3), (200, 45, 29), (32, 3, 5, 6, 3)])
def test_a_short_reduced_axis_inside_a_kept_one(instruction_set, dtype, shape):
    x = np.random.default_rng(5).normal(0, 3, shape).astype(dtype)
    assert_within_bounds(x, (0, x.ndim - 1))
    assert_within_bounds(x[:, :, :2] if x.ndim == 5 else x[:, 1:], (0, x.ndim - 1))
    x[:, 1, ..., 0] = -np.inf
    weights = np.random.default_rng(6).random(shape).astype(dtype)
    found = special.logsumexp(x, (0, -1), weights)
    assert_allclose(
        found, reference.logsumexp(widened(x), (0, -1), weights), np.finfo(dtype).eps * 8
    )
    found = special.softmax(x, (0, -1))
    assert_allclose(found, reference.softmax(widened(x), (0, -1)), np.finfo(dtype).eps * 64)
