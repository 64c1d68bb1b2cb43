"""Draws from a Gaussian regression's posterior: the noise from a grid, the rest given the noise.

With about as many columns as rows that posterior is a funnel, which no normal covers. But given
the noise it is exactly normal, so the noise's own density takes one evaluation a point.
"""

from __future__ import annotations

import math

import numpy as np

from ._checks import Floats
from ._differences import Density
from ._distributions import LOG_2PI
from ._least_squares import LeastSquares
from ._smoothing import resample
from ._whitening import antithetic

N_CELLS = 512
DEPTH = 16.0  # The grid ends where the density has fallen by this many nats.


class GivenNoise:
    """The coefficients given the noise, on axes along which prior and data are both diagonal."""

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

    def draw(
        self, density: Density, n_draws: int, rng: np.random.Generator
    ) -> tuple[Floats, Floats] | None:
        """Antithetic pairs and their log-density. None if the noise may have no mean or sd."""
        low, high = self.log_noise - 25, self.log_noise + 25
        for attempt in range(3):
            grid, width = np.linspace(low, high, N_CELLS, retstep=True)
            modes, log_volumes = self.place(grid, 0.0)
            heights = np.nan_to_num(density(modes) + log_volumes, nan=-np.inf)
            # The second row, times the noise's square, is where the variances come from.
            heights = np.array([heights, heights + 2 * grid])
            heights -= heights.max(axis=1, keepdims=True)
            inside = grid[(heights > -DEPTH).any(axis=0)]
            if not len(inside) or (not attempt and heights[:, [0, -1]].max() > -DEPTH / 2):
                return None
            low, high = inside[0] - width, inside[-1] + width
        shares = np.exp(heights)
        shares = [0.8, 0.2] @ (shares / shares.sum(axis=1, keepdims=True))
        cells = resample(shares, n_draws // 2, rng)
        log_noises = grid[cells] + width * rng.uniform(-0.5, 0.5, len(cells))
        standard = antithetic(rng.standard_normal((len(cells), len(self.pull))))
        draws, log_volumes = self.place(log_noises.repeat(2), standard)
        log_normal = -0.5 * np.sum(standard**2 + LOG_2PI, axis=1) - log_volumes
        return draws, log_normal + np.log(shares[cells] / width).repeat(2)
