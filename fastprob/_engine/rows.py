"""The data of a fit: blocks of columns, with the rows' weights and labels."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, TypeVar

import numpy as np

from .. import _kernels
from .._threads import split_range

if TYPE_CHECKING:
    from .._kernels.sweep import Source

# The columns that one family reads: a 2-D array, a list of 1-D arrays, or a CSR matrix.
Block: TypeAlias = Any
Total = TypeVar("Total")

# Collapsing is tried from this many rows, and is given up past a quarter of them or these cells.
FEWEST_ROWS_TO_COLLAPSE, LEAST_SHRINKAGE = 512, 4
MOST_COLLAPSED_CELLS = 1 << 21
TRIAL_ROWS, FEWEST_TRIAL_REPEATS = 2048, 16  # fewer means over 100,000 kinds of row
TRIAL_COLUMNS = 8  # enough to tell measured rows apart

NO_WEIGHT = "sample_weight is zero for every row; some weight must be positive"


class Data(Protocol):
    """All that a fit asks of its data, wherever that lives."""

    @property
    def n_rows(self) -> int: ...

    def reduce(self, function: Callable[[Rows], Total]) -> Total:
        """Apply a pure function to each part of the rows, and add the results in order."""

    def sample(self, size: int, rng: np.random.Generator) -> Rows:
        """About `size` rows drawn from all the data, or all of it if there are no more."""

    def collapsed(self) -> Data:
        """The same data, with repeated rows turned into weights where that pays."""


@dataclass(eq=False, slots=True)
class Rows:
    """Rows in memory. Nothing here copies or changes the caller's arrays."""

    blocks: tuple[Block, ...]
    weights: np.ndarray | None = None  # float64
    labels: np.ndarray | None = None  # intp, -1 where unknown
    # How messages speak of the data: its name, each block's columns, and the rows' places in it
    # (the first row's, or every row's).
    name: str = "X"
    column_names: tuple[Sequence[Any], ...] | None = None
    places: int | np.ndarray = 0

    @property
    def n_rows(self) -> int:
        return block_shape(self.blocks[0])[0]

    @property
    def n_cells(self) -> int:
        return sum(map(count_cells, self.blocks))

    def sources(self) -> list[Source]:
        return list(map(as_source, self.blocks))

    def row_weights(self) -> np.ndarray:
        return np.ones(self.n_rows) if self.weights is None else self.weights

    def place(self, row: Any) -> Any:
        """Where a row, or an array of them, stands in the caller's data."""
        return self.places[row] if isinstance(self.places, np.ndarray) else self.places + row

    def annotated(self, weights: np.ndarray | None, labels: np.ndarray | None) -> Rows:
        return replace(self, weights=weights, labels=labels)

    def take(self, rows: np.ndarray) -> Rows:
        return replace(
            self,
            blocks=tuple(take_rows(block, rows) for block in self.blocks),
            weights=None if self.weights is None else self.weights[rows],
            labels=None if self.labels is None else self.labels[rows],
            places=self.place(rows),
        )

    def reduce(self, function: Callable[[Rows], Total]) -> Total:
        return function(self)

    def sample(self, size: int, rng: np.random.Generator) -> Rows:
        if self.n_rows <= size:
            return self
        if self.weights is None:
            return self.take(even_picks(self.n_rows, size, rng))
        total = self.weights.sum()
        return self.at_weights(weighted_points(total, size, rng), total / size)

    def at_weights(self, points: np.ndarray, share: float) -> Rows:
        """The rows at these points of the cumulative weight, each point weighing `share`."""
        ends = np.cumsum(self.row_weights())
        picks = np.searchsorted(ends, np.minimum(points, ends[-1]))
        rows, repeats = np.unique(picks, return_counts=True)
        return replace(self.take(rows), weights=repeats * share)

    def collapsed(self) -> Rows:
        if self.n_rows < FEWEST_ROWS_TO_COLLAPSE:
            return self
        return self.distinct(self.n_rows // LEAST_SHRINKAGE, MOST_COLLAPSED_CELLS) or self

    def distinct(self, most_rows: int, most_cells: int, hasty: bool = True) -> Rows | None:
        """Each kind of row once, with its total weight, unless there are too many kinds.

        If `hasty`, that is first judged from the repeats among the earliest rows.
        """
        if any(map(is_sparse, self.blocks)):
            return None
        cells = self.blocks[0]
        if len(self.blocks) > 1 or self.labels is not None:
            cells = [column for block in self.blocks for column in block_columns(block)]
            cells += [] if self.labels is None else [self.labels]
        source = _kernels.sweep.Dense(cells)
        # With m equally likely rows, the first s hold about s^2 / 2m repeats.
        limit = min(most_rows, most_cells // source.n_columns)
        if hasty and limit > TRIAL_ROWS:
            first = cells[:TRIAL_COLUMNS] if isinstance(cells, list) else cells[:, :TRIAL_COLUMNS]
            narrower = [_kernels.sweep.Dense(first)] if source.n_columns > TRIAL_COLUMNS else []
            for tried in (*narrower, source):
                trial = _kernels.sweep.DistinctRows(tried, None, TRIAL_ROWS - FEWEST_TRIAL_REPEATS)
                if not trial.add(0, TRIAL_ROWS):
                    return None
        distinct = _kernels.sweep.DistinctRows(source, self.weights, limit)
        n_calls = 1 + self.n_rows * source.n_columns // 10_000_000
        for start, stop in split_range(self.n_rows, n_calls, _kernels.sweep.TILE_ROWS):
            if not distinct.add(start, stop):
                return None
        first_rows = distinct.first_rows[: distinct.count]
        return replace(self.take(first_rows), weights=distinct.totals[: distinct.count])


def even_picks(n_rows: int, size: int, rng: np.random.Generator) -> np.ndarray:
    """A row from each of `size` equal stretches."""
    edges = np.arange(size + 1) * n_rows // size
    return rng.integers(edges[:-1], edges[1:])


def weighted_points(total: float, size: int, rng: np.random.Generator) -> np.ndarray:
    """Evenly spaced points on the cumulative weight, which pick rows in proportion to it."""
    return (np.arange(size) + rng.random(size)) * (total / size)


def join_rows(parts: Sequence[Rows]) -> Rows:
    """The parts' rows, end to end."""
    weights = labels = None
    if any(part.weights is not None for part in parts):
        weights = np.concatenate([part.row_weights() for part in parts])
    if any(part.labels is not None for part in parts):
        labels = np.concatenate(
            [np.full(p.n_rows, -1, np.intp) if p.labels is None else p.labels for p in parts]
        )
    return replace(
        parts[0],
        blocks=tuple(map(join_blocks, zip(*(part.blocks for part in parts), strict=True))),
        weights=weights,
        labels=labels,
        places=np.concatenate([part.place(np.arange(part.n_rows)) for part in parts]),
    )


def join_blocks(blocks: Sequence[Block]) -> Block:
    if not any(map(is_sparse, blocks)):
        return np.concatenate([take_rows(block, slice(None)) for block in blocks])
    from scipy.sparse import csr_array, vstack

    return vstack([b if is_sparse(b) else csr_array(dense_cells(b)) for b in blocks], format="csr")


def count_cells(block: Block) -> int:
    n_rows, n_columns = block_shape(block)
    return block.nnz + n_rows if is_sparse(block) else n_rows * n_columns


def is_sparse(block: Block) -> bool:
    return hasattr(block, "indptr")


def block_shape(block: Block) -> tuple[int, int]:
    return (len(block[0]), len(block)) if isinstance(block, list) else block.shape


def block_columns(block: Block) -> list[np.ndarray]:
    return block if isinstance(block, list) else list(block.T)


def take_rows(block: Block, rows: np.ndarray | slice) -> Block:
    """Some of a block's rows, as a 2-D array or a CSR matrix."""
    if isinstance(block, list):
        return np.column_stack([column[rows] for column in block])
    return block[rows]


def dense_cells(block: Block) -> np.ndarray:
    """A small block as a 2-D float64 array."""
    cells = block.toarray() if is_sparse(block) else take_rows(block, slice(None))
    return np.asarray(cells, dtype=np.float64)


def as_source(block: Block) -> Source:
    if is_sparse(block):
        return _kernels.sweep.Sparse(block.data, block.indices, block.indptr, *block.shape)
    return _kernels.sweep.Dense(block)
