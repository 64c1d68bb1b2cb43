"""Choosing among starts."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from operator import itemgetter

import numpy as np

from .. import _kernels
from .em import Auto, Climb, start_climb
from .faults import Infeasible
from .model import MixtureProblem, Model, Point
from .rows import Data, Rows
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
OVERLAP_CELLS = 50_000  # rows x components, from which components' overlaps are judged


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

    def relocate(self, climb: Climb[Point], seeder: Seeder) -> Climb[Point]:
        """Move a spare component to the worst-explained row, for as long as EM then climbs higher.

        Starts come from a sample, which may have no row of a rare cluster.
        """
        is_free = not (self.model.fixed or any(seeder.given)) and seeder.rows.labels is None
        for _ in range(seeder.n_components if is_free and climb.converged else 0):
            if (better := self._with_one_moved(climb, seeder)) is None:
                break
            climb = self._promoted(better)
        return climb

    def _with_one_moved(self, climb: Climb[Point], seeder: Seeder) -> Climb[Point] | None:
        worst = self.data.reduce(partial(_least_likely_row, self.model, climb.point))
        row = min(worst, key=itemgetter(0))[1]
        sample = seeder.rows.sample(OVERLAP_CELLS // seeder.n_components, seeder.rng)
        goal = _kernels.sweep.RESPONSIBILITIES
        shares = self.model.make_pass(
            goal, seeder.soften(climb.point), sample, False, False
        ).lines()
        weights = np.exp(self.model.mixing.log_weights(climb.point[0]))
        for spare, heir in _spare_components(shares, sample.row_weights(), weights):
            counts = weights * self.problem.total_weight
            counts[heir] += counts[spare]
            counts[spare] = row.row_weights()[0]
            start = seeder.reseeded(climb.point, counts, spare, row)
            trial = start_climb(self.problem, start, self.tol, self.max_iter)
            with suppress(Infeasible):
                if self._overtakes(trial, climb.objective + LEAST_GAIN):
                    trial.advance(None, self.report)
                    if trial.converged and not self.model.is_degenerate(trial.point):
                        return trial
        return None

    def _promoted(self, climb: Climb[Point]) -> Climb[Point]:
        """The climb, which takes the place of the best start."""
        self.reached[max(self.reached, key=self.reached.__getitem__)] = climb.objective
        return climb

    def prune(self, climb: Climb[Point]) -> Climb[Point]:
        """Empty components, smallest first, wherever EM then climbs higher than before.

        Variational Bayes starves spare components, but can settle with two sharing one cluster.
        """
        while (better := self._without_one(climb)) is not None:
            climb = self._promoted(better)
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


def _least_likely_row(model: Model, point: Point, rows: Rows) -> list[tuple[float, Rows]]:
    scores = model.make_pass(_kernels.sweep.LOG_NORMALISER, point, rows, check=False).lines()
    if rows.weights is not None:
        scores[rows.weights == 0] = np.inf
    worst = scores.argmin(0, keepdims=True)
    return [(scores[worst[0]], rows.take(worst))]


def _spare_components(
    shares: np.ndarray, row_weights: np.ndarray, weights: np.ndarray
) -> list[tuple[int, int]]:
    """The lightest component and the lighter of the closest pair, each beside its closest."""
    overlaps = np.einsum("ik,il->kl", shares * row_weights[:, None], shares)
    sizes = np.sqrt(overlaps.diagonal()) + 1e-150
    overlaps /= np.outer(sizes, sizes)
    np.fill_diagonal(overlaps, -1)
    closest = min(divmod(int(overlaps.argmax()), len(weights)), key=weights.__getitem__)
    spares = dict.fromkeys([int(weights.argmin()), closest])
    return [(spare, int(overlaps[spare].argmax())) for spare in spares]
