"""Dask arrays and frames: each block is worked on where it lies, and the results meet in a tree.

Nothing is scattered, so Dask can make again whatever a lost worker held. The tree's shape depends
on the number of blocks alone, so the sum is the same wherever they are.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from copy import copy, deepcopy
from functools import cached_property, partial
from itertools import compress
from typing import Any, Self

import dask
import dask.array as da
import numpy as np
from dask.base import get_scheduler
from dask.delayed import Delayed

from .blocks import blocks_in_step
from .chunks import NO_ROWS, Chunk, Result, Source, as_chunk_table, count_rows, cut, is_dask
from .tasks import Call, Outcome, Sealed, attempt, keep, merge, tasks
from .vectors import Cursor, is_scalar, join_cells, mismatch

FAN_IN = 8


class Collection(Source):
    def __init__(self, X: Any, vectors: dict[str, Any]) -> None:
        if not hasattr(type(X), "ndim"):
            raise TypeError(
                f"X must be a Dask array or DataFrame, not a {type(X).__name__}: see from_delayed"
            )
        if X.ndim != 2:
            raise ValueError(f"X must be a 2-D Dask array or a Dask DataFrame, not {X.ndim}-D")
        if isinstance(X, da.Array) and np.isnan(X.shape[1]):
            raise ValueError("X has an unknown number of columns: call X.compute_chunk_sizes()")
        self.inputs, self._X, self._vectors = {"X": X, **vectors}, X, vectors
        self._steps: tuple[Callable[[Any], Any], ...] = ()
        self._repeats = self._keeps = False

    @property
    def n_rows(self) -> int:
        return sum(self._sizes)

    @property
    def dtype(self) -> np.dtype:
        types = {self._X.dtype} if isinstance(self._X, da.Array) else set(self._X.dtypes)
        return np.dtype(np.float32 if types == {np.dtype(np.float32)} else np.float64)

    def may_have(self, vector: str) -> bool:
        return vector in self._vectors

    def repeated(self) -> Self:
        # A cluster spills to disk what it cannot hold. Dask's local schedulers do not, so under
        # those every pass makes the blocks afresh.
        self._keeps = hasattr(getattr(get_scheduler(), "__self__", None), "scheduler")
        self._repeats = True
        return self

    def head(self) -> Any:
        return self._total([_first_row], self._parts[:1]).get()

    def batches(self) -> Iterator[Chunk]:
        return (self._total([], [part]).get() for part in self._parts)

    def map(self, function: Callable[[Any], Any], is_view: bool = False) -> Self:
        parts = self._parts if self._repeats else []
        mapped = copy(self)
        mapped._steps = (*self._steps, function)
        # Dask would count a kept view as a second copy, and spill both.
        if self._keeps and not (is_view and isinstance(self._X, da.Array) and not self._vectors):
            steps = Sealed(mapped._steps)
            kept = self._kept(tasks("read", (part.then(keep, steps) for part in parts)))
            mapped._parts = [Call(Outcome.get, [task]) for task in kept]
            mapped._steps, mapped._blocks = (), {}
        return mapped

    def reduce(
        self, function: Callable[[Any], Result], until: Callable[[Result], bool] | None = None
    ) -> Result:
        steps = (*self._steps, function)
        if not self._repeats and (parts := self._uncounted_parts()):
            total = self._total(steps, parts).value
            if total is not None:  # Otherwise count, to line up the vectors or to place a fault.
                return total
        return self._total(steps, self._parts).get()

    def lines(self, function: Callable[..., np.ndarray], like: np.ndarray) -> da.Array:
        parts = [] if self._vectors else self._uncounted_parts()
        sizes = [np.nan] * len(parts) or list(filter(None, self._sizes))
        steps = Sealed([partial(Chunk.apply, function=function)])
        calls = [
            part.then(partial(_lines, like, index if parts else None), steps)
            for index, part in enumerate(parts or self._parts)
        ]
        pairs = zip(tasks("predict", calls), sizes, strict=True)
        return da.concatenate(
            [da.from_delayed(task, (size, *like.shape[1:]), meta=like) for task, size in pairs]
        )

    def _total(self, steps: Sequence[Callable[[Any], Any]], parts: list[Call]) -> Outcome:
        sealed = Sealed(steps)
        level = tasks("sweep", (part.then(attempt, sealed) for part in parts))
        while len(level) > FAN_IN:
            starts = range(0, len(level), FAN_IN)
            level = tasks("merge", [Call(merge, level[start : start + FAN_IN]) for start in starts])
        # The root is added here, which saves a trip through the scheduler.
        return merge(*dask.compute(*level, optimize_graph=False, traverse=False))

    def _kept(self, work: list[Delayed]) -> list[Delayed]:
        return list(dask.persist(*work, optimize_graph=False)) if self._keeps else work

    @cached_property
    def _blocks(self) -> dict[str, list[Delayed]]:
        inputs = blocks_in_step(self.inputs)
        kept = iter(self._kept([block for blocks in inputs.values() for block in blocks]))
        return {name: [next(kept) for _ in blocks] for name, blocks in inputs.items()}

    @cached_property
    def _sizes(self) -> list[int]:
        return _stated_sizes(self._X) or _count(self._blocks["X"])

    def _uncounted_parts(self) -> list[Call]:
        """Parts that need no pass to count their rows, if the vectors seem to be cut as X is."""
        if _stated_sizes(self._X) or not all(map(is_dask, self._vectors.values())):
            return []
        columns = [self._blocks[name] for name in self.inputs]
        if len(set(map(len, columns))) > 1:
            return []
        make = partial(_make_chunk, 0, None, list(self._vectors))
        return [Call(make, inputs) for inputs in zip(*columns, strict=True)]

    @cached_property
    def _parts(self) -> list[Call]:
        if not self.n_rows:
            raise ValueError(NO_ROWS)
        ends = np.cumsum(self._sizes).tolist()
        spans = [(end - size, end) for end, size in zip(ends, self._sizes, strict=True) if size]
        blocks = list(compress(self._blocks["X"], self._sizes))
        vectors = [self._aligned(name, values, spans) for name, values in self._vectors.items()]
        return [
            Call(partial(_make_chunk, start, stop - start, list(self._vectors)), inputs)
            for (start, stop), *inputs in zip(spans, blocks, *vectors, strict=True)
        ]

    def _aligned(self, name: str, values: Any, spans: list[tuple[int, int]]) -> list[Delayed]:
        """A vector's values in each span of rows."""
        if not is_dask(values):
            cursor = Cursor(name, values)
            # Copied, since a reader may fill the same buffer again.
            pieces = [deepcopy(cursor.take(stop - start)) for start, stop in spans]
            cursor.finish()
            return tasks(name, (Call(partial(join_cells, [piece])) for piece in pieces))
        blocks = self._blocks[name]
        edges = np.cumsum([0, *(_stated_sizes(values) or _count(blocks))]).tolist()
        if edges[-1] != self.n_rows:
            raise mismatch(name, edges[-1], self.n_rows)
        calls = []
        for start, stop in spans:
            reach = range(np.searchsorted(edges, start, "right") - 1, np.searchsorted(edges, stop))
            met = [index for index in reach if edges[index] < edges[index + 1]]
            cuts = [slice(max(start - edges[index], 0), stop - edges[index]) for index in met]
            calls.append(Call(partial(_splice, cuts), [blocks[index] for index in met]))
        return tasks(name, calls)


