"""A regression's rows, in blocks, and the only two things that are done with them.

`Rows.map` makes new blocks, and `Rows.sum` adds up a pure function of each block. Unless they
are `in_place` nothing else reads a row, so a source with those methods can hold them anywhere.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._threads import map_blocks, split_range, thread_count
from ._blas import one_blas_thread
from ._checks import Floats

BLOCK_WORK = 1 << 18  # Multiplications for one draw.
ROW_WORK = 12  # What a row costs beyond its columns.


def dense_floats(X: Any) -> Floats:
    return np.ascontiguousarray(X.toarray() if hasattr(X, "toarray") else X, np.float64)


@dataclass(frozen=True)
class Block:
    """Consecutive rows. All but `X` are float64 vectors, or None where they do not apply."""

    first_row: int
    X: Any
    y: Floats
    offset: Floats | None = None
    weight: Floats | None = None
    trials: Floats | None = None
    noise_sd: Floats | None = None
    group: NDArray[np.intp] | None = None
    # Filled in by the family.
    kernel_weight: Floats | None = None
    log_constant: Floats | None = None
    distinct_counts: tuple[Floats, Floats, Floats] | None = None

    def matrix(self) -> Floats:
        """X in float64. Other precisions and sparse rows are converted a block at a time."""
        return dense_floats(self.X)

    def weights(self) -> Floats:
        return np.ones(len(self.y)) if self.weight is None else self.weight

    def kernel_arrays(self) -> Any:
        return (
            self.matrix(),
            self.y,
            self.offset,
            self.kernel_weight,
            self.trials,
            self.log_constant,
        )


class Rows:
    """Blocks in this process's memory, worked on by its threads."""

    in_place = False  # Whether a kernel can read every block as it lies.

    def __init__(self, blocks: list[Block]) -> None:
        self.blocks = blocks
        self.in_place = all(type(b.X) is np.ndarray and b.X.dtype == np.float64 for b in blocks)

    @classmethod
    def split(cls, whole: Block, n_groups: int) -> Rows:
        """Cut by shape alone, into blocks that outweigh the sums that they return."""
        n_rows, n_columns = whole.X.shape
        size = max(BLOCK_WORK // (n_columns + ROW_WORK), 4 * n_columns, 4 * n_groups)
        n_blocks = 1 if 2 * n_rows <= size else 2 * -(-n_rows // (2 * size))
        present = {
            field.name: value
            for field in fields(whole)[1:]
            if (value := getattr(whole, field.name)) is not None
        }
        return cls(
            [
                replace(
                    whole,
                    first_row=whole.first_row + start,
                    **{name: values[start:stop] for name, values in present.items()},
                )
                for start, stop in split_range(n_rows, n_blocks)
            ]
        )

    def map(self, function: Callable[..., Block], *arguments: Any) -> Rows:
        """The rows with ``function(block, *arguments)`` in the place of each block."""
        return Rows(map_blocks(lambda block: _quietly(function, block, arguments), self.blocks))

    def sum(self, function: Callable[..., tuple[Any, ...]], *arguments: Any) -> tuple[Any, ...]:
        """Add the tuples ``function(block, *arguments)``, item by item and in the blocks' order."""
        if len(self.blocks) == 1:
            return _quietly(function, self.blocks[0], arguments)
        total = None
        wave = max(16, 2 * thread_count())  # Bounds the results that are held at once.
        for start in range(0, len(self.blocks), wave):
            blocks = self.blocks[start : start + wave]
            for part in map_blocks(lambda block: _quietly(function, block, arguments), blocks):
                total = part if total is None else tuple(map(_add, total, part))
        assert total is not None
        return total

    def sum_with_blas(
        self, function: Callable[..., tuple[Any, ...]], *arguments: Any
    ) -> tuple[Any, ...]:
        """`sum`, for a function whose linear algebra must not start threads of its own."""
        if len(self.blocks) == 1:
            return self.sum(function, *arguments)
        with one_blas_thread:
            return self.sum(function, *arguments)

    def over_draws(self, function: Callable[[Any], Any], batches: list[Any]) -> list[Any]:
        """Map a function that calls `sum`. With few blocks, the threads share the batches."""
        if len(self.blocks) >= 8:
            return [function(batch) for batch in batches]
        return map_blocks(lambda batch: _quietly(function, batch, ()), batches)


def _add(first: Any, second: Any) -> Any:
    return first + second


def _quietly(function: Callable[..., Any], item: Any, arguments: tuple[Any, ...]) -> Any:
    # Far draws overflow, and the callers check for that. Each thread has its own error state.
    with np.errstate(all="ignore"):
        return function(item, *arguments)


@dataclass(frozen=True)
class Moments:
    """The weighted means and spreads of columns. Adding two pools their rows."""

    weight: float
    mean: Floats
    squares: Floats

    @classmethod
    def of(cls, columns: Floats, weights: Floats) -> Moments:
        total = float(weights.sum())
        # About a row of the data, so that a constant column has no spread at all.
        origin = columns[np.argmax(weights > 0)]
        deviations = columns - origin
        shift = np.einsum("i,ij->j", weights, deviations) / (total or 1.0)
        deviations -= shift
        deviations *= deviations
        return cls(total, origin + shift, np.einsum("i,ij->j", weights, deviations))

    def __add__(self, other: Moments) -> Moments:
        if not self.weight or not other.weight:
            return self if self.weight else other
        total = self.weight + other.weight
        gap = other.mean - self.mean
        squares = self.squares + other.squares + gap**2 * (self.weight * other.weight / total)
        return Moments(total, self.mean + gap * (other.weight / total), squares)

    @property
    def sd(self) -> Floats:
        return np.sqrt(self.squares / self.weight)


@dataclass(frozen=True)
class Triangle:
    """R of a matrix's QR factorisation: its cross-products, to twice the digits. Adding stacks."""

    R: Floats

    @classmethod
    def of(cls, matrix: Floats) -> Triangle:
        return cls(np.asarray(np.linalg.qr(matrix, mode="r")))

    def __add__(self, other: Triangle) -> Triangle:
        return Triangle.of(np.vstack([self.R, other.R]))
