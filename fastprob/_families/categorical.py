"""Independent answers, each one of its column's levels: p(x) = prod(probs[column, x]).

The columns' levels lie end to end in one (components, levels) table.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from .. import _kernels
from .._engine.faults import Infeasible
from .._engine.model import Family, Parameters
from .._engine.rows import Block, take_rows
from . import simplex

if TYPE_CHECKING:
    from .._kernels.sweep import Term


@dataclass(frozen=True, eq=False)
class Levels:
    """How a table's last axis divides among columns of these `sizes`, some of which may be 0."""

    sizes: np.ndarray

    @cached_property
    def starts(self) -> np.ndarray:
        return np.cumsum(self.sizes) - self.sizes

    @cached_property
    def _occupied(self) -> tuple[np.ndarray, np.ndarray]:
        return self.starts[self.sizes > 0], self.sizes[self.sizes > 0]

    def sums(self, table: np.ndarray) -> np.ndarray:
        """The total of each column that has levels."""
        return np.add.reduceat(table, self._occupied[0], axis=-1)

    def totals(self, table: np.ndarray) -> np.ndarray:
        """For each entry, the total of its column."""
        return self.sums(table).repeat(self._occupied[1], axis=-1)

    def by_size(self, table: np.ndarray) -> list[np.ndarray]:
        """A table as one (..., columns, levels) array for each number of levels that occurs."""
        return [table[..., places] for places in self._places_by_size]

    @cached_property
    def _places_by_size(self) -> list[np.ndarray]:
        sizes = np.unique(self._occupied[1])
        return [self.starts[self.sizes == size, None] + np.arange(size) for size in sizes]

    def from_sizes(self, parts: list[np.ndarray], shape: tuple[int, ...]) -> np.ndarray:
        """The reverse of `by_size`."""
        table = np.empty(shape)
        for places, part in zip(self._places_by_size, parts, strict=True):
            table[..., places] = part
        return table

    def split(self, table: np.ndarray) -> list[np.ndarray]:
        return [table[..., a:b] for a, b in pairwise([*self.starts.tolist(), None])]

    def draw(self, probs: np.ndarray, lines: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A code for each column, from each of these `lines` of a table. -1 if it has no levels."""
        uniforms = rng.random((len(lines), len(self.sizes)))
        return _kernels.lookup.draw_codes(probs, self.sizes, lines.astype(np.intp), uniforms)

    def indicators(self, codes: Block) -> np.ndarray:
        """A small block of codes as 0s and 1s, one for each level. A gap has only 0s."""
        cells = take_rows(codes, slice(None))
        return 1.0 * (cells.repeat(self.sizes, axis=1) == self._codes)

    @cached_property
    def _codes(self) -> np.ndarray:
        return np.arange(self.sizes.sum()) - self.starts.repeat(self.sizes)


@dataclass(frozen=True, eq=False)
class Categorical(Family):
    """Reads codes, with -1 for a gap. `concentration` is a symmetric Dirichlet prior's."""

    levels: Levels
    concentration: float | None = None

    rules = ()

    def term(self, parameters: Parameters, check: bool, constants: bool) -> Term:
        return _kernels.lookup.LookupTerm(parameters["probs"], self.levels.sizes, True, True)

    def maximise(
        self, sums: np.ndarray, counts: np.ndarray, current: Parameters, fixed: frozenset[str]
    ) -> Parameters:
        if self.concentration is not None:
            sums = sums + (self.concentration - 1)
        return {"probs": simplex.divide_or_keep(sums, self.levels.totals(sums), current["probs"])}

    def penalty(self, parameters: Parameters) -> float:
        if self.concentration is None:
            return 0.0
        return simplex.weighted_log_sum(self.concentration - 1, parameters["probs"])

    def pack(self, parameters: Parameters) -> np.ndarray:
        return simplex.pack_roots(parameters["probs"])

    def unpack(self, vector: np.ndarray, like: Parameters) -> Parameters:
        squares = simplex.unpack_roots(vector, like["probs"])
        totals = self.levels.totals(squares)
        if not totals.all():
            raise Infeasible("a distribution has no mass")
        return {"probs": squares / totals}

    def n_free(self, parameters: Parameters) -> dict[str, int]:
        # A level that only rows of weight 0 hold counts for nothing, as if they were left out.
        probs = parameters["probs"]
        per_component = np.count_nonzero(probs.any(axis=0)) - np.count_nonzero(self.levels.sizes)
        return {"probs": len(probs) * int(per_component)}

    def blank(self, n_components: int, block: Block) -> Parameters:
        return {"probs": np.tile(self._uniform, (n_components, 1))}

    def seed(self, block: Block, pooled: Parameters) -> Parameters:
        blend = self.levels.indicators(block) + self._never_zero(pooled)
        return {"probs": blend / self.levels.totals(blend)}

    def scatter(self, parameters: Parameters, rng: np.random.Generator) -> Parameters:
        scattered = simplex.scatter(parameters["probs"], rng)
        return {"probs": scattered / self.levels.totals(scattered)}

    def soften(self, parameters: Parameters, pooled: Parameters) -> Parameters:
        return {"probs": 0.999 * parameters["probs"] + 0.001 * self._never_zero(pooled)}

    def draw(
        self, parameters: Parameters, components: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        return self.levels.draw(parameters["probs"], components, rng)

    def fill(
        self, parameters: Parameters, block: Block, responsibilities: np.ndarray
    ) -> np.ndarray:
        codes = np.array(take_rows(block, slice(None)))
        for column, probs in zip(codes.T, self.levels.split(parameters["probs"]), strict=True):
            if probs.size:
                column[column < 0] = (responsibilities[column < 0] @ probs).argmax(axis=1)
        return codes

    @cached_property
    def _uniform(self) -> np.ndarray:
        return 1 / self.levels.sizes.repeat(self.levels.sizes)

    def _never_zero(self, pooled: Parameters) -> np.ndarray:
        return 0.999 * pooled["probs"] + 0.001 * self._uniform
