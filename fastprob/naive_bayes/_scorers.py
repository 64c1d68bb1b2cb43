"""How each family scores a block: by a kernel's term, and cell by cell for `explain`.

A posterior needs scores only up to a constant in each row. Unless `absolute` ones are asked for,
each column's coefficients are taken relative to their largest, so that a huge count in a column
on which the classes agree adds exactly nothing.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .. import _kernels
from .._checks import as_floats, as_nonnegative, refuse_where
from .._engine.faults import COUNT_RULES, NO_INFINITY, NO_NAN, CellRule
from .._families.simplex import log_allowing_zero

if TYPE_CHECKING:
    from .._kernels.sweep import Term

GAUSSIAN_RULES = (NO_INFINITY,)
POISSON_RULES = tuple(rule for rule in COUNT_RULES if rule is not NO_NAN)
NOT_A_FRACTION = CellRule(
    lambda cells: (cells < 0) | (cells > 1), "With binarize=None, cells must be from 0 to 1"
)
NOT_BINARY = CellRule(
    lambda cells: (cells != 0) & (cells != 1) & (cells == cells),
    "A 'bernoulli' column takes 0 and 1, and other codes need 'categorical'",
)
NEGATIVE_CODE = CellRule(lambda cells: cells < 0, "Negative values in data cannot be categories")
UNSEEN_CODE = "This category was not seen in fit (unknown='ignore' would treat it as missing)"


class Scorer(NamedTuple):
    term: Term
    rules: Sequence[CellRule]
    # From cells (rows, 1, columns) to their log-likelihoods (rows, classes, columns).
    by_cell: Callable[[np.ndarray], np.ndarray]


def gaussian(means: np.ndarray, variances: np.ndarray) -> Scorer:
    term = _kernels.diagonal.normal_term(means, variances)
    if term is None:
        return gaussian(means, _above_zero(means, variances))

    def by_cell(cells: np.ndarray) -> np.ndarray:
        spread = np.asarray(variances, np.float64)
        with np.errstate(over="ignore"):
            return -0.5 * (np.log(2 * np.pi * spread) + (cells - means) ** 2 / spread)

    return Scorer(term, GAUSSIAN_RULES, by_cell)


def _above_zero(means: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """A variance of 0 stands for its limit: one far below its column's precision."""
    means = as_floats("the means", means, (None, None))
    variances = as_nonnegative("the variances", variances, means.shape)
    refuse_where("the means", means, ~np.isfinite(means), "it must be finite")
    least = np.maximum((1e-20 * means) ** 2, 1e-40 * variances).max(axis=0)
    return np.where(variances > 0, variances, np.where(least > 0, least, 1e-40))


def multinomial(log_probs: np.ndarray, absolute: bool, coefficient: bool = False) -> Scorer:
    """With `coefficient`, log(n! / prod(x!)) is included. Each trial has an equal part of n!."""
    linear = _kernels.linear
    constant = linear.MULTINOMIAL_CONSTANT if absolute and coefficient else linear.NO_CONSTANT

    def by_cell(cells: np.ndarray) -> np.ndarray:
        scores = _times(cells, log_probs)
        if coefficient:
            n_trials = cells.sum(axis=2, keepdims=True)
            share = cells / np.where(n_trials > 0, n_trials, 1)
            scores += share * _log_factorial(n_trials) - _log_factorial(cells)
        return scores

    term = linear.LinearTerm(log_probs, False, True, constant, not absolute)
    return Scorer(term, COUNT_RULES, by_cell)


def poisson(rates: np.ndarray, absolute: bool) -> Scorer:
    linear, log_rates = _kernels.linear, log_allowing_zero(rates)
    term = linear.poisson_term(
        log_rates,
        rates if absolute else rates - rates.min(axis=0),
        constant=absolute,
        relative=not absolute,
    )
    return Scorer(
        term, POISSON_RULES, lambda cells: _times(cells, log_rates) - rates - _log_factorial(cells)
    )


def bernoulli(
    log_probs: np.ndarray,
    threshold: float | None = None,
    fractions: bool = False,
    gaps: bool = True,
) -> Scorer:
    """Cells above a `threshold` are 1. Without one they must be 0 or 1, or if allowed between."""

    def by_cell(cells: np.ndarray) -> np.ndarray:
        ones = cells if threshold is None else cells > threshold
        return _times(ones, log_probs) + _times(1 - ones, log_allowing_zero(-np.expm1(log_probs)))

    term = _kernels.linear.bernoulli_term(log_probs, None, threshold, fractions, gaps)
    if threshold is not None:
        return Scorer(term, (NO_INFINITY,), by_cell)
    return Scorer(term, (NO_INFINITY, NOT_A_FRACTION if fractions else NOT_BINARY), by_cell)


def categorical(log_probs: Sequence[np.ndarray], encoded: bool, ignore_unseen: bool) -> Scorer:
    """`log_probs` has a (classes, categories) table for each column."""
    tables, n_levels = _kernels.linear.join_tables(log_probs)

    def is_unseen(cells: np.ndarray) -> np.ndarray:
        return (cells.reshape(-1, len(n_levels)) >= n_levels).ravel()

    def by_cell(cells: np.ndarray) -> np.ndarray:
        codes = cells[:, 0]
        is_known = (codes >= 0) & (codes < n_levels)
        places = np.where(is_known, np.floor(codes) + np.cumsum(n_levels) - n_levels, -1)
        return np.pad(tables, [(0, 0), (0, 1)])[:, places.astype(np.intp)].transpose(1, 0, 2)

    rules = [] if encoded else [NO_INFINITY, NEGATIVE_CODE]
    rules += [] if ignore_unseen else [CellRule(is_unseen, UNSEEN_CODE)]
    term = _kernels.lookup.LookupTerm(tables, n_levels, False, encoded, ignore_unseen)
    return Scorer(term, rules, by_cell)


def _times(counts: np.ndarray, logs: np.ndarray) -> np.ndarray:
    """A product in which 0 log 0 is 0."""
    shape = np.broadcast_shapes(counts.shape, logs.shape)
    return np.multiply(counts, logs, out=np.zeros(shape), where=counts != 0)


def _log_factorial(counts: np.ndarray) -> np.ndarray:
    from scipy.special import gammaln

    return gammaln(counts + 1)
