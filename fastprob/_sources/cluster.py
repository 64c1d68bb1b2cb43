"""Dask arrays and frames: each block is worked on where it lies, and the results meet in a tree.

Nothing is scattered, so Dask can make again whatever a lost worker held. The tree's shape depends
on the number of blocks alone, so the sum is the same wherever they are.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from typing import Any, Self
from uuid import uuid4

import dask
import dask.array as da
import numpy as np
from dask.base import get_scheduler
from dask.delayed import Delayed
from dask.sizeof import sizeof

from .._threads import threads
from .chunks import NO_ROWS, Chunk, Result, Source, as_chunk_table, count_rows, cut, is_dask
from .vectors import Cursor, join_cells, mismatch

FAN_IN = 8


@dataclass(frozen=True, eq=False)
class Outcome:
    """A task's result, or its refusal of the data.

    A refusal travels as a value. Then the earliest block's is the one raised, and workers log
    nothing of a step that EM merely tries and drops.
    """

    value: Any
    error: Exception | None = None
    n_bytes: int = 0  # By this Dask decides what to move, and what to spill to disk.

    def __sizeof__(self) -> int:
        return self.n_bytes

    def get(self) -> Any:
        if self.error is not None:
            raise self.error
        return self.value


class Collection(Source):
    def __init__(self, X: Any, vectors: dict[str, Any]) -> None:
        if X.ndim != 2:
            raise ValueError(f"X must be a 2-D Dask array or a Dask DataFrame, not {X.ndim}-D")
        self._X, self._vectors, self._keeps = X, vectors, False

    @property
    def n_rows(self) -> int:
        return sum(self._sizes)

    @property
    def dtype(self) -> np.dtype:
        types = {self._X.dtype} if isinstance(self._X, da.Array) else set(self._X.dtypes)
        return np.dtype(np.float32 if types == {np.dtype(np.float32)} else np.float64)

    def repeated(self) -> Self:
        # A cluster spills to disk what it cannot hold. Dask's local schedulers do not, so under
        # those every pass makes the blocks afresh.
        self._keeps = hasattr(getattr(get_scheduler(), "__self__", None), "scheduler")
        return self

    def head(self) -> Any:
        return _call("head", partial(_attempt, _first_row), self._parts[0]).compute().get()

    def batches(self) -> Iterator[Chunk]:
        return (part.compute().get() for part in self._parts)

    def map(self, function: Callable[[Any], Any]) -> Self:
        task = partial(_attempt, function, keeps_size=True)
        parts = self._kept([_call("read", task, part) for part in self._parts])
        mapped = copy(self)
        mapped._parts, mapped._blocks = parts, []
        return mapped

    def reduce(
        self, function: Callable[[Any], Result], until: Callable[[Result], bool] | None = None
    ) -> Result:
        level = [_call("sweep", partial(_attempt, function), part) for part in self._parts]
        while len(level) > 1:
            groups = [level[start : start + FAN_IN] for start in range(0, len(level), FAN_IN)]
            level = [_call("merge", partial(_attempt, _add), *group) for group in groups]
        return level[0].compute(optimize_graph=False).get()

    def lines(self, function: Callable[..., np.ndarray], like: np.ndarray) -> da.Array:
        parts: list[Any] = self._blocks
        sizes = _stated_sizes(self._X) or [np.nan] * len(parts)
        if self._vectors or not np.isnan(sizes).any():
            parts, sizes = self._parts, [size for size in self._sizes if size]
        task = partial(_lines, function, like)
        return da.concatenate(
            [
                da.from_delayed(_call("predict", task, part), (size, *like.shape[1:]), meta=like)
                for part, size in zip(parts, sizes, strict=True)
            ]
        )

    def _kept(self, tasks: list[Delayed]) -> list[Delayed]:
        return list(dask.persist(*tasks, optimize_graph=False)) if self._keeps else tasks

    @cached_property
    def _blocks(self) -> list[Delayed]:
        return self._kept(_blocks_of(self._X))

    @cached_property
    def _sizes(self) -> list[int]:
        return _stated_sizes(self._X) or _count(self._blocks)

    @cached_property
    def _parts(self) -> list[Delayed]:
        if not self.n_rows:
            raise ValueError(NO_ROWS)
        ends = np.cumsum(self._sizes).tolist()
        spans = [(end - size, end) for end, size in zip(ends, self._sizes, strict=True) if size]
        blocks = [block for block, size in zip(self._blocks, self._sizes, strict=True) if size]
        vectors = [self._aligned(name, values, spans) for name, values in self._vectors.items()]
        return [
            _call("chunk", partial(_make_chunk, span, list(self._vectors)), *pieces)
            for span, *pieces in zip(spans, blocks, *vectors, strict=True)
        ]

    def _aligned(self, name: str, values: Any, spans: list[tuple[int, int]]) -> list[Delayed]:
        """A vector's values in each span of rows."""
        if not is_dask(values):
            cursor = Cursor(name, values)
            pieces = [cursor.take(stop - start) for start, stop in spans]
            cursor.finish()
            return [_call(name, partial(join_cells, [piece])) for piece in pieces]
        blocks = self._kept(_blocks_of(values))
        edges = np.cumsum([0, *(_stated_sizes(values) or _count(blocks))]).tolist()
        if edges[-1] != self.n_rows:
            raise mismatch(name, edges[-1], self.n_rows)
        pieces = []
        for start, stop in spans:
            reach = range(np.searchsorted(edges, start, "right") - 1, np.searchsorted(edges, stop))
            met = [index for index in reach if edges[index] < edges[index + 1]]
            cuts = [slice(max(start - edges[index], 0), stop - edges[index]) for index in met]
            pieces.append(_call(name, partial(_splice, cuts), *(blocks[index] for index in met)))
        return pieces


