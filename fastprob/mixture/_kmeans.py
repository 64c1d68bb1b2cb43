"""Centres by k-means++ and Lloyd's algorithm, on the sweep. Missing cells add no distance."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from .. import _kernels
from .._engine.rows import Rows
from .._engine.sweep import Pass, Statistics
from .._families.gaussian import Gaussian
from .._families.gaussian_forms import TINY
from .._threads import split_range

if TYPE_CHECKING:
    from .._kernels.sweep import Term

SETTLED = 1e-4  # the share of the inertia that a step must gain
# Two clusters may be halves of one if their centres lie within this many of their standard
# deviations. A normal's halves lie 2.6 apart.
HALVES = 3.0
MOST_CENTRES_TO_MEND = 2000
CELLS_AT_ONCE = 1 << 19


def assign(goal: int, terms: Sequence[Term], rows: Rows) -> Statistics:
    """The statistics of terms that all read the one block, under hard assignment."""
    if len(terms) > 1:
        rows = replace(rows, blocks=rows.blocks * len(terms))
    offsets = np.zeros(terms[0].n_components)
    return Pass(goal, offsets, terms, rows, [Gaussian.rules] * len(terms)).statistics()


def gather(goal: int, centres: np.ndarray, rows: Rows, squares: bool = False) -> Statistics:
    return assign(goal, [_kernels.diagonal.DiagonalTerm(centres, second_moments=squares)], rows)


def shifts(statistics: Statistics) -> np.ndarray:
    """From each centre to the mean of its rows."""
    moments = statistics.sums[0]
    return moments[:, 1] / np.maximum(moments[:, 0], TINY)


def square_distances(centres: np.ndarray, rows: Rows) -> np.ndarray:
    """From each row to each centre."""
    term, goal = _kernels.diagonal.DiagonalTerm(centres), _kernels.sweep.LOG_JOINT
    return -2 * Pass(goal, np.zeros(len(centres)), [term], rows, [Gaussian.rules]).lines()


def nearest_squares(centres: np.ndarray, rows: Rows) -> Iterator[tuple[Rows, np.ndarray]]:
    """Some of the rows at a time, with each one's squared distance from its nearest centre."""
    n_windows = 1 + rows.n_rows * max(centres.shape) // CELLS_AT_ONCE
    for start, stop in split_range(rows.n_rows, n_windows):
        window = rows.take(np.arange(start, stop))
        squares = np.asfortranarray(square_distances(centres, window)).min(axis=1)
        yield window, np.where(window.row_weights() > 0, squares, 0)


def rows_beyond(centres: np.ndarray, square: float, rows: Rows) -> list[Rows]:
    return [
        window.take(np.flatnonzero(squares > square))
        for window, squares in nearest_squares(centres, rows)
    ]


def spread_centres(
    rows: Rows,
    centres: np.ndarray,
    kept: np.ndarray,
    n_trials: int,
    middle: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Replace the centres that are not `kept` by greedy k-means++ (Arthur and Vassilvitskii, 2007).

    Each is the best of `n_trials` rows, drawn by squared distance from the centres before it.
    """
    seeding = _kernels.quadratic.Seeding(_kernels.sweep.Dense(rows.blocks[0]), rows.weights, middle)
    for centre in centres[kept]:
        seeding.add(centre)
    centres, wanted = centres.copy(), ~kept
    centres[wanted] = seeding.choose(rng.random((np.count_nonzero(wanted), n_trials)))
    return centres


def lloyd(
    rows: Rows, centres: np.ndarray, most_steps: int, middle: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Move centres to the means of their rows until they settle.

    A labelled row stays with its label. A centre with no rows is seeded again.
    """
    for _ in range(most_steps):
        statistics = gather(_kernels.sweep.NEAREST, centres, rows)
        moves, counts, inertia = shifts(statistics), statistics.counts, -2 * statistics.objective
        centres = centres + moves
        if not counts.all() and inertia > 0:
            centres = spread_centres(rows, centres, counts > 0, 4, middle, rng)
        elif (counts[:, None] * moves * moves).sum() <= SETTLED * inertia:
            break
    return centres


def mend(
    rows: Rows, centres: np.ndarray, middle: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Move a centre from a cluster that has two to a pair that shares one, while that gains.

    Lloyd's algorithm cannot leave such an optimum, and EM would crawl to a poor fit from it.
    """
    if not 3 <= len(centres) <= MOST_CENTRES_TO_MEND:
        return centres
    statistics = gather(_kernels.sweep.NEAREST, centres, rows, squares=True)
    for _ in range(len(centres)):
        moved = merge_and_split(centres, statistics)
        if moved is None:
            break
        moved = lloyd(rows, moved, 10, middle, rng)
        outcome = gather(_kernels.sweep.NEAREST, moved, rows, squares=True)
        if outcome.objective <= statistics.objective * (1 - 10 * SETTLED):
            break
        centres, statistics = moved, outcome
    return centres


def merge_and_split(centres: np.ndarray, statistics: Statistics) -> np.ndarray | None:
    """The centres with the cheapest halves joined and the widest cluster cut, if that may gain."""
    counts, moments = statistics.counts, statistics.sums[0]
    variances = moments[:, 2] / np.maximum(moments[:, 0], TINY)
    distances = square_distances(centres, Rows((centres,)))
    np.fill_diagonal(distances, np.inf)
    partners, distances = distances.argmin(axis=1), distances.min(axis=1)
    are_halves = distances <= HALVES**2 * (variances + variances[partners]).max(axis=1) / 2
    if not are_halves.any():
        return None
    shares = counts[partners] / np.maximum(counts + counts[partners], TINY)
    costs = np.where(are_halves, counts * shares * distances, np.inf)  # Ward's
    joined = costs.argmin()
    spreads, freed = variances.sum(axis=1), partners[joined]
    gains = counts * (spreads - (spreads[joined] + spreads[freed]) / 2)
    gains[[joined, freed]] = 0
    widest = gains.argmax()
    if gains[widest] <= costs[joined]:
        return None
    moved, column = centres.copy(), variances[widest].argmax()
    moved[joined] += shares[joined] * (centres[freed] - centres[joined])
    moved[freed] = centres[widest]
    moved[[freed, widest], column] += np.sqrt(variances[widest, column]) * np.array([-0.8, 0.8])
    return moved