def _stated_sizes(collection: Any) -> list[Any]:
    """Each block's number of rows, if that is known without computing it."""
    is_known = isinstance(collection, da.Array) and not np.isnan(collection.shape[0])
    return list(collection.chunks[0]) if is_known else []


def _count(blocks: list[Delayed]) -> list[int]:
    return list(dask.compute(*tasks("count", (Call(count_rows, [block]) for block in blocks))))


def _first_row(chunk: Chunk) -> Any:
    return cut(chunk.X, slice(1)).copy()


def _splice(cuts: list[slice], *blocks: Any) -> Any:
    return join_cells([cut(block, rows) for block, rows in zip(blocks, cuts, strict=True)])


def _make_chunk(
    start: int, size: int | None, names: Sequence[str], X: Any, *vectors: Any
) -> Chunk | None:
    n_rows = count_rows(X)
    if size not in (None, n_rows):
        raise ValueError(
            f"the block of X at row {start} has {n_rows} rows, not {size}: it must be the same "
            "each time it is computed"
        )
    for name, values in zip(names, vectors, strict=True):
        if not is_scalar(values) and count_rows(values) != n_rows:
            raise mismatch(name, count_rows(values), f"in the block at row {start}, {n_rows}")
        if _is_reordered(X, values):
            raise ValueError(
                f"X and {name} have the same index in different orders, from row {start}. Give "
                "both as columns of one Dask DataFrame"
            )
    if not n_rows:
        return None
    return Chunk(start, as_chunk_table(X), dict(zip(names, vectors, strict=True)))


def _is_reordered(X: Any, values: Any) -> bool:
    if not (hasattr(X, "iloc") and hasattr(values, "iloc")) or X.index.equals(values.index):
        return False
    return X.index.sort_values().equals(values.index.sort_values())


def _lines(like: np.ndarray, uncounted_index: int | None, *work: Any) -> np.ndarray:
    outcome = attempt(*work)
    if outcome.error is not None and uncounted_index is not None:
        outcome.error.add_note(f"Rows are counted from the start of partition {uncounted_index}.")
    lines = outcome.get()
    return like if lines is None else lines.astype(like.dtype, copy=False)
