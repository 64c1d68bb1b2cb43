"""Conjugate models of counts.

Array parameters make a batch of separate models. Data broadcast against the batch, and any
further leading axes hold independent observations, which are pooled.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from .._conjugate import dirichlet, gamma
from .._conjugate.gamma import Gamma
from .._pickling import Versioned
from ..special import softmax
from . import _checks as checks
from . import _count_evidence as evidence

Seed = int | np.random.Generator | None


class BetaBinomial(Versioned):
    """A Beta(a, b) belief about the probability of success.

    Parameters
    ----------
    a, b : float or array_like
        Positive pseudo-counts of successes and failures; 1 and 1 is the uniform prior. Arrays
        make a batch of models. Data with more axes than the batch are pooled over the first ones.

    Examples
    --------
    >>> from fastprob.bayes import BetaBinomial
    >>> coin = BetaBinomial(1, 1).update(15, 20)
    >>> coin
    BetaBinomial(a=16.0, b=6.0)
    >>> print(coin.mode, *coin.interval(0.95))
    0.75 0.52834... 0.88719...
    """

    def __init__(self, a: ArrayLike = 1.0, b: ArrayLike = 1.0) -> None:
        pair = checks.broadcast(a=checks.positive(a, "a"), b=checks.positive(b, "b"))
        self.a, self.b = map(checks.frozen, pair)

    def __repr__(self) -> str:
        return f"BetaBinomial(a={self.a!r}, b={self.b!r})"

    def update(self, successes: ArrayLike, trials: ArrayLike) -> BetaBinomial:
        """The posterior, as a new model."""
        after = dirichlet.update(self._concentration, self._counts(successes, trials).sum(axis=0))
        return BetaBinomial(after[..., 0], after[..., 1])

    def log_evidence(self, successes: ArrayLike, trials: ArrayLike) -> Any:
        """The log probability of these counts, binomial coefficients included."""
        return evidence.dirichlet_multinomial(self._concentration, self._counts(successes, trials))

    def predictive(self, trials: ArrayLike = 1) -> Any:
        """The number of successes in further trials, as a frozen `scipy.stats.betabinom`."""
        from scipy import stats

        return stats.betabinom(checks.whole(trials, "trials"), self.a, self.b)

    @property
    def mean(self) -> Any:
        """The expected probability of success."""
        return self.a / (self.a + self.b)

    @property
    def mode(self) -> Any:
        """The most probable value; a `ValueError` if the density is flat or U-shaped."""
        return _dirichlet_mode(self._concentration)[..., 0][()]

    def interval(self, mass: float = 0.95) -> tuple[Any, Any]:
        """The ends of the central credible interval."""
        return _beta_interval(self.a, self.b, mass)

    def sample(self, n: int = 1, seed: Seed = None) -> np.ndarray:
        """Draw `n` probabilities, on a new first axis."""
        return _dirichlet_sample(self._concentration, n, seed)[..., 0]

    @property
    def _concentration(self) -> np.ndarray:
        return np.stack([self.a, self.b], axis=-1)

    def _counts(self, successes: ArrayLike, trials: ArrayLike) -> np.ndarray:
        wins, total = checks.broadcast(
            successes=checks.non_negative(successes, "successes"),
            trials=checks.non_negative(trials, "trials"),
        )
        checks.require(wins <= total, wins, "successes", "at most trials")
        pair = [_observations(x, np.shape(self.a), "successes") for x in (wins, total - wins)]
        return np.stack(pair, axis=-1)


class DirichletMultinomial(Versioned):
    """A Dirichlet belief about the probabilities of several outcomes.

    Parameters
    ----------
    concentration : array_like of shape (..., outcomes)
        A positive pseudo-count for each outcome. Leading axes make a batch of models. Counts
        with more axes than that are pooled over the first ones.

    Examples
    --------
    >>> from fastprob.bayes import DirichletMultinomial
    >>> DirichletMultinomial([1, 1, 1]).update([5, 2, 0]).mean
    array([0.6, 0.3, 0.1])
    """

    def __init__(self, concentration: ArrayLike) -> None:
        self.concentration = checks.frozen(checks.positive(concentration, "concentration"))
        if (shape := np.shape(self.concentration))[-1:] < (2,):
            raise ValueError(
                f"concentration needs two or more outcomes on its last axis, but has shape {shape}"
            )

    def __repr__(self) -> str:
        return f"DirichletMultinomial(concentration={self.concentration!r})"

    def update(self, counts: ArrayLike) -> DirichletMultinomial:
        """The posterior, as a new model."""
        total = self._counts(counts).sum(axis=0)
        return DirichletMultinomial(dirichlet.update(self.concentration, total))

    def log_evidence(self, counts: ArrayLike) -> Any:
        """The log probability of these counts, multinomial coefficients included."""
        return evidence.dirichlet_multinomial(self.concentration, self._counts(counts))

    def predictive(self, trials: ArrayLike = 1) -> Any:
        """The counts in further trials, as a frozen `scipy.stats.dirichlet_multinomial`."""
        from scipy import stats

        return stats.dirichlet_multinomial(self.concentration, checks.whole(trials, "trials"))

    @property
    def mean(self) -> np.ndarray:
        """The expected probability of each outcome."""
        return dirichlet.mean(self.concentration)

    @property
    def mode(self) -> np.ndarray:
        """The most probable probabilities; a `ValueError` if no single point is."""
        return _dirichlet_mode(self.concentration)

    def interval(self, mass: float = 0.95) -> tuple[np.ndarray, np.ndarray]:
        """The ends of each outcome's own central credible interval."""
        # Subtracting from the total would lose small pseudo-counts beside a huge one.
        own = self.concentration
        others = np.zeros_like(own)
        others[..., 1:] += own[..., :-1].cumsum(axis=-1)
        others[..., :-1] += own[..., :0:-1].cumsum(axis=-1)[..., ::-1]
        return _beta_interval(own, others, mass)

    def sample(self, n: int = 1, seed: Seed = None) -> np.ndarray:
        """Draw `n` probability vectors, on a new first axis."""
        return _dirichlet_sample(self.concentration, n, seed)

    def _counts(self, counts: ArrayLike) -> np.ndarray:
        array, shape = checks.non_negative(counts, "counts"), self.concentration.shape
        if array.shape[-1:] != shape[-1:]:
            raise ValueError(
                f"counts needs {shape[-1]} outcomes on its last axis, but has shape {array.shape}"
            )
        return _observations(array, shape, "counts")


