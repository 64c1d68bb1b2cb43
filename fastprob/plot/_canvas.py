"""What every picture shares: axes, colours, and text that is shown as it was typed."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes

from .._text import printable

LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
GREY = "0.8"
SIZE = (6.4, 4.0)
MOST_IN_LEGEND = 21


def get_axes(ax: Axes | None, size: tuple[float, float] = SIZE) -> Axes:
    """The caller's axes, or those of a new figure."""
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.subplots(figsize=size, layout="constrained")[1]
        ax.spines[["top", "right"]].set_visible(False)
    if not isinstance(ax, Axes):
        raise TypeError(f"ax must be one matplotlib Axes, not a {type(ax).__name__}")
    return ax


def size_for_rows(n_rows: int, inches_each: float = 0.2) -> tuple[float, float]:
    return 7.0, max(2.4, 1.0 + inches_each * n_rows)


def shorten(name: Any, most: int = 32) -> str:
    """A long name loses its middle, since names often differ only at their ends."""
    # A gap turns a column of integers to floats.
    text = printable(name).removesuffix(".0" if isinstance(name, float) else "")
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - (most + 1) // 2 :]}"


def ink() -> Any:
    """The style's foreground colour."""
    return mpl.rcParams["text.color"]


def colours(n: int) -> list[Any]:
    """Distinct colours: the style's own, if it has enough."""
    cycle = mpl.rcParams["axes.prop_cycle"].by_key().get("color", [])
    return cycle[:n] if n <= len(cycle) else list(mpl.colormaps["turbo"](np.linspace(0, 1, n)))


def label_axes(ax: Axes, x: Any, y: Any = "") -> None:
    ax.set_xlabel(shorten(x, 60), **LITERAL)
    ax.set_ylabel(shorten(y, 40), **LITERAL)


def label_rows(ax: Axes, labels: Sequence[str]) -> None:
    """Name the rows 0, 1, ... from the top, in type small enough that they do not collide."""
    room = ax.bbox.height / ax.figure.dpi * 72 / len(labels)
    size = min(mpl.rcParams["font.size"], 0.9 * room)
    ax.set_yticks(range(len(labels)), labels, fontsize=size, **LITERAL)
    ax.set_ylim(len(labels) - 0.4, -0.6)


def add_note(ax: Axes, note: str) -> None:
    ax.set_title(note, loc="right", fontsize="small", **LITERAL)


def add_legend(ax: Axes, entries: Iterable[tuple[Any, str]]) -> None:
    """A legend beside the axes, of (handle, text) pairs, unless it would be too long to read."""
    handles, texts = zip(*entries, strict=True)
    if len(handles) > MOST_IN_LEGEND:
        return
    # The texts go in afterwards, since matplotlib may drop one that starts with an underscore.
    legend = ax.legend(
        handles,
        ["text"] * len(handles),
        loc="upper left",
        bbox_to_anchor=(1, 1),
        frameon=False,
        fontsize="small",
        labelspacing=0.5 if len(handles) < 12 else 0.2,
    )
    for label, text in zip(legend.get_texts(), texts, strict=True):
        label.set(text=text, **LITERAL)


def percent(probability: float) -> str:
    """Only certainty is shown as 0% or 100%."""
    if probability in (0, 1):
        return f"{probability:.0%}"
    if not 0.001 <= probability <= 0.999:
        return "<0.1%" if probability < 0.5 else ">99.9%"
    return f"{probability:.1%}"


def as_names(names: Iterable[Any] | None, count: int, what: str) -> list[Any]:
    """The caller's names for `count` things, or else their positions."""
    listed = list(range(count) if names is None else [names] if isinstance(names, str) else names)
    if len(listed) != count:
        raise ValueError(f"names has {len(listed)} entries for {count} {what}")
    return listed
