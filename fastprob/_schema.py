"""What a model knows of a table's columns: their names, families and categories.

Reading has two steps. `Schema.learn` looks at a table, or at chunks, whose schemas add up.
`Schema.rows` then turns any table with those columns into blocks for the sweep.

>>> table = as_table({"height": [1.7, 1.8], "eyes": ["grey", None], "visits": [0, 3]})
>>> schema = Schema.learn(table, {"visits": "poisson"})
>>> schema.families
['gaussian', 'categorical', 'poisson']
>>> [(group.family, group.columns) for group in schema.groups]
[('poisson', [2]), ('categorical', [1]), ('gaussian', [0])]
>>> schema.rows(table).blocks[1].tolist()
[[0], [-1]]
"""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy.sparse import issparse

from ._categories import Encoder, find_categories, unite_categories
from ._checks import check_choice, is_readable, readable_csr
from ._column_families import FAMILIES, choose_families, require_dense
from ._engine.rows import Block, Rows
from ._families.categorical import Levels
from ._frames import Column, Table, listing, read_table


class Group(NamedTuple):
    """Columns, by position, that are read as one block."""

    family: str
    columns: list[int]


class MatrixTable(Table):
    """A numeric array or CSR matrix, which kernels read whole."""

    def __init__(self, matrix: Any) -> None:
        n_rows, width = matrix.shape
        names: Any = range(width)
        super().__init__(
            names, n_rows, lambda j: matrix[:, j], named=False, matrix=lambda _: matrix
        )
        self.matrix = matrix


def as_table(X: Any) -> Table:
    """Anything that `read_table` takes, or a sparse matrix, with at least one row and column."""
    if isinstance(X, Table):
        return X
    if issparse(X):
        table: Table = MatrixTable(readable_csr(X))
    elif type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind in "fiub":
        table = MatrixTable(X if is_readable(X) else X.astype(np.float64))
    else:
        table = read_table(X)
    shape = (table.n_rows, len(table.names))
    if 0 in shape:
        raise ValueError(
            f"X has 0 {'feature' if table.n_rows else 'sample'}(s) (shape={shape}) while a "
            "minimum of 1 is required."
        )
    return table


