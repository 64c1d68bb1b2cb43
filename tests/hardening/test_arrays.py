"""Every entry point gives a right answer or a clear error, whatever array it is handed."""

import re
from copy import deepcopy
from functools import partial

import numpy as np
import pytest
import scipy.sparse
import scipy.special
from hypothesis import given, settings
from hypothesis import strategies as st

import fastprob as fp

from .calls import CALLS, ESTIMATORS, QUIET, N, fitted, numbers_in, uses_of

pytestmark = QUIET

# What NumPy, Python or a kernel says when a check of ours is missing.
UNCLEAR = re.compile(
    "could not (be )?broadcast|cannot be broadcast|a kernel|zero-size array|cannot reshape|matmul"
    "|not aligned|out of bounds|einstein|values to unpack|zip\\(\\)|concatenat|convert float"
    "|empty sequence|0-d|unsized|same shape|Axis limits"
)


def fault_of(call):
    """None if the call gives numbers or a clear refusal, and otherwise what went wrong."""
    try:
        return "NaN" if np.isnan(numbers_in(call())).any() else None
    except ValueError as error:
        return repr(error) if UNCLEAR.search(str(error)) else None
    except Exception as error:
        return repr(error)


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def unaligned(array):
    moved = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    moved[...] = array
    return moved


def big_endian(array):
    return array.astype(array.dtype.newbyteorder(">"))


def backwards(array):
    return np.flip(np.flip(array).copy(order="F"))


LAYOUTS = [read_only, unaligned, big_endian, backwards]


def wrong_shapes(array):
    yield "no rows", array[:0]
    yield "a row short", array[:-1]
    yield "a row too many", np.concatenate([array, array[:1]])
    yield "an axis too many", np.stack([array, array], axis=-1)
    yield "an axis too few", np.array(array[0])
    if array.ndim > 1:
        yield "no columns", array[..., :0]
        yield "a column short", array[..., :-1]
        yield "a column too many", np.concatenate([array, array[..., :1]], axis=-1)


def replacing(name, position, array):
    function, *arrays = CALLS[name]
    return partial(function, *arrays[:position], array, *arrays[position + 1 :])


@pytest.mark.parametrize("name", CALLS)
def test_layout_changes_no_answer_and_no_input(name):
    function, *arrays = CALLS[name]
    expected = numbers_in(function(*arrays))
    for layout in LAYOUTS:
        given = [layout(array) for array in arrays]
        np.testing.assert_allclose(numbers_in(function(*given)), expected, rtol=1e-9, atol=1e-12)
        np.testing.assert_equal(given, arrays)


@pytest.mark.parametrize("name", CALLS)
def test_empty_and_misshapen_arrays(name):
    faults = {
        (position, change): fault
        for position, array in enumerate(CALLS[name][1:])
        for change, misshapen in wrong_shapes(array)
        if (fault := fault_of(replacing(name, position, misshapen)))
    }
    assert not faults, str(faults)


# The others pass NaN on, as SciPy does, and are tested against it below.
NEVER_NAN = [name for name in CALLS if not hasattr(scipy.special, name)]


@pytest.mark.parametrize("name", NEVER_NAN)
def test_cells_that_are_not_finite(name):
    faults, places = {}, np.random.default_rng(1)
    for position, array in enumerate(CALLS[name][1:]):
        for value in (np.nan, np.inf, -np.inf):
            for extent, cells in [("one", places.integers(array.size)), ("all", slice(None))]:
                spoilt = array.astype(float)
                spoilt.flat[cells] = value
                if fault := fault_of(replacing(name, position, spoilt)):
                    faults[position, extent, value] = fault
    assert not faults, str(faults)


@settings(max_examples=400)
@given(data=st.data(), name=st.sampled_from(NEVER_NAN))
def test_any_mix_of_faults(data, name):
    function, *arrays = CALLS[name]
    odd_cells = st.sampled_from([np.nan, np.inf, -np.inf, -1, -0.0, 0.5, 2**31, 1e-30, 1e30])
    for position, array in enumerate(arrays):
        array = data.draw(st.sampled_from([array] * 16 + [a for _, a in wrong_shapes(array)]))
        array = array.astype(data.draw(st.sampled_from([np.float64, np.float32])))
        for place, cell in data.draw(st.lists(st.tuples(st.integers(0), odd_cells), max_size=2)):
            array.flat[place % max(array.size, 1) :: 50] = cell
        arrays[position] = data.draw(st.sampled_from(LAYOUTS))(array) if array.ndim else array
    before = deepcopy(arrays)
    assert not fault_of(partial(function, *arrays))
    np.testing.assert_equal(arrays, before)


