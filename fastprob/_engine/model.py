"""A mixture as the engine sees it: mixing weights, and a family for each block of columns."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, ClassVar, TypeAlias

import numpy as np

from .. import _kernels
from .faults import CellRule
from .rows import Block, Data, Rows
from .sweep import Pass, Statistics

if TYPE_CHECKING:
    from .._kernels.sweep import Term

# One part's arrays by name, components first. They are never changed in place.
Parameters: TypeAlias = dict[str, np.ndarray]
# The mixing weights' parameters, then each family's.
Point: TypeAlias = list[Parameters]

REVIVAL = 0.05  # the growth in one step of a log weight that has not settled
MOST_CONSTANT = 3e13  # for each row; it cancels with the scores, and leaves an error of 0.01


class Part(ABC):
    """Something with parameters to fit. It holds settings only, such as a prior.

    Under variational Bayes the parameters are the posterior's, scores come from expected logs,
    and the penalty is minus the KL divergence from the prior.
    """

    def penalty(self, parameters: Parameters) -> float:
        """What the objective adds to the summed log-normalisers: under MAP, the log prior."""
        return 0.0

    @abstractmethod
    def pack(self, parameters: Parameters) -> np.ndarray:
        """A new vector, free of units, in which to extrapolate."""

    @abstractmethod
    def unpack(self, vector: np.ndarray, like: Parameters) -> Parameters:
        """Valid parameters near a vector, or `Infeasible`."""

    @abstractmethod
    def n_free(self, parameters: Parameters) -> dict[str, int]:
        """The number of free values under each name."""


class Mixing(Part):
    """The components' weights."""

    @abstractmethod
    def log_weights(self, parameters: Parameters) -> np.ndarray: ...

    @abstractmethod
    def maximise(self, counts: np.ndarray) -> Parameters: ...


