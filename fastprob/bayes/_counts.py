"""Conjugate models of counts.

Array parameters make a batch of separate models. Data broadcast against the batch, and any
further leading axes hold independent observations, which are pooled.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from .. import _kernels
from .._checks import check_number, refuse_where
from .._conjugate import dirichlet, gamma
from .._conjugate.gamma import Gamma
from .._pickling import Versioned
from .._threads import map_blocks, split_range
from ..special import softmax
from . import _arguments as checks

Seed = int | np.random.Generator | None

DRAWN_AT_ONCE = 1 << 14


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
        after = object.__new__(BetaBinomial)
        after.a, after.b = self._observe(successes, trials, False)
        return after

    def log_evidence(self, successes: ArrayLike, trials: ArrayLike) -> Any:
        """The log probability of these counts, binomial coefficients included."""
        return self._observe(successes, trials, True)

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
        return _dirichlet_mode(np.stack([self.a, self.b], axis=-1))[..., 0][()]

    def interval(self, mass: float = 0.95) -> tuple[Any, Any]:
        """The ends of the central credible interval."""
        return _beta_interval(self.a, self.b, mass)

    def sample(self, n: int = 1, seed: Seed = None) -> np.ndarray:
        """Draw `n` probabilities, on a new first axis."""
        return _draws(lambda rng, size: rng.beta(self.a, self.b, size), self.a, n, seed)

    def _observe(self, successes: Any, trials: Any, evidence: bool) -> Any:
        kernel = _kernels.conjugate.beta_binomial
        if (found := kernel(self.a, self.b, successes, trials, evidence)) is not None:
            return found
        wins, total = checks.real_array(successes, "successes"), checks.real_array(trials, "trials")
        if (found := kernel(self.a, self.b, wins, total, evidence)) is not None:
            return found
        wins, total = _paired(successes=wins, trials=total)
        refuse_where("successes", wins, wins > total, "it must be at most trials")
        return _flat_call(kernel, (self.a, self.b), (wins, total), "successes", evidence)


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
        after = object.__new__(DirichletMultinomial)
        after.concentration = self._observe(counts, False)
        return after

    def log_evidence(self, counts: ArrayLike) -> Any:
        """The log probability of these counts, multinomial coefficients included."""
        return self._observe(counts, True).reshape(self.concentration.shape[:-1])[()]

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

    def _observe(self, counts: Any, evidence: bool) -> np.ndarray:
        kernel, prior = _kernels.conjugate.dirichlet_multinomial, self.concentration
        array = counts if type(counts) is np.ndarray else checks.real_array(counts, "counts")
        if (found := kernel(prior, array, prior.shape[-1], evidence)) is not None:
            return found
        array = checks.non_negative(array, "counts")
        if array.shape[-1:] != prior.shape[-1:]:
            raise ValueError(
                f"counts needs {prior.shape[-1]} outcomes on its last axis, but has shape "
                f"{array.shape}"
            )
        rows = _observations(array, prior.shape, "counts")
        found = kernel(prior.ravel(), rows, prior.shape[-1], evidence)
        return found if evidence else found.reshape(prior.shape)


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
        after = object.__new__(GammaPoisson)
        after.shape, after.rate = self._observe(counts, exposure, False)
        return after

    def log_evidence(self, counts: ArrayLike, exposure: ArrayLike = 1.0) -> Any:
        """The log probability of these counts, factorials included."""
        return self._observe(counts, exposure, True)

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
        return _draws(
            lambda rng, size: rng.standard_gamma(self.shape, size) / self.rate, self.shape, n, seed
        )

    def _observe(self, counts: Any, exposure: Any, evidence: bool) -> Any:
        kernel = _kernels.conjugate.gamma_poisson
        if (found := kernel(self.shape, self.rate, counts, exposure, evidence)) is not None:
            return found
        events, times = checks.real_array(counts, "counts"), checks.real_array(exposure, "exposure")
        if (found := kernel(self.shape, self.rate, events, times, evidence)) is not None:
            return found
        events, times = _paired(counts=events, exposure=times)
        is_impossible = (events > 0) & (times == 0)
        refuse_where("counts", events, is_impossible, "it must be 0 where exposure is 0")
        return _flat_call(kernel, (self.shape, self.rate), (events, times), "counts", evidence)


def _paired(**data: np.ndarray) -> tuple[np.ndarray, ...]:
    return checks.broadcast(**{name: checks.non_negative(x, name) for name, x in data.items()})


def _flat_call(
    kernel: Any, model: tuple[Any, Any], data: tuple[Any, Any], name: str, evidence: bool
) -> Any:
    """A kernel's result for valid data, when that or the models have too many axes for it."""
    shape = np.shape(model[0])
    rows = [_observations(cells, shape, name) for cells in data]
    found = kernel(*map(np.ravel, model), *rows, evidence)
    return (
        found.reshape(shape)[()] if evidence else [checks.frozen(x.reshape(shape)) for x in found]
    )


def _observations(data: np.ndarray, shape: tuple[int, ...], name: str) -> np.ndarray:
    """The data as (observations, models)."""
    leading = data.shape[: max(data.ndim - len(shape), 0)]
    try:
        return np.broadcast_to(data, leading + shape).reshape(math.prod(leading), math.prod(shape))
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
        flat = concentration[~single][0]
        raise ValueError(f"the pseudo-counts {flat} give no single mode, as none is above 1")
    return dirichlet.mean(excess)


def _beta_interval(a: np.ndarray, b: np.ndarray, mass: float) -> tuple[Any, Any]:
    tail = checks.tail_mass(mass)
    return special.betaincinv(a, b, tail), special.betainccinv(a, b, tail)


def _dirichlet_sample(concentration: np.ndarray, n: int, seed: Seed) -> np.ndarray:
    def draw(rng: np.random.Generator, size: tuple[int, ...]) -> np.ndarray:
        if concentration.ndim == 1:
            return rng.dirichlet(concentration, size[0])
        # Gamma(a) is Gamma(a + 1) * U^(1 / a). In logs, tiny pseudo-counts cannot give 0 / 0.
        logs = np.log(rng.standard_gamma(concentration + 1, size))
        return softmax(logs - rng.standard_exponential(size) / concentration, axis=-1)

    return _draws(draw, concentration, n, seed)


def _draws(draw: Callable[..., Any], like: Any, n: int, seed: Seed) -> np.ndarray:
    """`n` draws shaped `like` a parameter. Many come in blocks, each with its own generator."""
    check_number("n", n, 0, whole=True)
    rng, shape = np.random.default_rng(seed), np.shape(like)
    if n * math.prod(shape) < DRAWN_AT_ONCE:
        return draw(rng, (n, *shape))
    result = np.empty((n, *shape))

    def draw_block(job: tuple[tuple[int, int], int]) -> None:
        (start, stop), own_seed = job
        result[start:stop] = draw(np.random.default_rng(own_seed), (stop - start, *shape))

    blocks = split_range(n, 2 * (1 + result.size // (4 * DRAWN_AT_ONCE)))
    map_blocks(draw_block, list(zip(blocks, rng.integers(1 << 63, size=len(blocks)), strict=True)))
    return result
