"""Mixtures that read their columns by a schema: frames go in, and names come back out."""

from __future__ import annotations

import math
import operator
import warnings
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.utils import Tags

from .._categories import decode
from .._column_families import are_identifiers
from .._engine.em import Climb
from .._engine.model import Point
from .._engine.rows import Rows
from .._engine.search import Search
from .._frames import is_frame
from .._schema import KeepsSchema, Schema, as_table
from .._sources import Source
from ._base import BaseMixture
from ._report.fitted import unobserved
from ._report.impute import stack


class IdentifiabilityWarning(UserWarning):
    """Different parameters fit the data equally well, so the estimates are not unique.

    Examples
    --------
    >>> import warnings
    >>> from fastprob import CategoricalMixture
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     model = CategoricalMixture(2, random_state=0).fit([["a", "x"], ["b", "y"]] * 5)
    >>> caught[0].category.__name__
    'IdentifiabilityWarning'
    """


class TableMixture(KeepsSchema, BaseMixture):
    """A subclass says which `families` the columns have."""

    unknown = "error"
    categories_: Any

    def _declared_families(self) -> Any:
        raise NotImplementedError

    def _read(self, X: Any, reset: bool) -> Rows:
        table = as_table(X)
        if reset:
            self._adopt(Schema.learn(table, self._declared_families(), for_mixture=True))
            self._library = _library_of(X)
        return self._schema().rows(table, self.unknown, type(self).__name__)

    def _learn_columns(self, source: Source) -> None:
        self._library = _library_of(source.head())
        learn = partial(_learn_part, self._declared_families())
        self._adopt(source.reduce(operator.methodcaller("apply", learn)))

    def _grow(self, X: Any, settled: bool) -> tuple[Schema, Schema] | None:
        old, table, owner = self._schema(), as_table(X), type(self).__name__
        old.positions_in(table, owner)
        if not settled:
            new = old + _learn_part(self._declared_families(), table)
        elif old.categories:
            new = replace(old, undecided=[]).grown(table, owner)
        else:
            return None
        self._adopt(new)
        is_same = new.families == old.families and np.array_equal(new.n_levels, old.n_levels)
        return None if is_same else (old, new)

    def _record(self, search: Search, climb: Climb[Point], continues: bool) -> None:
        super()._record(search, climb, continues)
        self._warn_of_identifiers(max(self._design["n_rows"], search.data.n_rows))
        self._warn_unless_identified()

    def _warn_of_identifiers(self, n_rows: float) -> None:
        schema = self._schema()
        if self.n_components > 1 and are_identifiers(schema.n_levels.max(initial=0), n_rows):
            name = schema.names[schema.columns_of("categorical")[schema.n_levels.argmax()]]
            warnings.warn(
                f"The model is not identified: column {name!r} has another value in nearly every "
                "row, so the components learn the rows by heart. Drop that column.",
                IdentifiabilityWarning,
                stacklevel=5,
            )

    def _warn_unless_identified(self) -> None:
        schema = self._schema()
        if self._design["labelled"].any() or set(schema.families) - {"bernoulli", "categorical"}:
            return
        sizes = schema.n_levels[schema.n_levels > 1][:64].tolist()  # 2^64 cells are plenty.
        n_coins = schema.families.count("bernoulli") - len(self._design["unobserved"])
        n_free, free_cells = self._n_parameters(), (math.prod(sizes) << n_coins) - 1
        if n_free > free_cells:
            warnings.warn(
                f"The model is not identified: it has {n_free} free parameters, but the table of "
                f"answers has only {free_cells} free cells. Use fewer components, or more columns.",
                IdentifiabilityWarning,
                stacklevel=5,
            )

    def _assemble(self, blocks: list[np.ndarray]) -> Any:
        schema = self._schema()
        for index, column in unobserved(self):
            blocks[index] = blocks[index].astype(np.float64, copy=False)
            blocks[index][:, column] = np.nan
        is_one_block = len(blocks) == 1 and schema.group_names[0] == schema.names
        if is_one_block and (not schema.named or self._library == "pandas"):
            cells = _decode_block(blocks[0], schema)
            if cells is not None and not schema.named:
                return cells
            if cells is not None and cells.dtype != object:
                import pandas as pd

                return pd.DataFrame(cells, columns=pd.Index(schema.names), copy=False)
        columns: list[Any] = [None] * len(schema.names)
        for (family, positions), block in zip(schema.groups, blocks, strict=True):
            for index, position in enumerate(positions):
                cells = block[:, index]
                is_coded = family == "categorical"
                columns[position] = decode(cells, schema.categories[index]) if is_coded else cells
        if not schema.named:
            return stack(columns)
        by_name = dict(zip(schema.names, columns, strict=True))
        if self._library is None:
            return by_name
        import narwhals as nw

        plain = {name: c.tolist() if c.dtype == object else c for name, c in by_name.items()}
        return nw.from_dict(plain, backend=self._library).to_native()  # type: ignore[arg-type]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def _decode_block(block: np.ndarray, schema: Schema) -> Any:
    """A table's only block as its cells, or None if its columns need different types."""
    if not schema.categories:
        return block
    if len({labels.dtype for labels in schema.categories}) > 1 or not schema.n_levels.all():
        return None
    return np.concatenate(schema.categories).take(block + schema.levels.starts)


def _library_of(X: Any) -> str | None:
    return type(X).__module__.partition(".")[0] if is_frame(X) else None


def _learn_part(families: Any, X: Any, **vectors: Any) -> Schema:
    return Schema.learn(as_table(X), families, for_mixture=True, is_part=True)
