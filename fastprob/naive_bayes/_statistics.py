"""Each class's sufficient statistics, and the estimates that follow from them.

The functions that read `Rows` are pure, take the one block there, and give results that add.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _kernels
from .._engine.faults import COUNT_RULES, CellRule
from .._engine.rows import Rows, block_shape, is_sparse
from .._engine.sweep import Pass, Statistics
from .._threads import map_blocks, split_range
from . import _scorers

if TYPE_CHECKING:
    from .._kernels.sweep import Term

MOST_CATEGORY_COUNTS = 1 << 27
CELLS_A_BLOCK = 1 << 17


def gather(term: Term, rules: Sequence[CellRule], rows: Rows) -> Statistics:
    """Add each row to the statistics of its class."""
    offsets = np.zeros(term.n_components)
    return Pass(_kernels.sweep.LABELLED, offsets, [term], rows, [rules]).statistics()


def gather_counts(n_classes: int, rows: Rows) -> Statistics:
    return gather(_kernels.linear.LinearTerm(_blank(n_classes, rows), False), COUNT_RULES, rows)


def gather_poisson(n_classes: int, rows: Rows) -> Statistics:
    """The sums are the observed weights, then the total counts."""
    blank = _blank(n_classes, rows)
    statistics = gather(_kernels.linear.poisson_term(blank, blank), _scorers.POISSON_RULES, rows)
    return replace(statistics, sums=list(statistics.sums[0].transpose(1, 0, 2)))


def gather_binary(
    n_classes: int, threshold: float | None, fractions: bool, rows: Rows
) -> Statistics:
    """The sums are the observed weights, in one column if they cannot differ, then the ones."""
    block = rows.blocks[0]
    gaps = not is_sparse(block) or bool(np.isnan(block.data.min(initial=0)))
    scorer = _scorers.bernoulli(_blank(n_classes, rows), threshold, fractions, gaps)
    statistics = gather(scorer.term, scorer.rules, rows)
    sums = statistics.sums[0]
    parts = sums.transpose(1, 0, 2) if gaps else (statistics.counts[:, None], sums)
    return replace(statistics, sums=[np.ascontiguousarray(part) for part in parts])


def gather_categories(
    n_classes: int, n_levels: np.ndarray, encoded: bool, rows: Rows
) -> Statistics:
    """The sums are a (classes, categories) table for each column."""
    ends = np.cumsum(n_levels).tolist()
    if n_classes * n_levels.sum(dtype=np.float64) > MOST_CATEGORY_COUNTS:
        raise ValueError(
            f"column {_name(rows, n_levels.argmax())!r} would need {n_levels.max():,} or more "
            f"categories, and classes x categories may be at most {MOST_CATEGORY_COUNTS:,}"
            + ("" if encoded else ". Code them from 0, or use NaiveBayes, which takes any labels")
        )
    blank = np.broadcast_to(0.0, (n_classes, ends[-1]))
    statistics = gather(_kernels.lookup.LookupTerm(blank, n_levels, False, encoded), (), rows)
    counts = statistics.sums[0]
    return replace(statistics, sums=[counts[:, a:b].copy() for a, b in pairwise([0, *ends])])


def _blank(n_classes: int, rows: Rows) -> np.ndarray:
    """Coefficients for a term that only gathers. They take no memory."""
    shape = (n_classes, block_shape(rows.blocks[0])[1])
    return np.ndarray(shape, buffer=np.zeros(1), strides=(0, 0))


def _name(rows: Rows, column: Any) -> Any:
    return int(column) if rows.column_names is None else rows.column_names[0][column]


def log_shares(counts: np.ndarray, alpha: np.ndarray | float) -> np.ndarray:
    """log((counts + alpha) / their total) along each row; an even split where that total is 0."""
    if counts.size < CELLS_A_BLOCK:
        return _kernels.linear.log_shares(counts, alpha)
    result = np.empty(counts.shape)
    blocks = [slice(*pair) for pair in split_range(len(counts), counts.size // CELLS_A_BLOCK + 1)]
    map_blocks(lambda rows: _kernels.linear.log_shares(counts[rows], alpha, result[rows]), blocks)
    return result


def bernoulli_log_probs(
    ones: np.ndarray, observed: np.ndarray, alpha: np.ndarray | float
) -> np.ndarray:
    """log((ones + alpha) / (observed + 2 alpha)), or log(1/2) where that has nothing to go on."""
    totals = observed + 2 * alpha
    shares = ones + alpha
    if totals.all():
        shares /= totals
    else:
        shares = np.divide(shares, totals, out=np.full(ones.shape, 0.5), where=totals > 0)
    if not np.all(alpha):
        # Weights summed in two orders differ by rounding, but a probability of 1 is exact.
        shares[(shares > 1 - 1e-13) & (alpha == 0)] = 1
    return _kernels.simplex.logs(shares)


def poisson_rates(sums: np.ndarray, observed: np.ndarray, alpha: float) -> np.ndarray:
    """Each class's mean count, after `alpha` more rows at the mean of all classes."""
    total, weight = sums.sum(axis=0), observed.sum(axis=0)
    # A column of zeros is given `alpha` events, so that a later count is not impossible.
    pooled = np.where(total > 0, ratio(total, weight), alpha / (weight + 1))
    pooled[weight == 0] = 1
    rates = ratio(sums + alpha * pooled, observed + alpha)
    return np.where(observed + alpha > 0, rates, pooled)


def ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """A quotient that is 0 where nothing was observed."""
    return numerator / np.where(denominator > 0, denominator, np.inf)
