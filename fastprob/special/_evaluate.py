"""Brings any real arrays to the kernels, which take floats and integers in every layout."""

import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from .. import _kernels
from .._checks import as_array, is_readable
from .._threads import thread_count

Axis = int | tuple[int, ...] | None

# Operations, and what an operand does to the input, as numbered in src_c/special/evaluate.pxi.
LOGSUMEXP, SOFTMAX, LOG_SOFTMAX, NORMALISE = range(4)
NO_OPERAND, WEIGH, ADD, MULTIPLY = range(4)

FLOAT64 = np.dtype(np.float64)
FLOAT32 = np.dtype(np.float32)


def evaluate(
    operation: int,
    x: Any,
    axis: Any,
    combination: int = NO_OPERAND,
    operand: Any = None,
    keepdims: bool = False,
    signed: bool = False,
) -> tuple[Any, Any, bool] | None:
    """The result, its sign, and whether any slice is in doubt.

    None unless `x` and the operand are plain, non-empty arrays of one type that the kernels
    take, the operand broadcasts to `x`, and the axes are valid Python integers. Beside float64,
    `x` may hold integers.
    """
    single = type(x) is np.ndarray and x.dtype == FLOAT32
    kernels = _kernels.special32 if single else _kernels.special
    return kernels.evaluate(
        operation, x, axis, thread_count, combination, operand, keepdims, signed
    )


def convert_and_evaluate(
    operation: int,
    x: np.ndarray,
    axes: Axis,
    dtype: np.dtype,
    combination: int = NO_OPERAND,
    operand: np.ndarray | None = None,
    keepdims: bool = False,
    signed: bool = False,
) -> tuple[Any, Any, bool]:
    """`evaluate` for a result of type `dtype`, on non-empty arrays that broadcast together."""
    working = FLOAT64 if dtype == FLOAT64 else FLOAT32
    if working != FLOAT64 or x.dtype.kind == "f" or not is_readable(x):
        x = _converted(x, working)
    if operand is not None:
        operand = _converted(operand, working)
        if (shape := np.broadcast(x, operand).shape) != x.shape:
            x = np.broadcast_to(x, shape)
    found = evaluate(operation, x, axes, combination, operand, keepdims, signed)
    assert found is not None
    if working == dtype:
        return found
    result, sign, doubtful = found
    return result.astype(dtype), sign.astype(dtype) if signed else None, doubtful


def numbers(values: Any, name: str) -> np.ndarray:
    array = as_array(values)
    if array.dtype.kind not in "biufc":
        cause = "it is sparse" if hasattr(values, "tocsr") else f"its dtype is {array.dtype}"
        raise TypeError(f"{name} must hold numbers, but {cause}")
    return array


def checked_axes(axis: Any, n_axes: int) -> tuple[int, ...]:
    if axis is None:
        return tuple(range(n_axes))
    return normalize_axis_tuple(axis if isinstance(axis, tuple) else operator.index(axis), n_axes)


def _converted(array: np.ndarray, dtype: np.dtype) -> np.ndarray:
    return array.astype(dtype, copy=not array.flags.aligned)
