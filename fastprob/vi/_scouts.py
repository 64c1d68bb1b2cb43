"""Searches for mass that a fit's draws would never reach: other modes, and thin, long tails."""

from __future__ import annotations

import math

import numpy as np

from ._checks import Floats
from ._target import Target
from ._whitening import Whitening, antithetic

DISTANCES = (3, 6, 12, 30, 100, 1000)  # In the fit's sds.
SPREADS = (1, 3, 10, 100)  # In the parameters' own units, about the start.
PAIRS_EACH = 3
MAX_STEPS = 60
MAX_REPORTED = 3


def scout(
    model: Target, found: Whitening, origin: Floats, rng: np.random.Generator
) -> list[Whitening]:
    """Starts at the highest points reached by scouts that did not come back to `found`."""
    dim = model.dim

    def scatter(sizes: tuple[int, ...]) -> Floats:
        noise = rng.standard_normal((len(sizes) * PAIRS_EACH, dim))
        return antithetic(noise * np.repeat(sizes, PAIRS_EACH)[:, None])

    # Symmetries give modes at the mirror image, and where labels are switched.
    images = [-found.mean, found.mean[::-1], np.roll(found.mean, 1)]
    x = np.vstack(
        [scatter(DISTANCES), found.locate(np.vstack([origin + scatter(SPREADS), images]))]
    )
    x, heights = _climb(model, found, x)

    # A lower mode can hold as much mass, if it is wider.
    floor = model._values(found.mean[None])[0] - 20 - 3 * dim
    starts: list[Floats] = []
    for i in np.argsort(-heights):
        is_new = all(np.linalg.norm(x[i] - other) > _home_radius(dim) for other in starts)
        if heights[i] > floor and is_new and len(starts) < MAX_REPORTED:
            starts.append(x[i])
    return [found.moved(found.place(start), 0.3) for start in starts]


def distant_variance(
    model: Target, frame: Whitening, log_evidence: float, rng: np.random.Generator
) -> float:
    """Roughly the variance that lies beyond 50 of the frame's sds, as a multiple of its own.

    A shell of radius r and unit width in log r holds mass density * area * r^dim.
    """
    dim = model.dim
    directions = antithetic(rng.standard_normal((8, dim)))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    radii = 50 * math.sqrt(dim) * np.exp(np.arange(-2.0, 6.0))
    values = model._values(frame.place((radii[:, None, None] * directions).reshape(-1, dim)))
    values = np.nan_to_num(values, nan=-np.inf, posinf=-np.inf).reshape(len(radii), -1)
    # A true tail falls all the way, in many directions. Other high values are rounding errors.
    values, radii = np.minimum.accumulate(values)[2:], radii[2:]
    typical = np.sort(values, axis=1)[:, -4] + frame.log_determinant - log_evidence
    log_area = math.log(2) + dim / 2 * math.log(math.pi) - math.lgamma(dim / 2)
    return float(np.exp(typical + log_area + (dim + 2) * np.log(radii)).sum() / dim)


def _home_radius(dim: int) -> float:
    return float(np.sqrt(dim) + 1.5)


def _climb(model: Target, frame: Whitening, x: Floats) -> tuple[Floats, Floats]:
    """Gradient ascent with Barzilai-Borwein steps. Scouts that come home or fail get -inf."""

    def survey(points: Floats) -> tuple[Floats, Floats]:
        values, slopes = model._slopes(frame.place(points), frame)
        usable = np.isfinite(values) & np.isfinite(np.sum(slopes**2, axis=1))
        return np.where(usable, values, -np.inf), np.where(usable[:, None], slopes, 0.0)

    heights, slopes = survey(x)
    rates = np.minimum(1.0, np.linalg.norm(x, axis=1) / (4 * np.linalg.norm(slopes, axis=1)))
    for _ in range(MAX_STEPS):
        home = np.linalg.norm(x, axis=1) < _home_radius(model.dim)
        heights[home] = -np.inf
        moving = np.isfinite(heights) & (rates * np.sum(slopes**2, axis=1) > 1e-6)
        if not moving.any():
            break
        # The batch keeps its shape, so that a compiled model is not compiled again.
        steps = np.where(moving[:, None], rates[:, None] * slopes, 0.0)
        new_heights, new_slopes = survey(np.where(moving[:, None], x + steps, 0.0))
        better = moving & (new_heights > heights)
        bend = np.sum(steps * (slopes - new_slopes), axis=1)
        secant = np.where(bend > 0, np.sum(steps**2, axis=1) / bend, np.inf)
        rates = np.where(better, np.minimum(secant, 10 * rates), rates / 4)
        x[better] += steps[better]
        heights[better], slopes[better] = new_heights[better], new_slopes[better]
    return x, heights
