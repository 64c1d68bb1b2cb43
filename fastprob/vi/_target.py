"""What the ELBO and the fit ask of a model."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from ._bounds import Bounds
from ._checks import Floats, finite
from ._distributions import Guide
from ._whitening import Whitening

if TYPE_CHECKING:
    from ._posterior import Posterior

MAX_DENSE = 2000  # The most parameters for which a covariance is held.


class Target(ABC):
    """A joint density over `dim` unconstrained coordinates, evaluated on batches of draws."""

    dim: int
    names: list[str]
    _bounds: Bounds
    _cost: float  # Roughly the multiplications that one draw takes. It sets the numbers of draws.
    _has_gradient = True  # Other than by finite differences.

    def log_density(self, draws: ArrayLike) -> Floats:
        """log p(x, z) at unconstrained draws (n, dim), with the Jacobian of the bounds."""
        with np.errstate(all="ignore"):
            values = self._values(self._draws(draws))
        if math.isnan(values.max()):
            raise ValueError(f"the log-density is undefined at draws[{values.argmax()}]")
        return values

    def log_density_gradient(self, draws: ArrayLike) -> Floats:
        """The gradient (n, dim) of `log_density`."""
        with np.errstate(all="ignore"):
            return self._gradients(self._draws(draws))[1]

    def _draws(self, draws: ArrayLike) -> Floats:
        points = finite(draws, "draws")
        if points.ndim != 2 or points.shape[1] != self.dim or not len(points):
            raise ValueError(f"draws must have shape (n, {self.dim}), not {points.shape}")
        return points

    @abstractmethod
    def _values(self, draws: Floats) -> Floats:
        """The log-density. It may be NaN or infinite far from the posterior."""

    @abstractmethod
    def _gradients(self, draws: Floats, frame: Whitening | None = None) -> tuple[Floats, Floats]:
        """The log-density and its gradient.

        With the `frame` that the draws came from, a model may assume its scale, and that of
        antithetic pairs' gradients only the mean and the differences are used.
        """

    def _slopes(self, draws: Floats, frame: Whitening) -> tuple[Floats, Floats]:
        """The log-density, and its gradient in whitened coordinates."""
        values, gradients = self._gradients(draws, frame)
        return values, frame.pull(gradients)

    @abstractmethod
    def _log_prior(self, draws: Floats) -> Floats:
        """The prior's part of `_values`."""

    @abstractmethod
    def _prior_divergence(self, q: Guide) -> float | None:
        """KL(q, prior), where the prior is known."""

    @abstractmethod
    def _start(self) -> Whitening:
        """Where a fit begins."""

    @abstractmethod
    def _other_starts(self, found: Whitening, rng: np.random.Generator) -> list[Whitening]:
        """Starts that may lead to a mode other than the one found."""

    def _condensed(self) -> Target:
        """The same density, in a form that takes a while to find and is quicker to evaluate."""
        return self

    def _fitting(self) -> AbstractContextManager[Any]:
        """The context in which a fit runs."""
        return nullcontext()

    def _near(self, frame: Whitening) -> Target:
        """The model, set to be accurate over the bulk of that normal."""
        return self

    def _exact_draws(
        self, frame: Whitening, n_draws: int, rng: np.random.Generator
    ) -> tuple[Floats, Floats] | None:
        """Pairs of draws from all but the posterior itself, if known, and their log-density."""
        return None

    @abstractmethod
    def _doubts(self, frame: Whitening, log_evidence: float, rng: np.random.Generator) -> list[str]:
        """The model's own reasons not to trust a posterior of about that extent and evidence."""

    def _complete(self, posterior: Posterior, rng: np.random.Generator) -> None:  # noqa: B027
        """Add to a posterior what only this kind of model knows."""


def check_model(model: Any) -> None:
    if not isinstance(model, Target):
        raise TypeError(
            f"model must be a vi.GLM or a vi.Model, not a {type(model).__name__}; wrap a "
            "log-density in vi.Model(log_joint, dim)"
        )
