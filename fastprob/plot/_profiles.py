"""What tells the classes apart."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from .._checks import check_number
from ._canvas import (
    GREY,
    add_legend,
    add_note,
    as_names,
    get_axes,
    label_axes,
    label_rows,
    shorten,
    size_for_rows,
)
from ._components import Components

UNITS = {"poisson": "rate", "gaussian": None}  # The other families give probabilities.


def profiles(
    model: Any,
    *,
    names: Iterable[Any] | None = None,
    max_rows: int = 50,
    min_weight: float | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw each class's mean of each column, or probability of each answer.

    Probabilities alone, or rates alone, are drawn as they are. Otherwise the units differ, so each
    row is standardised by its mean and sd over all classes.

    Parameters
    ----------
    model : fitted mixture or naive Bayes classifier
    names : list, optional
        A name for each column, such as a vocabulary.
    max_rows : int
        Of more rows, those are drawn for which the class explains most of the variance.
    min_weight : float, optional
        As for `mixture`.
    ax : matplotlib.axes.Axes, optional

    Examples
    --------
    >>> from fastprob import CategoricalMixture, plot
    >>> model = CategoricalMixture(1).fit({"vote": ["yes", "no", "yes"]})
    >>> [label.get_text() for label in plot.profiles(model).get_yticklabels()]
    ['vote = no', 'vote = yes']
    """
    check_number("max_rows", max_rows, 1, whole=True)
    parts = Components(model, min_weight)
    columns = as_names(parts.columns if names is None else names, len(parts.columns), "columns")
    means = np.hstack([group.means for group in parts.groups])
    positions = np.concatenate([group.positions for group in parts.groups])
    levels = [level for g in parts.groups for level in g.levels or [None] * len(g.positions)]

    departures = means - parts.weights @ means
    within = parts.weights @ np.hstack([group.variances for group in parts.groups])
    spread = np.sqrt(within + parts.weights @ departures**2)
    scores = np.divide(departures, spread, out=np.zeros(means.shape), where=spread > 0)
    chosen = np.sort(np.argsort(-(parts.weights @ scores**2), kind="stable")[:max_rows])
    chosen = chosen[positions[chosen].argsort(kind="stable")]
    units = {UNITS.get(group.family, "probability") for group in parts.groups}
    unit = units.pop() if len(units) == 1 else None
    values = (means if unit else scores)[:, chosen][parts.shown]

    ax = get_axes(ax, size_for_rows(max(len(chosen), min(len(parts.shown), 20))))
    rows, entries = np.arange(len(chosen)), []
    ax.hlines(rows, values.min(0), values.max(0), color=GREY, linewidth=1, zorder=1)
    # Classes are a little apart in height, so that equal values do not hide one another.
    shifts = np.linspace(-0.2, 0.2, len(values) + 2)[1:-1]
    for k, line, shift, marker in zip(parts.shown, values, shifts, cycle("os^Dv"), strict=False):
        (dots,) = ax.plot(line, rows + shift, marker, color=parts.colours[k], markersize=5)
        entries.append((dots, parts.title(k)))
    if unit is None:
        ax.axvline(0, color=GREY, linewidth=1, zorder=0)
    labels = [
        shorten(columns[positions[i]])
        if levels[i] is None
        else f"{shorten(columns[positions[i]], 22)} = {shorten(levels[i], 16)}"
        for i in chosen
    ]
    label_rows(ax, labels)
    label_axes(ax, unit or "mean, in sds from the overall mean")
    notes = [f"the {len(chosen)} most telling of {len(levels):,}"] * (len(chosen) < len(levels))
    add_note(ax, "\n".join(notes + parts.notes()))
    add_legend(ax, entries)
    return ax
