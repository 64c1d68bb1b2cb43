"""Trials and coins: the textbook mixture of multinomials with equal weights."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _kernels
from ._checks import as_floats, as_probabilities, check_number, is_readable, readable_csr
from ._engine.faults import COUNT_RULES
from ._engine.rows import Rows
from ._engine.sweep import Pass
from ._families.simplex import log_allowing_zero

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

__all__ = ["em", "log_likelihood", "responsibilities"]


def log_likelihood(counts: ArrayLike, thetas: ArrayLike) -> np.ndarray:
    """The log probability of each trial under each coin, multinomial coefficient included.

    Parameters
    ----------
    counts : array_like or sparse matrix of shape (trials, outcomes)
        How often each outcome came up. Counts may be fractional.
    thetas : array_like of shape (coins, outcomes)
        Each coin's probabilities.

    Returns
    -------
    ndarray of shape (trials, coins)
        ``-inf`` where a coin cannot produce the trial.

    Examples
    --------
    >>> log_likelihood([[5, 5]], [[0.6, 0.4], [0.5, 0.5]])
    array([[-1.60615269, -1.40204272]])
    """
    rows, coins = _read("counts", counts, thetas)
    term = _kernels.linear.LinearTerm(coins, True, True, _kernels.linear.MULTINOMIAL_CONSTANT)
    return Pass(_kernels.sweep.LOG_JOINT, np.zeros(len(coins)), [term], rows, [COUNT_RULES]).lines()


def responsibilities(
    counts: ArrayLike, thetas: ArrayLike, weights: ArrayLike | None = None
) -> np.ndarray:
    """The posterior probability that each coin produced each trial: EM's E-step.

    Parameters
    ----------
    counts : array_like or sparse matrix of shape (trials, outcomes)
    thetas : array_like of shape (coins, outcomes)
    weights : array_like of shape (coins,), optional
        The coins' prior probabilities, equal by default.

    Returns
    -------
    ndarray of shape (trials, coins)
        Each row sums to 1.

    Examples
    --------
    >>> responsibilities([[5, 5], [9, 1]], [[0.6, 0.4], [0.5, 0.5]]).round(2)
    array([[0.45, 0.55],
           [0.8 , 0.2 ]])
    """
    rows, coins = _read("counts", counts, thetas)
    offsets = np.zeros(len(coins))
    if weights is not None:
        offsets = log_allowing_zero(as_probabilities("weights", weights, (len(coins),)))
    term = _kernels.linear.LinearTerm(coins, True)
    return Pass(_kernels.sweep.RESPONSIBILITIES, offsets, [term], rows, [COUNT_RULES]).lines()


def em(
    data: ArrayLike,
    thetas: ArrayLike,
    max_iter: int = 30,
    eps: float = 1e-3,
    *,
    verbose: bool = False,
) -> np.ndarray:
    """Estimate coins by EM, when nobody noted which coin made each trial.

    Each coin is taken to be equally likely. To fit the weights too, with acceleration and many
    starts, use `MultinomialMixture`.

    Parameters
    ----------
    data : array_like or sparse matrix of shape (trials, outcomes)
        How often each outcome came up in each trial.
    thetas : array_like of shape (coins, outcomes)
        The first guess at each coin's probabilities.
    max_iter : int, default=30
        The most iterations. Running out of them gives a `RuntimeWarning`.
    eps : float, default=1e-3
        Stop once ``q = sum(responsibility * sum(count * log(theta)))`` moves by less than this
        and the thetas have settled: they no longer move, or their steps are shrinking at a rate
        that leaves less than `eps` to go.
    verbose : bool, default=False
        Print each iteration's thetas and q.

    Returns
    -------
    ndarray of shape (coins, outcomes)

    Examples
    --------
    >>> tosses = [(5, 5), (9, 1), (8, 2), (4, 6), (7, 3)]
    >>> em(tosses, [[0.6, 0.4], [0.5, 0.5]]).round(2)
    array([[0.8 , 0.2 ],
           [0.52, 0.48]])
    """
    check_number("max_iter", max_iter, 0, whole=True)
    check_number("eps", eps, 0)
    rows, coins = _read("data", data, thetas)
    term = _kernels.linear.LinearTerm(coins, True)
    if max_iter > 2:
        rows = rows.collapsed()
    one_pass = Pass(_kernels.sweep.EXPECTED, np.zeros(len(coins)), [term], rows, [COUNT_RULES])

    def report(iteration: int, q: float) -> None:
        print(f"iteration {iteration}: thetas {coins.round(6).tolist()}, q {q:.6f}")

    if max_iter == 0:
        one_pass.totals()  # Bad data is refused all the same.
    if not _kernels.linear.fit_coins(
        term,
        one_pass.totals,
        one_pass.sweep.first_statistic,
        min(max_iter, 2**62),
        eps,
        report if verbose else None,
    ):
        warnings.warn(
            f"em did not converge in max_iter={max_iter} iterations; raise max_iter",
            RuntimeWarning,
            stacklevel=2,
        )
    return coins


def _read(name: str, counts: Any, thetas: Any) -> tuple[Rows, np.ndarray]:
    """The trials, and a new C-ordered array of the coins."""
    if hasattr(counts, "tocsr"):
        counts = readable_csr(counts, name)
    elif not (type(counts) is np.ndarray and counts.ndim == 2 and is_readable(counts)):
        if isinstance(counts, list | tuple) and not counts:
            raise ValueError(f"{name} is empty")
        counts = as_floats(name, counts, (None, None))
    if 0 in counts.shape:
        raise ValueError(f"{name} is empty: its shape is {counts.shape}")
    coins = as_probabilities("thetas", thetas, (None, counts.shape[1]))
    if len(coins) == 0:
        raise ValueError("thetas is empty")
    return Rows((counts,), name=name), np.ascontiguousarray(coins)
