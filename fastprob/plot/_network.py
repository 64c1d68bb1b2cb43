"""A Bayesian network with its marginals. Lengths are in points, at the picture's natural size."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.collections import PatchCollection
from matplotlib.colors import to_rgba
from matplotlib.font_manager import FontProperties
from matplotlib.patches import PathPatch, Polygon, Rectangle
from matplotlib.path import Path
from matplotlib.text import Text
from matplotlib.textpath import text_to_path

from .._checks import check_number
from ..networks import BayesianNetwork
from ..networks._evidence import read_evidence
from ._canvas import LITERAL, colours, get_axes, percent, shorten
from ._layers import Layers

MOST_VARIABLES = 120
FONT, LINE, PAD = 8, 12, 4
ARROW = 5
ARC_COLOUR = "0.45"

Row = tuple[str, float]


class _ScaledText(Text):
    """Text that keeps its size against the boxes, in axes of any size and at any zoom."""

    def draw(self, renderer: RendererBase) -> None:
        start, stop = self.get_transform().transform([(0, 0), (FONT, 0)])[:, 0]
        self.set_fontsize(max(1, abs(stop - start) / renderer.points_to_pixels(1)))
        super().draw(renderer)


def network(
    model: BayesianNetwork,
    evidence: Mapping[Any, Any] | None = None,
    *,
    variables: Any = None,
    max_states: int = 6,
    ax: Axes | None = None,
) -> Axes:
    """Draw a network's arcs, and each variable's distribution given the evidence.

    Variables with evidence, hard or soft, have a colour of their own.

    Parameters
    ----------
    model : BayesianNetwork
    evidence : mapping, optional
        As for `BayesianNetwork.query`.
    variables : name or list of names, optional
        Which to draw, with the arcs among them: at most 120. Inference uses the whole network.
    max_states : int
        The most bars for one variable. The least probable states share the last.
    ax : matplotlib.axes.Axes, optional

    Examples
    --------
    >>> from fastprob import BayesianNetwork, plot
    >>> coin = BayesianNetwork({"Coin": ["H", "T"]}, tables={"Coin": [0.6, 0.4]})
    >>> [text.get_text() for text in plot.network(coin).texts]
    ['Coin', 'H', '60.0%', 'T', '40.0%']
    """
    if not isinstance(model, BayesianNetwork):
        raise TypeError(f"model must be a BayesianNetwork, not a {type(model).__name__}")
    check_number("max_states", max_states, 2, whole=True)
    structure = model._structure
    drawn = structure.names.select(
        list(model.states) if variables is None else variables, "variables"
    )
    if not 0 < len(drawn) <= MOST_VARIABLES:
        raise ValueError(
            f"a picture holds from 1 to {MOST_VARIABLES} variables, not {len(drawn):,}; choose "
            "some with `variables`"
        )
    hard, soft = read_evidence(evidence, structure.names, structure.variables)
    names = [structure.names.names[v] for v in drawn]
    titles = [shorten(name, 24) for name in names]
    rows = [_rows(model.states[v], model.query(v, evidence).values, max_states) for v in names]

    widest_state = max(_text_width(state) for lines in rows for state, _ in lines)
    widest_title = max(_text_width(title, "bold") for title in titles)
    width = 3 * PAD + max(widest_title, widest_state + _text_width(">99.9%") + PAD, 60)
    heights = np.array([LINE * (1 + len(lines)) + 2 for lines in rows])
    node_of = {v: node for node, v in enumerate(drawn)}
    parents = [[node_of[p] for p in structure.parents[v] if p in node_of] for v in drawn]
    layout = Layers(parents, width + 12, 9)
    tops, bottoms = _layer_heights(layout, heights)
    left, right = (layout.x - layout.widths / 2).min(), (layout.x + layout.widths / 2).max()

    ax = get_axes(ax, ((right - left + 8) / 72, (bottoms[-1] + 16) / 72))
    ax.set(xlim=(left, right), ylim=(bottoms[-1] + 4, -4), aspect="equal")
    ax.set_axis_off()
    _draw_arcs(ax, layout, width, heights, tops, bottoms)
    palette = colours(2)
    for node, v in enumerate(drawn):
        corner = layout.x[node] - width / 2, tops[layout.depth[node]]
        colour = palette[v in hard or v in soft]
        _draw_box(ax, corner, (width, heights[node]), titles[node], rows[node], colour)
    return ax


def _rows(states: list[Any], probabilities: np.ndarray, most: int) -> list[Row]:
    order = np.argsort(-probabilities, kind="stable")
    n_named = len(states) if len(states) <= most else most - 1
    rows = [(shorten(states[i], 18), probabilities[i]) for i in np.sort(order[:n_named])]
    if len(rest := order[n_named:]):
        rows.append((f"({len(rest):,} others)", probabilities[rest].sum()))
    return rows


def _text_width(text: str, weight: str = "normal") -> float:
    font = FontProperties(size=FONT, weight=weight)
    return text_to_path.get_text_width_height_descent(text, font, ismath=False)[0]


def _layer_heights(layout: Layers, heights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each layer's top and bottom. The gap above it grows with how far its arcs run sideways."""
    tallest, runs = np.zeros((2, len(layout.layers)))
    np.maximum.at(tallest, layout.depth[: len(heights)], heights)
    for route in layout.routes:
        for upper, lower in pairwise(route):
            run = abs(layout.x[upper] - layout.x[lower])
            runs[layout.depth[lower]] = max(runs[layout.depth[lower]], run)
    gaps = np.clip(20 + runs / 10, 20, 70)
    bottoms = (tallest + gaps).cumsum() - gaps[0]
    return bottoms - tallest, bottoms


