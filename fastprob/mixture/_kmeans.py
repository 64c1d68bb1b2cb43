"""Centres by k-means++ and Lloyd's algorithm, on the sweep. Missing cells add no distance."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from .. import _kernels
from .._engine.rows import Rows
from .._engine.sweep import Pass, Statistics
from .._families.gaussian import Gaussian
from .._families.gaussian_forms import TINY

if TYPE_CHECKING:
    from .._kernels.sweep import Term

SETTLED = 1e-4  # the share of the inertia that a step must gain


def assign(goal: int, terms: Sequence[Term], rows: Rows) -> Statistics:
    """The statistics of terms that all read the one block, under hard assignment."""
    if len(terms) > 1:
        rows = replace(rows, blocks=rows.blocks * len(terms))
    offsets = np.zeros(terms[0].n_components)
    return Pass(goal, offsets, terms, rows, [Gaussian.rules] * len(terms)).statistics()


def gather(goal: int, centres: np.ndarray, rows: Rows) -> Statistics:
    return assign(goal, [_kernels.diagonal.DiagonalTerm(centres, second_moments=False)], rows)


def shifts(statistics: Statistics) -> np.ndarray:
    """From each centre to the mean of its rows."""
    moments = statistics.sums[0]
    return moments[:, 1] / np.maximum(moments[:, 0], TINY)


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
) -> tuple[np.ndarray, np.ndarray]:
    """Move centres to the means of their rows until they settle, and return them and their counts.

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
    return centres, counts
