"""What callers of SciPy's functions rely on, and the inputs that those get wrong."""

import itertools
import subprocess
import sys
import warnings
from importlib.metadata import packages_distributions

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from numpy import inf, nan
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special as peer

from fastprob.special import log_softmax, logsumexp, softmax

PAIRS = [(logsumexp, peer.logsumexp), (softmax, peer.softmax), (log_softmax, peer.log_softmax)]
each_function = pytest.mark.parametrize(("ours", "theirs"), PAIRS)


def assert_same(found, expected):
    assert type(found) is type(expected)
    assert_allclose(found, expected, rtol=8 * np.finfo(expected.dtype).eps, strict=True)


def empty_sum(x, axis):
    """SciPy's answer for one empty axis. With several axes, it fails to index its result."""
    return x.sum(axis) - inf


def test_a_tiny_term_beside_the_largest_survives(instruction_set):
    assert_allclose(logsumexp([0, -45.0]), 2.8625185805493936e-20, rtol=4e-16)
    assert_allclose(log_softmax([45.0, 0])[0], -2.8625185805493936e-20, rtol=4e-16)
    far_apart = np.full(300_000, -inf)
    far_apart[[5, -5]] = -45, 0
    assert_allclose(logsumexp(far_apart), 2.8625185805493936e-20, rtol=4e-16)


def test_integers_and_bools_are_computed_as_float64():
    expected = [0.0900305731703805, 0.244728471054798, 0.665240955774822]
    assert_allclose(softmax(np.uint8([1, 2, 3])), expected, rtol=2e-15, strict=True)
    assert_array_equal(log_softmax(np.int8([-128, 127]))[0], np.float64(-255), strict=True)
    assert_same(logsumexp([True, False]), np.log(1 + np.e))
    assert_same(softmax(np.array([True, True])), np.array([0.5, 0.5]))


def test_float16_is_summed_in_more_precision():
    zeros = np.zeros(70000, np.float16)
    assert_array_equal(logsumexp(zeros), np.float16(11.156), strict=True)
    assert softmax(zeros)[0] == np.float16(1 / 70000)


@pytest.mark.parametrize(
    ("a", "b", "expected", "sign"),
    [
        ([1000, 1000, 999], [1, -1, 1], 999, 1),
        ([2000, 1, 2000], [1, -1, -1], 1, -1),
        ([3000, 2000, 5, 2000, 3000], [2, 1, 1, -1, -2], 5, 1),
        ([50, 10, 49, 49, 50], [1, 1, 1, -1, -1], 10, 1),
        ([1, 1], [1, -1], -inf, 0),
        ([1000, 2000], [0, 0], -inf, 0),
        ([-inf, -inf], [1, -3], -inf, 0),
        ([inf, nan, 2], [0, 0, 1], 2, 1),
        ([0, -800], [1e-300, 1e300], np.log(1e300) - 800, 1),
        ([0, 0], [1.5e308, 1.5e308], np.log(1.5e308) + np.log(2), 1),
        ([3], [5e-324], 3 + np.log(5e-324), 1),
        ([inf, 1000], [-1, 1], inf, -1),
        ([-1000, 1], [inf, 1], inf, 1),
        ([inf, inf], [2, -1], nan, nan),
        ([-inf, 1], [inf, 1], nan, nan),
        ([1, 2], [nan, 1], nan, nan),
        ([-inf, -inf], [nan, 1], nan, nan),
    ],
)
def test_weights(instruction_set, a, b, expected, sign):
    assert_allclose(logsumexp(a, b=b, return_sign=True), (expected, sign), rtol=1e-15)
    assert_allclose(logsumexp(a, b=b), nan if sign < 0 else expected, rtol=1e-15)
    # Among ordinary slices, on either axis.
    many_a, many_b = np.zeros((21, len(a))), np.ones((21, len(a)))
    many_a[17], many_b[17] = a, b
    wanted = np.full(21, np.log(len(a)))
    wanted[17] = expected
    assert_allclose(logsumexp(many_a, 1, many_b, return_sign=True)[0], wanted, rtol=1e-15)
    assert_allclose(logsumexp(many_a.T, 0, many_b.T, True, True)[0], [wanted], rtol=1e-15)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_leading_terms_cancel_across_blocks(dtype):
    a, b = np.zeros(300_002, dtype), np.ones(300_002, dtype)
    a[[0, -1]], b[-1] = 2000, -1
    assert_same(logsumexp(a, b=b), dtype(np.log(300_000)))


@each_function
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("repeats", [1, 37])
def test_non_finite_values_as_scipy(instruction_set, ours, theirs, dtype, repeats):
    rows = np.array(list(itertools.product([nan, inf, -inf, 1.5], repeat=3)), dtype)
    rows = np.repeat(rows, [1, repeats, 1], axis=1)
    with np.errstate(all="ignore"):
        expected = theirs(rows, axis=1)
        assert_same(ours(rows, axis=1), expected)
        assert_same(ours(rows.T.copy(), axis=0), expected.T)
        assert_same(np.array([ours(row) for row in rows]), expected)


