"""Small tables of text, for a terminal or a notebook."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from html import escape
from typing import Any, NamedTuple

from ..._text import printable

MOST_LINES = 200
MOST_LETTERS = 40


class Grid(NamedTuple):
    """The first `n_labels` columns name a line, and the rest are numbers."""

    title: str
    header: Sequence[str]
    lines: Sequence[Sequence[str]]
    n_labels: int = 1


def label(value: Any) -> str:
    """A user's name or category on one line, with control characters spelled out."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        value = int(value)
    text = "" if value is None else str(value)
    text = printable(text) if text == text.strip() else repr(text)
    return text if len(text) <= MOST_LETTERS else f"{text[:22]}...{text[-15:]}"


def as_text(grids: Iterable[Grid], notes: Iterable[str]) -> str:
    paragraphs = []
    for title, header, lines, n_labels in grids:
        rows = [header, *lines] if header else lines
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        padded = [
            "  ".join(
                cell.ljust(width) if place < n_labels else cell.rjust(width)
                for place, (cell, width) in enumerate(zip(row, widths, strict=True))
            ).rstrip()
            for row in rows
        ]
        paragraphs.append("\n".join([title, *padded]))
    return "\n\n".join(filter(None, [*paragraphs, "\n".join(notes)]))


def as_html(grids: Iterable[Grid], notes: Iterable[str]) -> str:
    parts = []
    for title, header, lines, n_labels in grids:
        head = f"<thead>{_html_row('th', header, n_labels)}</thead>" if header else ""
        body = "".join(_html_row("td", line, n_labels) for line in lines)
        parts.append(
            f"<table><caption>{escape(title)}</caption>{head}<tbody>{body}</tbody></table>"
        )
    parts += [f"<p>{escape(note)}</p>" for note in notes]
    # The classes keep MathJax from reading two dollar signs in users' text as a formula.
    return '<div class="tex2jax_ignore mathjax_ignore">' + "\n".join(parts) + "</div>"


def _html_row(tag: str, cells: Sequence[str], n_labels: int) -> str:
    sides = ["left" if place < n_labels else "right" for place in range(len(cells))]
    tagged = (
        f'<{tag} style="text-align: {side}">{escape(cell)}</{tag}>'
        for side, cell in zip(sides, cells, strict=True)
    )
    return f"<tr>{''.join(tagged)}</tr>"
