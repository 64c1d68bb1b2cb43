"""The Monte Carlo ELBO, its gradient, and the evidence by importance weighting.

All three draw ``rng.standard_normal((pairs, dim))`` and use each row with both signs. The two
draws of a pair are dependent, so standard errors come from the pairs' means.
"""

from __future__ import annotations

import math
import warnings
from typing import NamedTuple

import numpy as np

from .. import _kernels
from ._checks import Floats, Seed, choose, whole_number
from ._distributions import Guide
from ._smoothing import MAX_K_HAT, UnreliableWarning, smooth
from ._target import Target, check_model
from ._whitening import Whitening

FORMS = {"joint": "joint", "kl": "kl"}
CELLS_AT_ONCE = 1 << 20  # Draws times coordinates.
FEW_DRAWS = 5  # Weights that are worth no more than this need no k-hat to be doubted.


class ELBO(NamedTuple):
    """The result of `elbo`. Either pair of parts adds up to `value`.

    Attributes
    ----------
    value, standard_error : float
    expected_log_joint, entropy : float
        E[log p(x, z)] and -E[log q].
    expected_log_likelihood, kl : float or None
        E[log p(x | z)] and KL(q, prior); None for a `Model` that does not state its prior.

    Examples
    --------
    >>> from fastprob import vi
    >>> model = vi.GLM(None, [2.0], "gaussian", prior_sd=1, noise_sd=1)
    >>> bound = vi.elbo(model, vi.Normal(0, 1), seed=0)
    >>> abs(bound.expected_log_joint + bound.entropy - bound.value) < 1e-9
    True
    """

    value: float
    standard_error: float
    expected_log_joint: float
    entropy: float
    expected_log_likelihood: float | None
    kl: float | None


class ELBOGradient(NamedTuple):
    """The result of `elbo_gradient`.

    Attributes
    ----------
    value : float
        The ELBO.
    d_mean, d_scale : ndarray
        Its gradients in `q.mean` and `q.scale`.

    Examples
    --------
    >>> from fastprob import vi
    >>> model = vi.GLM(None, [2.0], "gaussian", prior_sd=1, noise_sd=1)
    >>> value, d_mean, d_scale = vi.elbo_gradient(model, vi.Normal(0, 1), seed=0)
    >>> d_mean
    array([2.])
    """

    value: float
    d_mean: Floats
    d_scale: Floats


class LogEvidence(NamedTuple):
    """The result of `log_evidence`.

    Attributes
    ----------
    value, standard_error : float
        The estimate of log p(x), and its Monte Carlo error.

    Examples
    --------
    >>> from fastprob import vi
    >>> model = vi.GLM(None, [2.0], "gaussian", prior_sd=1, noise_sd=1)
    >>> value, standard_error = vi.log_evidence(model, vi.Normal(1, 0.5**0.5), seed=0)
    >>> print(f"{value:.4f} {standard_error:.4f}")
    -2.2655 0.0000
    """

    value: float
    standard_error: float


def elbo(
    model: Target, q: Guide, n_draws: int = 1000, seed: Seed = None, *, form: str = "joint"
) -> ELBO:
    """Estimate the evidence lower bound, E[log p(x, z)] - E[log q] = log p(x) - KL(q, posterior).

    Parameters
    ----------
    model : GLM or Model
    q : Normal or MultivariateNormal
        Over the model's unconstrained coordinates.
    n_draws : int, default 1000
        Rounded up to whole antithetic pairs.
    seed : int or numpy.random.Generator, optional
    form : {"joint", "kl"}, default "joint"
        "joint" averages log p(x, z) - log q(z), whose variance vanishes as q nears the posterior.
        "kl" averages log p(x | z), and subtracts KL(q, prior) in closed form.

    Returns
    -------
    ELBO
        The value, its standard error, and its parts. With one pair the error is infinite.

    Examples
    --------
    >>> from fastprob import vi
    >>> model = vi.GLM(None, [2.0], "gaussian", prior_sd=1, noise_sd=1)
    >>> result = vi.elbo(model, vi.Normal(1, 0.5**0.5), seed=0)  # q is the exact posterior.
    >>> print(f"{result.value:.6f} {result.standard_error:.6f} {result.kl:.6f}")
    -2.265512 0.000000 0.596574
    """
    is_joint = choose(form, FORMS, "form") == "joint"
    with np.errstate(all="ignore"):
        log_ratios = _log_ratios(model, q, n_draws, seed, to_q=is_joint)
        kl = model._prior_divergence(q)
    value, error = _kernels.elbo.mean_of_pairs(log_ratios)
    value -= 0.0 if is_joint or kl is None else kl
    entropy = float(q.entropy())
    return ELBO(value, error, value - entropy, entropy, None if kl is None else value + kl, kl)


