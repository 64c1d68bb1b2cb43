"""Components over numeric columns: curves on a histogram, or ellipses on a plane."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, LogNorm, to_rgba_array
from matplotlib.patches import Circle
from matplotlib.transforms import Affine2D
from scipy import stats

from ._canvas import (
    GREY,
    SIZE,
    add_legend,
    get_axes,
    ink,
)
from ._components import Components, Group

ELLIPSE_MASSES = (0.5, 0.95)
MOST_POINTS = 5000
MOST_BINS = 100
MOST_TOTALS = 200
FAR = 3  # Points beyond this many widths of the middle 98% would squash the rest.


def _range(cells: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """The range of all but far outliers."""
    step = 1 + len(cells) // 50_000
    low, high = np.quantile(
        cells[::step], [0.01, 0.99], weights=weights[::step], method="inverted_cdf"
    )
    reach = FAR * (high - low) or np.inf
    near = cells[(low - reach <= cells) & (cells <= high + reach)]
    return near.min(), near.max()


def _outside(inside: np.ndarray, weights: np.ndarray) -> list[str]:
    return [] if inside.all() else [f"far rows out of view: {weights[~inside].sum():,.6g}"]


def _edges(cells: np.ndarray, weights: np.ndarray, n_bins: int, are_counts: bool) -> np.ndarray:
    """Whole numbers get bins of a whole width, or some bins would hold more values than others."""
    low, high = _range(cells, weights)
    if are_counts or (cells == cells.round()).all():
        width = np.ceil((high - low + 1) / n_bins)
        return np.floor(low) - 0.5 + width * np.arange((np.ceil(high) - np.floor(low)) // width + 2)
    return np.histogram_bin_edges([low, high], n_bins)


def draw_line(
    ax: Axes | None,
    parts: Components,
    group: Group,
    entry: int,
    cells: np.ndarray,
    weights: np.ndarray,
    totals: np.ndarray | None,
) -> tuple[Axes, list[str]]:
    means, is_normal = group.means[:, [entry]], group.family == "gaussian"
    n_bins = int(np.clip(2 * np.sqrt(weights.sum()), 10 if is_normal else 40, MOST_BINS))
    edges = _edges(cells, weights, n_bins, not is_normal)
    heights = np.histogram(cells, edges, weights=weights)[0] / weights.sum() / np.diff(edges)
    if is_normal:
        sds, margin = np.sqrt(group.variances[:, [entry]]), 0.08 * np.ptp(edges)
        x = np.linspace(edges[0] - margin, edges[-1] + margin, 600)
        narrow = sds[:, 0] < 4 * (x[1] - x[0])
        peaks = (means + sds * np.linspace(-4, 4, 33))[narrow][:100]
        x = np.union1d(x, peaks.clip(x[0], x[-1]))
        curves = stats.norm.pdf(x, means, sds)
    else:
        x = (edges[1:] + edges[:-1]) / 2
        curves = np.diff(_count_cdfs(edges, means, totals, weights)) / np.diff(edges)
    curves *= parts.weights[:, None]

    ax, marker = get_axes(ax), "." if len(x) <= 40 else ""
    entries: list[tuple[Any, str]] = [(ax.stairs(heights, edges, fill=True, color=GREY), "data")]
    (total,) = ax.plot(x, curves.sum(0), "--", color=ink(), linewidth=1.2, marker=marker, zorder=3)
    entries.append((total, "mixture"))
    for k in parts.shown:
        (line,) = ax.plot(x, curves[k], color=parts.colours[k], linewidth=2, marker=marker)
        entries.append((line, parts.title(k)))
    # A collapsed component is a spike, which must not flatten the rest.
    ax.set_ylim(0, 1.08 * np.clip(curves.sum(0).max(), heights.max(), 2 * heights.max()))
    add_legend(ax, entries)
    return ax, _outside((edges[0] <= cells) & (cells <= edges[-1]), weights)


def _count_cdfs(
    edges: np.ndarray, means: np.ndarray, totals: np.ndarray | None, weights: np.ndarray
) -> np.ndarray:
    """Poisson or, for one outcome of a multinomial, binomial and averaged over the rows' totals."""
    if totals is None:
        return stats.poisson.cdf(edges, means)
    trials, which = np.unique(totals.round(), return_inverse=True)
    shares = np.bincount(which, weights) / weights.sum()
    if len(trials) > MOST_TOTALS:
        levels = (np.arange(MOST_TOTALS) + 0.5) / MOST_TOTALS
        trials = trials[shares.cumsum().searchsorted(levels)]
        shares = np.full(MOST_TOTALS, 1 / MOST_TOTALS)
    return np.array([stats.binom.cdf(edges[:, None], trials, p) @ shares for p in means[:, 0]])


