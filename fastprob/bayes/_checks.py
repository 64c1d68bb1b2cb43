"""Argument checks whose messages name the argument, the place and the cause."""

from numbers import Integral
from typing import Any

import numpy as np

LARGEST = 1e100  # Past this, squares overflow and beta quantiles are NaN.


def real_array(values: Any, name: str) -> np.ndarray:
    """Integers and floats as they are; fractions, decimals and nullable columns as float64."""
    if hasattr(values, "recordmask") and np.ma.is_masked(values):
        raise ValueError(f"{name} has masked entries: fill them or leave them out")
    try:
        array = np.asarray(values)
        if array.dtype.kind == "O":
            array = array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise type(error)(f"{name} must be an array of real numbers: {error}") from None
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers, but its dtype is {array.dtype}")
    return array


def require(valid: np.ndarray, values: np.ndarray, name: str, condition: str) -> None:
    if not valid.all():
        index = first_false(valid)
        raise ValueError(f"{name} must be {condition}, but {name}{place(index)} is {values[index]}")


def first_false(valid: np.ndarray) -> tuple[int, ...]:
    return tuple(map(int, np.unravel_index(np.argmin(valid), valid.shape)))


def place(index: tuple[int, ...]) -> str:
    return str(list(index)) if index else ""


def finite(values: Any, name: str, largest: float = LARGEST) -> np.ndarray:
    array = real_array(values, name).astype(np.float64, copy=False)
    if not (abs(array) <= largest).all():
        require(np.isfinite(array), array, name, "finite")
        require(abs(array) <= largest, array, name, f"at most {largest:g} in size")
    return array


def non_negative(values: Any, name: str, largest: float = LARGEST) -> np.ndarray:
    array = finite(values, name, largest)
    require(array >= 0, array, name, "0 or more")
    return array


def positive(values: Any, name: str) -> np.ndarray:
    array = finite(values, name)
    require(array > 0, array, name, "positive")
    return array


def whole(values: Any, name: str) -> np.ndarray:
    array = non_negative(values, name)
    require(array % 1 == 0, array, name, "a whole number")
    require(array <= 2**53, array, name, "at most 2^53")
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


def draw_count(n: int) -> int:
    if not isinstance(n, Integral) or n < 0:
        raise ValueError(f"n must be a whole number of draws, not {n!r}")
    return int(n)
