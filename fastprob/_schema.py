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

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse

from ._categories import Encoder, find_categories, refuse_numbers_as_text, unite
from ._checks import InvalidParameterError, check_choice, is_readable, readable_csr
from ._engine.rows import Block, Rows
from ._frames import Column, Table, listing, read_table

# Gaussians come last: their term rescores a far row about the component that leads by then.
FAMILIES = ("multinomial", "poisson", "bernoulli", "categorical", "gaussian")
# Whole numbers may be codes, counts or measurements. A Gaussian alone does not depend on their
# units, and takes any new value. It also leaves the answer the same when a gap makes them floats.
INFERRED = {
    "float": "gaussian",
    "integer": "gaussian",
    "boolean": "bernoulli",
    "label": "categorical",
}


class Group(NamedTuple):
    """Columns, by position, that are read as one block."""

    family: str
    columns: list[int]


class MatrixTable(Table):
    """A numeric array or CSR matrix, which kernels read whole."""

    def __init__(self, matrix: Any) -> None:
        n_rows, width = matrix.shape
        super().__init__(list(range(width)), n_rows, lambda j: matrix[:, j], named=False)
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

    @classmethod
    def learn(cls, table: Table, families: Any = None, indicators: bool = False) -> Schema:
        """`families` is a name, one for each column, or a mapping. The rest go by their type.

        With `indicators`, a named column of numbers that are all 0 or 1 counts as boolean.
        """
        if table.named and len(set(table.names)) < len(table.names):
            for name in table.names:
                table.position(name)
        chosen, multinomials = _declared(table, families)
        undecided = []
        for position in range(len(table.names)):
            if position not in chosen:
                chosen[position] = _infer(table, position)
                if chosen[position] != "categorical" and _is_all_gaps(table[position]):
                    undecided.append(position)
                elif indicators and table.named and chosen[position] == "gaussian":
                    chosen[position] = "bernoulli" if _is_binary(table[position]) else "gaussian"
        names = [chosen[position] for position in range(len(table.names))]
        columns = [position for position, name in enumerate(names) if name == "categorical"]
        categories = []
        if columns:
            _require_dense(table, "categorical")
            cells = [table[position] for position in columns]
            categories = find_categories(cells, _native_numbers(table, columns))
        return cls(list(table.names), table.named, names, categories, multinomials, undecided)

    def __add__(self, other: Schema) -> Schema:
        """The schema of both chunks together, in this one's order of columns."""
        theirs = self.positions_in(other)
        our_labels, their_labels = self._categories_by_column(), other._categories_by_column()
        families, categories, undecided = [], [], []
        for here, there in enumerate(theirs):
            sides = [(self, here), (other, there)]
            votes = {side.families[at] for side, at in sides if at not in side.undecided}
            if not votes:
                undecided.append(here)
            if len(votes) > 1 and votes != {"gaussian", "bernoulli"}:
                raise ValueError(
                    f"column {self.names[here]!r} looks {' in one chunk and '.join(sorted(votes))} "
                    "in another; give it one type, or name its family in `families`"
                )
            families.append(max(votes, default=self.families[here]))
            if families[-1] == "categorical":
                none = np.empty(0)
                categories.append(unite(our_labels.get(here, none), their_labels.get(there, none)))
        return replace(self, families=families, categories=categories, undecided=undecided)

    def grown(self, table: Table, owner: str) -> Schema:
        """With a later batch's new categories, and the families of columns that were all gaps."""
        names = [table.names[position] for position in self.positions_in(table, owner)]
        families: dict[Any, str] = {
            tuple(names[column] for column in group): "multinomial" for group in self.multinomials
        }
        for column, family in enumerate(self.families):
            if family != "multinomial" and column not in self.undecided:
                families[names[column]] = family
        return self + Schema.learn(table, families)

    def state(self) -> dict[str, Any]:
        return {item.name: getattr(self, item.name) for item in fields(self)}

    @cached_property
    def groups(self) -> list[Group]:
        """One for each multinomial and each other family in use, in the order of `FAMILIES`."""
        groups = [Group("multinomial", columns) for columns in self.multinomials]
        groups += [Group(family, self.columns_of(family)) for family in FAMILIES[1:]]
        return [group for group in groups if group.columns]

    def columns_of(self, family: str) -> list[int]:
        return [position for position, name in enumerate(self.families) if name == family]

    @cached_property
    def n_levels(self) -> np.ndarray:
        return np.array([len(labels) for labels in self.categories], np.intp)

    @cached_property
    def group_names(self) -> tuple[list[Any], ...]:
        return tuple([self.names[position] for position in group.columns] for group in self.groups)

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
            _require_dense(table, family)
            block = _native_numbers(table, positions)
            if family == "categorical":
                block = None if block is None else self._encoder.encode_numbers(block)
                if block is None:
                    cells = [table[position] for position in positions]
                    block = self._encoder.encode(cells, unknown == "ignore", first_row)
            elif block is None:
                block = [_as_numbers(table[position], family) for position in positions]
            blocks.append(block)
        return Rows(tuple(blocks), column_names=self.group_names, places=first_row)

    def describe_to(self, estimator: Any) -> None:
        """Set scikit-learn's record of the columns."""
        estimator.n_features_in_ = len(self.names)
        vars(estimator).pop("feature_names_in_", None)
        if self.named and all(isinstance(name, str) for name in self.names):
            estimator.feature_names_in_ = np.array(self.names, dtype=object)

    @cached_property
    def _encoder(self) -> Encoder:
        return Encoder(self.categories)

    def _categories_by_column(self) -> dict[int, np.ndarray]:
        return dict(zip(self.columns_of("categorical"), self.categories, strict=True))

    def _match(self, names: list[Any], named: bool, owner: str) -> list[int] | None:
        """The place of each of our columns among `names`, or None if they are in order."""
        if names == self.names:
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


