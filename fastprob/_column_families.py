"""Which family each column of a table has: as `families` declares, or else by its cells."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse

from ._checks import InvalidParameterError, check_choice
from ._frames import Column, Table, is_missing, listing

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
# What pandas, Polars and Arrow call the row index that pandas saved in a CSV or Parquet file.
SAVED_INDEX = ("Unnamed: 0", "", "__index_level_0__")
FEWEST_MEASUREMENTS = 12  # Fewer distinct numbers may well be codes.
# As reports write them: a sign or an accountant's bracket, a currency, separators, and a unit.
NUMBER = re.compile(r"[-+(\u2212]?[$€£¥]?[.,]?\d[\d.,\s]*(?:[eE][-+]?\d+)?\)?(?P<unit>\D{0,6})")
FEWEST_IDENTIFIERS = 50


class Choice(NamedTuple):
    families: list[str]  # of each column
    multinomials: list[list[int]]  # the columns of each
    undecided: list[int]  # inferred from nothing but gaps


def choose_families(table: Table, families: Any, for_mixture: bool, is_part: bool) -> Choice:
    """`families` is a name, one for each column, or a mapping. The rest go by their type.

    In a mixture, a named column of 0s and 1s counts as boolean, and identifiers are refused,
    unless the table `is_part` of the data, and may be too short to show repeats.
    """
    chosen, multinomials = _declared(table, families)
    names, undecided = ["gaussian"] * len(table.names), []
    if len(chosen) < len(names):
        require_dense(table, "gaussian")
        for name in SAVED_INDEX if table.named else ():
            if name in table.names and table.names.index(name) not in chosen:
                raise ValueError(
                    f"column {name!r} has no name, and looks like a row index that was saved with "
                    "the table: drop it, or name its family in `families`"
                )
        indicators = for_mixture and table.named
        for position in _in_doubt(table, indicators):
            if position in chosen:
                continue
            names[position] = _infer(table[position], for_mixture and not is_part)
            if names[position] != "categorical":
                cells = table[position].readable()
                if np.isnan(cells[0]) and np.isnan(cells).all():
                    undecided.append(position)
                elif indicators and _is_binary(cells[:32]).all() and _is_binary(cells).all():
                    names[position] = "bernoulli"
    for position, family in chosen.items():
        names[position] = family
    return Choice(names, multinomials, undecided)


def _in_doubt(table: Table, indicators: bool) -> Iterable[int]:
    """All columns but those that the first rows of a matrix show to be Gaussian."""
    if table.matrix is None or table.matrix.dtype == bool:
        return range(len(table.names))
    head = table.matrix[:8]
    return np.flatnonzero((_is_binary(head) if indicators else head != head).all(axis=0)).tolist()


def _is_binary(cells: np.ndarray) -> np.ndarray:
    return (cells == 0) | (cells == 1) | (cells != cells)


def _infer(column: Column, refuse_identifiers: bool) -> str:
    if column.kind not in INFERRED:
        raise ValueError(
            f"column {column.name!r} holds dates or durations: convert it to numbers, or name it "
            "'categorical' in `families`"
        )
    if column.kind == "label":
        _refuse_numbers_as_text(column)
        if refuse_identifiers and are_identifiers(len(column.factors[1]), len(column)):
            raise ValueError(
                f"column {column.name!r} has another value in nearly every row, so a mixture "
                "would learn the rows by heart: drop it, or name it 'categorical' in `families`"
            )
    return INFERRED[column.kind]


def are_identifiers(n_categories: int, n_rows: float) -> bool:
    return n_categories >= max(FEWEST_IDENTIFIERS, 0.9 * n_rows)


def _refuse_numbers_as_text(column: Column) -> None:
    """One stray word, or a unit, makes a reader take a whole column of measurements for text."""
    codes, values = column.factors
    if column.categories:
        return
    cells = {code: value for code, value in enumerate(values.tolist()) if not is_missing(value)}
    texts = {code: value.strip() for code, value in cells.items() if isinstance(value, str)}
    units = Counter(found["unit"] for found in map(NUMBER.fullmatch, texts.values()) if found)
    n_typed = sum(isinstance(value, Real) for value in cells.values())
    numbers = n_typed + units.pop("", 0) + max(units.values(), default=0)
    # Digits alone may be codes, such as postal ones, unless true numbers stand among them.
    strays = [code for code, text in texts.items() if n_typed or not text.isdecimal()]
    is_mostly = numbers >= max(FEWEST_MEASUREMENTS, 0.8 * len(cells))
    if strays and (is_mostly or (n_typed and numbers == len(cells))):
        code = min(strays, key=lambda code: bool(NUMBER.fullmatch(texts[code])))
        raise ValueError(
            f"column {column.name!r} is mostly numbers, but holds text, such as {texts[code]!r} in "
            f"row {np.argmax(codes == code)}. Convert it to numbers, or name its family in "
            "`families`"
        )


def require_dense(table: Table, family: str) -> None:
    if family in ("gaussian", "categorical") and issparse(table.matrix):
        raise TypeError(
            "X is sparse, which suits only the 'bernoulli', 'poisson' and 'multinomial' families: "
            "name one of them, or use .toarray() for dense data"
        )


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
