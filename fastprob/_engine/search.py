"""Choosing among starts."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from copy import deepcopy
from dataclasses import dataclass
from functools import partial

import numpy as np

from .. import _kernels
from .em import Auto, Climb, start_climb
from .faults import Infeasible
from .model import MixtureProblem, Model, Point
from .rows import Data
from .starts import Seeder

# With n_init="auto": as many starts as fit in the budget take SHORT_PASSES, half of them go on to
# LONGER_PASSES, and up to a third run to the end. So many, because on a flat likelihood an early
# lead says little about which maximum a start will reach.
BUDGET_CYCLES = 3e9
FEWEST_STARTS, MOST_STARTS = 4, 30
SHORT_PASSES, LONGER_PASSES, USUAL_PASSES = 20, 50, 200

FEWEST_ROWS = 0.5  # a component that expects fewer is already empty
MOST_FAILED_PRUNINGS = 8  # in a row
LEAST_GAIN = 1e-3


@dataclass
class Search:
    """Climbs from several starts and keeps the best. `reached` has each start's last objective."""

    model: Model
    data: Data
    tol: float | Auto
    max_iter: int | Auto
    report: Callable[[float], None] | None = None

    def __post_init__(self) -> None:
        self.use(self.model)
        self.reached: dict[int, float] = {}

    def use(self, model: Model) -> None:
        """Search with this model, which has the same parameters."""
        self.model, self.problem = model, MixtureProblem(model, self.data)

    def climb_all(self, starts: Iterable[Point], earlier: Iterable[float] = ()) -> Climb[Point]:
        """Run every start to the end."""
        climbs = (
            start_climb(self.problem, start, self.tol, self.max_iter, list(earlier))
            for start in starts
        )
        return self._best(enumerate(climbs), None, 1)[0][1]

    def climb_the_promising(self, seeder: Seeder) -> Climb[Point]:
        """Run many starts a little way, on a sample if the data is large, and the best further."""
        sample = seeder.rows
        problem = self.problem if sample is self.data else MixtureProblem(self.model, sample)
        one_pass = self.model.make_pass(
            _kernels.sweep.EXPECTED, seeder.blank(seeder.n_components), sample, False, False
        )
        cycles = one_pass.sweep.cycles + 60 * one_pass.sweep.n_totals
        passes = BUDGET_CYCLES / cycles
        n_starts = int(np.clip(passes / SHORT_PASSES, FEWEST_STARTS, MOST_STARTS))
        n_finalists = max(2, int(min(passes / USUAL_PASSES, n_starts / 3)))
        climbs = (
            start_climb(problem, seeder.draw(index), self.tol, self.max_iter)
            for index in range(n_starts)
        )
        leaders = self._best(enumerate(climbs), SHORT_PASSES, n_starts // 2)
        leaders = self._best(leaders, LONGER_PASSES, n_finalists)
        if problem is not self.problem:
            self.reached.clear()
            restarted = (
                (
                    index,
                    start_climb(self.problem, seeder.soften(climb.point), self.tol, self.max_iter),
                )
                for index, climb in leaders[:2]
            )
            leaders = self._best(restarted, SHORT_PASSES // 2, 1)
        return self._best(leaders, None, 1)[0][1]

    def prune(self, climb: Climb[Point]) -> Climb[Point]:
        """Empty components, smallest first, wherever EM then climbs higher than before.

        Variational Bayes starves spare components, but can settle with two sharing one cluster.
        """
        while (better := self._without_one(climb)) is not None:
            climb = better
        self.reached[max(self.reached, key=self.reached.__getitem__)] = climb.objective
        return climb

    def _without_one(self, climb: Climb[Point]) -> Climb[Point] | None:
        gather = partial(self.model.gather, _kernels.sweep.EXPECTED, climb.point, constants=False)
        statistics = self.data.reduce(gather)
        occupied = [k for k in statistics.counts.argsort() if statistics.counts[k] >= FEWEST_ROWS]
        for component in occupied[: MOST_FAILED_PRUNINGS * (len(occupied) > 1)]:
            emptied = deepcopy(statistics)
            for totals in (emptied.counts, *emptied.sums):
                totals[component] = 0
            start = self.model.maximise(emptied, climb.point)
            trial = start_climb(self.problem, start, self.tol, self.max_iter)
            if self._overtakes(trial, climb.objective + LEAST_GAIN):
                return trial.advance(None, self.report)
        return None

    def _overtakes(self, climb: Climb[Point], target: float) -> bool:
        """Advance until the target is passed, or is far beyond the pace of the last few passes."""
        while climb.objective <= target:
            before, n_iter = climb.objective, climb.n_iter
            climb.advance(n_iter + 5, self.report)
            if climb.n_iter == n_iter or 30 * (climb.objective - before) < target - climb.objective:
                return False
        return True

    def _best(
        self, climbs: Iterable[tuple[int, Climb[Point]]], until: int | None, n_kept: int
    ) -> list[tuple[int, Climb[Point]]]:
        """Advance each climb in turn, holding only the best. A collapsed one ranks last."""
        ranked: list[tuple[bool, float, int, Climb[Point]]] = []
        failure = None
        for index, climb in climbs:
            try:
                climb.advance(until, self.report)
            except Infeasible as error:
                failure = failure or error
                continue
            self.reached[index] = climb.objective
            ranked.append((self.model.is_degenerate(climb.point), -climb.objective, index, climb))
            ranked = sorted(ranked)[:n_kept]
        if failure and not ranked:
            raise failure
        return [(index, climb) for _, _, index, climb in ranked]
