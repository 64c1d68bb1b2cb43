"""The weighted sums that one pass cannot settle.

Their leading terms cancel, their weights are extreme, or a value is not finite.
"""

import numpy as np


def settle(
    a: np.ndarray, b: np.ndarray, axes: tuple[int, ...], result: np.ndarray, sign: np.ndarray | None
) -> None:
    """Recompute, in place, the entries of `result` and `sign` that the kernel left as NaN."""
    unsettled = np.isnan(result)
    last_axes = range(-len(axes), 0)
    a, b = (np.moveaxis(array, axes, last_axes) for array in np.broadcast_arrays(a, b))
    chosen = unsettled.reshape(a.shape[: a.ndim - len(axes)])
    a, b = (array[chosen].reshape(chosen.sum(), -1).astype(np.float64) for array in (a, b))

    with np.errstate(all="ignore"):
        a[b == 0] = -np.inf
        # Beside an infinite or NaN term, the finite ones make no difference.
        terms = b * np.where(np.isfinite(a), 1, np.exp(a))
        totals = np.where(np.isfinite(terms), 0, terms).sum(axis=1)
        logs, signs = np.abs(totals), np.sign(totals)
        if (finite := totals == 0).any():
            logs[finite], signs[finite] = _sum_finite_rows(a[finite], b[finite])
    if sign is None:
        logs[signs < 0] = np.nan
    else:
        sign[unsettled] = signs
    result[unsettled] = logs


def _sum_finite_rows(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Add the weights of equal exponents first, then scale by the largest term that is left."""
    order = np.argsort(a, axis=1)
    a, b = np.take_along_axis(a, order, axis=1), np.take_along_axis(b, order, axis=1)
    first = np.ones(a.shape, dtype=bool)
    first[:, 1:] = a[:, 1:] != a[:, :-1]
    starts = np.flatnonzero(first)

    # A power of two keeps the sum of huge weights finite, and rounds nothing.
    powers = np.where(np.maximum.reduceat(np.abs(b).ravel(), starts) > 2.0**900, 100, 0)
    sums = np.add.reduceat(np.ldexp(b.ravel(), -powers[np.cumsum(first) - 1]), starts)
    log_weights, signs = np.full(a.shape, -np.inf), np.zeros(a.shape)
    log_weights[first], signs[first] = np.log(np.abs(sums)) + powers * np.log(2), np.sign(sums)

    leader = np.arange(len(a)), np.argmax(a + log_weights, axis=1)
    gaps = (a - a[leader][:, None]) + (log_weights - log_weights[leader][:, None])
    terms = np.where(np.isfinite(gaps), signs * np.exp(gaps), 0)
    terms[leader] = 0
    rest = terms.sum(axis=1) * signs[leader]
    logs = a[leader] + log_weights[leader] + np.log1p(np.where(rest < -1, -2 - rest, rest))
    return logs, np.where(logs == -np.inf, 0, signs[leader] * np.sign(1 + rest))
