"""A regression's priors: normal on the coefficients, and one of three on each scale."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from .. import _kernels
from .._frames import listing
from .._pickling import Versioned
from ._bounds import logistic
from ._checks import Floats, as_floats, choose, positive, require
from ._distributions import LOG_2PI, Guide, normal_quadrature
from ._rows import Moments

AUTO_SPREAD = 2.5  # The prior sd of a standardised coefficient.


@dataclass(frozen=True)
class Flat(Versioned):
    """The improper uniform prior on a scale itself, from 0 to infinity.

    Examples
    --------
    >>> from fastprob import vi
    >>> model = vi.GLM(None, [1, 2, 4, 3, 5, 2], "gaussian", scale_priors={"noise": vi.Flat()})
    """

    def _log_density(self, log_scale: Floats) -> tuple[Floats, Floats]:
        """The log-density of the scale's log, and its derivative."""
        return log_scale, np.ones_like(log_scale)


@dataclass(frozen=True)
class _Scaled(Versioned):
    scale: float = 1.0

    def __post_init__(self) -> None:
        if positive(self.scale, "a prior's scale").ndim:
            raise ValueError(f"a prior's scale must be one number, not {self.scale!r}")


class HalfNormal(_Scaled):
    """The prior on a scale that is the size of a Normal(0, `scale`).

    Examples
    --------
    >>> from fastprob import vi
    >>> vi.HalfNormal(2.5)
    HalfNormal(scale=2.5)
    """

    def _log_density(self, log_scale: Floats) -> tuple[Floats, Floats]:
        log_ratio = log_scale - math.log(self.scale)
        square = np.exp(2 * log_ratio)
        return 0.5 * math.log(2 / math.pi) + log_ratio - 0.5 * square, 1 - square


class HalfCauchy(_Scaled):
    """The prior on a scale that is the size of a Cauchy(0, `scale`).

    Examples
    --------
    >>> from fastprob import vi
    >>> vi.HalfCauchy(5)
    HalfCauchy(scale=5)
    """

    def _log_density(self, log_scale: Floats) -> tuple[Floats, Floats]:
        log_ratio = log_scale - math.log(self.scale)
        value = math.log(2 / math.pi) - np.logaddexp(log_ratio, -log_ratio)
        return value, 1 - 2 * logistic(2 * log_ratio)


ScalePrior = Flat | HalfNormal | HalfCauchy

_KINDS: dict[str, Any] = {
    "half_normal": HalfNormal,
    "half_cauchy": HalfCauchy,
    "flat": Flat,
    "normal": HalfNormal,
    "cauchy": HalfCauchy,
}


def read_scale_priors(given: Any, defaults: dict[str, ScalePrior]) -> dict[str, ScalePrior]:
    """The defaults, with those that `scale_priors` replaces."""
    if given is not None and not isinstance(given, Mapping):
        raise TypeError(
            f"scale_priors must be a dict such as {{'noise': ('half_cauchy', 2.5)}}, not {given!r}"
        )
    priors = dict(defaults)
    for key, prior in (given or {}).items():
        if key not in defaults:
            raise ValueError(
                f"scale_priors has {key!r}, but this model infers {listing(defaults) or 'no scale'}"
                ". 'noise' needs the gaussian family without noise_sd, 'groups' needs groups, and "
                "'dispersion' the negative_binomial family"
            )
        if prior is not None:
            priors[key] = _read_scale_prior(prior, f"scale_priors[{key!r}]")
    return priors


def _read_scale_prior(prior: Any, name: str) -> ScalePrior:
    if isinstance(prior, ScalePrior):
        return prior
    parts: Any
    try:
        if isinstance(prior, Real):
            parts = ["flat"] if prior == math.inf else ["half_normal", prior]
        elif isinstance(prior, str):
            parts = re.split(r"[(:]", prior.rstrip(") "))
        else:
            (parts,) = prior.items() if isinstance(prior, Mapping) else [prior]
        kind = choose(parts[0], _KINDS, name)
        return Flat() if kind is Flat else kind(*map(float, parts[1:]))
    except (TypeError, ValueError, IndexError):
        raise ValueError(
            f"{name} must be ('half_normal', scale), ('half_cauchy', scale) or 'flat', or "
            f"vi.HalfNormal(scale), vi.HalfCauchy(scale) or vi.Flat(), with a positive scale, not "
            f"{prior!r}"
        ) from None


