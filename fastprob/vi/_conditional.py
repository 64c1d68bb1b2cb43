"""Draws from a regression's posterior: a scale from a grid, and the rest given that scale.

With few groups, or about as many columns as rows, the posterior is a funnel, which no normal
covers. But each slice across it is normal, or nearly so.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from ._checks import Floats
from ._differences import Density
from ._distributions import LOG_2PI
from ._least_squares import LeastSquares
from ._optimise import maximise_fullrank
from ._smoothing import resample
from ._target import Target
from ._whitening import Whitening, antithetic, balanced_noise

N_CELLS = 512
DEPTH = 16.0  # The grid ends where the density has fallen by this many nats.
MAX_SLICES = 60  # On either side of the fit.


class GivenNoise:
    """A Gaussian's coefficients given its noise, on axes where prior and data are both diagonal."""

    def __init__(self, solver: LeastSquares, log_noise: float) -> None:
        noise = math.exp(log_noise)
        frame = solver.solve(noise)
        design = solver.R[:, :-1] @ frame.root / noise
        axes = np.linalg.svd(design)[2].T
        design = design @ axes
        self.log_noise, self.frame = log_noise, frame._replace(root=frame.root @ axes)
        self.from_data = np.sum(design**2, axis=0)
        self.from_prior = np.sum((solver.prior.root_precision() @ self.frame.root) ** 2, axis=0)
        self.pull = solver.R @ np.r_[-frame.mean, 1.0] / noise @ design

    def place(self, log_noises: Floats, standard: Floats | float) -> tuple[Floats, Floats]:
        """The draws that standard normals stand for, and the logs of the map's determinants."""
        trust = np.exp(2 * (self.log_noise - log_noises))[:, None]
        sds = (trust * self.from_data + self.from_prior) ** -0.5
        coefficients = self.frame.place(sds * ((trust - 1) * self.pull * sds + standard))
        log_volumes = self.frame.log_determinant + np.log(sds).sum(axis=1)
        return np.column_stack([coefficients, log_noises]), log_volumes

    def _log_marginal(self, density: Density, log_noises: Floats) -> Floats:
        modes, log_volumes = self.place(log_noises, 0.0)
        return np.nan_to_num(density(modes) + log_volumes, nan=-np.inf)

    def likeliest(self, density: Density) -> float:
        """The noise at which the marginal density of its log peaks."""
        best = self.log_noise
        for reach in (10, 0.05):
            grid = best + np.linspace(-reach, reach, N_CELLS)
            best = grid[self._log_marginal(density, grid).argmax()]
        return math.exp(best)

    def draw(
        self, density: Density, n_draws: int, rng: np.random.Generator
    ) -> tuple[Floats, Floats] | None:
        """Antithetic pairs and their log-density. None if the noise may have no mean or sd."""
        low, high = self.log_noise - 25, self.log_noise + 25
        for attempt in range(3):
            grid, width = np.linspace(low, high, N_CELLS, retstep=True)
            heights = _with_second_moment(self._log_marginal(density, grid), grid)
            inside = grid[(heights > -DEPTH).any(axis=0)]
            if not len(inside) or (not attempt and heights[:, [0, -1]].max() > -DEPTH / 2):
                return None
            low, high = inside[0] - width, inside[-1] + width
        log_noises, standard, log_density = _draw(grid, heights, n_draws, len(self.pull), rng)
        draws, log_volumes = self.place(log_noises, standard)
        return draws, log_density - log_volumes


class _Slice(NamedTuple):
    """A model with its last coordinate held, as far as an optimiser needs it."""

    model: Target
    dim: int
    last: float

    def _slopes(self, draws: Floats, frame: Whitening) -> tuple[Floats, Floats]:
        values, gradients = self.model._gradients(np.insert(draws, self.dim, self.last, axis=1))
        return values, frame.pull(gradients[:, :-1])


def draw_by_slices(
    model: Target, frame: Whitening, n_draws: int, rng: np.random.Generator
) -> tuple[Floats, Floats] | None:
    """Like `GivenNoise.draw` for any last scale, with a normal fitted at each of its levels."""
    dim, step = model.dim - 1, min(frame.sd[-1] / 2, 0.4)
    noise, root = balanced_noise(dim // 8 * 8 + 16, dim, rng), frame.guide().scale[:-1, :-1]
    start = Whitening(frame.mean[:-1], root, float(np.log(root.diagonal()).sum()))
    fits = {}
    for direction in (1, -1):
        level, normal = frame.mean[-1] + direction * step / 2, start
        for _ in range(MAX_SLICES):
            held: Any = _Slice(model, dim, level)
            fits[level] = fit = maximise_fullrank(held, normal, noise)
            if not fit.converged:
                return None
            heights = np.array([found.objective for found in fits.values()])
            fall = -_with_second_moment(heights, np.array(list(fits)))[:, -1].max()
            if fall > DEPTH / 2:
                break
            # Towards zero the slices stop changing, and the steps can grow.
            level += direction * step * (1 + max(fall - 2, 0) * (direction < 0))
            normal = fit.frame
        else:
            return None
    levels = np.sort(list(fits))
    grid = np.linspace(levels[0], levels[-1], N_CELLS)
    heights = _with_second_moment(
        np.interp(grid, levels, [fits[x].objective for x in levels]), grid
    )
    log_scales, draws, log_density = _draw(grid, heights, n_draws, dim, rng)
    # The slice above is the wider one.
    slices = levels[:-1].searchsorted(log_scales)
    for position, level in enumerate(levels):
        chosen, normal = slices == position, fits[level].frame
        draws[chosen] = normal.place(draws[chosen])
        log_density[chosen] -= normal.log_determinant
    return np.column_stack([draws, log_scales]), log_density


def _with_second_moment(heights: Floats, log_scales: Floats) -> Floats:
    """The log-density, and below it that times the scale's square, where variances come from."""
    both = np.array([heights, heights + 2 * log_scales])
    return both - both.max(axis=1, keepdims=True)


def _draw(
    grid: Floats, heights: Floats, n_draws: int, dim: int, rng: np.random.Generator
) -> tuple[Floats, Floats, Floats]:
    """Log-scales that each serve a pair of standard normals, those, and their joint log-density."""
    shares, width = np.exp(heights), grid[1] - grid[0]
    shares = [0.8, 0.2] @ (shares / shares.sum(axis=1, keepdims=True))
    cells = resample(shares.cumsum(), n_draws // 2, rng)
    log_scales = grid[cells] + width * rng.uniform(-0.5, 0.5, len(cells))
    standard = antithetic(rng.standard_normal((len(cells), dim)))
    log_normal = -0.5 * (np.vecdot(standard, standard) + dim * LOG_2PI)
    return log_scales.repeat(2), standard, log_normal + np.log(shares[cells] / width).repeat(2)
