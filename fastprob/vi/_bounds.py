"""The map from unconstrained coordinates, where a guide lives, to parameters with bounds."""

from __future__ import annotations

import numpy as np

from ._checks import Floats


class Bounds:
    """A parameter is z, lower + exp(z), upper - exp(z), or lower + width * logistic(z)."""

    def __init__(self, lower: Floats, upper: Floats) -> None:
        self.lower, self.upper = lower, upper
        below, above = np.isfinite(lower), np.isfinite(upper)
        self.any = bool((below | above).any())
        self._one_sided = np.flatnonzero(below ^ above)
        self._edge = np.where(below, lower, upper)[self._one_sided]
        self._sign = np.where(below, 1.0, -1.0)[self._one_sided]
        self._two_sided = np.flatnonzero(below & above)
        self._width = (upper - lower)[self._two_sided]

    def constrain(self, z: Floats) -> Floats:
        """The parameters at draws (n, dim), in a new array."""
        values = z.copy()
        if self.any:
            one, two = self._one_sided, self._two_sided
            with np.errstate(over="ignore"):
                values[:, one] = self._edge + self._sign * np.exp(z[:, one])
            # Measured from the nearer bound, to keep the digits there.
            gap = self._width * logistic(-np.abs(z[:, two]))
            values[:, two] = np.where(z[:, two] < 0, self.lower[two] + gap, self.upper[two] - gap)
        return values

    def unconstrain(self, point: Floats) -> Floats:
        z = point.copy()
        one, two = self._one_sided, self._two_sided
        z[one] = np.log(self._sign * (point[one] - self._edge))
        z[two] = np.log((point[two] - self.lower[two]) / (self.upper[two] - point[two]))
        return z

    def log_jacobian(self, z: Floats) -> Floats | float:
        if not self.any:
            return 0.0
        size = np.abs(z[:, self._two_sided])
        two_sided = np.log(self._width) - size - 2 * np.log1p(np.exp(-size))
        return z[:, self._one_sided].sum(axis=1) + two_sided.sum(axis=1)

    def chain(self, z: Floats, gradients: Floats) -> Floats:
        """From a density's gradient in the parameters, that in z, with the Jacobian's."""
        if not self.any:
            return gradients
        one, two = self._one_sided, self._two_sided
        result = gradients.copy()
        result[:, one] = gradients[:, one] * self._sign * np.exp(z[:, one]) + 1
        share, rest = logistic(z[:, two]), logistic(-z[:, two])
        result[:, two] = gradients[:, two] * self._width * share * rest + (rest - share)
        return result


def logistic(x: Floats) -> Floats:
    from scipy.special import expit

    return expit(x)
