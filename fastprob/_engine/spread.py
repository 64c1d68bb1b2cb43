"""The data of a fit, when it lies in a file, in chunks or on a cluster."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from .rows import (
    LEAST_SHRINKAGE,
    NO_WEIGHT,
    Data,
    Rows,
    Total,
    even_picks,
    join_rows,
    weighted_points,
)

if TYPE_CHECKING:
    from .._sources import Source

MOST_HELD_CELLS = 1 << 19  # Data this small, once repeated rows are weights, is read only once.


@dataclass(frozen=True, eq=False)
class Spread:
    """`Data` whose parts are the `Rows` of a source. Its samples are those of the whole table."""

    parts: Source

    @property
    def n_rows(self) -> int:
        return self.parts.n_rows

    def reduce(self, function: Callable[[Rows], Total]) -> Total:
        return self.parts.reduce(function)

    @cached_property
    def _weights(self) -> dict[int, float]:
        """Each part's total weight, by its first row. There are none if rows have no weights."""
        if not self.parts.may_have("sample_weight"):
            return {}
        totals = dict(self.parts.reduce(_weigh, until=lambda totals: not totals))
        if totals and not any(totals.values()):
            raise ValueError(NO_WEIGHT)
        return totals

    def require_weight(self) -> None:
        _ = self._weights

    def sample(self, size: int, rng: np.random.Generator) -> Rows:
        if self.n_rows <= size:
            return join_rows(self.reduce(partial(_pick, np.arange(self.n_rows))))
        if not self._weights:
            return join_rows(self.reduce(partial(_pick, even_picks(self.n_rows, size, rng))))
        ends = np.cumsum(list(self._weights.values()))
        points = weighted_points(ends[-1], size, rng)
        by_part = np.split(points, points.searchsorted(ends[:-1], "right"))
        within = {
            first_row: part - before
            for first_row, part, before in zip(self._weights, by_part, [0, *ends], strict=False)
            if len(part)
        }
        return join_rows(self.reduce(partial(_pick_by_weight, within, ends[-1] / size)))

    def collapsed(self) -> Data:
        held = self.parts.reduce(Held.of, until=lambda held: held.parts is None)
        if held.parts is None:
            return self
        rows = join_rows(held.parts)
        if not held.is_collapsed:
            return rows.collapsed()
        return rows.distinct(self.n_rows // LEAST_SHRINKAGE, MOST_HELD_CELLS, hasty=False) or self


@dataclass(frozen=True, eq=False)
class Held:
    """Copies of parts, collapsed once they outgrow MOST_HELD_CELLS; None if that is not enough."""

    parts: list[Rows] | None
    n_cells: int = 0
    is_collapsed: bool = False

    @classmethod
    def of(cls, rows: Rows) -> Held:
        if rows.n_cells <= MOST_HELD_CELLS:
            return cls([rows.take(np.arange(rows.n_rows))], rows.n_cells)
        return cls._collapsing(rows, hasty=True)

    @classmethod
    def _collapsing(cls, rows: Rows, hasty: bool) -> Held:
        distinct = rows.distinct(rows.n_rows, MOST_HELD_CELLS, hasty)
        return cls(None) if distinct is None else cls([distinct], distinct.n_cells, True)

    def __add__(self, other: Held) -> Held:
        if self.parts is None or other.parts is None:
            return Held(None)
        parts, n_cells = self.parts + other.parts, self.n_cells + other.n_cells
        is_collapsed = self.is_collapsed or other.is_collapsed
        if n_cells <= MOST_HELD_CELLS:
            return Held(parts, n_cells, is_collapsed)
        return Held._collapsing(join_rows(parts), hasty=not is_collapsed)


def _weigh(rows: Rows) -> list[tuple[int, float]]:
    return [] if rows.weights is None else [(rows.place(0), float(rows.weights.sum()))]


def _pick(picks: np.ndarray, rows: Rows) -> list[Rows]:
    first_row = rows.place(0)
    start, stop = picks.searchsorted([first_row, first_row + rows.n_rows])
    return [rows.take(picks[start:stop] - first_row)] if start < stop else []


def _pick_by_weight(points: dict[int, np.ndarray], share: float, rows: Rows) -> list[Rows]:
    own = points.get(rows.place(0))
    return [] if own is None else [rows.at_weights(own, share)]
