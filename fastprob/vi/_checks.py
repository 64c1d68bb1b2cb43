"""Checks of arguments, with errors that name the argument, the place and the cause."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from .. import _checks
from .._frames import listing

Floats = NDArray[Any]  # Of float64.
Choice = TypeVar("Choice")
Seed = int | np.random.Generator | np.random.SeedSequence | None


def as_floats(values: Any, name: str) -> Floats:
    """`values` as an array that a kernel can read. Masked cells become NaN."""
    if type(values) is np.ndarray and values.dtype == np.float64 and values.flags.carray:
        return values
    try:
        array = values if hasattr(values, "filled") else _checks.as_array(values)
    except ValueError:
        raise ValueError(f"{name} must be an array, with rows of one length") from None
    return np.asarray(_checks.as_floats(name, array, array.shape), order="C")


def real_array(values: Any, name: str) -> Any:
    """Like `as_floats`, but an array of real numbers keeps its type and layout."""
    if hasattr(values, "__array__") and not hasattr(values, "filled"):
        array = _checks.as_array(values)
        if array.dtype.kind in "fiub":
            return array
    return as_floats(values, name)


def require(holds: Any, values: Any, name: str, rule: str, first_row: int = 0) -> None:
    """Raise at the first place where `holds` is false."""
    if holds.all():
        return
    place = [int(index) for index in np.unravel_index(np.argmin(holds), holds.shape)]
    value = np.asarray(values)[tuple(place)]
    if not place:
        raise ValueError(f"{name} must be {rule}, not {value}")
    place[0] += first_row
    raise ValueError(f"{name} must be {rule}, but {name}{place} is {value}")


def finite(values: Any, name: str) -> Floats:
    array = as_floats(values, name)
    require(np.isfinite(array), array, name, "finite")
    return array


def positive(values: Any, name: str) -> Floats:
    array = as_floats(values, name)
    require((array > 0) & (array < np.inf), array, name, "positive and finite")
    return array


def whole_number(value: Any, name: str, least: int = 1) -> int:
    _checks.check_number(name, value, least, whole=True)
    return int(value)


def choose(spelling: Any, choices: Mapping[str, Choice], name: str) -> Choice:
    """Look up a name, whatever its case, hyphens, spaces and underscores."""
    if isinstance(spelling, str):
        if spelling in choices:
            return choices[spelling]
        for key, choice in choices.items():
            if _letters(key) == _letters(spelling):
                return choice
    raise ValueError(f"{name} must be one of {listing(choices)}, not {spelling!r}")


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, text.lower()))
