"""Single cells and arrays of them: what they hold, and which are missing."""

from __future__ import annotations

import datetime
from collections.abc import Iterable
from decimal import Decimal
from numbers import Integral, Real
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Kind = Literal["float", "integer", "boolean", "label", "datetime"]

ARRAY_KINDS: dict[str, Kind] = {
    "f": "float",
    "i": "integer",
    "u": "integer",
    "b": "boolean",
    "M": "datetime",
    "m": "datetime",
}
_TYPE_KINDS: list[tuple[Any, Kind]] = [
    (bool | np.bool_, "boolean"),
    (datetime.date | datetime.timedelta | np.datetime64 | np.timedelta64, "datetime"),
    (Integral, "integer"),
    (Real | Decimal, "float"),
]


def is_frame(data: Any) -> bool:
    """Whether `data` is a pandas, Polars or Arrow table. Imports nothing."""
    return hasattr(type(data), "columns")


def cell_array(data: Any) -> NDArray[Any]:
    if isinstance(data, list | tuple):
        return np.array(data, dtype=object)  # NumPy's own choice would turn [1, "a"] into text.
    cells = np.asarray(data)
    if cells.dtype.kind == "c":
        raise ValueError("Complex data not supported")
    if hasattr(data, "filled") and np.ma.is_masked(data):
        return np.where(data.mask, np.array(np.nan if cells.dtype.kind == "f" else None), cells)
    return cells.astype(object) if cells.dtype.kind == "T" else cells


def label_codes(labels: Iterable[Any]) -> dict[Any, int]:
    """Map each label to its position."""
    values = plain_values(labels) if isinstance(labels, np.ndarray) else labels
    return {label: code for code, label in enumerate(values)}


def plain_values(values: NDArray[Any]) -> list[Any]:
    """The cells as Python scalars, but for dates, which `tolist` might turn into integers."""
    return list(values) if values.dtype.kind in "Mm" else values.tolist()


def is_missing(value: Any) -> bool:
    """Whether one cell is None, NaN, NaT or pd.NA."""
    try:
        return value is None or bool(value != value)
    except TypeError:
        return True  # pd.NA != pd.NA is pd.NA again, which has no truth value.


def listing(values: Iterable[Any], limit: int = 40) -> str:
    """The values as an error message lists them."""
    shown = list(values)
    rest = f" and {len(shown) - limit:,} more" if len(shown) > limit else ""
    return ", ".join(map(repr, shown[:limit])) + rest


def object_array(values: list[Any]) -> NDArray[Any]:
    return np.fromiter(values, object, len(values))


def kind_of(values: Iterable[Any]) -> Kind:
    kinds: set[Kind] = {
        next((kind for types, kind in _TYPE_KINDS if issubclass(cls, types)), "label")
        for cls in set(map(type, values))
    }
    if len(kinds) == 1:
        return kinds.pop()
    if kinds <= {"boolean", "integer", "float"}:
        return "integer" if kinds == {"boolean", "integer"} else "float"
    return "label"
