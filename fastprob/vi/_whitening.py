"""The coordinates in which a fit works: those where its current normal is standard."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ._checks import Floats
from ._distributions import Guide, MultivariateNormal, Normal


class Whitening(NamedTuple):
    """The map from x to ``mean + root @ x``.

    `root` is a vector of sds, or any square root of the covariance. The covariance itself is
    never formed, since with a column of timestamps it is singular to rounding.
    """

    mean: Floats
    root: Floats
    log_determinant: float

    @classmethod
    def diagonal(cls, mean: Floats, sd: Floats) -> Whitening:
        return cls(mean, sd, float(np.log(sd).sum()))

    @property
    def dense(self) -> bool:
        return self.root.ndim == 2

    @property
    def sd(self) -> Floats:
        return np.linalg.norm(self.root, axis=1) if self.dense else self.root

    def steps(self, x: Floats) -> Floats:
        """The moves in the parameters that whitened moves stand for."""
        return x @ self.root.T if self.dense else x * self.root

    def place(self, x: Floats) -> Floats:
        points = self.steps(x)
        points += self.mean
        return points

    def locate(self, points: Floats) -> Floats:
        """The inverse of `place`."""
        sd = self.sd
        standard = (points - self.mean) / sd
        return np.linalg.solve(self.root / sd[:, None], standard.T).T if self.dense else standard

    def pull(self, gradients: Floats) -> Floats:
        """Gradients in the parameters, as gradients in x."""
        return gradients @ self.root if self.dense else gradients * self.root

    def moved(self, mean: Floats, factor: float = 1.0) -> Whitening:
        log_determinant = self.log_determinant + len(mean) * np.log(factor)
        return Whitening(mean, factor * self.root, log_determinant)

    def guide(self) -> Guide:
        if not self.dense:
            return Normal(self.mean, self.root)
        upper = np.asarray(np.linalg.qr(self.root.T, mode="r"))
        # A diagonal that rounds to zero, as after divergence, is known only to rounding.
        lower = upper.T * np.where(upper.diagonal() < 0, -1.0, 1.0)
        np.fill_diagonal(lower, np.maximum(lower.diagonal(), 1e-17 * self.sd))
        return MultivariateNormal.from_cholesky(self.mean, lower)


def antithetic(noise: Floats) -> Floats:
    """Each row followed by its negative."""
    pairs = np.empty((2 * len(noise), noise.shape[1]))
    pairs[::2] = noise
    np.negative(noise, out=pairs[1::2])
    return pairs


def balanced_noise(n_pairs: int, dim: int, rng: np.random.Generator) -> Floats:
    """Antithetic normal noise whose second moments are exact: all, or with few draws the squares.

    An average over it is exact for any cubic, so a normal posterior is found without error.
    """
    noise = rng.standard_normal((n_pairs, dim))
    if n_pairs <= dim:
        return antithetic(noise / np.sqrt(np.mean(noise**2, axis=0)))
    factor = np.linalg.cholesky(noise.T @ noise / n_pairs)
    return antithetic(noise @ np.linalg.inv(factor).T)
