"""Standard errors from the information matrix.

A row's score is the posterior mean of its scores under each component (Fisher's identity). The
expected information is the mean square of that score, and the observed information is Louis's:

    sum over rows of  score score' + E[curvature - component's score component's score']
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag
from scipy.sparse import csr_array

from ... import _kernels
from ..._engine.model import Model, Point
from ..._engine.rows import Data, Rows
from ..._threads import split_range
from .design import Design, enumerate_rows, simulate
from .estimates import Direction, Estimates

MOST_ENTRIES = 3000  # in all components together; beyond it there are no standard errors
MOST_SIMULATED, SIMULATED_PER_ENTRY, SIMULATION_BUDGET = 100_000, 15, 3e10
CHUNK_CELLS = 500_000

BOUNDARY_COUNT = 0.01  # a probability that expects fewer of all the rows is on the boundary
EMPTY_WEIGHT = 0.02  # no component of this weight is called empty, however few the rows
FEWEST_SIMULATED = 5  # events, for a simulation to say anything of their probability
SINGULAR = 1e-9  # an eigenvalue of the information, scaled to a unit diagonal


class Errors(NamedTuple):
    """Arrays of (components, entries): the weight, and then each block's entries."""

    standard_errors: np.ndarray
    notes: np.ndarray  # "", or why an entry has no standard error
    source: str