def draw_plane(
    ax: Axes | None, parts: Components, pair: list[int], cells: np.ndarray, weights: np.ndarray
) -> tuple[Axes, list[str]]:
    means = np.transpose([group.means[:, entry] for group, entry in map(parts.find, pair)])
    covariances = parts.covariances(pair)
    low, high = np.transpose([_range(line, weights) for line in cells])
    inside = (cells.T.clip(low, high) == cells.T).all(1)

    ax = get_axes(ax, (SIZE[0], 4.6))
    if len(weights) <= MOST_POINTS:
        area = np.clip(4000 / len(weights), 3, 14) * weights / weights.mean()
        x, y = cells[:, inside]
        ax.scatter(x, y, area[inside].clip(1, 300), "0.55", alpha=0.6, linewidths=0)
    else:
        edges = [_edges(line, weights, 150, False) for line in cells]
        counts = np.ma.masked_equal(np.histogramdd(cells.T, edges, weights=weights)[0].T, 0)
        greys = LinearSegmentedColormap.from_list("greys", to_rgba_array(["0.92", "0.45"]))
        ax.pcolormesh(*edges, counts, cmap=greys, norm=LogNorm(), rasterized=True)
    entries = []
    for k in parts.shown:
        for mass in ELLIPSE_MASSES:
            ax.add_patch(outline := _ellipse(means[k], covariances[k], mass, ax))
            outline.set(edgecolor=parts.colours[k], linewidth=2 if mass == 0.5 else 1.1)
        (centre,) = ax.plot(*means[k], "P", color=parts.colours[k], markersize=6)
        entries.append((centre, parts.title(k)))
    # The view holds the ellipses too, unless they reach far from the data.
    sds = np.sqrt(covariances.diagonal(axis1=1, axis2=2)[parts.shown])
    reach, span = _radius(ELLIPSE_MASSES[-1]) * sds, high - low
    start = (means[parts.shown] - reach).min(0).clip(low - span / 4, low)
    stop = (means[parts.shown] + reach).max(0).clip(high, high + span / 4)
    margin = np.where(span > 0, 0.03 * span, np.maximum(0.5, 0.01 * abs(low)))
    limits = np.transpose([start - margin, stop + margin])
    ax.set(xlim=limits[0], ylim=limits[1])
    add_legend(ax, entries)
    return ax, _outside(inside, weights)


def _radius(mass: float) -> float:
    """A standard normal in two dimensions has mass 1 - exp(-r^2 / 2) within r."""
    return np.sqrt(-2 * np.log1p(-mass))


def _ellipse(mean: np.ndarray, covariance: np.ndarray, mass: float, ax: Axes) -> Circle:
    """A circle under the Cholesky factor, which unlike an angle is accurate in any two units."""
    sd_x, sd_y = np.sqrt(covariance.diagonal())
    correlation = np.clip(covariance[0, 1] / sd_x / sd_y, -1, 1)
    rest = np.sqrt(max(1 - correlation**2, 1e-12))
    factor = Affine2D.from_values(sd_x, sd_y * correlation, 0, sd_y * rest, *mean)
    return Circle((0, 0), _radius(mass), fill=False, transform=factor + ax.transData, zorder=2)
