"""The one EM loop, for mixtures, variational Bayes and networks.

A `Problem` says how to take one step. A `Climb` repeats it from one start, and can be paused, so
that many starts can be compared before the best run on::

    climb = start_climb(problem, start, tol, max_iter).advance()
    point, trace = climb.finish()
    climb.warn_unless_converged()
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Generic, Literal, Protocol, Self, TypeVar

import numpy as np

from .. import _kernels
from .faults import Infeasible

Point = TypeVar("Point")
Auto = Literal["auto"]

# An accelerated climb has converged when WINDOW passes gain less than NEGLIGIBLE_GAIN in all, or
# when EM moves no packed parameter by STILL. Projecting the gain from the last few steps would
# stop sooner, but stops short on flat ridges.
WINDOW = 10
NEGLIGIBLE_GAIN = 1e-6
STILL = 1e-8
ROUNDING = 4e-15  # of an objective, relative to its size
LEEWAY = 30  # how many times further than a plain step a proposal may descend
# Nearly collinear columns add far more rounding. An objective that turns this often in a window,
# within a range this narrow for each row, is all rounding.
JITTER_TURNS, JITTER_RANGE = 4, 1e-5


class Problem(Protocol[Point]):
    """A model and its data. Any method may raise `Infeasible` for a point."""

    @property
    def total_weight(self) -> float:
        """The number of rows, by which a numeric `tol` is multiplied."""

    @property
    def constant(self) -> float:
        """A part of the objective that no step changes, or 0. It cancels, but adds rounding."""

    def step(self, point: Point) -> tuple[float, Point]:
        """The objective at `point`, a total over rows, and the point that EM moves to."""

    def objective(self, point: Point) -> float: ...

    def is_reviving(self, before: Point, after: Point) -> bool:
        """Whether a step multiplied something that is still too small to show in the objective."""

    def pack(self, point: Point) -> np.ndarray:
        """The point as a new float64 vector, free of units, in which to extrapolate.

        Square roots suit probabilities: they even out the information, and need no bounds.
        """

    def unpack(self, vector: np.ndarray, like: Point) -> Point:
        """The valid point nearest to a vector, shaped like `like`."""


class Climb(Generic[Point]):
    """Plain EM with scikit-learn's rule: stop once a step gains under `tol` per row.

    `earlier` holds the objective per row at the passes of a fit that this one continues.
    """

    def __init__(
        self,
        problem: Problem[Point],
        start: Point,
        tol: float,
        max_iter: int,
        earlier: Sequence[float] = (),
    ) -> None:
        self.problem, self.tol, self.max_iter = problem, tol, max_iter
        self.point = start  # the best point so far, not yet scored
        self.converged = False
        self.n_iter = 0
        self._earlier = earlier
        self.trace: list[float] = []  # after each pass, the objective at the last accepted point

    @property
    def objective(self) -> float:
        return self.trace[-1] if self.n_iter else -np.inf

    def advance(
        self, until: int | None = None, report: Callable[[float], None] | None = None
    ) -> Self:
        """Run until convergence, `max_iter`, or `until` passes in all."""
        limit = self.max_iter if until is None else min(until, self.max_iter)
        while self.n_iter < limit and not self.converged:
            self._take_pass()
            self.n_iter += 1
            if report is not None:
                report(self.trace[-1])
        return self

    def _take_pass(self) -> None:
        objective, self.point = self.problem.step(self.point)
        self.trace.append(objective)
        self.converged = self._change_over(1) < self.tol * self.problem.total_weight

    def _change_over(self, n_passes: int) -> float:
        """The range of the objective, whose two ends alone could straddle a turn."""
        recent = self.trace[-n_passes - 1 :]
        if (n_lacking := n_passes + 1 - len(recent)) > len(self._earlier):
            return np.inf
        if n_lacking:
            recent += [float(row) * self.problem.total_weight for row in self._earlier[-n_lacking:]]
        return max(recent) - min(recent)

    def finish(self) -> tuple[Point, np.ndarray]:
        """The result, and the objective at the start and after each of the `n_iter` passes."""
        return self.point, np.array([*self.trace, self.problem.objective(self.point)])

    def warn_unless_converged(self, stacklevel: int = 3) -> None:
        if not self.converged and self.max_iter > 0:
            from sklearn.exceptions import ConvergenceWarning

            warnings.warn(
                f"EM did not converge in max_iter={self.max_iter} passes. Raise max_iter, try "
                "other starts or fewer components, or check for degenerate data.",
                ConvergenceWarning,
                stacklevel=stacklevel,
            )


class AcceleratedClimb(Climb[Point]):
    """EM with safeguarded Anderson acceleration. Its first two passes are plain EM.

    A proposal costs one pass, like a plain step. One that descends is dropped for the plain step
    that it replaced, so the objective never falls, unless plain EM's does. That happens under a
    regulariser that the objective leaves out: EM then settles beside the peak, not on it.
    """

    def __init__(
        self, problem: Problem[Point], start: Point, max_iter: int, earlier: Sequence[float] = ()
    ) -> None:
        super().__init__(problem, start, 0.0, max_iter, earlier)
        self._packed = problem.pack(start)
        self._anderson = _kernels.anderson.Anderson(self._packed.size)
        self._may_propose = False
        self._fall = 0.0  # of the last plain step, beyond rounding

    def _take_pass(self) -> None:
        problem = self.problem
        taken = self._try_proposal() if self._may_propose else None
        if taken is None and self._may_propose:
            self._anderson.reject()
            self._may_propose = False
            self.trace.append(self.trace[-1])
            return
        scored, (objective, self.point) = taken or (self.point, problem.step(self.point))
        origin = self._packed if taken is None else problem.pack(scored)
        if taken is None and self.trace:
            self._fall = max(0.0, self.trace[-1] - objective - self._rounding())
        elif self.trace and objective > self.trace[-1]:
            self._fall /= 2
        self.trace.append(objective)
        self._packed = problem.pack(self.point)
        movement = self._anderson.observe(origin, self._packed)
        self._may_propose = self.n_iter >= 1
        change = self._change_over(WINDOW)
        self.converged = (
            movement < STILL
            or change < self._negligible_gain() + self._rounding()
            or (self._fall > 0 and change < JITTER_RANGE * problem.total_weight and self._jitters())
        )
        if self.converged and problem.is_reviving(scored, self.point):
            self.converged = self._may_propose = False  # A proposal cannot see it, and may undo it.

    def _jitters(self) -> bool:
        steps = np.diff(self.trace[-WINDOW - 1 :])
        turns = np.count_nonzero(np.diff(np.sign(steps[steps != 0])))
        return bool(turns >= JITTER_TURNS and abs(steps.sum()) < abs(steps).max())

    def _negligible_gain(self) -> float:
        # Tiny weights shrink every gain, and say nothing about how precise the fit should be.
        return NEGLIGIBLE_GAIN * min(1.0, (abs(self.trace[-1]) + self.problem.total_weight) / 1000)

    def _rounding(self) -> float:
        return ROUNDING * (abs(self.trace[-1]) + abs(self.problem.constant))

    def _try_proposal(self) -> tuple[Point, tuple[float, Point]] | None:
        """The proposal and the step from it, unless it is infeasible or descends."""
        try:
            proposal = self.problem.unpack(self._anderson.propose(), self.point)
            objective, point = self.problem.step(proposal)
        except Infeasible:
            return None
        if not objective >= self.trace[-1] - self._rounding() - LEEWAY * self._fall:
            return None
        return proposal, (objective, point)


def start_climb(
    problem: Problem[Point],
    start: Point,
    tol: float | Auto = "auto",
    max_iter: int | Auto = "auto",
    earlier: Sequence[float] = (),
) -> Climb[Point]:
    """An accelerated climb if `tol` is "auto", and otherwise a plain one."""
    if isinstance(tol, str):
        passes = 2000 if isinstance(max_iter, str) else max_iter
        return AcceleratedClimb(problem, start, passes, earlier)
    return Climb(problem, start, tol, 100 if isinstance(max_iter, str) else max_iter, earlier)


@contextmanager
def progress_bar(verbose: int | bool) -> Iterator[Callable[[float], None] | None]:
    """A `report` for `Climb.advance`, which counts passes on a bar if `verbose`."""
    if not verbose:
        yield None
        return
    from tqdm.auto import tqdm

    with tqdm(desc="EM", unit=" passes") as bar:

        def report(objective: float) -> None:
            bar.set_postfix_str(f"objective {objective:.4f}", refresh=False)
            bar.update()

        yield report
