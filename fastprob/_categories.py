"""Categorical columns as small codes: finding their categories, and encoding their cells.

Small whole numbers, the usual coding of answers, go through a kernel in one pass over the table.
Anything else goes column by column through `Column`.
"""

from __future__ import annotations

import re
import unicodedata
import warnings
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from . import _kernels
from ._engine.rows import Block
from ._frames import MISSING, UNSEEN, Column, is_missing, label_codes, listing, plain_values
from ._threads import map_blocks, split_range

Result = TypeVar("Result")

LARGEST_TABULATED = 1000  # of the whole numbers that index a table directly
CELLS_PER_CALL = 500_000
FEWEST_MEASUREMENTS = 12  # Fewer distinct numbers may well be codes.
NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,\s]*([eE][-+]?\d+)?")


class UnseenCategoryError(ValueError, IndexError):
    """A cell holds a category that the fit never met. scikit-learn raises `IndexError` for it."""


def find_categories(columns: Sequence[Column], numbers: Block | None) -> list[np.ndarray]:
    """Each column's sorted distinct values. `numbers` has the same cells, if they are numeric."""
    if numbers is not None:
        source, lookup = _kernels.sweep.Dense(numbers), _kernels.lookup
        surveys = _over_rows(lookup.count_levels, source)
        n_levels = np.max([sizes for sizes, _ in surveys], axis=0)
        if not any(found for _, found in surveys) and n_levels.max() <= LARGEST_TABULATED:
            met = np.any(_over_rows(lookup.mark_levels, source, n_levels), axis=0)
            return [
                np.flatnonzero(met[end - size - 1 : end - 1]).astype(cells.dtype)
                for end, size, cells in zip(
                    np.cumsum(n_levels + 1),
                    n_levels,
                    numbers if isinstance(numbers, list) else numbers.T,
                    strict=True,
                )
            ]
    return [_labels(column) for column in columns]


def _labels(column: Column) -> np.ndarray:
    labels = column.labels()
    if labels.dtype.kind == "f" and np.isinf(labels).any():
        raise ValueError(f"Input contains infinity, in column {column.name!r}")
    if labels.dtype.kind not in "OU":
        return labels
    given = labels.tolist()
    if (tidied := [_tidy(label) for label in given]) != given:
        labels = Column(column.name, np.fromiter(tidied, object, len(tidied))).labels()
    _warn_of_look_alikes(column.name, labels.tolist())
    return labels


def _tidy(label: Any) -> Any:
    """Text without outer spaces, and with its accents composed. Blank text is a gap."""
    return unicodedata.normalize("NFC", label.strip()) or None if isinstance(label, str) else label


def _warn_of_look_alikes(name: Any, labels: list[Any]) -> None:
    by_gist: dict[str, Any] = {}
    for label in labels:
        gist = unicodedata.normalize("NFKC", str(label)).rstrip(".")
        # In short codes, such as genotypes, case has a meaning.
        other = by_gist.setdefault(gist.casefold() if len(gist) > 2 else gist, label)
        if other is not label:
            warnings.warn(
                f"column {name!r} has both {other!r} and {label!r}, which count as two categories",
                stacklevel=2,
            )
            return


def refuse_numbers_as_text(column: Column) -> None:
    """One stray word makes a reader take a whole column of measurements for text."""
    codes, values = column.factors
    if len(values) < FEWEST_MEASUREMENTS or column.categories:
        return
    texts = {code: str(v).strip() for code, v in enumerate(values.tolist()) if not is_missing(v)}
    numbers = sum(bool(NUMBER.fullmatch(text)) for text in texts.values())
    strays = [code for code, text in texts.items() if not text.isdecimal()]
    if strays and numbers >= max(FEWEST_MEASUREMENTS, 0.8 * len(texts)):
        code = min(strays, key=lambda code: bool(NUMBER.fullmatch(texts[code])))
        raise ValueError(
            f"column {column.name!r} is mostly numbers, but holds text, such as {texts[code]!r} in "
            f"row {np.argmax(codes == code)}. Convert it to numbers, or name its family in "
            "`families`"
        )


def unite(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """The categories of two parts of one column."""
    if not (len(ours) and len(theirs)):
        return ours if len(ours) else theirs
    values = [*plain_values(ours), *plain_values(theirs)]
    if ours.dtype == theirs.dtype:
        return Column(None, np.concatenate([ours, theirs])).labels()
    return Column(None, np.fromiter(values, object, len(values))).labels()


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
                tidied = {value: _tidy(value) for value in plain_values(column.factors[1])}
                others = {
                    value: MISSING if tidy is None else known.get(tidy, UNSEEN)
                    for value, tidy in tidied.items()
                    if isinstance(value, str) and value not in known
                }
                codes = column.encode(known | others, self.dtype)
                if not ignore_unseen and (unseen := column.first_unseen(codes)):
                    raise UnseenCategoryError(
                        f"column {column.name!r} has {unseen[1]!r} in row {first_row + unseen[0]}, "
                        f"a category that the fit never met; it knows {listing(known) or 'none'}. "
                        "With unknown='ignore', such a cell counts as missing"
                    )
                codes = np.maximum(codes, MISSING)
            result[:, index] = codes
        return result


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
