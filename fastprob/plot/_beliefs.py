"""Prior, likelihood and posterior."""

from __future__ import annotations

from collections.abc import Iterable
from numbers import Integral, Real
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike
from scipy import stats

from .. import bayes
from ._canvas import (
    add_legend,
    add_note,
    as_names,
    colours,
    get_axes,
    label_axes,
    label_rows,
    percent,
    shorten,
    size_for_rows,
)

CURVES = ("prior", "likelihood (scaled)", "posterior")
STYLES = ("--", ":", "-")
MOST_BARS = 20
MOST_ZOOM = 30  # The view is at most this many times as wide as the posterior.
N_POINTS = 1500


def update(
    prior: Any,
    *data: Any,
    index: int | tuple[int, ...] | None = None,
    mass: float = 0.95,
    ax: Axes | None = None,
    **named_data: Any,
) -> Axes:
    """Draw a conjugate model's prior, the likelihood of some data, and the posterior.

    Parameters
    ----------
    prior : BetaBinomial, GammaPoisson, DirichletMultinomial or NormalInverseWishart
    *data, **named_data
        The arguments of ``prior.update``.
    index : int or tuple of int, optional
        Which entry of ``prior.mean`` to draw, if it has several. The others are integrated out.
    mass : float
        Of the central credible interval, which is shaded.
    ax : matplotlib.axes.Axes, optional

    Examples
    --------
    >>> from fastprob import BetaBinomial, plot
    >>> plot.update(BetaBinomial(2, 2), 15, 20).get_xlabel()
    'probability of success'
    """
    quantity, family, parameters = _marginals(prior)
    posterior = prior.update(*data, **named_data)
    shape = np.shape(posterior.mean)
    at = _entry(index, shape)
    before, after = (
        family(*(np.broadcast_to(value, shape)[at] for value in values))
        for values in (parameters, _marginals(posterior)[2])
    )
    low, high = (np.asarray(end)[at] for end in posterior.interval(mass))
    edges = np.linspace(*_view(before, after), N_POINTS + 1)
    x = (edges[1:] + edges[:-1]) / 2
    likelihood = _likelihood(before, after, x)
    curves = before.pdf(x), likelihood / likelihood.mean() / np.ptp(edges), after.pdf(x)

    ax, palette = get_axes(ax), colours(3)
    lines = [
        ax.plot(x, curve, style, color=colour, linewidth=2, zorder=3 + (style == ":"))[0]
        for curve, style, colour in zip(curves, STYLES, palette, strict=True)
    ]
    inside = (low <= x) & (x <= high)
    shade = ax.fill_between(x, curves[2], where=inside, color=palette[2], alpha=0.2, linewidth=0)
    # A density may be infinite at an end of its range.
    trim = N_POINTS // 100
    ax.set(xlim=edges[[0, -1]], ylim=(0, 1.1 * max(curve[trim:-trim].max() for curve in curves)))
    ax.locator_params("x", nbins=5)
    ax.ticklabel_format(useOffset=False)
    label_axes(ax, f"{quantity} {list(at)}" if np.prod(shape) > 1 else quantity, "density")
    add_legend(ax, [*zip(lines, CURVES, strict=True), (shade, f"{100 * mass:.6g}% interval")])
    return ax


def _marginals(model: Any) -> tuple[str, Any, tuple[Any, ...]]:
    """What the model's `mean` estimates, and SciPy's family and parameters for each entry."""
    if isinstance(model, bayes.BetaBinomial):
        return "probability of success", stats.beta, (model.a, model.b)
    if isinstance(model, bayes.GammaPoisson):
        return "rate", stats.gamma, (model.shape, 0, 1 / model.rate)
    if isinstance(model, bayes.DirichletMultinomial):
        own = model.concentration
        return "probability of outcome", stats.beta, (own, own.sum(-1, keepdims=True) - own)
    if isinstance(model, bayes.NormalInverseWishart):
        freedom = model.degrees_of_freedom - len(model.mean) + 1
        scale = np.sqrt(model.scale.diagonal() / (model.mean_precision * freedom))
        return "mean", stats.t, (freedom, model.mean, scale)
    raise TypeError(
        f"prior must be one of fastprob's conjugate models, not a {type(model).__name__}; for a "
        "list of probabilities, use plot.hypotheses"
    )


