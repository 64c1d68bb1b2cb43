"""The sweep's driver: cuts a pass into blocks, runs them on the pool, and merges them in order."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _kernels
from .._threads import thread_count
from .faults import CellRule, explain
from .rows import Rows

if TYPE_CHECKING:
    from .._kernels.sweep import Sweep, Term

# Work is measured in the terms' rough count of cycles.
INLINE_CYCLES = 150_000  # less than this does not repay waking a thread
BLOCK_CYCLES = 1_000_000  # the least for a block, once there are more than a few
FEW_BLOCKS = 8
CALL_CYCLES = 150_000_000  # the most between two chances to see Ctrl-C
CYCLES_PER_TOTAL = 100  # of work, to be worth zeroing and merging one more copy of a total
MOST_TOTALS = 4_000_000  # in all blocks together, once there are more than two
FEW_TOTALS = 20_000  # in one block


@dataclass(slots=True)
class Statistics:
    """What a pass learns. Those of different rows, from the same terms, merge by addition."""

    objective: float  # the weighted sum of log-normalisers, without
    row_constants: float  # the part that no component changes
    counts: np.ndarray  # the weight that each component took
    sums: list[np.ndarray]  # one for each term, components first

    @property
    def log_likelihood(self) -> float:
        return self.objective + self.row_constants

    def __add__(self, other: Statistics) -> Statistics:
        return Statistics(
            self.objective + other.objective,
            self.row_constants + other.row_constants,
            self.counts + other.counts,
            [ours + theirs for ours, theirs in zip(self.sums, other.sums, strict=True)],
        )


class Pass:
    """One kind of pass over `rows`, with a term and its cell rules for each block.

    `goal` is one of the kernel's: EXPECTED, NEAREST, LABELLED and OBJECTIVE give `statistics`;
    LOG_JOINT, RESPONSIBILITIES, LOG_RESPONSIBILITIES, LOG_NORMALISER and BEST_COMPONENT give
    `lines`. A component's score starts at its entry in `offsets`.
    """

    __slots__ = ("goal", "rows", "rules", "sweep")

    def __init__(
        self,
        goal: int,
        offsets: np.ndarray,
        terms: Sequence[Term],
        rows: Rows,
        rules: Sequence[Sequence[CellRule]],
    ) -> None:
        self.goal, self.rows, self.rules = goal, rows, rules
        self.sweep: Sweep = _kernels.sweep.Sweep(
            goal, offsets, terms, rows.sources(), rows.weights, rows.labels
        )

    def statistics(self) -> Statistics:
        return Statistics(*self.sweep.unpack(self.totals()))

    def totals(self) -> np.ndarray:
        """The kernel's flat vector of totals."""
        sweep = self.sweep
        if sweep.cycles < INLINE_CYCLES or sweep.n_rows <= _kernels.sweep.TILE_ROWS:
            return self._run_inline(sweep.new_totals())
        n_blocks = self._count_blocks(
            min(sweep.cycles / CYCLES_PER_TOTAL, MOST_TOTALS) / sweep.n_totals
        )
        # Large totals are held for one block a thread at a time. They add in order all the same.
        wave = n_blocks if sweep.n_totals < FEW_TOTALS else thread_count()
        held: list[np.ndarray] = []
        for first in range(0, n_blocks, wave):
            count = min(wave, n_blocks - first)
            held += [sweep.new_totals() for _ in range(count)]
            self._run_blocks(held[-count:], first, n_blocks)
            while len(held) > 1:
                held[0] += held.pop(1)
        return held[0]

    def lines(self, dtype: Any = np.float64) -> np.ndarray:
        """An array with a line, or one number, for each row. `dtype` may be float32."""
        sweep, kernel = self.sweep, _kernels.sweep
        if self.goal == kernel.BEST_COMPONENT:
            result = np.empty(sweep.n_rows, np.intp)
        elif self.goal == kernel.LOG_NORMALISER:
            result = np.empty(sweep.n_rows, dtype)
        else:
            result = np.empty((sweep.n_rows, sweep.n_components), dtype)
        if sweep.cycles < INLINE_CYCLES:
            return self._run_inline(result)
        n_blocks = self._count_blocks(kernel.MAX_BLOCKS)
        self._run_blocks([result] * n_blocks, 0, n_blocks)
        return result

    def _count_blocks(self, most: float) -> int:
        """A power of two, which most machines' cores divide."""
        cycles = self.sweep.cycles
        worthwhile = max(cycles / BLOCK_CYCLES, min(2 * cycles / INLINE_CYCLES, FEW_BLOCKS))
        wanted = min(most, worthwhile, _kernels.sweep.MAX_BLOCKS)
        return 1 << (max(2, int(wanted)).bit_length() - 1)

    def _run_blocks(self, results: list[np.ndarray], first: int, n_blocks: int) -> None:
        """Run blocks from `first` on into their results, in rounds of short calls."""
        n_shares = n_blocks * (1 + int(self.sweep.cycles / (n_blocks * CALL_CYCLES)))
        for share in range(first, n_shares, n_blocks):
            bad_row = self.sweep.run(results, share, n_shares, thread_count(), share == first)
            if bad_row >= 0:
                raise explain(self.rows, bad_row, self.rules)

    def _run_inline(self, result: np.ndarray) -> np.ndarray:
        if (bad_row := self.sweep.run([result])) >= 0:
            raise explain(self.rows, bad_row, self.rules)
        return result
