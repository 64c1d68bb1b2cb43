"""Categorical columns as small codes: finding their categories, and encoding their cells.

Small whole numbers, the usual coding of answers, go through a kernel in one pass over the table.
Anything else goes column by column through `Column`.
"""

from __future__ import annotations

import unicodedata
import warnings
from collections.abc import Callable, Iterable, Sequence
from itertools import compress, cycle, pairwise
from typing import Any, TypeVar

import numpy as np

from . import _kernels
from ._engine.rows import Block
from ._frames import (
    MISSING,
    UNSEEN,
    Column,
    is_missing,
    label_codes,
    listing,
    object_array,
    plain_values,
)
from ._threads import map_blocks, split_range

Result = TypeVar("Result")

LARGEST_TABULATED = 1000  # of the whole numbers that index a table directly
CELLS_PER_CALL = 500_000


class UnseenCategoryError(ValueError, IndexError):
    """A cell holds a category that the fit never met. scikit-learn raises `IndexError` for it."""


def find_categories(columns: Iterable[Column], numbers: Block | None) -> list[np.ndarray]:
    """Each column's distinct values, in its own order or else sorted.

    `numbers` has the same cells, if they are numeric.
    """
    if numbers is not None:
        source, lookup = _kernels.sweep.Dense(numbers), _kernels.lookup
        surveys = _over_rows(lookup.count_levels, source)
        n_levels = np.max([sizes for sizes, _ in surveys], axis=0)
        if not any(found for _, found in surveys) and n_levels.max() <= LARGEST_TABULATED:
            met = np.any(_over_rows(lookup.mark_levels, source, n_levels), axis=0)
            is_met = met.tolist()
            starts = pairwise([0, *np.cumsum(n_levels + 1).tolist()])
            types = [c.dtype for c in numbers] if isinstance(numbers, list) else [numbers.dtype]
            return [
                np.array([*compress(range(end - start - 1), is_met[start:end])], dtype)
                for (start, end), dtype in zip(starts, cycle(types))
            ]
    return [_in_order(_labels(column), column.order) for column in columns]


def _in_order(labels: np.ndarray, order: Sequence[Any]) -> np.ndarray:
    """Labels that `order` lacks come last, as they stand."""
    if not order:
        return labels
    ranks = label_codes(_spelling(_tidy(label)) for label in order)
    places = [ranks.get(_spelling(label), len(order)) for label in plain_values(labels)]
    return labels[np.argsort(places, kind="stable")]


def _labels(column: Column) -> np.ndarray:
    labels = column.labels()
    if labels.dtype.kind == "f" and np.isinf(labels).any():
        raise ValueError(f"Input contains infinity, in column {column.name!r}")
    if labels.dtype.kind not in "OU":
        return labels
    given = labels.tolist()
    tidied = [_tidy(label) for label in given]
    numbers = {_spelling(label): label for label in given if not isinstance(label, str)}
    if numbers:
        tidied = [numbers.get(label, label) for label in tidied]
    if tidied != given:
        labels = Column(column.name, object_array(tidied)).labels()
    warn_of_look_alikes(column.name, labels.tolist())
    return labels


def _tidy(label: Any) -> Any:
    """Text without outer spaces, and with its accents composed. Blank text is a gap."""
    return unicodedata.normalize("NFC", label.strip()) or None if isinstance(label, str) else label


def _spelling(label: Any) -> str:
    """A label as a CSV file or a spreadsheet has it. A number and its text are one category."""
    return str(int(label) if isinstance(label, float) and label.is_integer() else label)


def warn_of_look_alikes(name: Any, labels: list[Any]) -> None:
    by_gist: dict[str, Any] = {}
    for label in labels:
        gist = unicodedata.normalize("NFKC", str(label)).strip().rstrip(".")
        # In short codes, such as genotypes, case has a meaning.
        other = by_gist.setdefault(gist.casefold() if len(gist) > 2 else gist, label)
        if other is not label:
            warnings.warn(
                f"column {name!r} has both {other!r} and {label!r}, which count as two categories",
                stacklevel=2,
            )
            return


