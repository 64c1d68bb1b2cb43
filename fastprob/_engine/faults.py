"""Saying what is wrong with a row at which a kernel stopped.

Kernels notice bad cells in passing and report only where. The cause is found here, in NumPy, on
that one tile.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from .. import _kernels
from .rows import Block, Rows, dense_cells, is_sparse, take_rows


class Infeasible(ValueError):
    """The parameters cannot be used on this data. A search may go on with others."""


class ImpossibleRow(Infeasible):
    """A row has probability 0 under every component."""


class CellRule(NamedTuple):
    """Cells that a family refuses, and the cause to give."""

    is_broken: Callable[[np.ndarray], np.ndarray]
    cause: str


NO_NAN = CellRule(np.isnan, "Input contains NaN, and this model takes no missing values")
NO_INFINITY = CellRule(np.isinf, "Input contains infinity")
COUNT_RULES = (
    NO_NAN,
    NO_INFINITY,
    CellRule(lambda cells: cells < 0, "Negative values in data cannot be counts"),
    CellRule(lambda cells: cells > _kernels.linear.MAX_COUNT, "Counts above 1e100 are too large"),
)


def explain(rows: Rows, row: int, rules: Sequence[Sequence[CellRule]]) -> ValueError:
    """The error for a sweep that stopped at `row`. `rules` has the rules for each block."""
    start = row - row % _kernels.sweep.TILE_ROWS
    stop = min(start + _kernels.sweep.TILE_ROWS, rows.n_rows)
    for index, block in enumerate(rows.blocks):
        cell_rows, columns, values = _cells(block, start, stop)
        for rule in rules[index]:
            for cell in np.flatnonzero(rule.is_broken(values))[:1]:
                column = int(columns[cell])
                name = column if rows.column_names is None else rows.column_names[index][column]
                return ValueError(
                    f"{rule.cause}: {rows.name} has {values[cell]:.15g} in "
                    f"row {rows.place(cell_rows[cell])}, column {name!r}"
                )
    labelled = rows.labels is not None and rows.labels[row] >= 0
    return ImpossibleRow(
        f"row {rows.place(row)} of {rows.name} is impossible: it has probability 0 under "
        + ("the component that its label names" if labelled else "every component")
    )


def _cells(block: Block, start: int, stop: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The row, column and value of each stored cell from row `start` up to `stop`."""
    if not is_sparse(block):
        cells = dense_cells(take_rows(block, slice(start, stop)))
        rows, columns = np.divmod(np.arange(cells.size), cells.shape[1])
        return start + rows, columns, cells.ravel()
    entries = slice(block.indptr[start], block.indptr[stop])
    rows = np.repeat(np.arange(start, stop), np.diff(block.indptr[start : stop + 1]))
    columns = block.indices[entries]
    for entry in np.flatnonzero((columns < 0) | (columns >= block.shape[1]))[:1]:
        raise ValueError(f"malformed CSR matrix: row {rows[entry]} has column {columns[entry]}")
    return rows, columns, block.data[entries]
