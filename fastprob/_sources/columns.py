"""Holding every chunk to the columns of the first."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from .._frames import is_frame, listing, read_table


class Columns(NamedTuple):
    width: int | None  # None for a list of rows, which only reading can measure
    names: list[Any] | None

    @classmethod
    def of(cls, table: Any) -> Columns:
        if isinstance(table, Mapping) or is_frame(table):
            names = list(table) if isinstance(table, Mapping) else read_table(table).names
            return cls(len(names), names)
        shape: tuple[int, ...] = getattr(table, "shape", ())
        return cls(shape[1] if len(shape) == 2 else None, None)

    def arrange(self, table: Any, place: str) -> Any:
        """The table, with named columns in our order. A message calls it `place`."""
        other = Columns.of(table)
        if other == self or None in (self.width, other.width):
            return table
        if self.names is None or other.names is None:
            if other.width == self.width:
                return table
            fault = f"has {other.width} features, and the first has {self.width}"
        else:
            ours, theirs = set(self.names), set(other.names)
            if ours == theirs and len(ours) == self.width == other.width:
                return _select(table, self.names)
            faults = {
                "lacks": [name for name in self.names if name not in theirs],
                "adds": [name for name in other.names if name not in ours],
            }
            told = [f"{verb} {listing(names, 10)}" for verb, names in faults.items() if names]
            fault = " and ".join(told) or "repeats a name"
        raise ValueError(f"the chunks of X differ in their columns: {place} {fault}")


def _select(table: Any, names: list[Any]) -> Any:
    if isinstance(table, Mapping):
        return {name: table[name] for name in names}
    return table.select(names) if hasattr(type(table), "num_rows") else table[names]