def _draw_arcs(
    ax: Axes, layout: Layers, width: float, heights: np.ndarray, tops: Any, bottoms: Any
) -> None:
    """Arcs run straight down through layers, and bend only between them, so they cross no box."""
    curves, heads = [], []
    for route in layout.routes:
        parent, child = route[0], route[-1]
        arrivals = sorted(layout.above[child], key=layout.x.__getitem__)
        port = (arrivals.index(route[-2]) + 1) / (len(arrivals) + 1) - 0.5
        places = [*layout.x[route[:-1]], layout.x[child] + port * width]
        points = [(places[0], tops[layout.depth[parent]] + heights[parent])]
        for depth, (x, next_x) in enumerate(pairwise(places), layout.depth[parent]):
            y, next_y = bottoms[depth], tops[depth + 1] - ARROW
            middle = (y + next_y) / 2
            points += [(x, y), (x, middle), (next_x, middle), (next_x, next_y)]
        codes = [Path.MOVETO, *[Path.LINETO, *[Path.CURVE4] * 3] * (len(route) - 1)]
        curves.append(PathPatch(Path(points, codes)))
        heads.append(Polygon(np.add(points[-1], [(-2.2, 0), (2.2, 0), (0, ARROW)])))
    ax.add_collection(
        PatchCollection(curves, facecolor="none", edgecolor=ARC_COLOUR, linewidth=0.7)
    )
    ax.add_collection(PatchCollection(heads, facecolor=ARC_COLOUR, linewidth=0))


def _draw_box(
    ax: Axes,
    corner: tuple[float, float],
    size: tuple[float, float],
    title: str,
    rows: list[Row],
    colour: Any,
) -> None:
    (left, top), width = corner, size[0]

    def write(x: float, y: float, text: str, **style: Any) -> None:
        label = _ScaledText(x, y + 0.5 * LINE + 0.36 * FONT, text, size=FONT, **LITERAL, **style)
        ax.add_artist(label).set_in_layout(False)

    shapes = [
        Rectangle(corner, *size, facecolor="white", edgecolor=colour, linewidth=0.8),
        Rectangle(corner, width, LINE, facecolor=colour, linewidth=0),
    ]
    write(left + width / 2, top, title, ha="center", weight="bold", color="white")
    for line, (state, probability) in enumerate(rows, 1):
        y, tint = top + 1 + LINE * line, to_rgba(colour, 0.3)
        shapes.append(Rectangle((left, y + 1), width * probability, LINE - 2, fc=tint, linewidth=0))
        write(left + PAD, y, state, color="black")
        write(left + width - PAD, y, percent(probability), ha="right", color="black")
    ax.add_collection(PatchCollection(shapes, match_original=True))
