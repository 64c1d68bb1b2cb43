"""Correcting a fitted normal by importance weights, and judging the result."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from ._annealing import anneal, can_anneal
from ._bounds import Bounds
from ._checks import Floats
from ._distributions import LOG_2PI, normal_quadrature
from ._proposal import adapted_proposal, draw, first_proposal
from ._smoothing import MAX_K_HAT, smooth
from ._target import Target
from ._whitening import Whitening

MAX_ROUNDS = 6
WANTED_ERROR = 0.012  # Monte Carlo error of any mean or sd, in sds, at which to stop.
MAX_CHANGE = 0.06
MAX_ERROR = 0.04
MIN_EFFECTIVE_SIZE = 200
MAX_SHIFT = 1.0  # Of a mean from q's, in sds.
MAX_STRETCH = 2.0  # Of an sd over q's.
ALLOWANCE = 2.0  # On those two, where the weights are beyond doubt.
MAX_FAR_SHARE = 0.2  # Of a variance, from beyond 10 sds.


class Estimate(NamedTuple):
    """Means and sds, with the larger of the two standard errors of each, in sds."""

    mean: Floats
    sd: Floats
    error: Floats

    def distance(self, other: Estimate) -> float:
        gaps = np.maximum(np.abs(self.mean - other.mean), np.abs(self.sd - other.sd))
        return float(np.max(gaps / self.sd))


class Weighted(NamedTuple):
    """One round of importance sampling."""

    x: Floats  # Whitened draws.
    weights: Floats
    log_evidence: float
    k_hat: float
    effective_size: float
    moments: Estimate  # Of the parameters, on their own scales.
    shift: Floats  # The correction to q, on the unconstrained scale.
    stretch: Floats
    far_share: Floats
    allowance: float = 1.0  # On the size of the correction.

    def doubts(self, names: list[str]) -> list[str]:
        """The reasons not to trust the moments. A check that comes out NaN fails."""

        def worst(values: Floats) -> tuple[str, float]:
            j = int(np.argmax(values))
            return repr(names[j]), float(values[j])

        found = []
        if not self.k_hat <= MAX_K_HAT:
            found.append(f"k-hat is {self.k_hat:.2f}, above {MAX_K_HAT}")
        if not self.effective_size >= MIN_EFFECTIVE_SIZE:
            found.append(f"the effective sample size is only {self.effective_size:.0f}")
        name, value = worst(np.maximum(self.stretch, 1 / self.stretch))
        if not value <= self.allowance * MAX_STRETCH:
            found.append(f"the weights changed the sd of {name} by a factor of {value:.3g}")
        name, value = worst(self.shift)
        if not value <= self.allowance * MAX_SHIFT:
            found.append(f"the weights moved the mean of {name} by {value:.3g} sds")
        name, value = worst(self.moments.error)
        if not value <= MAX_ERROR:
            found.append(f"the mean or sd of {name} is uncertain by {value:.2g} sds")
        name, value = worst(self.far_share)
        if not value <= MAX_FAR_SHARE:
            found.append(f"the tails of {name} are so heavy that it may have no sd")
        return found


def correct(
    model: Target, frame: Whitening, rng: np.random.Generator, *, adapt: bool
) -> tuple[Weighted, float]:
    """Sample until the moments are precise. Returns the last round, and the ELBO of `frame`.

    Each round draws afresh from a proposal fitted to the one before, so no estimate is biased by
    having chosen its own proposal.
    """
    most = min(65536, max(2e11 / model._cost, 1024), max((1 << 23) / model.dim, 1024))
    n_draws = _whole_batches(min(4096, max(1e10 / model._cost, 1024), most))
    proposal = first_proposal(model.dim)
    result, log_ratios = _weigh(model, frame, *draw(proposal, n_draws, rng))
    elbo = float(log_ratios[: round(proposal[0].share * n_draws)].mean())
    # A small correction stands as it is. A large one must be found again from a better proposal.
    change = max(np.abs(result.stretch - 1).max(), result.shift.max())
    may_anneal = can_anneal(model)
    for n_rounds in range(1, MAX_ROUNDS + 1 if adapt else 0):
        error = result.moments.error.max()
        if error <= WANTED_ERROR and change <= MAX_CHANGE and result.k_hat <= MAX_K_HAT:
            break
        if n_rounds == 1 and (exact := _exact(model, frame, min(4 * n_draws, most), rng)):
            return exact, elbo
        is_last = n_rounds == MAX_ROUNDS
        is_hopeless = n_rounds > 1 and result.effective_size < n_draws / 10
        if may_anneal and (is_hopeless or is_last) and result.doubts(model.names):
            may_anneal = False
            if (annealed := _annealed(model, frame, rng)) and not annealed.doubts(model.names):
                return annealed, elbo
        if is_last or (result.stretch.max() > 1.5 * ALLOWANCE * MAX_STRETCH and error < 0.2):
            break
        n_draws = _whole_batches(min(2 * n_draws, most))
        previous, proposal = result, adapted_proposal(result.x, result.weights)
        result = _weigh(model, frame, *draw(proposal, n_draws, rng))[0]
        change = result.moments.distance(previous.moments)
        # A large correction stands only if two rounds agree on it, and the weights are even.
        even = result.k_hat < 0.5 and result.effective_size > n_draws / 5
        result = result._replace(allowance=ALLOWANCE if even and change <= MAX_CHANGE else 1.0)
    return result, elbo


def _whole_batches(n_draws: float) -> int:
    return int(n_draws) // 256 * 256


def _weigh(
    model: Target, frame: Whitening, x: Floats, log_proposal: Floats
) -> tuple[Weighted, Floats]:
    """A round of plain importance sampling, and log p - log q at its draws."""
    log_p = model._values(frame.place(x)) + frame.log_determinant
    log_p[~np.isfinite(log_p)] = -np.inf
    if not np.isfinite(log_p).any():
        raise ValueError(
            "the log-density is not finite anywhere near the fit. Give the Model init=, or declare "
            "its parameters' bounds"
        )
    log_q = -0.5 * (np.einsum("ij,ij->i", x, x) + model.dim * LOG_2PI)
    return _summarise(model, frame, x, log_p - log_proposal, log_q - log_proposal), log_p - log_q


def _exact(
    model: Target, frame: Whitening, n_draws: float, rng: np.random.Generator
) -> Weighted | None:
    """A round from the model's own draws.

    They owe nothing to q, and follow the tails to their ends, so any correction and tail stands.
    """
    if not (found := model._exact_draws(frame, _whole_batches(n_draws), rng)):
        return None
    draws, log_proposal = found
    log_weights = np.nan_to_num(model._values(draws) - log_proposal, nan=-np.inf, neginf=-np.inf)
    result = _summarise(model, frame, frame.locate(draws), log_weights)
    result = result._replace(allowance=math.inf, far_share=np.zeros(model.dim))
    is_sound = result.effective_size > len(draws) / 2 and not result.doubts(model.names)
    return result if is_sound else None


def _annealed(model: Target, frame: Whitening, rng: np.random.Generator) -> Weighted | None:
    found = anneal(model, frame, rng)
    return _summarise(model, frame, *found) if found else None


def _summarise(
    model: Target,
    frame: Whitening,
    x: Floats,
    log_weights: Floats,
    log_q_weights: Floats | None = None,
) -> Weighted:
    """Draws are antithetic pairs, or with fewer weights than draws, runs that share a weight."""
    from ..special import logsumexp

    weights, k_hat = smooth(log_weights)
    effective_size, run = float(1 / (weights @ weights)), len(x) // len(weights)
    weights, log_total, q_weights = weights.repeat(run) / run, math.log(len(weights)), None
    if log_q_weights is not None:
        log_q_total = logsumexp(log_q_weights)
        q_weights = np.exp(log_q_weights - log_q_total)
        # q's own evidence is 1, so where q is close, its estimate cancels the noise.
        log_total = log_q_total if np.abs(weights - q_weights).sum() < 0.2 else log_total
    log_evidence = float(logsumexp(log_weights) - log_total)

    estimate = partial(_estimate, weights=weights, q_weights=q_weights, run=max(run, 2))
    steps = frame.steps(x)
    standard = steps / frame.sd
    free = estimate(standard)
    squares = ((standard - free.mean) / free.sd) ** 2
    far_share = weights @ np.where(squares > 100, squares, 0.0)
    moments = Estimate(frame.mean + frame.sd * free.mean, frame.sd * free.sd, free.error)
    if model._bounds.any:
        moments = _constrain(model._bounds, frame, steps, estimate, moments)
    shift = np.abs(free.mean) / free.sd
    return Weighted(
        x, weights, log_evidence, k_hat, effective_size, moments, shift, free.sd, far_share
    )


def _constrain(
    bounds: Bounds,
    frame: Whitening,
    steps: Floats,
    estimate: Callable[[Floats], Estimate],
    moments: Estimate,
) -> Estimate:
    """The moments, with those of bounded parameters replaced by ones on their own scales."""
    bounded = np.isfinite(bounds.lower) | np.isfinite(bounds.upper)
    nodes, node_weights = normal_quadrature(80)
    at_nodes = bounds.constrain(frame.mean + nodes[:, None] * frame.sd)[:, bounded]
    centre = node_weights @ at_nodes
    unit = np.sqrt(node_weights @ (at_nodes - centre) ** 2)
    values = bounds.constrain(frame.mean + steps)[:, bounded]
    own = estimate(((values - centre) / unit).clip(-1e70, 1e70))
    moments.mean[bounded], moments.sd[bounded] = centre + unit * own.mean, unit * own.sd
    moments.error[bounded] = own.error
    return moments


def _estimate(values: Floats, weights: Floats, q_weights: Floats | None, run: int) -> Estimate:
    """The moments of columns that have mean 0 and variance 1 under q.

    The same draws, weighted for q, err much as they do for the posterior. Subtracting that known
    error is a control variate, and it leaves none where q is exact. Draws are dependent within
    each `run` of them, so errors come from the runs' sums.
    """

    def average(terms: Floats, weights: Floats) -> tuple[Floats, Floats]:
        """The weighted mean, and each run's part in its error."""
        by_run = weights.reshape(-1, run)
        sums = np.einsum("ij,ijk->ik", by_run, terms.reshape(len(by_run), run, -1))
        mean = sums.sum(axis=0)
        sums -= np.outer(by_run.sum(axis=1), mean)
        return mean, sums

    def expectation(terms: Floats, under_q: Floats | float) -> tuple[Floats, Floats]:
        mean, errors = average(terms, weights)
        if q_weights is not None:
            for_q, control = average(terms, q_weights)
            slope = _column_dots(errors, control) / _column_dots(control, control)
            slope = np.nan_to_num(slope, nan=1.0).clip(0, 1)
            mean -= slope * (for_q - under_q)
            errors -= np.multiply(control, slope, out=control)
        return mean, np.sqrt(_column_dots(errors, errors))

    mean, mean_error = expectation(values, 0.0)
    squares = (values - mean) ** 2
    variance, variance_error = expectation(squares, 1 + mean**2)
    variance = np.where(variance > 0, variance, weights @ squares)
    sd = np.sqrt(variance)
    return Estimate(mean, sd, np.maximum(mean_error / sd, variance_error / (2 * variance)))


def _column_dots(first: Floats, second: Floats) -> Floats:
    return np.einsum("ij,ij->j", first, second)
