"""Prior times likelihood, normalised, in one pass of the log-sum-exp kernels.

The kernels notice bad values in passing. Only then are the arguments searched for the cause.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from .._checks import refuse_where
from ..special._evaluate import (
    ADD,
    FLOAT32,
    FLOAT64,
    LOG_SOFTMAX,
    LOGSUMEXP,
    MULTIPLY,
    NORMALISE,
    convert_and_evaluate,
    evaluate,
)
from ._arguments import broadcast, non_negative, real_array

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

NAMES, LOG_NAMES = ("prior", "likelihood"), ("log_prior", "log_likelihood")


def posterior(prior: ArrayLike, likelihood: ArrayLike) -> np.ndarray:
    """The probability of each hypothesis, given the evidence.

    Parameters
    ----------
    prior : array_like of shape (..., hypotheses)
        Probabilities, or any weights in proportion to them. One number is a uniform prior.
    likelihood : array_like of shape (..., hypotheses)
        The probability or density of the evidence under each hypothesis. Leading axes are a
        batch, and broadcast against the prior's.

    Returns
    -------
    ndarray of shape (..., hypotheses)

    Raises
    ------
    ValueError
        If a value is negative or not finite, or the evidence is impossible under every hypothesis.

    Examples
    --------
    A test finds 90% of cases, raises 5% false alarms, and is positive. One person in 100 is ill.

    >>> from fastprob.bayes import posterior
    >>> posterior([0.01, 0.99], [0.9, 0.05])
    array([0.15384615, 0.84615385])
    """
    result, doubtful = _apply(NORMALISE, MULTIPLY, prior, likelihood, NAMES)
    if doubtful:
        unsettled = np.isnan(result[..., 0])
        most = float(np.finfo(np.float64).max)
        factors = non_negative(prior, "prior", most), non_negative(likelihood, "likelihood", most)
        products = _scaled_products(*(x[unsettled] for x in np.broadcast_arrays(*factors)))
        totals = products.sum(axis=-1, keepdims=True)
        possible = np.ones(unsettled.shape, dtype=bool)
        possible[unsettled] = totals[:, 0] > 0
        _require_possible(possible)
        result[unsettled] = products / totals
    return result


def log_posterior(log_prior: ArrayLike, log_likelihood: ArrayLike) -> np.ndarray:
    """The log probability of each hypothesis, given the evidence.

    Parameters
    ----------
    log_prior, log_likelihood : array_like of shape (..., hypotheses)
        The logs of the arguments of `posterior`; ``-inf`` stands for 0.

    Returns
    -------
    ndarray of shape (..., hypotheses)

    Raises
    ------
    ValueError
        If a value is NaN or ``+inf``, or the evidence is impossible under every hypothesis.

    Examples
    --------
    >>> import numpy as np
    >>> from fastprob.bayes import log_posterior
    >>> np.exp(log_posterior(np.log([0.25, 0.75]), [-5000, -5000]))
    array([0.25, 0.75])
    """
    result, doubtful = _apply(LOG_SOFTMAX, ADD, log_prior, log_likelihood, LOG_NAMES)
    if not doubtful:
        return result
    _require_possible(np.asarray(log_evidence(log_prior, log_likelihood) > -np.inf))
    # Beside a huge term the other's digits were rounded away. Remove what the hypotheses share.
    prior = np.atleast_1d(real_array(log_prior, "log_prior")).astype(result.dtype)
    prior = np.broadcast_to(
        prior - prior.max(axis=-1, keepdims=True), (*prior.shape[:-1], result.shape[-1])
    )
    likelihood = real_array(log_likelihood, "log_likelihood").astype(result.dtype, copy=False)
    likelihood = likelihood - log_evidence(prior, likelihood)[..., None]
    return _apply(LOG_SOFTMAX, ADD, prior, likelihood, LOG_NAMES)[0]


def log_evidence(log_prior: ArrayLike, log_likelihood: ArrayLike) -> Any:
    """The log probability of the evidence: ``log(sum(prior * likelihood))``.

    Parameters
    ----------
    log_prior, log_likelihood : array_like of shape (..., hypotheses)
        As for `log_posterior`. The prior is used as given, so it should sum to 1.

    Returns
    -------
    ndarray of shape (...), or a scalar
        ``-inf`` where the evidence is impossible under every hypothesis.

    Raises
    ------
    ValueError
        If a value is NaN or ``+inf``.

    Examples
    --------
    >>> import numpy as np
    >>> from fastprob.bayes import log_evidence
    >>> print(np.exp(log_evidence(np.log([0.01, 0.99]), np.log([0.9, 0.05]))).round(6))
    0.0585
    """
    result, doubtful = _apply(LOGSUMEXP, ADD, log_prior, log_likelihood, LOG_NAMES)
    if doubtful:
        for name, values in (("log_prior", log_prior), ("log_likelihood", log_likelihood)):
            logs = real_array(values, name)
            refuse_where(name, logs, ~(logs < np.inf), "it must be finite or -inf")
        raise ValueError("log_prior + log_likelihood overflows")
    return result


def _apply(
    operation: int, combination: int, prior: Any, likelihood: Any, names: tuple[str, str]
) -> tuple[Any, bool]:
    if type(prior) is not np.ndarray or type(likelihood) is not np.ndarray:
        _require_same_order(prior, likelihood, names)
        prior, likelihood = real_array(prior, names[0]), real_array(likelihood, names[1])
    found = evaluate(operation, likelihood, -1, combination, prior)
    if found and prior.ndim and prior.shape[-1] == likelihood.shape[-1]:
        return found[0], found[2]

    prior, likelihood = real_array(prior, names[0]), real_array(likelihood, names[1])
    if likelihood.shape[-1:] in ((), (0,)) or prior.shape[-1:] not in ((), likelihood.shape[-1:]):
        raise ValueError(
            f"{names[0]} and {names[1]} must list the same hypotheses, at least one, on their "
            f"last axis, but their shapes are {prior.shape} and {likelihood.shape}"
        )
    if prior.ndim > 1:
        likelihood = broadcast(**{names[0]: prior, names[1]: likelihood})[1]
    dtype = FLOAT32 if prior.dtype == likelihood.dtype == FLOAT32 else FLOAT64
    if likelihood.size == 0:
        return np.empty(likelihood.shape[: -1 if operation == LOGSUMEXP else None], dtype), False
    result, _, doubtful = convert_and_evaluate(operation, likelihood, -1, dtype, combination, prior)
    return result, doubtful


def _require_same_order(prior: Any, likelihood: Any, names: tuple[str, str]) -> None:
    if hasattr(prior, "axes") and hasattr(likelihood, "axes"):  # pandas
        first, second = list(prior.axes[-1]), list(likelihood.axes[-1])
        if first != second and set(first) == set(second):
            raise ValueError(
                f"{names[0]} and {names[1]} label the same hypotheses in different orders: "
                "reindex one to match the other"
            )


def _scaled_products(prior: np.ndarray, likelihood: np.ndarray) -> np.ndarray:
    """Each row's products, times the power of two that brings the largest near 1."""
    (first, first_power), (second, second_power) = np.frexp(prior), np.frexp(likelihood)
    products, powers = first * second, first_power + second_power
    largest = powers.max(axis=-1, keepdims=True, where=products > 0, initial=-4096)
    return np.ldexp(products, powers - largest)


def _require_possible(possible: np.ndarray) -> None:
    if not possible.all():
        row = f" in row {np.argwhere(~possible)[0].tolist()}" if possible.ndim else ""
        raise ValueError(
            f"the evidence{row} is impossible: prior times likelihood is 0 under every hypothesis"
        )
