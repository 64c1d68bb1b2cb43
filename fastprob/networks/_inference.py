"""Queries on one set of evidence, by position and state code."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from .. import _kernels
from ._evidence import IMPOSSIBLE, read_evidence
from ._limits import TooLargeError, require_memory, size_text
from ._structure import OBSERVED, PARTIAL, SOFT, UNASKED, WANTED, Structure, normalise_runs

if TYPE_CHECKING:
    from .._kernels.elimination import Plan

NO_LIKELIHOODS = np.empty(0)

_WANT_ALL = bytes([WANTED, *range(1, 256)])  # For bytes.translate: UNASKED becomes WANTED.
_LIGHT_WORK = 1e6


def planning_work(structure: Structure) -> float:
    """About how many products could be done in the time that it takes to make a plan."""
    return 20_000 + 1_000 * len(structure.variables)


def workspace_bytes(plan: Plan, with_counts: bool) -> float:
    return np.inf if plan.hopeless else 8 * plan.n_entries * (1 + with_counts)


def require_workspace(plan: Plan, with_counts: bool, limit: float) -> None:
    if plan.hopeless:
        raise TooLargeError(
            f"this query needs at least {size_text(8 * plan.n_entries)} of memory, far beyond "
            "memory_limit: the network is too densely connected for an exact answer"
        )
    if (n_bytes := workspace_bytes(plan, with_counts)) > limit:
        detail = f" (its largest table has {plan.largest:,.0f} entries)"
        require_memory(n_bytes, limit, "this query", detail)


class Query:
    """One set of evidence on one network."""

    def __init__(
        self,
        structure: Structure,
        parameters: NDArray[np.float64],
        memory_limit: float,
        evidence: object,
    ) -> None:
        self.structure, self.parameters, self.memory_limit = structure, parameters, memory_limit
        self.hard, self.soft = read_evidence(evidence, structure.names, structure.variables)
        self.roles = bytearray(len(structure.variables))
        for v in self.hard:
            self.roles[v] = OBSERVED
        for v in self.soft:
            self.roles[v] = SOFT
        self.codes = np.array([self.hard[v] for v in sorted(self.hard)], np.int32)[:, None]
        self.likelihoods = (
            np.concatenate([self.soft[v] for v in sorted(self.soft)])
            if self.soft
            else NO_LIKELIHOODS
        )

    def _run(
        self,
        plan: Plan,
        posterior: NDArray[np.float64] | None = None,
        counts: NDArray[np.float64] | None = None,
    ) -> float:
        log_total = np.empty(1)
        plan.run(
            self.parameters, self.likelihoods, self.codes, 0, 1, False, log_total, posterior, counts
        )
        return log_total.item()

    def log_probability(self) -> float:
        plan = self.structure.plan(self.roles)
        require_workspace(plan, False, self.memory_limit)
        return self._run(plan)

    def posterior(self, targets: tuple[int, ...], droppable: bytes) -> NDArray[np.float64]:
        plan = self.structure.plan(with_targets(self.roles, targets), targets, droppable)
        require_workspace(plan, False, self.memory_limit)
        posterior = np.empty([len(self.structure.variables[v]) for v in targets])
        if self._run(plan, posterior) == -np.inf:
            raise ValueError(IMPOSSIBLE)
        return posterior

    def marginals(self) -> NDArray[np.float64]:
        """Every variable's posterior, end to end."""
        counts = np.zeros(len(self.parameters))
        for plan in self._plans_for_marginals():
            require_workspace(plan, True, self.memory_limit)
            if self._run(plan, counts=counts) == -np.inf:
                raise ValueError(IMPOSSIBLE)
        totals = np.bincount(self.structure.state_of_parameter, counts)
        return normalise_runs(totals, self.structure.n_states)

    def _plans_for_marginals(self) -> Iterable[Plan]:
        """One plan for the whole network or, if less work, one for each leaf and its ancestors.

        An unobserved child ties its parents together only in the plans that include it.
        """
        structure, limit = self.structure, self.memory_limit
        whole = structure.plan(self.roles.translate(_WANT_ALL), backward=True)
        fits = workspace_bytes(whole, True) <= limit
        if fits and whole.work < _LIGHT_WORK:
            return [whole]
        leaves = [leaf for leaf in structure.childless if self.roles[leaf] == UNASKED]
        if not leaves:
            return [whole]
        by_leaf = (structure.plan(with_targets(self.roles, (v,)), backward=True) for v in leaves)
        if not fits:
            return by_leaf
        parts, work = [], 0.0
        for part in by_leaf:
            work += part.work + planning_work(structure)
            if work > whole.work or workspace_bytes(part, True) > limit:
                return [whole]
            parts.append(part)
        return parts

    def _trace(
        self, roles: bytearray, n: int, source: np.random.BitGenerator | None
    ) -> NDArray[np.int32]:
        plan = self.structure.plan(roles, backward=True)
        require_workspace(plan, False, self.memory_limit)
        states = np.zeros((len(roles), n), np.int32)
        states[sorted(self.hard)] = self.codes
        if not plan.trace(self.parameters, self.likelihoods, self.codes, states, source):
            raise ValueError(IMPOSSIBLE)
        return states

    def mode(self) -> list[int]:
        return self._trace(self.roles.translate(_WANT_ALL), 1, None)[:, 0].tolist()

    def sample(self, n: int, source: np.random.BitGenerator) -> NDArray[np.int32]:
        """(variables, n): the evidence's ancestors from their posterior, then the rest in turn."""
        structure = self.structure
        drawn = structure.ancestors([*self.hard, *self.soft])
        with source.lock:
            states = self._trace(self.roles, n, source)
            for v in structure.order:
                if v not in drawn:
                    rows = np.zeros(n, np.intp)
                    for parent in structure.parents[v]:
                        rows *= structure.n_states[parent]
                        rows += states[parent]
                    table = structure.table(self.parameters, v)
                    states[v] = _kernels.elimination.draw_states(table, rows, source)
        return states


def with_targets(roles: bytearray, targets: tuple[int, ...]) -> bytearray:
    """An observed target keeps its axis, and its evidence zeroes the other states."""
    roles = roles.copy()
    for v in targets:
        roles[v] = {UNASKED: WANTED, OBSERVED: PARTIAL}.get(roles[v], roles[v])
    return roles