def _call(label: str, function: Callable[..., Any], *tasks: Delayed) -> Delayed:
    # Named at random, since hashing a model or a block for a name costs more than the task.
    name = f"fastprob-{label}-{uuid4().hex}"
    return dask.delayed(function, name=name, traverse=False)(*tasks, dask_key_name=name)


def _blocks_of(collection: Any) -> list[Delayed]:
    if isinstance(collection, da.Array):
        whole_rows = collection.rechunk(dict.fromkeys(range(1, collection.ndim), -1))
        return whole_rows.to_delayed().ravel().tolist()
    return collection.to_delayed()


def _stated_sizes(collection: Any) -> list[Any]:
    """Each block's number of rows, if that is known without computing it."""
    is_known = isinstance(collection, da.Array) and not np.isnan(collection.shape[0])
    return list(collection.chunks[0]) if is_known else []


def _count(blocks: list[Delayed]) -> list[int]:
    return list(dask.compute(*(_call("count", count_rows, block) for block in blocks)))


def _attempt(function: Callable[..., Any], *inputs: Outcome, keeps_size: bool = False) -> Outcome:
    try:
        with threads(1):  # Dask runs a task on each core already.
            value = function(*(outcome.get() for outcome in inputs))
    except (ValueError, TypeError) as error:
        return Outcome(None, error)
    return Outcome(value, None, inputs[0].n_bytes if keeps_size else 0)


def _add(*values: Any) -> Any:
    return reduce(operator.add, values)


def _first_row(chunk: Chunk) -> Any:
    return cut(chunk.X, slice(1)).copy()


def _splice(cuts: list[slice], *blocks: Any) -> Any:
    return join_cells([cut(block, rows) for block, rows in zip(blocks, cuts, strict=True)])


def _make_chunk(span: tuple[int, int], names: Sequence[str], X: Any, *vectors: Any) -> Outcome:
    start, stop = span
    if count_rows(X) != stop - start:
        cause = f"the block of X at row {start} has {count_rows(X)} rows, not {stop - start}"
        return Outcome(None, ValueError(f"{cause}: it must be the same each time it is computed"))
    for name, values in zip(names, vectors, strict=True):
        if _is_reordered(X, values):
            cause = f"X and {name} have the same index in different orders, from row {start}"
            return Outcome(None, ValueError(f"{cause}. After a shuffle, persist the frame first"))
    chunk = Chunk(start, as_chunk_table(X), dict(zip(names, vectors, strict=True)))
    return Outcome(chunk, None, sizeof(X) + sizeof(vectors))


def _is_reordered(X: Any, values: Any) -> bool:
    """Dask shuffles X and y separately, even from one frame, and need not order them alike."""
    if not (hasattr(X, "iloc") and hasattr(values, "iloc")) or X.index.equals(values.index):
        return False
    return X.index.sort_values().equals(values.index.sort_values())


def _lines(function: Callable[..., np.ndarray], like: np.ndarray, part: Any) -> np.ndarray:
    is_placed = isinstance(part, Outcome)
    chunk = part.get() if is_placed else Chunk(0, as_chunk_table(part), {})
    if not count_rows(chunk.X):
        return like
    try:
        with threads(1):
            return chunk.apply(function).astype(like.dtype, copy=False)
    except ValueError as error:
        if not is_placed:
            error.add_note("Rows are counted from the start of their partition.")
        raise
