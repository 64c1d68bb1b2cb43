"""Proposals for importance sampling: mixtures of normals, in the fit's whitened coordinates."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ._checks import Floats
from ._distributions import Guide, MultivariateNormal, Normal
from ._whitening import Whitening, antithetic, balanced_noise

MAX_ADAPTED_DIM = 200
SLICE_CENTRES = np.array([-2.4, -1.2, 0.0, 1.2, 2.4])  # In normal scores.
SLICE_SHARES = np.array([3, 4, 6, 4, 3]) / 32


class Component(NamedTuple):
    share: float
    normal: Guide


def _dense(share: float, centre: Floats, factor: Floats) -> Component:
    return Component(share, MultivariateNormal.from_cholesky(centre, factor))


def first_proposal(dim: int) -> list[Component]:
    """Mostly q itself. Wider copies bound the weights, and find what lies in q's tails."""
    widths = (1.0, _next_width(dim), _next_width(dim) ** 2, 6.0)
    shares = (12 / 16, 2 / 16, 1 / 16, 1 / 16)
    return [Component(s, Normal(np.zeros(dim), w)) for s, w in zip(shares, widths, strict=True)]


def _next_width(dim: int) -> float:
    """A widening that still overlaps the original. Draws lie in a shell, which thins with dim."""
    return 1 + min(0.6, 1.5 / math.sqrt(dim))


def adapted_proposal(x: Floats, weights: Floats) -> list[Component]:
    """Normals fitted to weighted draws: one to all, and one to each slice across the skew.

    The skew points along a funnel's axis, or a long tail, so the slices follow the changing
    width and centre that a single normal misses.
    """
    from scipy.special import ndtri

    dim = x.shape[1]
    if dim > MAX_ADAPTED_DIM:
        return first_proposal(dim)
    weights = _flatten(weights, 50)
    centre, cov = _shrunk_normal(x, weights)
    factor = np.linalg.cholesky(cov)
    step = _next_width(dim)
    ladder = {1.0: 5 / 32, step: 3 / 32, step**2: 2 / 32, 6.0: 1 / 32, 16.0: 1 / 32}
    components = [_dense(share, centre, width * factor) for width, share in ladder.items()]

    standard = (x - centre) @ np.linalg.inv(factor).T
    squares = np.minimum(np.einsum("ij,ij->i", standard, standard), 25 * dim)
    skew = (weights * (squares - weights @ squares)) @ standard
    axis = skew / (np.linalg.norm(skew) or 1.0)
    order = np.argsort(standard @ axis)
    scores = np.empty(len(x))
    scores[order] = ndtri((np.cumsum(weights[order]) - weights[order] / 2).clip(1e-9, 1 - 1e-9))
    membership = np.exp(-((scores[:, None] - SLICE_CENTRES) ** 2))
    membership /= membership.sum(axis=1, keepdims=True)
    for share, member in zip(SLICE_SHARES, membership.T, strict=True):
        local = weights * member
        shift, spread = _shrunk_normal(standard, local / local.sum(), axis)
        width = 1 + (step - 1) / 3
        components.append(
            _dense(share, centre + factor @ shift, width * factor @ np.linalg.cholesky(spread))
        )
    return components


def _flatten(weights: Floats, least: float) -> Floats:
    """Temper the weights until enough draws count."""
    for _ in range(20):
        if 1 / (weights @ weights) >= least:
            break
        weights = weights**0.7
        weights /= weights.sum()
    return weights


def _shrunk_normal(x: Floats, weights: Floats, axis: Floats | None = None) -> tuple[Floats, Floats]:
    """Weighted moments, shrunk by James and Stein's rule towards a round normal.

    Along `axis`, the mean and the variance are kept.
    """
    dim, noise = x.shape[1], float(weights @ weights)
    mean = weights @ x
    deviations = x - mean
    sample = deviations.T @ (deviations * weights[:, None])
    size = max(float(np.trace(sample)) / dim, 1e-6)
    centre, target = np.zeros(dim), size * np.eye(dim)
    if axis is not None:
        centre = (mean @ axis) * axis
        target += (max(float(axis @ sample @ axis), 0.01 * size) - size) * np.outer(axis, axis)

    def shrink(estimate: Floats, towards: Floats, error: float) -> Floats:
        share = min(1.0, max(error / (np.sum((estimate - towards) ** 2) + 1e-300), 1e-3))
        return estimate + share * (towards - estimate)

    shrunk_cov = shrink(sample, target, size**2 * dim * (dim + 1) * noise)
    return shrink(mean, centre, size * dim * noise), shrunk_cov


def draw(
    components: list[Component], n_draws: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Antithetic pairs from each component in turn, and the mixture's log-density at them."""
    from ..special import logsumexp

    parts = []
    for share, normal in components:
        n_pairs, dim = round(share * n_draws / 2), normal.dim
        if n_pairs > 50 * dim:  # With fewer, balancing would bend the draws' distribution.
            noise = balanced_noise(n_pairs, dim, rng)
        else:
            noise = antithetic(rng.standard_normal((n_pairs, dim)))
        parts.append(Whitening(normal.mean, normal.scale, 0.0).place(noise))
    x = np.concatenate(parts)
    terms = [
        component.normal.log_prob(x) + math.log(len(part) / len(x))
        for component, part in zip(components, parts, strict=True)
    ]
    return x, logsumexp(np.array(terms), axis=0)
