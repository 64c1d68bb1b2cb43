"""Users' own models, given as batched callables."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._frames import listing
from .._pickling import Rebuilt
from ._bounds import Bounds
from ._checks import Floats, as_floats, finite, require, whole_number
from ._differences import approach, check_gradient, find_scales, numerical_slopes
from ._distributions import Guide, kl_divergence
from ._scouts import distant_variance, scout
from ._target import Target
from ._whitening import Whitening

MAX_WITHOUT_GRADIENT = 50
DRAWS_PER_CALL = 512  # Bounds the arrays of draws by rows that a callable may build.


class Model(Target, Rebuilt):
    """A model given by its log-joint density, log p(x, z), as a function of the parameters z.

    Parameters
    ----------
    log_joint : callable
        Maps a NumPy array of draws (n, dim) to (n,). It may return anything that `numpy.asarray`
        takes, such as a JAX array or a detached PyTorch tensor. It sees parameters on their own
        scales: the Jacobian of the bounds is added here.
    dim : int
    gradient : callable, optional
        Maps draws (n, dim) to the gradient (n, dim) of `log_joint`. It is checked against finite
        differences when first used. Without it, finite differences serve up to 50 dimensions.
    names : sequence of str, optional
    positive : sequence of positions or names, a boolean mask, or True for all, optional
    bounds : dict or sequence, optional
        ``(lower, upper)`` by position or name, or one for each parameter. None is no bound.
    init : array_like of shape (dim,), optional
        A point of positive density from which to start. By default, zero on the unconstrained
        scale.
    prior : Normal or MultivariateNormal, optional
        The prior that `log_joint` includes, which lets `elbo` report KL(q, prior).

    Examples
    --------
    >>> import numpy as np
    >>> from fastprob import vi
    >>> heads = lambda z: 15 * np.log(z[:, 0]) + 5 * np.log1p(-z[:, 0])
    >>> posterior = vi.fit(vi.Model(heads, 1, bounds=[(0, 1)]), seed=0)
    >>> posterior.mean.round(2), posterior.sd.round(2)  # Beta(16, 6)
    (array([0.73]), array([0.09]))
    """

    def __init__(
        self,
        log_joint: Callable[[Floats], Any],
        dim: int,
        *,
        gradient: Callable[[Floats], Any] | None = None,
        names: Sequence[str] | None = None,
        positive: Any = None,
        bounds: Any = None,
        init: ArrayLike | None = None,
        prior: Guide | None = None,
    ) -> None:
        if not callable(log_joint) or not (gradient is None or callable(gradient)):
            raise TypeError("log_joint and gradient must be functions of an array (n, dim)")
        self.log_joint, self.gradient, self.prior = log_joint, gradient, prior
        self.dim = whole_number(dim, "dim")
        self.names = [f"z{j}" for j in range(dim)] if names is None else list(map(str, names))
        if len(set(self.names)) != dim or len(self.names) != dim or isinstance(names, str):
            raise ValueError(f"names must be a list of {dim} different names, not {names!r}")
        self._bounds = self._read_bounds(positive, bounds)
        self._init = np.zeros(dim) if init is None else self._read_init(init)
        if prior is not None and (
            not isinstance(prior, Guide) or prior.mean.shape != (dim,) or self._bounds.any
        ):
            raise ValueError(
                f"prior must be a Normal or MultivariateNormal of {dim} coordinates, and the "
                "model must have no bounds"
            )
        self._stated = deepcopy({"positive": positive, "bounds": bounds, "init": init})
        self._cost = 1000.0 * dim
        self._has_gradient, self._gradient_is_checked = gradient is not None, False

    def __repr__(self) -> str:
        return f"<Model: {self.dim} parameters>"

    def _saved(self) -> dict[str, Any]:
        public = ("log_joint", "dim", "gradient", "names", "prior")
        return {name: getattr(self, name) for name in public} | self._stated

    def _position(self, key: Any, argument: str) -> int:
        if isinstance(key, Integral) and -self.dim <= int(key) < self.dim:
            return int(key)
        if key in self.names:
            return self.names.index(key)
        raise ValueError(
            f"{argument} has {key!r}, which is neither a position below {self.dim} nor one of the "
            f"names {listing(self.names, 8)}"
        )

    def _read_bounds(self, positive: Any, bounds: Any) -> Bounds:
        lower, upper = np.full(self.dim, -np.inf), np.full(self.dim, np.inf)
        if bounds is not None and not isinstance(bounds, Mapping):
            if len(bounds) == 2 and all(b is None or np.isscalar(b) for b in bounds):
                bounds = [bounds] * self.dim
            if len(bounds) != self.dim:
                raise ValueError(f"bounds must be a dict, or {self.dim} pairs, not {len(bounds)}")
            bounds = dict(enumerate(bounds))
        for key, pair in (bounds or {}).items():
            if pair is None:
                continue
            if np.shape(pair) != (2,):
                raise ValueError(f"bounds[{key!r}] must be a pair (lower, upper), not {pair!r}")
            for limits, limit in zip((lower, upper), pair, strict=True):
                if limit is not None:
                    limits[self._position(key, "bounds")] = as_floats(limit, f"bounds[{key!r}]")
        if positive is not None:
            chosen = np.asarray(positive)
            if chosen.dtype != bool:
                keys = np.array(positive, dtype=object).reshape(-1)
                chosen = np.array([self._position(key, "positive") for key in keys], np.intp)
            elif chosen.shape not in ((), (self.dim,)):
                raise ValueError(f"positive, as a mask, must have {self.dim} values")
            lower[chosen] = np.maximum(lower[chosen], 0.0)
        if not (ordered := lower < upper).all():
            j = np.argmin(ordered)
            raise ValueError(
                f"the bounds of {self.names[j]!r} must have lower < upper, not ({lower[j]}, "
                f"{upper[j]})"
            )
        return Bounds(lower, upper)

    def _read_init(self, init: ArrayLike) -> Floats:
        point = np.atleast_1d(finite(init, "init"))
        if point.shape != (self.dim,):
            raise ValueError(f"init must have shape ({self.dim},), not {point.shape}")
        inside = (point > self._bounds.lower) & (point < self._bounds.upper)
        require(inside, point, "init", "strictly within the bounds")
        return self._bounds.unconstrain(point)

    def _call(self, name: str, draws: Floats) -> Floats:
        """Call `log_joint` or `gradient`, on arrays that it is free to change."""
        if len(draws) > DRAWS_PER_CALL:
            starts = range(0, len(draws), DRAWS_PER_CALL)
            return np.concatenate([self._call(name, draws[i : i + DRAWS_PER_CALL]) for i in starts])
        shape = draws.shape if name == "gradient" else draws.shape[:1]
        try:
            result = getattr(self, name)(self._bounds.constrain(draws))
        except (ValueError, RuntimeError, ArithmeticError) as error:
            # A fit looks far into the tails, where a scale may round to zero, or a covariance be
            # singular. A callable that fails at the start too has another fault, and raises here.
            if not isinstance(error, np.linalg.LinAlgError | OverflowError):
                getattr(self, name)(self._bounds.constrain(np.tile(self._init, (len(draws), 1))))
            if len(draws) == 1:
                return np.full(shape, np.nan)
            return np.concatenate([self._call(name, half) for half in np.array_split(draws, 2)])
        values = as_floats(result, f"the result of {name}")
        if values.shape != shape and not (self.dim == 1 and values.shape[:1] == (values.size,)):
            raise ValueError(
                f"{name} must map draws of shape {draws.shape} to shape {shape}, not {values.shape}"
                ". Write it for a batch: parameter j is z[:, j]"
            )
        if values.size != np.prod(shape):
            raise ValueError(f"{name} returned {values.size} values for {len(draws)} draws")
        return values.reshape(shape).copy()

    def _values(self, draws: Floats) -> Floats:
        return self._call("log_joint", draws) + self._bounds.log_jacobian(draws)

    def _gradients(self, draws: Floats, frame: Whitening | None = None) -> tuple[Floats, Floats]:
        if frame is None:
            scales = find_scales(self._values, draws[0], self._values(draws[:1])[0])
            frame = Whitening.diagonal(draws[0], scales)
        if self.gradient is None:
            values, slopes = self._slopes(draws, frame)
            return values, np.linalg.solve(frame.steps(np.eye(self.dim)), slopes.T).T
        values = self._values(draws)
        gradients = self._bounds.chain(draws, self._call("gradient", draws))
        if not self._gradient_is_checked:
            check_gradient(self._values, draws, values, gradients, frame, self.names)
            self._gradient_is_checked = True
        return values, gradients

    def _slopes(self, draws: Floats, frame: Whitening) -> tuple[Floats, Floats]:
        if self.gradient is not None:
            return super()._slopes(draws, frame)
        if self.dim > MAX_WITHOUT_GRADIENT:
            raise ValueError(
                f"a Model of over {MAX_WITHOUT_GRADIENT} dimensions needs gradient=, and this one "
                f"has {self.dim}"
            )
        values = self._values(draws)
        return values, numerical_slopes(self._values, draws, values, frame)

    def _log_prior(self, draws: Floats) -> Floats:
        if self.prior is None:
            raise ValueError("form='kl' needs the prior: give the Model its prior=")
        return self.prior.log_prob(draws)

    def _prior_divergence(self, q: Guide) -> float | None:
        return None if self.prior is None else float(kl_divergence(q, self.prior))

    def _start(self) -> Whitening:
        # Failing the given point, others on the scale that most unconstrained parameters have.
        others = np.random.default_rng(0).uniform(-2, 2, (15, self.dim))
        points = self._init + np.vstack([np.zeros(self.dim), others])
        values = self._values(points)
        if not (usable := np.isfinite(values)).any():
            raise ValueError(
                f"log_joint is {values[0]} at the start, {self._bounds.constrain(points)[0]}, and "
                "is not finite nearby. Give init=, or declare positive= or bounds="
            )
        first = np.argmax(usable)
        point, scales = approach(self._values, points[first], values[first])
        return Whitening.diagonal(point, 0.3 * scales)

    def _doubts(self, frame: Whitening, log_evidence: float, rng: np.random.Generator) -> list[str]:
        if distant_variance(self, frame, log_evidence, rng) < 0.15:
            return []
        return ["the density has a tail that reaches far beyond the draws"]

    def _other_starts(self, found: Whitening, rng: np.random.Generator) -> list[Whitening]:
        return scout(self, found, self._init, rng)
