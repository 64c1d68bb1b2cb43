"""Choosing among starts."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from .. import _kernels
from .em import Auto, Climb, start_climb
from .faults import Infeasible
from .model import MixtureProblem, Model, Point
from .rows import Data
from .starts import Seeder

# With n_init="auto": as many starts as fit in the budget take SHORT_PASSES, a third of them go on
# to LONGER_PASSES, and the finalists run to the end.
BUDGET_CYCLES = 2e9
FEWEST_STARTS, MOST_STARTS, N_FINALISTS = 4, 30, 3
SHORT_PASSES, LONGER_PASSES = 10, 30


@dataclass
class Search:
    """Climbs from several starts and keeps the best. `reached` has each start's last objective."""

    model: Model
    data: Data
    tol: float | Auto
    max_iter: int | Auto
    report: Callable[[float], None] | None = None

    def __post_init__(self) -> None:
        self.problem = MixtureProblem(self.model, self.data)
        self.reached: dict[int, float] = {}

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
        n_starts = int(np.clip(BUDGET_CYCLES / (SHORT_PASSES * cycles), FEWEST_STARTS, MOST_STARTS))
        climbs = (
            start_climb(problem, seeder.draw(index), self.tol, self.max_iter)
            for index in range(n_starts)
        )
        leaders = self._best(enumerate(climbs), SHORT_PASSES, max(2, n_starts // 3))
        leaders = self._best(leaders, LONGER_PASSES, min(N_FINALISTS, len(leaders) // 2 + 1))
        if problem is not self.problem:
            self.reached.clear()
            restarted = (
                (
                    index,
                    start_climb(self.problem, seeder.soften(climb.point), self.tol, self.max_iter),
                )
                for index, climb in leaders[:2]
            )
            leaders = self._best(restarted, SHORT_PASSES, 1)
        return self._best(leaders, None, 1)[0][1]

    def _best(
        self, climbs: Iterable[tuple[int, Climb[Point]]], until: int | None, n_kept: int
    ) -> list[tuple[int, Climb[Point]]]:
        """Advance each climb in turn, holding only the best. A collapsed one ranks below the rest."""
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