@each_function
@pytest.mark.parametrize("x", [[inf, 0], [-inf, -inf], [nan, 0], [-inf, 0]])
def test_warnings_as_scipy(ours, theirs, x):
    def raised(function):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            function(np.array(x))
        return {warning.category for warning in caught}

    assert raised(ours) == raised(theirs)


@each_function
@pytest.mark.parametrize("shape", [(), (0,), (0, 3), (3, 0), (1,), (2, 3), (1, 1, 1)])
@pytest.mark.parametrize("axis", [None, 0, -1, np.int8(1), (), (-1, 0), 2, 10**30, 0.0, [0]])
def test_shapes_axes_and_errors_as_scipy(ours, theirs, shape, axis):
    x = np.arange(np.prod(shape)).reshape(shape) / 4
    if ours is logsumexp and x.size == 0:
        theirs = empty_sum
    try:
        expected = theirs(x, axis=axis)
    except (TypeError, ValueError, OverflowError) as error:
        with pytest.raises(type(error)):
            ours(x, axis=axis)
    else:
        assert_same(ours(x, axis=axis), expected)


@pytest.mark.parametrize("a", [2.0, [], [[-inf, 1], [-inf, nan]], np.float32([[1, 2]])])
@pytest.mark.parametrize("b", [None, -2, np.float64(3), np.int8([1])])
@pytest.mark.parametrize("keepdims", [False, True])
def test_signs_and_types_as_scipy(a, b, keepdims):
    pytest.importorskip("scipy", "1.17")  # 1.15 gives a sum of 0 the sign 1, and widens float32.
    found, expected = (function(a, 0, b, keepdims, True) for function in PAIRS[0])
    assert_same(found[0], expected[0])
    assert_same(found[1], expected[1])


@each_function
@pytest.mark.parametrize("dtype", [np.complex128, np.longdouble])
def test_other_types_go_to_scipy(ours, theirs, dtype):
    x = np.array([1, 2, 4], dtype)
    assert_same(ours(x), theirs(x))


@each_function
def test_awkward_buffers(ours, theirs):
    x = np.linspace(0, 5, 41)
    unaligned = np.frombuffer(b"-" + x.tobytes(), offset=1)
    field = np.zeros(41, [("flag", "i4"), ("value", "f8")])["value"]
    field[:] = x
    for awkward in (unaligned, field, x.astype(">f8"), np.frombuffer(x.tobytes()), tuple(x)):
        assert_array_equal(ours(awkward), ours(x), strict=True)


def test_bad_arguments_are_named():
    with pytest.raises(TypeError, match="x must hold numbers"):
        softmax(["1", "2"])
    with pytest.raises(TypeError, match="b must hold numbers"):
        logsumexp([1, 2], b=[1, None])
    with pytest.raises(ValueError, match=r"b of shape \(3,\) do not broadcast"):
        logsumexp(np.ones(2), b=np.ones(3))


def test_masks_are_honoured():
    x = np.ma.masked_invalid([[1, nan, 2], [inf, nan, inf]])
    assert_same(logsumexp(x, axis=1), np.array([np.logaddexp(1, 2), -inf]))
    assert_same(logsumexp(x, b=[1, nan, 1]), np.logaddexp(1, 2))
    assert logsumexp([1, 900], b=np.ma.array([1, 1], mask=[0, 1])) == 1
    assert logsumexp(np.ma.array(np.float32([1, 2]), mask=[0, 1])).dtype == np.float32
    for ours, theirs in PAIRS[1:]:
        found = ours(x, axis=1)
        assert_array_equal(found.mask, x.mask)
        assert not np.shares_memory(found.mask, x.mask)
        assert_same(found.compressed(), theirs([1.0, 2.0]))
        assert_same(ours(np.ma.array([1, 2])).data, theirs([1.0, 2.0]))


@given(
    arrays.arrays(float, arrays.array_shapes(max_side=9), elements=st.integers(-900, 900)),
    st.integers(-(10**12), 10**12),
)
def test_laws(x, shift):
    assert_array_equal(softmax(x + shift, axis=0), softmax(x, axis=0))
    assert_allclose(softmax(x, axis=-1).sum(axis=-1), 1, rtol=1e-15)
    assert_allclose(logsumexp(log_softmax(x)), 0, atol=2e-15)
    assert_allclose(logsumexp(logsumexp(x, axis=0)), logsumexp(x), rtol=1e-15, atol=1e-15)


def test_a_first_call_loads_numpy_only():
    script = (
        "import sys, numpy; before = set(sys.modules); import fastprob; fastprob.logsumexp([1, 2]);"
        "print(*{name.split('.')[0] for name in set(sys.modules) - before})"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "fastprob" in loaded
    assert set(loaded) & set(packages_distributions()) <= {"fastprob", "numpy"}