def elbo_gradient(model: Target, q: Guide, n_draws: int = 32, seed: Seed = None) -> ELBOGradient:
    """Estimate the ELBO and its reparameterisation gradient. The entropy's gradient is exact.

    Parameters
    ----------
    model : GLM or Model
    q : Normal or MultivariateNormal
    n_draws : int, default 32
        Rounded up to whole antithetic pairs.
    seed : int or numpy.random.Generator, optional

    Returns
    -------
    ELBOGradient
        `value` is that of `elbo` for the same draws. `d_scale` is the gradient in a `Normal`'s sds,
        or in the lower Cholesky factor of a `MultivariateNormal`.

    Examples
    --------
    >>> from fastprob import vi
    >>> model = vi.GLM(None, [2.0], "gaussian", prior_sd=1, noise_sd=1)
    >>> vi.elbo_gradient(model, vi.Normal(0, 1), seed=0).d_mean
    array([2.])
    """
    with np.errstate(all="ignore"):
        model, frame, n_pairs = _read_arguments(model, q, n_draws)
        noise = np.random.default_rng(seed).standard_normal((n_pairs, model.dim))
        draws, log_q = _kernels.elbo.antithetic_draws(frame.mean, frame.root, noise)
        log_joint, gradients = model._gradients(draws, frame)
        d_mean = gradients.sum(axis=0) / len(draws)
        value = float((log_joint - log_q).sum() / len(draws))
    if not (math.isfinite(value) and np.isfinite(d_mean).all()):
        usable = np.isfinite(log_joint) & np.isfinite(gradients).all(axis=1)
        raise _bad_draw(draws, usable, "the log-density or its gradient is not finite")
    differences = (gradients[::2] - gradients[1::2]) / len(draws)
    if frame.dense:
        d_scale = np.tril(differences.T @ noise) + np.diag(1 / frame.root.diagonal())
    else:
        d_scale = np.einsum("ij,ij->j", differences, noise) + 1 / frame.root
    return ELBOGradient(value, d_mean, d_scale)


def log_evidence(model: Target, q: Guide, n_draws: int = 4000, seed: Seed = None) -> LogEvidence:
    """Estimate log p(x) by importance weighting. Less the ELBO, it is KL(q, posterior).

    Parameters
    ----------
    model : GLM or Model
    q : Normal or MultivariateNormal
        The proposal. It should cover the posterior, as the `q` of a reliable fit does.
    n_draws : int, default 4000
        Rounded up to whole antithetic pairs.
    seed : int or numpy.random.Generator, optional

    Returns
    -------
    LogEvidence
        The value and its standard error.

    Warns
    -----
    UnreliableWarning
        If a few weights dominate. The value is then too low, by more than its error.

    Examples
    --------
    >>> from fastprob import vi
    >>> model = vi.GLM(None, [2.0], "gaussian", prior_sd=1, noise_sd=1)
    >>> print(f"{vi.log_evidence(model, vi.Normal(0.9, 0.8), seed=0).value:.2f}")
    -2.27
    """
    with np.errstate(all="ignore"):
        log_weights = _log_ratios(model, q, n_draws, seed, to_q=True)
    if (peak := float(log_weights.max())) == -math.inf:
        raise ValueError("the model's density is zero at every draw from q")
    weights = np.exp(log_weights - peak)
    mean, error = _kernels.elbo.mean_of_pairs(weights)
    effective_size = (mean * len(weights)) ** 2 / float(weights.dot(weights))
    if effective_size < len(weights) / 2 and (sign := _sign_of_tail(log_weights, effective_size)):
        warnings.warn(
            f"q does not cover the posterior ({sign}), so the log-evidence may be too low by more "
            "than its standard error. Use the q of a full-rank fit",
            UnreliableWarning,
            stacklevel=2,
        )
    return LogEvidence(peak + math.log(mean), error / mean)  # The delta method: d log m = dm / m.


def _sign_of_tail(log_weights: Floats, effective_size: float) -> str | None:
    if effective_size <= FEW_DRAWS:
        return f"the effective sample size is only {effective_size:.0f}"
    k_hat = smooth(log_weights)[1]
    return f"k-hat is {k_hat:.2f}" if k_hat > MAX_K_HAT else None


def _read_arguments(model: Target, q: Guide, n_draws: int) -> tuple[Target, Whitening, int]:
    check_model(model)
    if not isinstance(q, Guide):
        raise TypeError(
            f"q must be a vi.Normal or a vi.MultivariateNormal, such as a posterior's q, not a "
            f"{type(q).__name__}"
        )
    if q.mean.shape != (model.dim,):
        raise ValueError(
            f"q must have one coordinate for each of the model's {model.dim} parameters, "
            f"{model.names[:8]}{'...' * (model.dim > 8)}, but its mean has shape {q.mean.shape}"
        )
    n_pairs = (whole_number(n_draws, "n_draws") + 1) // 2
    frame = Whitening(q.mean, q.scale, q._log_determinant())
    return model._near(frame), frame, n_pairs


def _log_ratios(model: Target, q: Guide, n_draws: int, seed: Seed, *, to_q: bool) -> Floats:
    """The log-joint at each draw, less log q or else the log-prior."""
    model, frame, n_pairs = _read_arguments(model, q, n_draws)
    rng, log_ratios = np.random.default_rng(seed), np.empty(2 * n_pairs)
    step = max(CELLS_AT_ONCE // (2 * model.dim), 1)
    for start in range(0, n_pairs, step):
        noise = rng.standard_normal((min(step, n_pairs - start), model.dim))
        draws, log_q = _kernels.elbo.antithetic_draws(frame.mean, frame.root, noise)
        log_joint = model._values(draws)
        if not log_joint.max() < np.inf:
            raise _bad_draw(draws, log_joint < np.inf, "the log-density is NaN or +inf")
        part = slice(2 * start, 2 * (start + step))
        log_ratios[part] = log_joint - (log_q if to_q else model._log_prior(draws))
    return log_ratios


def _bad_draw(draws: Floats, usable: np.ndarray, fault: str) -> ValueError:
    return ValueError(
        f"{fault} at the draw {draws[np.argmin(usable)]} from q. Either q is far too wide, or a "
        "parameter's bounds are not declared"
    )