def unite_categories(
    name: Any, ours: np.ndarray, theirs: np.ndarray, order: Sequence[Any]
) -> np.ndarray:
    """`unite`, with the checks and the `order` that the whole column would have had."""
    labels = unite(ours, theirs)
    if labels.dtype.kind in "OU" and len(labels) > max(len(ours), len(theirs)):
        by_spelling: dict[str, Any] = {}
        for label in labels.tolist():
            if (other := by_spelling.setdefault(_spelling(label), label)) is not label:
                raise ValueError(
                    f"column {name!r} has {other!r} in one chunk and {label!r} in another; give it "
                    "one type, as with read_csv(dtype=...)"
                )
        warn_of_look_alikes(name, labels.tolist())
    for part in (ours, theirs):
        if len(part) == len(labels):  # With nothing new, no code may change its meaning.
            codes = label_codes(labels)
            return labels[[codes[label] for label in plain_values(part)]]
    return _in_order(labels, order)


def unite(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """The categories of two parts of one column."""
    if not (len(ours) and len(theirs)):
        return ours if len(ours) else theirs
    values = [*plain_values(ours), *plain_values(theirs)]
    if ours.dtype == theirs.dtype:
        return Column(None, np.concatenate([ours, theirs])).labels()
    return Column(None, object_array(values)).labels()


class Encoder:
    """Turns cells into their places among each column's `categories`, with -1 for a gap."""

    def __init__(self, categories: Sequence[np.ndarray]) -> None:
        self.categories = categories
        self.codes = [label_codes(labels) for labels in categories]
        self.dtype = np.min_scalar_type(-max(map(len, categories)) - 2)
        self.table: np.ndarray | None = None
        if self.dtype == np.int8 and all(map(_can_index, self.codes)):
            # For each column, a code for every number up to its largest, and then for a gap.
            sizes = [int(max(codes, default=-1)) + 1 for codes in self.codes]
            entries: list[int] = []
            for codes, size in zip(self.codes, sizes, strict=True):
                entries += [*(codes.get(number, UNSEEN) for number in range(size)), MISSING]
            self.sizes, self.table = np.array(sizes, np.intp), np.array(entries, np.int8)
            self.has_holes = UNSEEN in entries

    def encode_numbers(self, numbers: Block) -> np.ndarray | None:
        """The codes of numeric cells, or None if they need `encode`."""
        if self.table is None:
            return None
        source = _kernels.sweep.Dense(numbers)
        codes = np.empty((source.n_rows, source.n_columns), np.int8)
        if not all(_over_rows(_kernels.lookup.recode, source, self.sizes, self.table, codes)):
            return None
        return None if self.has_holes and codes.min() == UNSEEN else codes

    def encode(self, columns: Sequence[Column], ignore_unseen: bool, first_row: int) -> np.ndarray:
        result = np.empty((len(columns[0]), len(columns)), self.dtype, order="F")
        for index, (column, known) in enumerate(zip(columns, self.codes, strict=True)):
            codes = column.encode(known, self.dtype)
            if codes.min() == UNSEEN:
                codes = column.encode(known | _respelled(column, known), self.dtype)
                if not ignore_unseen and (unseen := column.first_unseen(codes)):
                    raise UnseenCategoryError(
                        f"column {column.name!r} has {unseen[1]!r} in row {first_row + unseen[0]}, "
                        f"a category that the fit never met; it knows {listing(known) or 'none'}. "
                        "With unknown='ignore', such a cell counts as missing"
                    )
                codes = np.maximum(codes, MISSING)
            result[:, index] = codes
        return result


def _respelled(column: Column, known: dict[Any, int]) -> dict[Any, int]:
    """The codes of a column's values that are known categories, or gaps, written another way."""
    by_spelling = {_spelling(label): code for label, code in known.items()}
    return {
        value: MISSING
        if (tidy := _tidy(value)) is None
        else by_spelling.get(_spelling(tidy), UNSEEN)
        for value in plain_values(column.factors[1])
        if not is_missing(value) and value not in known
    }


def decode(codes: np.ndarray, categories: np.ndarray) -> np.ndarray:
    """The categories that a column's codes stand for, with NaN or None for -1."""
    if codes.min() >= 0:
        return categories[codes]
    if categories.dtype.kind in "fiu":
        return np.append(categories, np.nan)[codes]
    return np.append(categories.astype(object), [None])[codes]


def _can_index(codes: dict[Any, int]) -> bool:
    return all(
        isinstance(label, int | float) and 0 <= label < LARGEST_TABULATED and label % 1 == 0
        for label in codes
    )


def _over_rows(kernel: Callable[..., Result], source: Any, *arguments: Any) -> list[Result]:
    n_calls = 1 + source.n_rows * source.n_columns // CELLS_PER_CALL
    spans = split_range(source.n_rows, n_calls)
    return map_blocks(lambda span: kernel(source, *span, *arguments), spans)
