"""A network's variables and arcs, the layout of its tables, and its cached plans."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from functools import cached_property, lru_cache
from graphlib import CycleError, TopologicalSorter
from itertools import accumulate
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from .. import _kernels
from ._limits import MAX_AXES, TooLargeError, require_memory
from ._names import Names, Variable

if TYPE_CHECKING:
    from .._kernels.elimination import Plan

# What a query makes of each variable; the kernel's Role.
UNASKED, WANTED, OBSERVED, PARTIAL, SOFT = range(5)

_CACHE_BYTES = 50_000_000


class StructureError(ValueError):
    """A fault in the arcs. `variable` is the position of a variable that is involved."""

    variable: int


class Structure:
    """Variables are known by position. Their tables lie end to end in one array of parameters."""

    def __init__(
        self, variables: list[Variable], parents: list[tuple[int, ...]], memory_limit: float
    ) -> None:
        self.variables, self.parents = variables, parents
        self.names = Names([variable.name for variable in variables], "variable")
        self.order = self._parents_first()
        sizes = list(map(len, variables))
        self.shapes = [
            (*map(sizes.__getitem__, family), size)
            for family, size in zip(parents, sizes, strict=True)
        ]
        self.starts = [0, *accumulate(map(math.prod, self.shapes))]
        for v, shape in enumerate(self.shapes):
            require_table(variables[v], len(shape) - 1, self.starts[v + 1], memory_limit)
        self.n_states = np.array(sizes, np.intp)
        self.plan_bytes = 2_000 + 500 * len(variables)  # Roughly.

    @cached_property
    def _cached_plan(self) -> Callable[..., Plan]:
        graph = (
            self.n_states,
            np.array([0, *accumulate(map(len, self.parents))], np.intp),
            np.array([parent for family in self.parents for parent in family], np.intp),
        )

        @lru_cache(max(4, min(1024, _CACHE_BYTES // self.plan_bytes)))
        def cached_plan(level: str, *query: Any) -> Plan:
            return _kernels.elimination.Plan(*graph, *query)

        return cached_plan

    def _parents_first(self) -> list[int]:
        try:
            return list(TopologicalSorter(dict(enumerate(self.parents))).static_order())
        except CycleError as found:
            cycle = found.args[1]
            path = " -> ".join(repr(self.variables[v].name) for v in cycle[:50])
            error = StructureError(f"the arcs form a cycle: {path}")
            error.variable = cycle[0]
            raise error from None

    def plan(
        self,
        roles: bytearray,
        targets: tuple[int, ...] = (),
        droppable: bytes | None = None,
        n_rows: int = 1,
        backward: bool = False,
    ) -> Plan:
        """The plan for a shape of query. It is sought harder for each sixteenfold of rows."""
        rows = 4.0 * 16 ** max(0, n_rows.bit_length() // 4 - 1)
        return self._cached_plan(_kernels.level, bytes(roles), targets, droppable, rows, backward)

    def table(self, parameters: NDArray[np.float64], v: int) -> NDArray[np.float64]:
        return parameters[self.starts[v] : self.starts[v + 1]].reshape(self.shapes[v])

    def rows(self, parameters: NDArray[np.float64], v: int) -> NDArray[np.float64]:
        """The table with a row for each joint state of the parents."""
        return parameters[self.starts[v] : self.starts[v + 1]].reshape(-1, self.shapes[v][-1])

    def ancestors(self, of: Iterable[int]) -> set[int]:
        """The given variables and all above them."""
        found = set(of)
        for v in reversed(self.order):
            if v in found:
                found.update(self.parents[v])
        return found

    @cached_property
    def childless(self) -> list[int]:
        return sorted(set(range(len(self.variables))).difference(*self.parents))

    @cached_property
    def state_starts(self) -> list[int]:
        """Where each variable begins when all states are listed end to end."""
        return [0, *accumulate(self.n_states.tolist())]

    @cached_property
    def state_of_parameter(self) -> NDArray[np.intp]:
        """For each parameter, the place of its own variable's state in that list."""
        sizes = np.diff(self.starts)
        within = np.arange(self.starts[-1]) - np.repeat(self.starts[:-1], sizes)
        return within % np.repeat(self.n_states, sizes) + np.repeat(self.state_starts[:-1], sizes)

    @cached_property
    def row_lengths(self) -> NDArray[np.intp]:
        return np.repeat(self.n_states, np.diff(self.starts) // self.n_states)


def normalise_runs(weights: NDArray[Any], lengths: NDArray[np.intp]) -> NDArray[np.float64]:
    """Scale each run of the given lengths to sum to 1. A run of zeros becomes uniform."""
    totals = np.add.reduceat(weights, lengths.cumsum() - lengths)
    if not totals.all():
        empty = totals == 0
        weights, totals = weights + empty.repeat(lengths), totals + empty * lengths
    return weights / totals.repeat(lengths)


def require_table(variable: Variable, n_parents: int, n_entries: int, limit: float) -> None:
    """Refuse a table that brings the network to `n_entries`. Reading them takes one more copy."""
    if (n_bytes := 16 * n_entries) > limit:
        require_memory(n_bytes, limit, f"holding the tables up to that of {variable.name!r}")
    if n_parents >= MAX_AXES:
        raise TooLargeError(
            f"{variable.name!r} has {n_parents} parents; the most is {MAX_AXES - 1}"
        )