@settings(max_examples=50)
@given(
    name=st.sampled_from(["logsumexp", "softmax", "log_softmax"]),
    shape=st.lists(st.sampled_from([1, 2, 7, 33]), min_size=1, max_size=3),
    dtype=st.sampled_from([np.float32, np.float64]),
    layout=st.sampled_from(LAYOUTS),
    cell=st.sampled_from([0.0, -np.inf, np.nan]),
    seed=st.integers(0, 99),
)
def test_special_functions_follow_scipy(instruction_set, name, shape, dtype, layout, cell, seed):
    rng = np.random.default_rng(seed)
    x, axis = rng.normal(size=shape).astype(dtype), rng.choice([None, *range(len(shape))])
    x.flat[rng.integers(x.size)] = cell if min(shape) > 1 else 0
    with np.errstate(all="ignore"):
        expected = getattr(scipy.special, name)(x.astype(float), axis=axis)
    slack = 100 * np.finfo(dtype).eps
    np.testing.assert_allclose(getattr(fp, name)(layout(x), axis=axis), expected, slack, slack)


def malformed_csr(X):
    for part, place, value in [
        ("indices", 5, X.shape[1]),
        ("indices", -1, 2**31 - 1),
        ("indices", 0, -1),
        ("indptr", 0, -1),
        ("indptr", 9, 0),
        ("indptr", 9, 2**31 - 1),
        ("indptr", -1, 10**6),
    ]:
        matrix = scipy.sparse.csr_array(X)
        getattr(matrix, part)[place] = value
        yield f"{part}[{place}] = {value}", matrix
    for part in ("data", "indices", "indptr"):
        matrix = scipy.sparse.csr_array(X)
        setattr(matrix, part, getattr(matrix, part)[:-2].copy())
        yield f"short {part}", matrix
    matrix = scipy.sparse.csc_array(X)
    matrix.indices[0] = 2**31 - 1
    yield "a row past the end of CSC", matrix


# The calls whose first argument is a matrix of rows.
TABULAR = [name for name, call in CALLS.items() if call[1].shape == (N, 3)]


@pytest.mark.parametrize("name", TABULAR)
def test_malformed_csr_is_refused(name):
    for change, matrix in malformed_csr(CALLS[name][1]):
        for dtype in (np.float64, ">f8"):
            matrix.data = matrix.data.astype(dtype)
            with pytest.raises((ValueError, TypeError)):
                replacing(name, 0, matrix)()
                pytest.fail(f"accepted {change}")


@pytest.mark.parametrize("name", TABULAR)
def test_csr_in_any_layout_answers_as_dense_does(name):
    X = CALLS[name][1]
    try:
        replacing(name, 0, scipy.sparse.csr_array(X))()
    except (ValueError, TypeError) as error:
        assert re.search("sparse|dense|real numbers", str(error), re.IGNORECASE)
        return
    expected = numbers_in(replacing(name, 0, X)())
    for layout in (read_only, unaligned, backwards):  # SciPy has no big-endian matrices.
        matrix = scipy.sparse.csr_array(X)
        for part in ("data", "indices", "indptr"):
            setattr(matrix, part, layout(getattr(matrix, part)))
        answer = replacing(name, 0, matrix)()
        answer = answer.toarray() if scipy.sparse.issparse(answer) else answer
        np.testing.assert_allclose(numbers_in(answer), expected, rtol=1e-9, atol=1e-12)


def overwritten(value):
    """Wrong shapes for a fitted array, or for a list or dict of them."""
    if isinstance(value, np.ndarray) and value.ndim:
        yield from wrong_shapes(value)
    elif isinstance(value, list) and value:
        yield "an item short", value[:-1]
        for change, item in overwritten(value[0]):
            yield change, [item, *value[1:]]
    elif isinstance(value, dict):
        for key in list(value)[:1]:
            for change, item in overwritten(value[key]):
                yield change, value | {key: item}


@pytest.mark.parametrize("name", ESTIMATORS)
def test_fitted_attributes_of_the_wrong_shape(name):
    estimator, X, faults = deepcopy(fitted(name)), ESTIMATORS[name][1], {}
    for attribute, value in list(vars(estimator).items()):
        if attribute.endswith("_") and not attribute.startswith("_"):
            for change, misshapen in overwritten(value):
                setattr(estimator, attribute, misshapen)
                for method, use in uses_of(name).items():
                    if fault := fault_of(partial(use, estimator, X)):
                        faults[attribute, change, method] = fault
            setattr(estimator, attribute, value)
    assert not faults, str(faults)


@pytest.mark.parametrize("name", ESTIMATORS)
def test_fitted_attributes_in_any_layout(name):
    X = ESTIMATORS[name][1]
    for layout in LAYOUTS:
        estimator = deepcopy(fitted(name))
        expected = estimator.predict_proba(X)
        for attribute, value in list(vars(estimator).items()):
            if attribute.endswith("_") and getattr(value, "ndim", 0) and value.dtype != object:
                setattr(estimator, attribute, layout(value))
        np.testing.assert_allclose(estimator.predict_proba(X), expected, rtol=1e-9)