class Family(Part):
    """The distribution of one block of columns within a component."""

    rules: ClassVar[Sequence[CellRule]]
    # Whether its term also sets aside, as row constants, parts of scores that parameters change.
    moves_row_constants: ClassVar[bool] = False

    @abstractmethod
    def term(self, parameters: Parameters, check: bool, constants: bool) -> Term:
        """The kernel that scores rows and gathers this family's statistics.

        It need look for bad cells only if `check`. It adds the part of the log density that
        depends on the row alone to the row constants, and only if `constants`.
        """

    def offsets(self, parameters: Parameters) -> np.ndarray | float:
        """The part of each component's score that is the same for every row."""
        return 0.0

    @abstractmethod
    def maximise(
        self, sums: np.ndarray, counts: np.ndarray, current: Parameters, fixed: frozenset[str]
    ) -> Parameters:
        """The M-step, from statistics gathered at `current`, which an empty component keeps."""

    @abstractmethod
    def blank(self, n_components: int, block: Block) -> Parameters:
        """Parameters under which every row is possible, given a few of the rows."""

    @abstractmethod
    def seed(self, block: Block, pooled: Parameters) -> Parameters:
        """A broad component about each row. `pooled` is the fit with one component."""

    def scatter(self, parameters: Parameters, rng: np.random.Generator) -> Parameters:
        """The parameters, randomly disturbed to vary a start."""
        return parameters

    def soften(self, parameters: Parameters, pooled: Parameters) -> Parameters:
        """Parameters fitted to some rows, changed a little so that no other row is impossible."""
        return parameters

    def is_degenerate(self, parameters: Parameters) -> bool:
        """Whether a component has collapsed, so that its likelihood means nothing."""
        return False

    @abstractmethod
    def draw(
        self, parameters: Parameters, components: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """A random row from each of `components`."""

    def fill(
        self, parameters: Parameters, block: Block, responsibilities: np.ndarray
    ) -> np.ndarray:
        """The block with each gap at its mean or its most probable answer, if gaps are taken."""
        raise NotImplementedError


@dataclass(slots=True)
class Model:
    mixing: Mixing
    families: tuple[Family, ...]
    fixed: frozenset[str] = frozenset()

    @property
    def parts(self) -> tuple[Part, ...]:
        return (self.mixing, *self.families)

    def make_pass(
        self, goal: int, point: Point, rows: Rows, check: bool = True, constants: bool = True
    ) -> Pass:
        offsets = self.mixing.log_weights(point[0])
        terms, rules = [], []
        for index, family in enumerate(self.families, 1):
            own = family.offsets(point[index])
            if isinstance(own, np.ndarray) or own:
                offsets = offsets + own
            terms.append(family.term(point[index], check, constants))
            rules.append(family.rules)
        return Pass(goal, offsets, terms, rows, rules)

    def gather(
        self, goal: int, point: Point, rows: Rows, check: bool = True, constants: bool = True
    ) -> Statistics:
        return self.make_pass(goal, point, rows, check, constants).statistics()

    def lasting_constants(self, point: Point, rows: Rows) -> float:
        """The summed row constants of the families in which they depend on the row alone."""
        kept = [i for i, family in enumerate(self.families) if not family.moves_row_constants]
        model = replace(self, families=tuple(self.families[i] for i in kept))
        rows = replace(rows, blocks=tuple(rows.blocks[i] for i in kept))
        point = [point[0], *(point[1 + i] for i in kept)]
        return model.gather(_kernels.sweep.OBJECTIVE, point, rows).row_constants

    def maximise(self, statistics: Statistics, current: Point) -> Point:
        point = [self.mixing.maximise(statistics.counts)]
        for index, family in enumerate(self.families):
            sums, old = statistics.sums[index], current[1 + index]
            point.append(family.maximise(sums, statistics.counts, old, self.fixed))
        return self.holding_fixed(point, current)

    def holding_fixed(self, point: Point, current: Point) -> Point:
        if not self.fixed:
            return point
        return [
            {name: (old if name in self.fixed else new)[name] for name in new}
            for new, old in zip(point, current, strict=True)
        ]

    def penalty(self, point: Point) -> float:
        total = self.mixing.penalty(point[0])
        for index, family in enumerate(self.families, 1):
            total += family.penalty(point[index])
        return total

    def n_free(self, point: Point) -> int:
        return sum(
            count
            for part, parameters in zip(self.parts, point, strict=True)
            for name, count in part.n_free(parameters).items()
            if name not in self.fixed
        )

    def is_degenerate(self, point: Point) -> bool:
        return any(
            family.is_degenerate(parameters)
            for family, parameters in zip(self.families, point[1:], strict=True)
        )


class MixtureProblem:
    """A model on data, for the EM loop.

    The row constants, such as log factorials, cost several passes to compute and change no step.
    So the first step finds their total, and checks every cell, and later ones do neither.
    """

    def __init__(self, model: Model, data: Data) -> None:
        self.model, self.data = model, data
        self.total_weight = 0.0
        self.constant = 0.0
        self._sizes: list[int] = []

    def step(self, point: Point) -> tuple[float, Point]:
        objective, statistics = self._sweep(_kernels.sweep.EXPECTED, point)
        return objective, self.model.maximise(statistics, point)

    def objective(self, point: Point) -> float:
        return self._sweep(_kernels.sweep.OBJECTIVE, point)[0]

    def _sweep(self, goal: int, point: Point) -> tuple[float, Statistics]:
        first = self.total_weight == 0
        in_passing = first and not any(f.moves_row_constants for f in self.model.families)
        gather = partial(self.model.gather, goal, point, check=first, constants=in_passing)
        statistics = self.data.reduce(gather)
        if first:
            self.total_weight = float(statistics.counts.sum())
            if in_passing:
                self.constant = statistics.row_constants
            elif not all(family.moves_row_constants for family in self.model.families):
                self.constant = self.data.reduce(partial(self.model.lasting_constants, point))
            if abs(self.constant) > MOST_CONSTANT * self.total_weight:
                raise ValueError(
                    "the counts in X are too large: from about 1e12 up, rounding swamps their "
                    "log-likelihood. Model such columns as Gaussian"
                )
        objective = statistics.log_likelihood + (0.0 if in_passing else self.constant)
        return objective + self.model.penalty(point), statistics

    def is_reviving(self, before: Point, after: Point) -> bool:
        log_weights = self.model.mixing.log_weights
        return bool((log_weights(after[0]) > log_weights(before[0]) + REVIVAL).any())

    def pack(self, point: Point) -> np.ndarray:
        vectors = [part.pack(point[index]) for index, part in enumerate(self.model.parts)]
        self._sizes = [vector.size for vector in vectors]
        return np.concatenate(vectors)

    def unpack(self, vector: np.ndarray, like: Point) -> Point:
        point, start = [], 0
        for part, size, parameters in zip(self.model.parts, self._sizes, like, strict=True):
            point.append(part.unpack(vector[start : start + size], parameters))
            start += size
        return self.model.holding_fixed(point, like)