@dataclass(frozen=True, eq=False)
class Schema:
    """Its fields are plain data: store `state()`, and rebuild it by ``Schema(**state)``."""

    names: list[Any]  # 0, 1, ... unless `named`
    named: bool
    families: list[str]  # of each column
    categories: list[np.ndarray]  # of each categorical column, in the columns' order
    multinomials: list[list[int]] = field(default_factory=list)  # the columns of each
    undecided: list[int] = field(default_factory=list)  # inferred from nothing but gaps
    # By name, of ordered columns. It places a later chunk's categories, and is not stored.
    orders: dict[Any, list[Any]] = field(default_factory=dict)

    @classmethod
    def learn(
        cls, table: Table, families: Any = None, for_mixture: bool = False, is_part: bool = False
    ) -> Schema:
        """See `choose_families` for the arguments."""
        if table.named and len(set(table.names)) < len(table.names):
            table.position(Counter(table.names).most_common(1)[0][0])
        chosen, multinomials, undecided = choose_families(table, families, for_mixture, is_part)
        categories, orders = [], {}
        if "categorical" in chosen:
            columns = [position for position, name in enumerate(chosen) if name == "categorical"]
            require_dense(table, "categorical")
            matrix = table.matrix
            if matrix is not None and matrix.dtype.kind == "f" and type(table) is not MatrixTable:
                matrix = None  # Its columns of integers are to have integers as categories.
            cells = map(table.__getitem__, columns)
            categories = find_categories(cells, _native_numbers(table, columns, matrix))
            if table.matrix is None:
                orders = {table.names[j]: order for j in columns if (order := table[j].order)}
        names = list(table.names)
        return cls(names, table.named, chosen, categories, multinomials, undecided, orders)

    def __add__(self, other: Schema) -> Schema:
        """The schema of both chunks together, in this one's order of columns."""
        theirs = self.positions_in(other)
        our_labels, their_labels = self._categories_by_column(), other._categories_by_column()
        families, categories, undecided = [], [], []
        orders = other.orders | self.orders
        our_blanks, their_blanks = set(self.undecided), set(other.undecided)
        for here, there in enumerate(theirs):
            sides = [(self, here, our_blanks), (other, there, their_blanks)]
            votes = {side.families[at] for side, at, blanks in sides if at not in blanks}
            if not votes:
                undecided.append(here)
            if len(votes) > 1 and votes != {"gaussian", "bernoulli"}:
                raise ValueError(
                    f"column {self.names[here]!r} looks {' in one chunk and '.join(sorted(votes))} "
                    "in another; give it one type, or name its family in `families`"
                )
            families.append(max(votes, default=self.families[here]))
            if families[-1] == "categorical":
                parts = our_labels.get(here, np.empty(0)), their_labels.get(there, np.empty(0))
                name = self.names[here]
                categories.append(unite_categories(name, *parts, orders.get(name, ())))
        return replace(
            self, families=families, categories=categories, undecided=undecided, orders=orders
        )

    def grown(self, table: Table, owner: str) -> Schema:
        """With a later batch's new categories, and the families of columns that were all gaps."""
        names = [table.names[position] for position in self.positions_in(table, owner)]
        families: dict[Any, str] = {
            tuple(names[column] for column in group): "multinomial" for group in self.multinomials
        }
        undecided = set(self.undecided)
        for column, family in enumerate(self.families):
            if family != "multinomial" and column not in undecided:
                families[names[column]] = family
        return self + Schema.learn(table, families)

    def state(self) -> dict[str, Any]:
        return {
            item.name: getattr(self, item.name) for item in fields(self) if item.name != "orders"
        }

    @cached_property
    def groups(self) -> list[Group]:
        """One for each multinomial and each other family in use, in the order of `FAMILIES`."""
        groups = [Group("multinomial", columns) for columns in self.multinomials]
        used = [family for family in FAMILIES[1:] if family in self._families_used]
        return groups + [Group(family, self.columns_of(family)) for family in used]

    @cached_property
    def _families_used(self) -> set[str]:
        return set(self.families)

    def columns_of(self, family: str) -> list[int]:
        if family not in self._families_used:
            return []
        if len(self._families_used) == 1:
            return list(range(len(self.families)))
        return [position for position, name in enumerate(self.families) if name == family]

    @cached_property
    def levels(self) -> Levels:
        return Levels(self.n_levels)

    @cached_property
    def n_levels(self) -> np.ndarray:
        return np.array([len(labels) for labels in self.categories], np.intp)

    @cached_property
    def group_names(self) -> tuple[list[Any], ...]:
        if len(self.groups) == 1 and not self.multinomials:
            return (self.names,)
        return tuple(list(map(self.names.__getitem__, group.columns)) for group in self.groups)

    def positions_in(self, table: Table | Schema, owner: str = "the model") -> Sequence[int]:
        """Where each of these columns is in `table`: by name, if both sides have names."""
        return self._match(table.names, table.named, owner) or range(len(self.names))

    def rows(
        self, table: Table, unknown: str = "error", owner: str = "the model", first_row: int = 0
    ) -> Rows:
        """A block for each group. Categories become codes, with -1 for a gap.

        A category never met raises `UnseenCategoryError`, or is a gap if `unknown` is "ignore".
        Messages call the estimator `owner`, and count rows from `first_row`.
        """
        check_choice("unknown", unknown, ("error", "ignore"))
        order = self._match(table.names, table.named, owner)
        blocks = []
        for family, columns in self.groups:
            positions = columns if order is None else [order[column] for column in columns]
            require_dense(table, family)
            is_whole = order is None and len(self.groups) == 1 and family != "multinomial"
            block = table.matrix
            if block is None or not is_whole:
                block = _native_numbers(table, positions, block)
            if family == "categorical":
                block = None if block is None else self._encoder.encode_numbers(block)
                if block is None:
                    cells = [table[position] for position in positions]
                    block = self._encoder.encode(cells, unknown == "ignore", first_row)
            elif block is None:
                block = [_as_numbers(table[position], family) for position in positions]
            blocks.append(block)
        return Rows(tuple(blocks), column_names=self.group_names, places=first_row)

    @cached_property
    def _encoder(self) -> Encoder:
        return Encoder(self.categories)

    def _categories_by_column(self) -> dict[int, np.ndarray]:
        return dict(zip(self.columns_of("categorical"), self.categories, strict=True))

    def _match(self, names: Sequence[Any], named: bool, owner: str) -> list[int] | None:
        """The place of each of our columns among `names`, or None if they are in order."""
        if names == self.names if named else len(names) == len(self.names):
            return None
        places = {name: place for place, name in enumerate(names)}
        if named and len(names) == len(self.names) and places.keys() == set(self.names):
            return [places[name] for name in self.names]
        if named and self.named:
            ours = set(self.names)
            faults = {
                "missing": [name for name in self.names if name not in places],
                "unseen at fit time": [name for name in names if name not in ours],
                "repeated": [name for place, name in enumerate(names) if places[name] != place],
            }
            raise ValueError(
                "The feature names should match those that were passed during fit. Columns "
                + "; ".join(
                    f"{fault}: {listing(which)}" for fault, which in faults.items() if which
                )
            )
        if len(names) != len(self.names):
            raise ValueError(
                f"X has {len(names)} features, but {owner} is expecting {len(self.names)} features "
                "as input."
            )
        return None


