"""Places a directed acyclic graph in layers, parents above children (Sugiyama's method)."""

from __future__ import annotations

from graphlib import TopologicalSorter
from itertools import pairwise

import numpy as np
from scipy.optimize import isotonic_regression

N_SWEEPS = 12


class Layers:
    """Nodes are numbered from 0. An arc gains a further, thin node in each layer that it passes.

    `depth` and `x` hold each node's layer and centre, and `routes` each arc's nodes from the top.
    """

    def __init__(self, parents: list[list[int]], width: float, arc_width: float) -> None:
        self.depth = _depths(parents)
        self.routes: list[list[int]] = []
        passing: dict[tuple[int, int], int] = {}  # Arcs from one parent run together.
        for child, family in enumerate(parents):
            for parent in family:
                route = [parent]
                for depth in range(self.depth[parent] + 1, self.depth[child]):
                    if passing.setdefault((parent, depth), len(self.depth)) == len(self.depth):
                        self.depth.append(depth)
                    route.append(passing[parent, depth])
                self.routes.append([*route, child])
        n_nodes = len(self.depth)
        self.widths = np.where(np.arange(n_nodes) < len(parents), width, arc_width)
        self.above: list[list[int]] = [[] for _ in range(n_nodes)]
        self.below: list[list[int]] = [[] for _ in range(n_nodes)]
        for upper, lower in sorted({link for route in self.routes for link in pairwise(route)}):
            self.above[lower].append(upper)
            self.below[upper].append(lower)
        self.layers: list[list[int]] = [[] for _ in range(max(self.depth) + 1)]
        for node, depth in enumerate(self.depth):
            self.layers[depth].append(node)
        self.x = np.zeros(n_nodes)
        self._untangle()
        self._straighten()

    def _pull(self, layer: list[int], *sides: list[list[int]]) -> np.ndarray:
        """The mean place of each node's neighbours, or its own if it has none."""
        groups = ([other for side in sides for other in side[node]] or [node] for node in layer)
        return np.array([sum(self.x[other] for other in group) / len(group) for group in groups])

    def _pack(self, layer: list[int]) -> np.ndarray:
        ends = self.widths[layer].cumsum()
        return ends - self.widths[layer] / 2 - ends[-1] / 2

    def _untangle(self) -> None:
        """Sort each layer by its neighbours' places, down and up, and keep the fewest crossings."""
        for layer in self.layers:
            self.x[layer] = self._pack(layer)
        best, fewest = self.layers, np.inf
        for sweep in range(2 * N_SWEEPS):
            side, direction = (self.below, -1) if sweep % 2 else (self.above, 1)
            for layer in self.layers[::direction]:
                layer[:] = [layer[i] for i in self._pull(layer, side).argsort(kind="stable")]
                self.x[layer] = self._pack(layer)
            if (crossings := self._crossings()) < fewest:
                best, fewest = [layer.copy() for layer in self.layers], crossings
        self.layers = best

    def _crossings(self) -> int:
        count = 0
        for layer in self.layers:
            if links := [(upper, lower) for upper in layer for lower in self.below[upper]]:
                top, bottom = self.x[np.transpose(links)]
                count += int(((top[:, None] < top) & (bottom[:, None] > bottom)).sum())
        return count

    def _straighten(self) -> None:
        """Move nodes toward their neighbours, in order and within the width of the widest layer."""
        packed = [self._pack(layer) for layer in self.layers]
        widest = max(self.widths[layer].sum() for layer in self.layers)
        for layer, places in zip(self.layers, packed, strict=True):
            self.x[layer] = places
        for _ in range(N_SWEEPS):
            for layer, places in zip(self.layers, packed, strict=True):
                # Nodes do not overlap as long as their shifts from the packed places never fall.
                shifts = isotonic_regression(self._pull(layer, self.above, self.below) - places).x
                slack = (widest - self.widths[layer].sum()) / 2
                self.x[layer] = places + shifts.clip(-slack, slack)


def _depths(parents: list[list[int]]) -> list[int]:
    """Layers of limited width, in which a node with few parents sinks to just above a child."""
    order = list(TopologicalSorter(dict(enumerate(parents))).static_order())
    capacity = max(4, round(1.3 * len(parents) ** 0.5))
    children: list[list[int]] = [[] for _ in parents]
    for child, family in enumerate(parents):
        for parent in family:
            children[parent].append(child)
    depth, filled = [0] * len(parents), [0] * len(parents)
    for node in order:
        depth[node] = max((depth[parent] + 1 for parent in parents[node]), default=0)
        while filled[depth[node]] == capacity:
            depth[node] += 1
        filled[depth[node]] += 1
    for node in reversed(order):
        if len(children[node]) > len(parents[node]):
            filled[depth[node]] -= 1
            depth[node] = min(depth[child] for child in children[node]) - 1
            while filled[depth[node]] == capacity:
                depth[node] -= 1
            filled[depth[node]] += 1
    rank = {old: new for new, old in enumerate(sorted(set(depth)))}
    return [rank[old] for old in depth]
