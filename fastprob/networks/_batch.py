"""Many rows of evidence: which rows share a plan, and running each plan over the threads."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from .. import _kernels
from .._threads import map_blocks, split_range, thread_count, threads
from ._inference import (
    NO_LIKELIHOODS,
    planning_work,
    require_workspace,
    with_targets,
    workspace_bytes,
)
from ._structure import OBSERVED, PARTIAL, UNASKED, Structure

if TYPE_CHECKING:
    from .._kernels.elimination import Plan

_TILE_GAIN = 4  # How much cheaper a row is in a tile than alone.
_LARGEST_TILED = 2**22  # Entries. Past every cache, a tile only multiplies the memory.
_BLOCK_WORK = (5e5, 1e8)  # Enough to pay for a thread; little enough for Ctrl-C.
_BLOCKS = 16
_ALWAYS_SHARED = 500
_USES_OF_A_PLAN = 5


@dataclass
class _Group:
    rows: NDArray[np.intp] | slice
    roles: bytearray
    codes: NDArray[np.int32]
    plan: Plan | None = None


class Batch:
    """Rows of state codes for the variables at `positions`, with -1 for unobserved.

    An observed variable cuts the network apart, but only in a plan whose rows all observe it.
    So rows share one plan where that is cheap, and otherwise each pattern of gaps gets its own.
    """

    def __init__(
        self,
        structure: Structure,
        positions: list[int],
        codes: NDArray[np.int32],
        memory_limit: float,
        *,
        targets: tuple[int, ...] = (),
        droppable: bytes | None = None,
        backward: bool = False,
    ) -> None:
        self.structure, self.memory_limit, self.backward = structure, memory_limit, backward
        self.targets, self.droppable = targets, droppable
        self.positions, self.n_rows = np.array(positions, np.intp), codes.shape[1]
        # Only EM runs backward, and it runs many times, so its plans are worth keeping.
        self.n_kept = int(backward * min(memory_limit, 2**40) / 4 / structure.plan_bytes)
        self.groups = self._choose_groups(codes) if self.n_rows else []
        for group in self.groups[: self.n_kept]:
            group.plan = self._plan(group)

    def _group(self, rows: NDArray[np.intp] | slice, codes: NDArray[np.int32]) -> _Group:
        seen = codes.max(axis=1) >= 0
        roles = np.full(len(self.structure.variables), UNASKED, np.uint8)
        roles[self.positions[seen]] = np.where(codes.min(axis=1)[seen] >= 0, OBSERVED, PARTIAL)
        codes = np.ascontiguousarray(codes if seen.all() else codes[seen])
        return _Group(rows, with_targets(bytearray(roles), self.targets), codes)

    def _plan(self, group: _Group) -> Plan:
        return group.plan or self.structure.plan(
            group.roles, self.targets, self.droppable, group.codes.shape[1], self.backward
        )

    def _choose_groups(self, codes: NDArray[np.int32]) -> list[_Group]:
        together = self._group(slice(None), codes)
        if PARTIAL not in together.roles:
            return [together]
        plan = self._plan(together)
        fits = workspace_bytes(plan, self.backward) <= self.memory_limit
        shared_work = self.n_rows * plan.work / (_TILE_GAIN if self._tiled(plan) else 1)
        if fits and plan.work < 20 * len(codes) + _ALWAYS_SHARED:  # Grouping would cost more.
            return [together]
        patterns, first_rows = number_rows(np.packbits(codes < 0, axis=0))
        n_kept = min(self.n_kept, len(first_rows))
        work = (len(first_rows) - n_kept + n_kept / _USES_OF_A_PLAN) * planning_work(self.structure)
        if work < shared_work:
            one = self._plan(self._group(first_rows[:1], codes[:, :1]))
            work += one.work * (len(first_rows) + self.n_rows / _TILE_GAIN)
        if fits and work >= shared_work:
            return [together]
        by_pattern = np.split(patterns.argsort(kind="stable"), np.bincount(patterns).cumsum()[:-1])
        return [self._group(rows, codes[:, rows]) for rows in by_pattern]

    def _tiled(self, plan: Plan) -> bool:
        n_bytes = _kernels.elimination.TILE_ROWS * workspace_bytes(plan, self.backward)
        return plan.n_entries <= _LARGEST_TILED and n_bytes <= self.memory_limit

    def run(
        self,
        parameters: NDArray[np.float64],
        posteriors: NDArray[np.float64] | None = None,
        counts: NDArray[np.float64] | None = None,
        weights: NDArray[np.float64] | None = None,
    ) -> NDArray[np.float64]:
        """Return each row's log-probability; fill `posteriors`, and add to `counts`."""
        log_totals = np.empty(self.n_rows)
        for group in self.groups:
            own_posteriors = None if posteriors is None else posteriors[group.rows]
            own_weights = None if weights is None else weights[group.rows]
            log_totals[group.rows] = self._run_group(
                group, parameters, own_posteriors, counts, own_weights
            )
            if posteriors is not None and not isinstance(group.rows, slice):
                posteriors[group.rows] = own_posteriors
        return log_totals

    def _run_group(
        self,
        group: _Group,
        parameters: NDArray[np.float64],
        posteriors: NDArray[np.float64] | None,
        counts: NDArray[np.float64] | None,
        weights: NDArray[np.float64] | None,
    ) -> NDArray[np.float64]:
        plan, n_rows = self._plan(group), group.codes.shape[1]
        require_workspace(plan, self.backward, self.memory_limit)
        log_totals = np.empty(n_rows)
        width = _kernels.elimination.TILE_ROWS if n_rows > 2 and self._tiled(plan) else 1
        work = n_rows * plan.work
        n_blocks = int(max(min(work / _BLOCK_WORK[0], _BLOCKS), work / _BLOCK_WORK[1]))
        blocks = split_range(n_rows, n_blocks, width)

        def run_block(block: tuple[int, int], into: NDArray[np.float64] | None) -> None:
            inputs = parameters, NO_LIKELIHOODS, group.codes
            plan.run(*inputs, *block, width > 1, log_totals, posteriors, into, weights)

        def count_block(block: tuple[int, int]) -> NDArray[np.float64]:
            run_block(block, own_counts := np.zeros(len(parameters)))
            return own_counts

        if len(blocks) == 1:
            run_block(blocks[0], counts)
            return log_totals
        block_bytes = width * workspace_bytes(plan, self.backward)
        n_threads = max(1, int(min(thread_count(), self.memory_limit / block_bytes)))
        with threads(n_threads):
            if counts is None:
                map_blocks(lambda block: run_block(block, None), blocks)
                return log_totals
            wave = n_threads * (_BLOCKS if len(parameters) < 2**16 else 1)
            for first in range(0, len(blocks), wave):
                for own_counts in map_blocks(count_block, blocks[first : first + wave]):
                    counts += own_counts
        return log_totals


def number_rows(lines: NDArray[np.integer]) -> tuple[NDArray[np.int32], NDArray[np.intp]]:
    """For (variables, rows): a code shared by equal rows, and the first row of each code."""
    if not len(lines):
        lines = np.zeros((1, lines.shape[1]), np.uint8)
    rows = np.ascontiguousarray(lines.T)
    return _kernels.labels.factorize(rows.view(f"V{rows.shape[1] * rows.itemsize}")[:, 0])