class KeepsSchema:
    """An estimator whose columns have families. It stores their schema as plain data."""

    _caches: ClassVar[tuple[str, ...]] = ("_last_schema",)
    _last_schema: Schema | None = None

    def _adopt(self, schema: Schema) -> None:
        self._columns, self._last_schema = schema.state(), schema
        record_columns(self, schema.names if schema.named else None, len(schema.names))

    def _schema(self) -> Schema:
        """With `categories_` as they now stand. It is kept for its look-up tables."""
        categories, last = self._listed_categories(), self._last_schema
        if last is None or any(map(operator.is_not, categories, last.categories)):
            if any(np.ndim(labels) != 1 for labels in categories):
                raise ValueError("categories_ must hold a 1-D array for each categorical column")
            last = self._last_schema = Schema(**{**self._columns, "categories": categories})
        return last

    def _listed_categories(self) -> list[np.ndarray]:
        """`categories_`, checked to have an entry for each categorical column."""
        categories, wanted = list(vars(self).get("categories_", ())), self._columns["categories"]
        if len(categories) != len(wanted):
            raise ValueError(f"categories_ must have {len(wanted)} entries, one a column")
        return categories


def record_columns(estimator: Any, names: list[Any] | None, width: int) -> None:
    """Set scikit-learn's record of the columns."""
    estimator.n_features_in_ = width
    vars(estimator).pop("feature_names_in_", None)
    if names is not None and all(isinstance(name, str) for name in names):
        estimator.feature_names_in_ = np.array(names, dtype=object)


def tag_families(tags: Any, families: Any) -> Any:
    """scikit-learn's tags, with the input that these `families` take."""
    only, inputs = families if isinstance(families, str) else None, tags.input_tags
    inputs.string = only in (None, "categorical")
    inputs.allow_nan = only != "multinomial"
    inputs.categorical = only == "categorical"
    inputs.sparse = inputs.positive_only = only in ("poisson", "bernoulli", "multinomial")
    return tags


def _native_numbers(table: Table, positions: list[int], matrix: Any) -> Block | None:
    """These columns of the table's `matrix`, or else where they lie, if kernels read them there."""
    if matrix is None:
        columns = [table[position].in_place for position in positions]
        return None if any(cells is None for cells in columns) else columns
    first, count = positions[0], len(positions)
    if positions == list(range(first, first + count)):
        return matrix if count == matrix.shape[1] else matrix[:, first : first + count]
    return matrix[:, positions] if issparse(matrix) else [matrix[:, j] for j in positions]


def _as_numbers(column: Column, family: str) -> np.ndarray:
    try:
        return column.readable()
    except ValueError as error:
        raise ValueError(
            f"{error}. Its family is {family!r}; labels need 'categorical' or CategoricalMixture"
        ) from None
