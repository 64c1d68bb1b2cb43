"""A regression's rows, when they lie in chunks or on a cluster."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from .._categories import unite
from .._frames import listing, plain_values
from .._sources import Chunk, Source
from ._blas import one_blas_thread
from ._inputs import find_groups, read_block, read_matrix
from ._rows import Block, Rows


class SpreadRows(Rows):
    """Each part of the source is the `Rows` of one chunk."""

    def __init__(self, parts: Source) -> None:
        self.parts = parts

    def map(self, function: Callable[..., Block], *arguments: Any) -> Rows:
        return SpreadRows(self.parts.map(operator.methodcaller("map", function, *arguments)))

    def sum(self, function: Callable[..., tuple[Any, ...]], *arguments: Any) -> tuple[Any, ...]:
        return self.parts.reduce(partial(Sums.of, function, arguments)).items

    def sum_with_blas(
        self, function: Callable[..., tuple[Any, ...]], *arguments: Any
    ) -> tuple[Any, ...]:
        with one_blas_thread:  # Dask starts its own processes with that limit.
            return self.sum(function, *arguments)

    def over_draws(self, function: Callable[[Any], Any], batches: list[Any]) -> list[Any]:
        return [function(batch) for batch in batches]


@dataclass(frozen=True, eq=False)
class Sums:
    """A tuple that adds item by item."""

    items: tuple[Any, ...]

    @classmethod
    def of(cls, function: Callable[..., Any], arguments: tuple[Any, ...], rows: Rows) -> Sums:
        return cls(rows.sum(function, *arguments))

    def __add__(self, other: Sums) -> Sums:
        with np.errstate(all="ignore"):  # Far draws overflow, and the callers check for that.
            return Sums(tuple(map(operator.add, self.items, other.items)))


@dataclass(frozen=True, eq=False)
class Groups:
    """The labels that occur in some rows. Adding unites them."""

    labels: np.ndarray

    @classmethod
    def of(cls, chunk: Chunk) -> Groups:
        return cls(find_groups(chunk.vectors["groups"]))

    def __add__(self, other: Groups) -> Groups:
        return Groups(unite(self.labels, other.labels))


def read_source(
    source: Source, has_groups: bool
) -> tuple[Rows, int, int, list[Any] | None, list[Any] | None]:
    """The rows, their shape, the columns' names and the groups' labels."""
    source = source.repeated()
    head, columns = read_matrix(source.head())
    labels = plain_values(source.reduce(Groups.of).labels) if has_groups else None
    parts = source.map(partial(_read_chunk, head.shape[1], columns, labels))
    return SpreadRows(parts), source.n_rows, head.shape[1], columns, labels


def _read_chunk(
    n_columns: int, columns: list[Any] | None, labels: list[Any] | None, chunk: Chunk
) -> Rows:
    whole, names, _ = chunk.apply(partial(read_block, labels=labels))
    if whole.X.shape[1] != n_columns or names != columns:
        raise ValueError(
            f"the chunks of X differ in their columns: the first has "
            f"{listing(columns) if columns else n_columns}, and the one at row {chunk.first_row} "
            f"has {listing(names) if names else whole.X.shape[1]}"
        )
    return Rows.split(replace(whole, first_row=chunk.first_row), len(labels or ()))
