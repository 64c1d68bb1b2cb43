"""Credible intervals, one above another."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb

from ..networks._names import Names
from ._canvas import (
    GREY,
    SIZE,
    add_note,
    as_names,
    colours,
    get_axes,
    label_axes,
    label_rows,
    shorten,
    size_for_rows,
)

MOST_LABELS = 100


def intervals(
    posterior: Any,
    parameters: Any = None,
    *,
    mass: float = 0.95,
    names: Iterable[Any] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw each parameter's posterior mean and central credible interval.

    A heavier line holds half the posterior. Over 100 parameters are sorted by mean, and unnamed.

    Parameters
    ----------
    posterior : vi.Posterior or conjugate model
    parameters : name or list of names, optional
        Which to draw, in order. By default, all.
    mass : float
    names : list, optional
        A name for each entry of ``posterior.mean``, in place of its own or its position.
    ax : matplotlib.axes.Axes, optional

    Examples
    --------
    >>> from fastprob import BetaBinomial, plot
    >>> coins = BetaBinomial([1, 1], 1).update([30, 45], 100)
    >>> plot.intervals(coins, names=["old", "new"]).get_xlabel()
    'mean, with 50% and 95% intervals'
    """
    if not (hasattr(posterior, "interval") and hasattr(posterior, "sample")):
        raise TypeError(
            f"posterior must be a vi.Posterior or a conjugate model, not a "
            f"{type(posterior).__name__}"
        )
    means = np.ravel(posterior.mean)
    own_names = getattr(posterior, "names", None) if names is None else names
    labels = as_names(own_names, len(means), "parameters")
    shown = np.arange(len(means))
    if parameters is not None:
        shown = np.array(Names(labels, "parameter").select(parameters, "parameters"), np.intp)
    if not len(shown):
        raise ValueError("parameters must name at least one parameter")
    if crowded := len(shown) > MOST_LABELS:
        shown = shown[means[shown].argsort()]
    outer, inner = (_ends(posterior, share)[:, shown] for share in (mass, 0.5))

    ax = get_axes(ax, SIZE if crowded else size_for_rows(len(shown), 0.16))
    rows, (colour,) = np.arange(len(shown)), colours(1)
    if outer.min() < 0 < outer.max():
        ax.axvline(0, color=GREY, linewidth=1, zorder=0)
    if crowded:
        ax.hlines(rows, *outer, color=(np.array(to_rgb(colour)) + 2) / 3, rasterized=True)
        ax.hlines(rows, *inner, color=colour, rasterized=True)
        ax.plot(means[shown], rows, color="black", linewidth=1)
    else:
        ax.hlines(rows, *outer, color=colour, linewidth=1.2)
        ax.hlines(rows, *inner, color=colour, linewidth=4)
        ax.plot(means[shown], rows, "o", color=colour, markerfacecolor="white", markersize=5)
        label_rows(ax, [shorten(labels[i]) for i in shown])
    title = f"mean, with 50% and {100 * mass:.6g}% intervals"
    label_axes(ax, title, "parameters, by rank of mean" if crowded else "")
    if not getattr(posterior, "reliable", True):
        add_note(ax, "unreliable: see posterior.problems")
    return ax


def _ends(posterior: Any, mass: float) -> np.ndarray:
    """(2, parameters), from a conjugate model's pair of arrays or a Posterior's array of pairs."""
    ends = posterior.interval(mass)
    return np.reshape(ends, (2, -1)) if isinstance(ends, tuple) else ends.T