def _entry(index: Any, shape: tuple[int, ...]) -> tuple[int, ...]:
    if index is None and np.prod(shape) == 1:
        return (0,) * len(shape)
    at = index if isinstance(index, tuple) else (index,)
    if len(at) != len(shape) or not all(
        isinstance(i, Integral) and -size <= int(i) < size
        for i, size in zip(at, shape, strict=True)
    ):
        raise ValueError(f"index must pick one entry of a mean of shape {shape}, not be {index!r}")
    return tuple(map(int, at))


def _likelihood(before: Any, after: Any, x: np.ndarray) -> np.ndarray:
    """By Bayes' rule it is the posterior over the prior. Its peak is scaled to 1."""
    logs = after.logpdf(x) - before.logpdf(x)
    return np.exp(logs - logs.max())


def _view(before: Any, after: Any) -> tuple[float, float]:
    """The posterior's range, and the likelihood's and the prior's if they do not dwarf it."""
    (least, most), (low, high) = after.support(), after.ppf([0.001, 0.999])
    if not low < high:
        raise ValueError(f"the posterior lies all at {low:g}, so it has no density to draw")
    width = high - low
    near = np.linspace(
        max(least, low - MOST_ZOOM * width), min(most, high + MOST_ZOOM * width), 4000
    )
    likely = near[1:-1][_likelihood(before, after, near[1:-1]) > 0.01]
    for start, stop in likely[[0, -1]], before.ppf([0.005, 0.995]):
        if max(high, stop) - min(low, start) <= MOST_ZOOM * width:
            low, high = min(low, start), max(high, stop)
    margin = 0.15 * (high - low)
    return max(least, low - margin), min(most, high + margin)


def hypotheses(
    prior: ArrayLike,
    likelihood: ArrayLike,
    *,
    names: Iterable[Any] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the prior, likelihood and posterior of a list of hypotheses, each summing to 1.

    Up to 20 hypotheses get bars. Of more, numbered ones get curves, and named ones get bars for
    the 20 most probable.

    Parameters
    ----------
    prior, likelihood : array_like of shape (n_hypotheses,)
        As for `fastprob.bayes.posterior`.
    names : list, optional
        The hypotheses' names or values. By default, the index of a pandas series.
    ax : matplotlib.axes.Axes, optional

    Examples
    --------
    >>> from fastprob import plot
    >>> ax = plot.hypotheses([0.01, 0.99], [0.9, 0.05], names=["ill", "well"])
    >>> [text.get_text() for text in ax.texts]
    ['15.4%', '84.6%']
    """
    posterior = bayes.posterior(prior, likelihood)
    if posterior.ndim != 1:
        raise ValueError(f"prior and likelihood must be vectors, not of shape {posterior.shape}")
    flat = np.ones(len(posterior))
    curves = bayes.posterior(prior, flat), bayes.posterior(flat, likelihood), posterior
    if names is None:
        names = next((v.keys() for v in (prior, likelihood) if hasattr(v, "keys")), None)
    labels = as_names(names, len(posterior), "hypotheses")
    if len(labels) <= MOST_BARS or not all(isinstance(label, Real) for label in labels):
        return _draw_bars(ax, curves, labels)
    ax, order = get_axes(ax), np.argsort(labels)
    lines = [
        ax.plot(np.take(labels, order), curve[order], style, color=colour, zorder=3 + (i == 1))[0]
        for i, (curve, style, colour) in enumerate(zip(curves, STYLES, colours(3), strict=True))
    ]
    ax.set_ylim(bottom=0)
    label_axes(ax, "hypothesis", "probability")
    add_legend(ax, zip(lines, CURVES, strict=True))
    return ax


def _draw_bars(ax: Axes | None, curves: tuple[np.ndarray, ...], labels: list[Any]) -> Axes:
    shown = np.sort(np.argsort(-curves[2], kind="stable")[:MOST_BARS])
    ax, rows = get_axes(ax, size_for_rows(len(shown), 0.4)), np.arange(len(shown))
    bars = [
        ax.barh(rows + 0.27 * (i - 1), curve[shown], 0.27, color=colour, alpha=0.5 + i // 2 / 2)
        for i, (curve, colour) in enumerate(zip(curves, colours(3), strict=True))
    ]
    ax.bar_label(bars[2], list(map(percent, curves[2][shown])), padding=3, fontsize="small")
    ax.margins(x=0.15)
    label_rows(ax, [shorten(labels[i]) for i in shown])
    label_axes(ax, "probability")
    if len(shown) < len(labels):
        add_note(ax, f"the {len(shown)} most probable of {len(labels):,}")
    add_legend(ax, zip(bars, CURVES, strict=True))
    return ax