class GammaPoisson(Versioned):
    """A Gamma belief about the rate of events.

    Parameters
    ----------
    shape, rate : float or array_like
        A positive pseudo-count of events, and the exposure in which they fell. Arrays make a
        batch of models. Data with more axes than the batch are pooled over the first ones.

    Examples
    --------
    >>> from fastprob.bayes import GammaPoisson
    >>> GammaPoisson(2, 1).update([3, 0, 5])
    GammaPoisson(shape=10.0, rate=4.0)
    """

    def __init__(self, shape: ArrayLike, rate: ArrayLike) -> None:
        pair = checks.broadcast(
            shape=checks.positive(shape, "shape"), rate=checks.positive(rate, "rate")
        )
        self.shape, self.rate = map(checks.frozen, pair)

    def __repr__(self) -> str:
        return f"GammaPoisson(shape={self.shape!r}, rate={self.rate!r})"

    def update(self, counts: ArrayLike, exposure: ArrayLike = 1.0) -> GammaPoisson:
        """The posterior, as a new model. Each count has its own exposure, such as a time."""
        totals = (array.sum(axis=0) for array in self._counts(counts, exposure))
        return GammaPoisson(*gamma.update(Gamma(self.shape, self.rate), *totals))

    def log_evidence(self, counts: ArrayLike, exposure: ArrayLike = 1.0) -> Any:
        """The log probability of these counts, factorials included."""
        return evidence.gamma_poisson(Gamma(self.shape, self.rate), *self._counts(counts, exposure))

    def predictive(self, exposure: ArrayLike = 1.0) -> Any:
        """The count in further exposure, as a frozen `scipy.stats.nbinom`."""
        from scipy import stats

        further = checks.non_negative(exposure, "exposure")
        return stats.nbinom(self.shape, self.rate / (self.rate + further))

    @property
    def mean(self) -> Any:
        """The expected rate of events."""
        return gamma.mean(Gamma(self.shape, self.rate))

    @property
    def mode(self) -> Any:
        """The most probable rate of events."""
        return np.maximum(self.shape - 1, 0) / self.rate

    def interval(self, mass: float = 0.95) -> tuple[Any, Any]:
        """The ends of the central credible interval."""
        tail = checks.tail_mass(mass)
        return (
            special.gammaincinv(self.shape, tail) / self.rate,
            special.gammainccinv(self.shape, tail) / self.rate,
        )

    def sample(self, n: int = 1, seed: Seed = None) -> np.ndarray:
        """Draw `n` rates, on a new first axis."""
        size = (checks.draw_count(n), *np.shape(self.shape))
        return np.random.default_rng(seed).standard_gamma(self.shape, size) / self.rate

    def _counts(self, counts: ArrayLike, exposure: ArrayLike) -> list[np.ndarray]:
        events, times = checks.broadcast(
            counts=checks.non_negative(counts, "counts"),
            exposure=checks.non_negative(exposure, "exposure"),
        )
        checks.require((events == 0) | (times > 0), events, "counts", "0 where exposure is 0")
        return [_observations(x, np.shape(self.shape), "counts") for x in (events, times)]


def _observations(data: np.ndarray, shape: tuple[int, ...], name: str) -> np.ndarray:
    """The data as (observations, *shape)."""
    leading = data.shape[: max(data.ndim - len(shape), 0)]
    try:
        return np.broadcast_to(data, leading + shape).reshape(math.prod(leading), *shape)
    except ValueError:
        raise ValueError(
            f"{name} has shape {data.shape}, which does not end in the model's shape {shape}"
        ) from None


def _dirichlet_mode(concentration: np.ndarray) -> np.ndarray:
    # An outcome with less than one pseudo-count has its highest density at 0.
    excess = np.maximum(concentration - 1, 0)
    sole_survivor = (concentration >= 1).sum(axis=-1, keepdims=True) == 1
    excess = np.where(sole_survivor, concentration >= 1, excess)
    if not (single := np.asarray(excess.any(axis=-1))).all():
        flat = concentration[checks.first_false(single)]
        raise ValueError(f"the pseudo-counts {flat} give no single mode, as none is above 1")
    return dirichlet.mean(excess)


def _beta_interval(a: np.ndarray, b: np.ndarray, mass: float) -> tuple[Any, Any]:
    tail = checks.tail_mass(mass)
    return special.betaincinv(a, b, tail), special.betainccinv(a, b, tail)


def _dirichlet_sample(concentration: np.ndarray, n: int, seed: Seed) -> np.ndarray:
    # Gamma(a) is Gamma(a + 1) * U^(1 / a). In logs, tiny pseudo-counts cannot give 0 / 0.
    rng, size = np.random.default_rng(seed), (checks.draw_count(n), *concentration.shape)
    logs = np.log(rng.standard_gamma(concentration + 1, size))
    return softmax(logs - rng.standard_exponential(size) / concentration, axis=-1)
