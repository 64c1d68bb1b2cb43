"""The sweep's driver: cuts a pass into blocks, runs them on the pool, and merges them in order."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _kernels
from .._threads import map_blocks, split_range, thread_count
from .faults import CellRule, explain
from .rows import Rows

if TYPE_CHECKING:
    from .._kernels.sweep import Sweep, Term

# Work is measured in the terms' rough count of cycles.
INLINE_CYCLES = 500_000  # less than this does not repay waking a thread
BLOCK_CYCLES = 1_000_000  # the least for a block, once there are more than two
CALL_CYCLES = 150_000_000  # the most between two chances to see Ctrl-C
MOST_BLOCKS = 64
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
        if sweep.cycles < INLINE_CYCLES:
            return self._run(0, sweep.n_rows, sweep.new_totals())
        affordable = min(sweep.cycles / CYCLES_PER_TOTAL, MOST_TOTALS) / sweep.n_totals
        blocks = self._cut(affordable)
        # Large totals are held for one block a thread at a time. They add in order all the same.
        wave = len(blocks) if sweep.n_totals < FEW_TOTALS else thread_count()
        totals = None
        for first in range(0, len(blocks), wave):
            results = [sweep.new_totals() for _ in blocks[first : first + wave]]
            self._run_blocks(blocks[first : first + wave], results)
            totals = results.pop(0) if totals is None else totals
            while results:
                totals += results.pop(0)
        assert totals is not None
        return totals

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
            return self._run(0, sweep.n_rows, result)
        blocks = self._cut(MOST_BLOCKS)
        self._run_blocks(blocks, [result] * len(blocks))
        return result

    def _cut(self, most: float) -> list[list[tuple[int, int]]]:
        """Each block's ranges of rows. Blocks number a power of two, which most cores divide."""
        wanted = min(most, self.sweep.cycles / BLOCK_CYCLES, MOST_BLOCKS)
        n_blocks = 1 << (max(2, int(wanted)).bit_length() - 1)
        n_rounds = 1 + int(self.sweep.cycles / (n_blocks * CALL_CYCLES))
        calls = split_range(self.sweep.n_rows, n_rounds * n_blocks, _kernels.sweep.TILE_ROWS)
        return [calls[block::n_blocks] for block in range(min(n_blocks, len(calls)))]

    def _run_blocks(self, blocks: list[list[tuple[int, int]]], results: list[np.ndarray]) -> None:
        """Run each block into its result, in rounds of short calls."""
        for ranges in zip_longest(*blocks):
            calls = [(*rows, result) for rows, result in zip(ranges, results, strict=True) if rows]
            map_blocks(lambda call: self._run(*call), calls)

    def _run(self, start: int, stop: int, result: np.ndarray) -> np.ndarray:
        bad_row = self.sweep.run(start, stop, result)
        if bad_row >= 0:
            raise explain(self.rows, bad_row, self.rules)
        return result
