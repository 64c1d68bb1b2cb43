"""The ELBO as autoencoders use it: one small guide for each observation."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from . import _cells as cells
from ._cells import row_sums
from ._checks import (
    Floats,
    Seed,
    as_floats,
    choose,
    finite,
    positive,
    real_array,
    require,
    whole_number,
)
from ._distributions import LOG_2PI
from ._elbo import FORMS

CELLS_AT_ONCE = 1 << 21  # Decoded values, unless one draw has more.
LIKELIHOODS = {
    "bernoulli": cells.LOGIT_BERNOULLI,
    "bernoulli_logits": cells.LOGIT_BERNOULLI,
    "bernoulli_probs": cells.BERNOULLI,
    "gaussian": cells.STANDARD_SQUARE,
    "normal": cells.STANDARD_SQUARE,
}


class AmortizedELBO(NamedTuple):
    """The result of `amortized_elbo`. Each part has one value for each observation.

    Attributes
    ----------
    elbo : ndarray
        Also called `value`.
    importance_weighted : ndarray
        The log of the mean weight: a tighter bound, which rises to log p(x) with the draws.
    reconstruction, kl : ndarray
        The mean of log p(x | z) over the draws, and KL(q, prior) in closed form.
    standard_error : ndarray
        That of `elbo`. With one draw it is infinite.

    Examples
    --------
    >>> from fastprob import vi
    >>> vi.amortized_elbo([[2.0]], [[1.0]], 1.0, lambda z: z, "gaussian", seed=0).kl
    array([0.5])
    """

    elbo: Floats
    importance_weighted: Floats
    reconstruction: Floats
    kl: Floats
    standard_error: Floats

    @property
    def value(self) -> Floats:
        """`elbo`, under the name that the other results give it."""
        return self.elbo


def amortized_elbo(
    x: ArrayLike,
    mean: ArrayLike,
    sd: ArrayLike,
    decoder: Callable[[Floats], Any],
    likelihood: Any,
    n_draws: int = 1,
    seed: Seed = None,
    *,
    noise_sd: ArrayLike | None = None,
    form: str = "joint",
) -> AmortizedELBO:
    """Each observation's ELBO and importance-weighted bound, under a standard normal prior.

    Parameters
    ----------
    x : array_like of shape (observations, ...)
    mean, sd : array_like of shape (observations, latents)
        The encoder's output. `sd` is broadcast.
    decoder : callable
        Maps latents (m, latents) to outputs (m, ...), where m is a multiple of the observations.
    likelihood : {"bernoulli", "bernoulli_probs", "gaussian"} or callable
        The decoder returns logits, probabilities, or for "gaussian" means or a pair (means, sds).
        A callable maps (x, one draw's decoded output) to each observation's log-likelihood.
    n_draws : int, default 1
        Independent draws for each observation.
    seed : int or numpy.random.Generator, optional
    noise_sd : float or array_like, default 1
        The Gaussian's sd, overall or for each feature. ``("gaussian", sd)`` says the same.
    form : {"joint", "kl"}, default "joint"
        "joint" averages log p(x, z) - log q(z), which at the exact posterior has no variance.
        "kl" is ``reconstruction - kl``.

    Returns
    -------
    AmortizedELBO

    Examples
    --------
    >>> from fastprob import vi
    >>> x = [[2.0], [0.0]]  # With x = z + noise, the posterior is Normal(x / 2, sqrt(1 / 2)).
    >>> vi.amortized_elbo(x, [[1.0], [0.0]], 0.5**0.5, lambda z: z, "gaussian", seed=0).elbo
    array([-2.26551212, -1.26551212])
    """
    form, n_draws = choose(form, FORMS, "form"), whole_number(n_draws, "n_draws")
    observations, means, sds, kl = _read_encoding(x, mean, sd)
    reconstruct = _reconstruction(observations, likelihood, noise_sd)
    rng = np.random.default_rng(seed)
    log_likelihoods, log_weights = np.empty((n_draws, len(means))), np.empty((n_draws, len(means)))
    step = 1 if callable(likelihood) else max(CELLS_AT_ONCE // observations.size, 1)
    for start in range(0, n_draws, step):
        draws = rng.standard_normal((min(step, n_draws - start), *means.shape))
        log_weights[start : start + step] = row_sums(cells.PRIOR_RATIO, means, sds, draws)
        draws *= sds
        draws += means
        output = decoder(draws.reshape(len(draws) * len(means), -1))
        log_likelihoods[start : start + step] = reconstruct(output, len(draws))

    log_weights += log_likelihoods
    terms = log_weights if form == "joint" else log_likelihoods - kl
    errors = np.full(len(means), np.inf)
    if n_draws == 1:
        return AmortizedELBO(terms[0].copy(), log_weights[0], log_likelihoods[0], kl, errors)
    from ..special import logsumexp

    with np.errstate(invalid="ignore"):
        errors = np.fmin(errors, terms.std(axis=0, ddof=1) / math.sqrt(n_draws))
    weighted = logsumexp(log_weights, axis=0) - math.log(n_draws)
    return AmortizedELBO(terms.mean(axis=0), weighted, log_likelihoods.mean(axis=0), kl, errors)


def _read_encoding(x: ArrayLike, mean: ArrayLike, sd: ArrayLike) -> tuple[Any, Any, Any, Floats]:
    """The three arrays, and each observation's KL(q, prior)."""
    observations, means, sds = real_array(x, "x"), real_array(mean, "mean"), real_array(sd, "sd")
    if means.ndim != 2 or observations.shape[:1] != means.shape[:1] or not observations.size:
        raise ValueError(
            f"x and mean must have shapes (observations, ...) and (observations, latents), with at "
            f"least one of each, not {observations.shape} and {means.shape}"
        )
    spreads = _broadcast(sds, means.shape, "sd", "mean")
    kl = row_sums(cells.NORMAL_DIVERGENCE, means, spreads, 0.0, 1.0)
    if not math.isfinite(kl.sum()):
        finite(means, "mean")
        positive(sds, "sd")
    return observations, means, spreads, kl


def _broadcast(values: Any, shape: tuple[int, ...], name: str, other: str) -> Any:
    try:
        return values if np.shape(values) == shape else np.broadcast_to(values, shape)
    except ValueError:
        raise ValueError(
            f"{name} has shape {np.shape(values)}, which does not fit {other}'s {shape}"
        ) from None


def _reconstruction(x: Any, likelihood: Any, noise_sd: Any) -> Callable[[Any, int], Floats]:
    """The function from the decoder's output for some draws to log p(x | z), (draws, rows)."""
    if isinstance(likelihood, tuple | list) and len(likelihood) == 2 and noise_sd is None:
        likelihood, noise_sd = likelihood
    kind = None if callable(likelihood) else choose(likelihood, LIKELIHOODS, "likelihood")
    if noise_sd is not None and kind != cells.STANDARD_SQUARE:
        raise ValueError("noise_sd is for the gaussian likelihood")
    rows, sds = x.reshape(len(x), -1), 1.0
    if noise_sd is not None:
        given = positive(noise_sd, "noise_sd")
        sds = _broadcast(given, x.shape[1:], "noise_sd", "an observation").reshape(-1)

    def reconstruct(output: Any, n_draws: int) -> Floats:
        if kind is None:
            return _custom(likelihood(x, output), len(x))
        shape = (n_draws, *rows.shape)
        if kind != cells.STANDARD_SQUARE:
            decoded = _decoded(output, shape)
            if likelihood == "bernoulli":
                _warn_of_probabilities(decoded)
            return _bernoulli(kind, rows, decoded)
        if not (isinstance(output, tuple) and len(output) == 2):
            return _gaussian(rows, _decoded(output, shape), sds)
        if noise_sd is not None:
            raise ValueError("the decoder returns sds, so noise_sd must not be given")
        spread = _broadcast(output[1], np.shape(output[0]), "the decoded sd", "the mean")
        return _gaussian(rows, _decoded(output[0], shape), _decoded(spread, shape))

    return reconstruct


def _decoded(output: Any, shape: tuple[int, ...]) -> Any:
    array = real_array(output, "the decoder's output")
    if array.shape[:1] != (shape[0] * shape[1],) or array.size != math.prod(shape):
        raise ValueError(
            f"the decoder must map {shape[0] * shape[1]} rows of latents to as many rows of "
            f"{shape[2]} values, but returned shape {array.shape}"
        )
    return array.reshape(shape)


def _bernoulli(term: int, x: Any, decoded: Any) -> Floats:
    terms = row_sums(term, x, decoded)
    if not math.isfinite(terms.sum()):
        _check_unit_interval(x, "x")
        outputs = finite(decoded.reshape(-1, x.shape[1]), "the decoder's output")
        if term == cells.BERNOULLI:
            _check_unit_interval(outputs, "the decoder's output")
    return terms


def _gaussian(x: Any, means: Any, sds: Any) -> Floats:
    squares = row_sums(cells.STANDARD_SQUARE, x, means, sds)
    terms = -0.5 * (squares + x.shape[1] * LOG_2PI) - row_sums(cells.LOG, sds)
    if not math.isfinite(terms.sum()):
        finite(x, "x")
        finite(means.reshape(-1, x.shape[1]), "the decoder's output")
        if np.ndim(sds):
            positive(sds.reshape(-1, x.shape[1]), "the decoded sd")
    return terms


def _check_unit_interval(values: Any, name: str) -> None:
    require((values >= 0) & (values <= 1), values, name, "from 0 to 1 for a Bernoulli likelihood")


def _warn_of_probabilities(logits: Any) -> None:
    if logits.size < 50 or not 0 <= logits.item(0) <= 1:
        return
    for values in (logits[0, :8], logits):  # The first few nearly always settle it.
        if not 0 <= values.min() < values.max() <= 1:
            return
    warnings.warn(
        "the decoder's outputs all lie from 0 to 1, but 'bernoulli' takes logits. Pass "
        "'bernoulli_probs' if they are probabilities, or 'bernoulli_logits' if they are not",
        stacklevel=4,
    )


def _custom(terms: Any, n_rows: int) -> Floats:
    values = as_floats(terms, "likelihood(x, decoded)")
    if values.shape != (n_rows,):
        raise ValueError(f"likelihood must return shape ({n_rows},), not {values.shape}")
    require(values < np.inf, values, "likelihood(x, decoded)", "a log-likelihood")
    return values
