"""Arguments of any shape, which broadcast against one another."""

from typing import Any

import numpy as np

from .._checks import as_array, refuse_where

LARGEST = 1e100  # Past this, squares overflow and beta quantiles are NaN.


def real_array(values: Any, name: str) -> np.ndarray:
    """Integers and floats as they are; fractions, decimals and nullable columns as float64."""
    if hasattr(type(values), "recordmask") and np.ma.is_masked(values):
        raise ValueError(f"{name} has masked entries: fill them or leave them out")
    try:
        array = as_array(values)
        if array.dtype.kind == "O":
            array = array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise type(error)(f"{name} must be an array of real numbers: {error}") from None
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers, but its dtype is {array.dtype}")
    return array


def finite(values: Any, name: str, largest: float = LARGEST) -> np.ndarray:
    array = real_array(values, name).astype(np.float64, copy=False)
    if not (abs(array) <= largest).all():
        refuse_where(name, array, ~np.isfinite(array), "it must be finite")
        refuse_where(name, array, abs(array) > largest, f"it must be at most {largest:g} in size")
    return array


def non_negative(values: Any, name: str, largest: float = LARGEST) -> np.ndarray:
    array = finite(values, name, largest)
    refuse_where(name, array, array < 0, "it must be 0 or more")
    return array


def positive(values: Any, name: str) -> np.ndarray:
    array = finite(values, name)
    refuse_where(name, array, array <= 0, "it must be positive")
    return array


def whole(values: Any, name: str) -> np.ndarray:
    array = non_negative(values, name)
    refuse_where(name, array, array % 1 != 0, "it must be a whole number")
    refuse_where(name, array, array > 2**53, "it must be at most 2^53")
    return array.astype(np.int64)


def broadcast(**arrays: np.ndarray) -> tuple[np.ndarray, ...]:
    try:
        return np.broadcast_arrays(*arrays.values())
    except ValueError:
        shapes = " and ".join(f"{name} of shape {array.shape}" for name, array in arrays.items())
        raise ValueError(f"{shapes} do not broadcast") from None


def frozen(array: np.ndarray) -> Any:
    """A read-only copy, or a float for a single number."""
    if array.ndim == 0:
        return float(array)
    array = array.copy()
    array.flags.writeable = False
    return array


def tail_mass(mass: float) -> float:
    """The probability on each side of a central interval."""
    if not 0 <= mass <= 1:
        raise ValueError(f"mass must be from 0 to 1, such as 0.95, not {mass!r}")
    return (1 - float(mass)) / 2
