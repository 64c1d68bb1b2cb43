"""Log-sum-exp and softmax for finite or -inf input, in the input's own floating type."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

Axis = int | tuple[int, ...] | None


def logsumexp(
    a: ArrayLike,
    axis: Axis = None,
    b: ArrayLike | None = None,
    keepdims: bool = False,
    return_sign: bool = False,
) -> Any:
    """log(sum(b * exp(a)))."""
    a = _floating(a)
    a, weights = np.broadcast_arrays(a, np.ones_like(a) if b is None else b)
    peak, log_total, sign = _shifted(np.where(weights == 0, -np.inf, a), weights, axis)
    result = peak + log_total
    if not keepdims:
        result, sign = result.squeeze(axis)[()], sign.squeeze(axis)[()]
    return (result, sign) if return_sign else np.where(sign < 0, np.nan, result)[()]


def log_softmax(x: ArrayLike, axis: Axis = None) -> np.ndarray:
    """x - logsumexp(x)."""
    x = _floating(x)
    peak, log_total, _ = _shifted(x, np.ones_like(x), axis)
    return (x - peak) - log_total


def softmax(x: ArrayLike, axis: Axis = None) -> np.ndarray:
    """exp(x) / sum(exp(x))."""
    x = _floating(x)
    terms = np.exp(x - x.max(axis=axis, keepdims=True))
    return terms / terms.sum(axis=axis, keepdims=True)


def _floating(values: ArrayLike) -> np.ndarray:
    array = np.asarray(values)
    return array.astype(np.result_type(array, 1.0))


def _shifted(a: np.ndarray, weights: np.ndarray, axis: Axis) -> tuple[Any, Any, Any]:
    """The largest exponent, and the log magnitude and sign of the sum divided by its exp."""
    peak = a.max(axis=axis, keepdims=True)
    terms = weights * np.exp(a - np.where(peak == -np.inf, 0, peak))
    head = np.where(a == peak, terms, 0).sum(axis=axis, keepdims=True)
    rest = np.where(a == peak, 0, terms).sum(axis=axis, keepdims=True)
    with np.errstate(divide="ignore", invalid="ignore"):
        near_one = (head == 1) & (rest > -1)
        log_total = np.where(near_one, np.log1p(rest), np.log(np.abs(head + rest)))
    return peak, log_total, np.sign(head + rest)
