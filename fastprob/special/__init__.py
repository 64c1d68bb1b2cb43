"""Drop-in replacements for SciPy's `logsumexp`, `softmax` and `log_softmax`."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

import numpy as np

from .._checks import as_array
from ._cancellation import settle
from ._evaluate import (
    LOG_SOFTMAX,
    LOGSUMEXP,
    NO_OPERAND,
    SOFTMAX,
    WEIGH,
    Axis,
    checked_axes,
    convert_and_evaluate,
    evaluate,
    numbers,
)

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

__all__ = ["log_softmax", "logsumexp", "softmax"]

_COMPILED_TYPES = "efd"  # float16, float32 and float64


def logsumexp(
    a: ArrayLike,
    axis: Axis = None,
    b: ArrayLike | None = None,
    keepdims: bool = False,
    return_sign: bool = False,
) -> Any:
    """Compute ``log(sum(b * exp(a)))`` without overflow, underflow or loss of small terms.

    Parameters
    ----------
    a : array_like
        The exponents. Masked entries are left out.
    axis : int or tuple of int, optional
        The axes to sum over; all of them by default.
    b : array_like, optional
        Weights of either sign, broadcast against `a`. A zero or masked weight removes its term,
        even an infinite or NaN one.
    keepdims : bool, default False
        Keep the summed axes, with length 1.
    return_sign : bool, default False
        Return the log of the sum's magnitude, and its sign. Otherwise a negative sum gives NaN.

    Returns
    -------
    result : ndarray or scalar
        Of the arguments' floating type, or float64 for integers. An empty sum gives ``-inf``.
    sign : ndarray or scalar
        1, 0 or -1, only with `return_sign`.

    Examples
    --------
    >>> from fastprob import logsumexp
    >>> print(logsumexp([1000.0, 1000.0]))
    1000.693147...
    >>> print(*logsumexp([1000, 1000, 999], b=[1, -1, -1], return_sign=True))
    999.0 -1.0
    """
    if type(a) is list:
        a = as_array(a)
    if b is None:
        if not return_sign and (found := evaluate(LOGSUMEXP, a, axis, NO_OPERAND, None, keepdims)):
            return found[0]
    elif (found := evaluate(LOGSUMEXP, a, axis, WEIGH, b, keepdims, return_sign)) and not found[2]:
        return found[:2] if return_sign else found[0]
    result, sign = _logsumexp_of_any(a, axis, b, keepdims, return_sign)
    return (result, sign) if return_sign else result


def softmax(x: ArrayLike, axis: Axis = None) -> Any:
    """Compute ``exp(x) / sum(exp(x))`` without overflow.

    Parameters
    ----------
    x : array_like
        Logits. Masked entries are left out, and stay masked.
    axis : int or tuple of int, optional
        The axes over which the result sums to 1; all of them by default.

    Returns
    -------
    ndarray
        Of the shape and floating type of `x`, or float64 for integers.

    Warns
    -----
    RuntimeWarning
        If the largest element of a slice is infinite, which makes the slice NaN.

    Examples
    --------
    >>> from fastprob import softmax
    >>> softmax([[1000, 1000], [0, 2]], axis=1)
    array([[0.5       , 0.5       ],
           [0.11920292, 0.88079708]])
    """
    if type(x) is list:
        x = as_array(x)
    found = evaluate(SOFTMAX, x, axis) or _normalise_any(SOFTMAX, x, axis)
    if found[2]:
        _report_invalid_value()
    return found[0]


def log_softmax(x: ArrayLike, axis: Axis = None) -> Any:
    """Compute ``log(softmax(x))``, keeping the digits of results near 0 and far below it.

    Parameters
    ----------
    x : array_like
        Logits. Masked entries are left out, and stay masked.
    axis : int or tuple of int, optional
        The axes to normalise over; all of them by default.

    Returns
    -------
    ndarray
        Of the shape and floating type of `x`, or float64 for integers.

    Warns
    -----
    RuntimeWarning
        If the largest element of a slice is infinite, which makes that element NaN.

    Examples
    --------
    >>> from fastprob import log_softmax
    >>> log_softmax([45.0, 0.0])
    array([-2.86251858e-20, -4.50000000e+01])
    """
    if type(x) is list:
        x = as_array(x)
    found = evaluate(LOG_SOFTMAX, x, axis) or _normalise_any(LOG_SOFTMAX, x, axis)
    if found[2]:
        _report_invalid_value()
    return found[0]


def _logsumexp_of_any(a: Any, axis: Any, b: Any, keepdims: bool, signed: bool) -> tuple[Any, Any]:
    exponents = numbers(a, "a")
    weights = None if b is None else numbers(b, "b")
    # Python's scalars take the type of the array beside them.
    dtype = np.result_type(
        a if type(a) in (int, float) else exponents,
        1.0 if weights is None else b if type(b) in (int, float) else weights,
        1.0,
    )
    if _is_masked(a):
        exponents = np.where(a.mask, -np.inf, exponents)
        weights = None if weights is None else np.where(a.mask, 0, weights)
    if weights is not None and _is_masked(b):
        weights = np.where(b.mask, 0, weights)
    if dtype.char not in _COMPILED_TYPES:
        found = _scipy().logsumexp(exponents, axis, weights, keepdims, signed)
        return found if signed else (found, None)

    if exponents.ndim == 0:
        exponents = exponents[None]
    shape = exponents.shape if weights is None else _common_shape(exponents, weights)
    axes = checked_axes(axis, len(shape))
    if 0 in shape:
        result = np.empty(shape, dtype).sum(axis=axes, keepdims=keepdims) - np.inf
        return result, np.sign(result)
    if weights is None:
        result = convert_and_evaluate(LOGSUMEXP, exponents, axes, dtype, keepdims=keepdims)[0]
        return result, _sign_of_exp(result) if signed else None

    result, sign, doubtful = convert_and_evaluate(
        LOGSUMEXP, exponents, axes, dtype, WEIGH, weights, keepdims, signed
    )
    if not doubtful:
        return result, sign
    result, sign = np.asarray(result), np.asarray(sign)
    settle(exponents, weights, axes, result, sign if signed else None)
    return result[()], sign[()]


def _normalise_any(operation: int, x: Any, axis: Any) -> tuple[Any, None, bool]:
    logits = numbers(x, "x")
    dtype = np.result_type(logits, 1.0)
    if _is_masked(x):
        return _normalise_masked(operation, x.astype(dtype, copy=False), axis)
    if dtype.char not in _COMPILED_TYPES:
        peer = _scipy().softmax if operation == SOFTMAX else _scipy().log_softmax
        return peer(logits, axis), None, False

    # NumPy lets a scalar have the axes 0 and -1, though not in a tuple.
    axes = checked_axes(axis, logits.ndim or int(not isinstance(axis, tuple)))
    if logits.size == 0:
        if empty := [index for index in axes if logits.shape[index] == 0]:
            raise ValueError(f"x has no elements along axis {empty[0]}, so it cannot be normalised")
        return logits.astype(dtype), None, False
    result, _, doubtful = convert_and_evaluate(
        operation, logits if logits.ndim else logits[None], axes, dtype
    )
    return result if logits.ndim else result[0], None, doubtful


def _normalise_masked(operation: int, x: Any, axis: Any) -> tuple[Any, None, bool]:
    hidden = np.ma.getmaskarray(x)
    # A wholly masked slice gets finite logits, so that it raises no warning.
    filler = np.where(hidden.all(axis=axis, keepdims=True), 0, -np.inf).astype(x.dtype)
    result, _, doubtful = _normalise_any(operation, np.where(hidden, filler, x.data), axis)
    result = np.where(hidden, 0 if operation == SOFTMAX else -np.inf, result)
    return np.ma.masked_array(result, hidden.copy()), None, doubtful


def _scipy() -> Any:
    # The defining module, because a caller may have put our functions in scipy.special's place.
    from scipy.special import _logsumexp

    return _logsumexp


def _is_masked(values: Any) -> bool:
    # Asking for numpy.ma would import it, which takes longer than all of fastprob.
    return "numpy.ma" in sys.modules and isinstance(values, np.ma.MaskedArray)


def _common_shape(a: np.ndarray, b: np.ndarray) -> tuple[int, ...]:
    try:
        return np.broadcast(a, b).shape
    except ValueError:
        raise ValueError(
            f"a of shape {a.shape} and b of shape {b.shape} do not broadcast"
        ) from None


def _sign_of_exp(logs: Any) -> Any:
    return np.where(np.isnan(logs), logs, logs > -np.inf)[()]


def _report_invalid_value() -> None:
    """Warn, raise or keep quiet as `numpy.errstate` says, by repeating the step that gave NaN."""
    np.subtract(np.inf, np.inf)