def _declared(table: Table, families: Any) -> tuple[dict[int, str], list[list[int]]]:
    """The family of each column that `families` speaks of, and the multinomials' columns."""
    width = len(table.names)
    entries: list[tuple[list[int], Any]]
    if families is None:
        entries = []
    elif isinstance(families, str):
        entries = [(list(range(width)), families)]
    elif isinstance(families, Mapping):
        places = {name: place for place, name in enumerate(table.names)}
        entries = [(_positions(places, key), family) for key, family in families.items()]
    elif isinstance(families, list | tuple | np.ndarray) and len(families) == width:
        entries = [([position], family) for position, family in enumerate(families)]
    else:
        raise InvalidParameterError(
            f"families must be a name, a mapping from columns to names, or a name for each of the "
            f"{width} columns, not {families!r}"
        )
    chosen: dict[int, str] = {}
    for positions, family in entries:
        check_choice("each family in families", family, FAMILIES)
        for position in positions:
            if position in chosen:
                raise InvalidParameterError(
                    f"families names column {table.names[position]!r} twice"
                )
            chosen[position] = str(family)

    # A tuple of columns is a multinomial of its own. Columns named singly form one more.
    counted = [positions for positions, family in entries if family == "multinomial"]
    singles = sorted(positions[0] for positions in counted if len(positions) == 1)
    if len(singles) == 1:
        raise ValueError(
            f"column {table.names[singles[0]]!r} makes a multinomial of 1 feature(s), but one "
            "needs a column for each outcome; a single count is 'poisson'"
        )
    return chosen, [positions for positions in [*counted, singles] if len(positions) > 1]


def _positions(places: dict[Any, int], key: Any) -> list[int]:
    """The columns that a key of `families` stands for: by name, or failing that by position."""
    if key in places:
        return [places[key]]
    if isinstance(key, tuple | range):
        return [position for item in key for position in _positions(places, item)]
    if isinstance(key, int | np.integer) and 0 <= key < len(places):
        return [int(key)]
    raise InvalidParameterError(
        f"families names column {key!r}, but the columns of X are {listing(places)}"
    )


def _infer(table: Table, position: int) -> str:
    _require_dense(table, "gaussian")
    column = table[position]
    if column.kind not in INFERRED:
        raise ValueError(
            f"column {column.name!r} holds dates or durations: convert it to numbers, or name it "
            "'categorical' in `families`"
        )
    if column.kind == "label":
        refuse_numbers_as_text(column)
    return INFERRED[column.kind]


def _is_all_gaps(column: Column) -> bool:
    cells = _as_numbers(column, "gaussian")
    return bool(np.isnan(cells[0]) and np.isnan(cells).all())


def _is_binary(column: Column) -> bool:
    cells = _as_numbers(column, "gaussian")
    # The first few cells settle it for nearly every measurement.
    return all(((c == 0) | (c == 1) | (c != c)).all() for c in (cells[:32], cells))


def _require_dense(table: Table, family: str) -> None:
    is_sparse = isinstance(table, MatrixTable) and issparse(table.matrix)
    if is_sparse and family in ("gaussian", "categorical"):
        raise TypeError(
            "X is sparse, which suits only the 'bernoulli', 'poisson' and 'multinomial' families: "
            "name one of them, or use .toarray() for dense data"
        )


def _native_numbers(table: Table, positions: list[int]) -> Block | None:
    """These columns where they lie, if all are numbers of a type that the kernels read."""
    if not isinstance(table, MatrixTable):
        columns = [_in_place(table[position]) for position in positions]
        return None if any(cells is None for cells in columns) else columns
    matrix, first, count = table.matrix, positions[0], len(positions)
    if positions == list(range(first, first + count)):
        return matrix if count == matrix.shape[1] else matrix[:, first : first + count]
    return matrix[:, positions] if issparse(matrix) else [matrix[:, j] for j in positions]


def _in_place(column: Column) -> np.ndarray | None:
    cells = column.array
    return cells if cells is not None and is_readable(cells) else None


def _as_numbers(column: Column, family: str) -> np.ndarray:
    if (cells := _in_place(column)) is not None:
        return cells
    try:
        return np.require(column.numbers(), requirements="A")
    except ValueError as error:
        raise ValueError(
            f"{error}. Its family is {family!r}; labels need 'categorical' or CategoricalMixture"
        ) from None
