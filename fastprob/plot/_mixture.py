"""A fitted mixture over its data."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike
from scipy import sparse

from .._checks import readable_csr
from .._frames import UNSEEN, Column, read_column, read_table
from ..networks._evidence import read_weights
from ..networks._names import Names
from ._canvas import (
    add_legend,
    add_note,
    get_axes,
    ink,
    label_axes,
    label_rows,
    shorten,
    size_for_rows,
)
from ._components import Components, Group
from ._densities import draw_line, draw_plane

MOST_LEVELS = 30


def mixture(
    model: Any,
    X: Any,
    columns: Any = None,
    *,
    sample_weight: ArrayLike | None = None,
    min_weight: float | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a mixture's components over the data, with the other columns integrated out.

    One column gets a histogram, under the weighted components and their sum. Two Gaussian columns
    get ellipses that hold 50% and 95% of each component.

    Parameters
    ----------
    model : fitted mixture or naive Bayes classifier
    X : array, sparse matrix or table
        With the columns that the model was fitted to. Rows with a gap in a drawn one are left out.
    columns : one or two names or positions, optional
        By default, the first two Gaussian columns, or else the first column.
    sample_weight : array_like, optional
        How many times each row was seen.
    min_weight : float, optional
        Lighter components are not drawn, but count in the sum. By default it is 0, or up to 0.005
        for a variational model, which empties the components that it does not need.
    ax : matplotlib.axes.Axes, optional

    Examples
    --------
    >>> from fastprob import Mixture, plot
    >>> X = {"calls": [0, 1, 1, 2, 19, 20, 22, 25]}
    >>> plot.mixture(Mixture(2, "poisson", random_state=0).fit(X), X).get_xlabel()
    'calls'
    """
    parts = Components(model, min_weight)
    positions, data = _choose_columns(parts, columns), _Data(X, parts.columns)
    weights = read_weights(sample_weight, data.n_rows)
    group, entry = parts.find(positions[0])
    titles = [data.title(position) for position in positions]
    if group.family in ("categorical", "bernoulli"):
        ax, notes = _draw_answers(ax, parts, group, entry, data, weights)
        label_axes(ax, "share of rows", titles[0])
    else:
        cells = np.array([data.column(position).numbers() for position in positions])
        kept = _observed(np.isfinite(cells).all(0), weights)
        cells, weights = cells[:, kept], weights[kept]
        if len(positions) == 2:
            ax, notes = draw_plane(ax, parts, positions, cells, weights)
        else:
            totals = data.totals(group.positions)[kept] if group.family == "multinomial" else None
            ax, notes = draw_line(ax, parts, group, entry, cells[0], weights, totals)
            titles.append("density" if group.family == "gaussian" else "probability")
        are_counts = group.family != "gaussian"
        ax.locator_params("x", nbins=6, steps=[1, 2, 5, 10], integer=are_counts, min_n_ticks=1)
        label_axes(ax, *titles)
    add_note(ax, "\n".join(notes + parts.notes()))
    return ax


def _choose_columns(parts: Components, columns: Any) -> list[int]:
    gaussian = [j for group in parts.groups if group.family == "gaussian" for j in group.positions]
    if columns is None:
        return gaussian[:2] or [0]
    names = Names(parts.columns, "column")
    positions = [
        int(name)
        if names.find(name) is None and name in range(len(names))
        else names.code(name, "columns: ")
        for name in (
            columns if np.iterable(columns) and not isinstance(columns, str) else [columns]
        )
    ]
    if len(positions) != 1 and not len(positions) == len(set(positions) & set(gaussian)) == 2:
        raise ValueError(f"columns must be one column, or two Gaussian ones, not {columns!r}")
    return positions


class _Data:
    """The model's columns of X: by name where both have names, and otherwise by position."""

    def __init__(self, X: Any, names: list[Any]) -> None:
        self.names = names
        self.matrix = sparse.csc_array(readable_csr(X)) if sparse.issparse(X) else None
        self.model_has_names = names != list(range(len(names)))
        if self.matrix is None:
            self.table = read_table(X)
            self.n_rows, n_columns = self.table.n_rows, len(self.table.names)
        else:
            self.n_rows, n_columns = self.matrix.shape
        self.has_names = self.matrix is None and self.table.named
        if not (self.has_names and self.model_has_names) and n_columns != len(names):
            raise ValueError(f"X has {n_columns} columns, but the model has {len(names)}")

    def column(self, position: int) -> Column:
        if self.matrix is not None:
            return read_column(self.matrix[:, [position]].toarray()[:, 0])
        if self.has_names and self.model_has_names:
            return self.table.column(self.names[position])
        return self.table[position]

    def totals(self, positions: Any) -> np.ndarray:
        if self.matrix is not None:
            return self.matrix[:, list(positions)].sum(axis=1)
        return sum((self.column(j).numbers() for j in positions), np.zeros(self.n_rows))

    def title(self, position: int) -> Any:
        if self.model_has_names:
            return self.names[position]
        return self.table.names[position] if self.has_names else f"column {position}"


def _observed(present: np.ndarray, weights: np.ndarray) -> np.ndarray:
    if not (kept := present & (weights > 0)).any():
        raise ValueError("X has no row to draw: each has a gap there, or a sample_weight of 0")
    return kept


def _draw_answers(
    ax: Axes | None, parts: Components, group: Group, entry: int, data: _Data, weights: np.ndarray
) -> tuple[Axes, list[str]]:
    column = data.column(group.positions[entry])
    if group.family == "categorical":
        levels, probs = group.levels, group.means
        codes = column.encode(levels)
    else:
        levels, probs = [0, 1], np.transpose([1 - group.means[:, entry], group.means[:, entry]])
        cells, threshold = column.numbers(), getattr(parts.model, "binarize", None) or 0
        codes = np.where(np.isnan(cells), UNSEEN, cells > threshold)
    kept = _observed(codes >= 0, weights)
    shares = np.bincount(codes[kept], weights[kept], len(levels)) / weights[kept].sum()
    chosen = np.sort(np.argsort(-shares, kind="stable")[:MOST_LEVELS])

    ax, rows = get_axes(ax, size_for_rows(len(chosen))), np.arange(len(chosen))
    widths = parts.weights[:, None] * probs[:, chosen]
    starts = widths.cumsum(0) - widths
    (dots,) = ax.plot(shares[chosen], rows, "D", color=ink(), markersize=5)
    bars = [
        (ax.barh(rows, widths[k], 0.7, starts[k], color=parts.colours[k]), parts.title(k))
        for k in parts.shown
    ]
    ax.use_sticky_edges = False
    ax.set_xlim(0, 1.05 * max(shares.max(), widths.sum(0).max()))
    label_rows(ax, [shorten(levels[i]) for i in chosen])
    add_legend(ax, [(dots, "data"), *bars])
    return ax, [f"the {len(chosen)} commonest of {len(levels):,}"] * (len(chosen) < len(levels))