class Prior:
    """The prior over the coefficients followed by the logs of the scales.

    The coefficients are independent normals, except that the first one's prior is on
    ``coefficients[0] + centres @ coefficients``: the predictor at the centres of the columns.
    """

    def __init__(
        self, means: Floats, sds: Floats, centres: Floats, scales: dict[str, ScalePrior]
    ) -> None:
        self.means, self.inverse_sds, self.centres, self.scales = means, 1 / sds, centres, scales
        self._log_peak = -float(np.sum(np.log(sds[np.isfinite(sds)]) + 0.5 * LOG_2PI))
        self._is_centred = bool(centres.any())
        # Those of `root_precision`.
        self._column_lengths = np.hypot(self.inverse_sds, centres * self.inverse_sds[:1])

    def root_precision(self) -> Floats:
        """The matrix that takes the coefficients to standard normals, less their means."""
        return self._scaled(np.eye(len(self.means))).T

    def standardise(self, draws: Floats) -> Floats:
        return self._scaled(draws[:, : len(self.means)] - self.means)

    def _scaled(self, coefficients: Floats) -> Floats:
        scaled = coefficients * self.inverse_sds
        if self._is_centred:
            scaled[:, 0] += np.einsum("ij,j", coefficients, self.centres) * self.inverse_sds[0]
        return scaled

    def log_density(self, draws: Floats, gradients: Floats | None = None) -> Floats:
        """A flat prior has density 1. Its gradient is added to any `gradients`."""
        values = self._squares(draws, gradients)
        values += self._log_peak
        for column, prior in enumerate(self.scales.values(), len(self.means)):
            value, slope = prior._log_density(draws[:, column])
            values += value
            if gradients is not None:
                gradients[:, column] += slope
        return values

    def _squares(self, draws: Floats, gradients: Floats | None = None) -> Floats:
        normals = self.means, self.inverse_sds, self.centres
        return _kernels.elbo.prior_squares(draws, *normals, gradients)

    def expectation(self, q: Guide) -> float:
        """E_q[log prior]: in closed form, and for each scale by quadrature."""
        size = len(self.means)
        if q._dense:
            spread = self._scaled(q.scale[:size].T)
        else:
            spread = q.scale[:size] * self._column_lengths
        expected = self._log_peak + self._squares(q.mean[None])[0] - 0.5 * np.vdot(spread, spread)
        for column, prior in enumerate(self.scales.values(), size):
            nodes, weights = normal_quadrature(80)
            expected += weights @ prior._log_density(q.mean[column] + q.sd[column] * nodes)[0]
        return float(expected)


def stated_prior(prior_sd: Any, size: int) -> tuple[Floats, Floats, Floats]:
    """Means, sds and centres for a number or an array."""
    if isinstance(prior_sd, str):
        prior_sd = choose(prior_sd, {"auto": math.nan, "flat": math.inf}, "prior_sd, as a name,")
    sds = as_floats(prior_sd, "prior_sd")
    require(sds > 0, sds, "prior_sd", "positive, or inf for a flat prior")
    if sds.shape not in ((), (size,)):
        raise ValueError(
            f"prior_sd must be one number or {size}, the intercept's first and then one for each "
            f"column of X, not of shape {sds.shape}"
        )
    return np.zeros(size), np.broadcast_to(sds, size).copy(), np.zeros(size)


def automatic_prior(
    columns: Moments, level: float, spread: float, intercept: bool
) -> tuple[Floats, Floats, Floats]:
    """Means, sds and centres that follow the columns' units and origins.

    `level` and `spread` are the typical value and range of the linear predictor.
    """
    centres, sds = columns.mean, columns.sd
    units = np.where(sds > 0, sds, np.where(centres != 0, np.abs(centres), 1.0))
    if intercept:
        means = np.r_[level, np.zeros_like(sds)]
        return means, AUTO_SPREAD * spread * np.r_[2.0, 1 / units], np.r_[0.0, centres]
    # With no intercept, a column may have to supply the level and cancel the others' means.
    offsets = np.where(sds > 0, centres / units, 0.0) ** 2
    reach = np.sqrt(level**2 + spread**2 * (1 + np.maximum(offsets.sum() - offsets, 0)))
    return np.zeros_like(sds), AUTO_SPREAD * reach / units, np.zeros_like(sds)
