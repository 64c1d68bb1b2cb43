"""Tables as aligned text, a line for each joint state."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from math import prod
from typing import Any

import numpy as np

from .._text import printable

_MOST_LINES = 40


def probability_title(targets: Sequence[Any], given: Sequence[Any] = ()) -> str:
    condition = f" | {', '.join(map(printable, given))}" if given else ""
    return f"P({', '.join(map(printable, targets))}{condition})"


def format_table(
    states: Mapping[Any, Sequence[Any]], title: str, cell: Callable[[int], str]
) -> str:
    """`cell` gives the text of the entry at a flat index. A long table shows only its ends."""
    shape = [len(names) for names in states.values()]
    size, half = prod(shape), _MOST_LINES // 2
    shown = range(size) if size <= _MOST_LINES else [*range(half), *range(size - half, size)]
    lines = [[*map(printable, states), title]]
    for entry in shown:
        codes = zip(states.values(), np.unravel_index(entry, shape), strict=True)
        lines.append([*(printable(names[code]) for names, code in codes), cell(entry)])
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    text = ["  ".join(map(str.ljust, line, widths)).rstrip() for line in lines]
    if size > _MOST_LINES:
        text.insert(half + 1, f"... {size - _MOST_LINES:,} more")
    return "\n".join(text)