@dataclass(frozen=True, eq=False)
class Information:
    """A mixture at its point estimates. `blocks` has the same parameters as `point`."""

    model: Model
    point: Point
    weights: np.ndarray
    blocks: list[Estimates]
    design: Design
    empty_count: float  # a component that expects fewer rows is empty

    @property
    def values(self) -> np.ndarray:
        return np.hstack([self.weights[:, None], *(block.values for block in self.blocks)])

    @property
    def occupied(self) -> list[int]:
        least = min(self.empty_count / self.design["n_rows"], EMPTY_WEIGHT, self.weights.max())
        return np.flatnonzero(self.weights >= least).tolist()

    def errors(self, data: Data | None) -> Errors:
        """From the observed information of `data`, or else from the expected information."""
        shape, floor = self.values.shape, min(BOUNDARY_COUNT / self.design["n_rows"], 1e-3)
        notes = np.where(self._below(floor), "boundary", "").astype("U12")
        notes[np.setdiff1d(np.arange(shape[0]), self.occupied)] = "empty"
        if notes.size > MOST_ENTRIES:
            return Errors(np.full(shape, np.nan), notes, "")
        if data is not None:
            matrix, source = data.reduce(partial(self._total, observed=True)), "observed"
        elif rows := enumerate_rows(self.model, self.point, self.design, MOST_SIMULATED):
            matrix, source = self._total(rows, False) * self.design["n_rows"], "expected"
        else:
            rows = self._simulated(notes.size)
            matrix, source = self._total(rows, False) * self.design["n_rows"], "simulated"
            floor = max(floor, FEWEST_SIMULATED * 2 * len(self.occupied) / rows.n_rows)
            notes[self._below(floor) & (notes == "")] = "rare"
        variances, is_lost, is_free, is_fixed = self._invert(matrix, self._below(floor))
        # What is left unable to move is a probability of 1, or the weight of the only component.
        notes[:, 1:][((notes == "") & ~is_free)[:, 1:]] = "boundary"
        notes[is_fixed] = "fixed"
        notes[is_lost] = "unidentified"
        return Errors(np.where(notes == "", np.sqrt(variances), np.nan), notes, source)

    def _below(self, floor: float) -> np.ndarray:
        weights = np.zeros((len(self.weights), 1), bool)
        return np.hstack([weights, *(block.below(floor) for block in self.blocks)])

    def _simulated(self, n_entries: int) -> Rows:
        """Rows whose weights sum to 1. Small components are drawn more often, and weigh less."""
        size = np.clip(SIMULATION_BUDGET / n_entries**2, SIMULATED_PER_ENTRY * n_entries, None)
        shares = self.weights / 2
        shares[self.occupied] += 0.5 / len(self.occupied)
        counts = (shares * min(size, MOST_SIMULATED)).astype(int)
        components = np.arange(len(counts)).repeat(counts)
        rows = simulate(self.model, self.point, self.design, components, np.random.default_rng(0))
        return rows.annotated(self.weights[components] / counts[components], rows.labels)

    def _total(self, rows: Rows, observed: bool) -> np.ndarray:
        """The information about every entry, as if each were free."""
        n_components, width = self.values.shape
        total = np.zeros((n_components * width,) * 2)
        n_chunks = 1 + rows.n_rows * len(total) // max(CHUNK_CELLS, total.size)
        for start, stop in split_range(rows.n_rows, n_chunks):
            weights = np.ones(stop - start) if rows.weights is None else rows.weights[start:stop]
            if not weights.any():
                continue
            chunk, weights = rows.take(start + np.flatnonzero(weights)), weights[weights > 0]
            goal, unweighted = _kernels.sweep.RESPONSIBILITIES, chunk.annotated(None, chunk.labels)
            posterior = self.model.make_pass(goal, self.point, unweighted).lines()
            pairs = [(b, b.cells(c)) for b, c in zip(self.blocks, chunk.blocks, strict=True)]
            row_scores = np.zeros((chunk.n_rows, len(total)))
            for k in self.occupied:
                own, shares = slice(k * width, (k + 1) * width), weights * posterior[:, k]
                of_weight = np.full((chunk.n_rows, 1), 1 / self.weights[k])
                scores = np.hstack([of_weight, *(block.scores(cells, k) for block, cells in pairs)])
                row_scores[:, own] = scores * (posterior[:, k] * np.sqrt(weights))[:, None]
                if observed:
                    curvatures = [block.curvature(cells, shares, k) for block, cells in pairs]
                    total[own, own] += block_diag(shares.sum() / self.weights[k] ** 2, *curvatures)
                    total[own, own] -= (scores.T * shares) @ scores
            total += row_scores.T @ row_scores
        return total

    def _directions(self, held: np.ndarray) -> tuple[csr_array, np.ndarray]:
        """A line of moves for each free parameter, and which entries the user fixed."""
        largest = int(self.weights.argmax())
        others = [k for k in self.occupied if k != largest]
        named: list[tuple[str, Direction]]
        named = [("weights", [(k, 0, 1.0), (largest, 0, -1.0)]) for k in others]
        start = 1
        for block in self.blocks:
            stop = start + block.values.shape[1]
            for name, moves in block.directions(self.occupied, held[:, start:stop]):
                named.append((name, [(k, start + place, step) for k, place, step in moves]))
            start = stop
        lines = np.zeros((len(named), *held.shape), np.int8)
        for line, (_, moves) in zip(lines, named, strict=True):
            for k, place, step in moves:
                line[k, place] = step
        is_fixed = np.array([name in self.model.fixed for name, _ in named], bool)
        free = csr_array(lines[~is_fixed].reshape(-1, held.size), dtype=np.float64)
        return free, lines[is_fixed].any(axis=0)

    def _invert(self, matrix: np.ndarray, held: np.ndarray) -> tuple[np.ndarray, ...]:
        """Each entry's variance; whether it is unidentified; whether it is free; or fixed."""
        moves, is_fixed = self._directions(held)
        information = moves @ (moves @ matrix).T
        diagonal = abs(information.diagonal())
        scales = 1 / np.sqrt(np.where(diagonal > 0, diagonal, 1))
        eigenvalues, vectors = np.linalg.eigh(information * scales * scales[:, None])
        loadings = np.square(moves.T @ (vectors * scales[:, None]))
        is_known = eigenvalues > SINGULAR
        variances = loadings[:, is_known] @ (1 / eigenvalues[is_known])
        reach = loadings.sum(axis=1)
        is_lost = loadings[:, ~is_known].sum(axis=1) > 1e-6 * reach
        return *(a.reshape(held.shape) for a in (variances, is_lost, reach > 0)), is_fixed
