"""Where EM starts."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import numpy as np

from .. import _kernels
from .model import Model, Point
from .rows import Data, Rows, take_rows

SAMPLE_ROWS = 20_000  # starts are found, and first compared, on at most about this many
MOST_CANDIDATES = 1000  # of seed rows, whose divergences from one another are tabulated
MOST_CANDIDATE_PARAMETERS = 4_000_000


class Seeder:
    """Draws starts by k-means++, with each family's own divergence in place of distance.

    `given` holds the caller's initial values, part by part. A component with labelled rows starts
    from them.
    """

    def __init__(
        self, model: Model, data: Data, n_components: int, given: Point, rng: np.random.Generator
    ) -> None:
        self.model, self.data, self.n_components = model, data, n_components
        self.given, self.rng = given, rng

    @cached_property
    def rows(self) -> Rows:
        return self.data.sample(max(SAMPLE_ROWS, 50 * self.n_components), self.rng)

    def blank(self, n_components: int) -> Point:
        families = zip(self.model.families, self.rows.blocks, strict=True)
        return [
            self.model.mixing.maximise(np.ones(n_components)),
            *(family.blank(n_components, block) for family, block in families),
        ]

    @cached_property
    def pooled(self) -> Point:
        """The fit with one component."""
        free, blank = replace(self.model, fixed=frozenset()), self.blank(1)
        unlabelled = replace(self.rows, labels=None)
        statistics = free.gather(_kernels.sweep.EXPECTED, blank, unlabelled, constants=False)
        return free.maximise(statistics, blank)

    def soften(self, point: Point) -> Point:
        softened = [
            family.soften(point[index], self.pooled[index])
            for index, family in enumerate(self.model.families, 1)
        ]
        return self.model.holding_fixed([point[0], *softened], point)

    def draw(self, index: int) -> Point:
        """Start number `index`. Even ones spread their seeds greedily; odd ones vary more."""
        point = self._about(self._choose_seeds(greedy=index % 2 == 0))
        if index % 2:
            for part, family in enumerate(self.model.families, 1):
                point[part] = family.scatter(point[part], self.rng)
        if self._labelled is not None:
            known, labelled = self._labelled
            for parameters, from_labels in zip(point[1:], labelled[1:], strict=True):
                for name, values in parameters.items():
                    parameters[name] = values = values.copy()
                    values[known] = from_labels[name][known]
        return [{**drawn, **given} for drawn, given in zip(point, self.given, strict=True)]

    def _about(self, seeds: np.ndarray) -> Point:
        """Equally weighted components about the rows `seeds`."""
        families = zip(self.model.families, self.rows.blocks, self.pooled[1:], strict=True)
        return [
            self.model.mixing.maximise(np.ones(len(seeds))),
            *(family.seed(take_rows(block, seeds), pooled) for family, block, pooled in families),
        ]

    def reseeded(self, point: Point, counts: np.ndarray, component: int, row: Rows) -> Point:
        """The point with one component moved to a row, and with weights from `counts`."""
        moved = [self.model.mixing.maximise(counts)]
        for index, family in enumerate(self.model.families, 1):
            seed = family.seed(row.blocks[index - 1], self.pooled[index])
            moved.append({name: values.copy() for name, values in point[index].items()})
            for name, values in moved[index].items():
                values[component] = seed[name][0]
        return self.soften(moved)

    @cached_property
    def _labelled(self) -> tuple[np.ndarray, Point] | None:
        """Which components have labelled rows, and the fit to those rows alone."""
        if self.rows.labels is None:
            return None
        free, blank = replace(self.model, fixed=frozenset()), self.blank(self.n_components)
        statistics = self.data.reduce(
            lambda rows: free.gather(_kernels.sweep.LABELLED, blank, rows)
        )
        if not statistics.counts.any():
            return None
        return statistics.counts > 0, self.soften(free.maximise(statistics, blank))

    @cached_property
    def _candidates(self) -> tuple[np.ndarray, np.ndarray]:
        """Rows that may become seeds, and the weight that each stands for."""
        weights = self.rows.row_weights()
        affordable = MOST_CANDIDATE_PARAMETERS // max(1, self.model.n_free(self.pooled))
        size = min(500 + 20 * self.n_components, MOST_CANDIDATES, affordable)
        size = max(size, 2 * self.n_components)
        if self.rows.n_rows <= size:
            return np.flatnonzero(weights), weights[weights > 0]
        # Half the draws favour rows that surprise the pooled fit, so that rare kinds are met.
        scores = self._scores(self.soften(self.pooled), self.rows, constants=True)[:, 0]
        surprise = weights * (scores.max() - scores + 1e-9)
        chances = (weights / weights.sum() + surprise / surprise.sum()) / 2
        rows, repeats = np.unique(
            self.rng.choice(len(chances), size, p=chances), return_counts=True
        )
        return rows, repeats * weights[rows] / chances[rows]

    @cached_property
    def _divergences(self) -> np.ndarray:
        """[seed, candidate]: how much worse the seed explains the candidate than the best does."""
        candidates = self._candidates[0]
        point, rows = self._about(candidates), self.rows.take(candidates)
        scores = self._scores(point, rows, constants=False)
        return np.ascontiguousarray((scores.max(axis=1, keepdims=True) - scores).T)

    def _scores(self, point: Point, rows: Rows, constants: bool) -> np.ndarray:
        plain = replace(rows, weights=None, labels=None)
        return self.model.make_pass(_kernels.sweep.LOG_JOINT, point, plain, True, constants).lines()

    def _choose_seeds(self, greedy: bool) -> np.ndarray:
        candidates, weights = self._candidates
        if len(candidates) > MOST_CANDIDATES:
            return self.rng.choice(
                candidates, self.n_components, len(candidates) < self.n_components
            )
        n_trials = 2 + int(np.log(self.n_components)) if greedy else 1
        nearest = np.full(len(candidates), np.inf)
        chances = weights
        seeds: list[int] = []
        for _ in range(self.n_components):
            ends = np.cumsum(chances if chances.any() else weights)
            points = self.rng.random(n_trials if seeds else 1) * ends[-1]
            trials = np.asarray(ends.searchsorted(points))
            remaining = np.minimum(nearest, self._divergences[trials])
            best = (remaining * weights).sum(axis=1).argmin()
            seeds.append(trials[best])
            nearest = remaining[best]
            chances = weights * nearest
        return candidates[seeds]
