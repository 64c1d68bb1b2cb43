"""How a fit converged, and how many components the data support."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from ..networks._names import Names
from ._canvas import GREY, add_legend, colours, get_axes, ink, label_axes, shorten

CRITERIA = {
    "bic": "BIC",
    "aic": "AIC",
    "icl": "ICL",
    "elbo": "ELBO",
    "entropy": "relative entropy",
    "log_likelihood": "log-likelihood",
}


def convergence(fits: Any, *, gap: bool = False, ax: Axes | None = None) -> Axes:
    """Draw the objective after each pass of EM.

    Parameters
    ----------
    fits : fitted mixture or network, or a list or mapping by name of several
    gap : bool
        Draw the distance below the best value that any fit reached, on a log scale.
    ax : matplotlib.axes.Axes, optional

    Examples
    --------
    >>> from fastprob import PoissonMixture, plot
    >>> model = PoissonMixture(2, random_state=0).fit([[0], [1], [2], [5], [9], [11]])
    >>> plot.convergence(model).get_ylabel()
    'log-likelihood'
    """
    if not isinstance(fits, Mapping):
        fits = dict(enumerate(fits)) if isinstance(fits, list | tuple) else {"": fits}
    if not fits:
        raise ValueError("fits is empty")
    for fit in fits.values():
        if not hasattr(fit, "history_"):
            raise ValueError(
                f"this {type(fit).__name__} has no history_: pass a mixture or network, after fit"
            )
    best = max(np.max(fit.history_) for fit in fits.values())
    ax, entries = get_axes(ax), []
    for (name, fit), colour in zip(fits.items(), colours(len(fits)), strict=True):
        values = np.asarray(fit.history_)
        if gap:
            values = np.where(values < best, best - values, np.nan)
        marker = "." if len(values) <= 60 else ""
        (line,) = ax.plot(np.arange(1, len(values) + 1), values, marker=marker, color=colour)
        entries.append((line, (shorten(name) + " (not converged)" * (not fit.converged_)).strip()))
    objectives = set(map(_objective, fits.values()))
    objective = objectives.pop() if len(objectives) == 1 else "objective"
    if not gap:
        ax.ticklabel_format(axis="y", useOffset=False, style="plain")
    elif any(np.isfinite(line.get_ydata()).any() for line, _ in entries):
        ax.set_yscale("log")
    ax.xaxis.set_major_locator(
        MaxNLocator("auto", integer=True, min_n_ticks=1, steps=[1, 2, 5, 10])
    )
    label_axes(ax, "pass", f"gap in {objective}" if gap else objective)
    if any(text for _, text in entries):
        add_legend(ax, entries)
    return ax


def _objective(fit: Any) -> str:
    if hasattr(fit, "elbo_"):
        return "ELBO"
    has_prior = not np.isclose(fit.history_[-1], fit.log_likelihood_, rtol=1e-9)
    return "log-likelihood + log prior" if has_prior else "log-likelihood"


def selection(
    result: Any, criteria: str | Iterable[str] | None = None, *, ax: Axes | None = None
) -> Axes:
    """Draw the criteria from `fastprob.mixture.select` against the number of components.

    The chosen number is marked, and so is any fit that collapsed or did not converge.

    Parameters
    ----------
    result : what `select` returned
    criteria : str or list of str, optional
        Of "bic", "aic", "icl", "elbo", "entropy" and "log_likelihood". By default, the ELBO for
        variational models, and otherwise BIC and AIC.
    ax : matplotlib.axes.Axes, optional

    Examples
    --------
    >>> from fastprob import PoissonMixture, plot, select
    >>> result = select(PoissonMixture(random_state=0), [[0], [1], [2], [19], [20], [25]], 3)
    >>> [text.get_text() for text in plot.selection(result).get_legend().get_texts()]
    ['BIC', 'AIC', 'chosen: 2']
    """
    if not hasattr(result, "best_"):
        raise TypeError(f"result must be what select returned, not a {type(result).__name__}")
    table, sizes = result.table, result.table["n_components"]
    known = Names([name for name in CRITERIA if name in table.dtype.names], "column")
    if criteria is None:
        criteria = "elbo" if "elbo" in known.codes else ["bic", "aic"]
    if not (fields := [known.names[i] for i in known.select(criteria, "criteria")]):
        raise ValueError("criteria must name at least one criterion")

    ax, entries = get_axes(ax), []
    for field, colour, marker in zip(fields, colours(len(fields)), cycle("os^"), strict=False):
        (line,) = ax.plot(sizes, table[field], marker=marker, color=colour, markersize=5)
        entries.append((line, CRITERIA[field]))
    chosen = result.best_.n_components
    entries.append((ax.axvline(chosen, color=GREY, linewidth=5, zorder=0), f"chosen: {chosen}"))
    faults = ("collapsed", "x", table["collapsed"]), ("not converged", "+", ~table["converged"])
    for fault, marker, where in faults:
        if where.any():
            values = np.transpose([table[field][where] for field in fields])
            marks = ax.plot(sizes[where], values, marker, color=ink(), markersize=11)
            entries.append((marks[0], fault))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.ticklabel_format(axis="y", useOffset=False, style="plain")
    title = ", ".join(CRITERIA[field] for field in fields)
    if set(fields) <= {"bic", "aic", "icl"}:
        title += " (lower is better)"
    label_axes(ax, "components", title)
    add_legend(ax, entries)
    return ax
