"""The ELBO and its relatives, with every rows x draws array written out.

A model is anything with `dim`, `log_density` and `log_density_gradient`, and a guide anything
with `mean` and `scale`. For one seed, the draws are those that `fastprob.vi` takes.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

log_gamma = np.vectorize(math.lgamma, otypes=[float])


class Normal:
    def __init__(self, mean: ArrayLike, sd: ArrayLike) -> None:
        self.mean = np.atleast_1d(np.asarray(mean, float))
        self.scale = sd * np.ones_like(self.mean)


class MultivariateNormal:
    def __init__(self, mean: ArrayLike, cov: ArrayLike) -> None:
        self.mean = np.asarray(mean, float)
        self.scale = np.linalg.cholesky(np.asarray(cov, float))


class Estimate(NamedTuple):
    value: float
    standard_error: float


class Gradient(NamedTuple):
    value: float
    d_mean: np.ndarray
    d_scale: np.ndarray


class GLM:
    """A regression without groups, under stated priors.

    An unknown noise or dispersion comes last, as its log, and has a flat prior on itself.
    """

    def __init__(
        self,
        X: ArrayLike,
        y: ArrayLike,
        family: str,
        *,
        prior_sd: ArrayLike,
        intercept: bool = True,
        trials: ArrayLike = 1,
        noise_sd: ArrayLike | None = None,
        offset: ArrayLike = 0,
        sample_weight: ArrayLike = 1,
    ) -> None:
        self.y, self.family, self.noise_sd = np.asarray(y, float), family, noise_sd
        self.X = np.column_stack([np.ones((len(self.y), int(intercept))), np.asarray(X, float)])
        self.trials, self.offset, self.weight = (
            np.full(len(self.y), values, float) for values in (trials, offset, sample_weight)
        )
        self.prior_sd = np.full(self.X.shape[1], prior_sd, float)
        has_scale = family == "negative_binomial" or (family == "gaussian" and noise_sd is None)
        self.dim = self.X.shape[1] + has_scale

    def log_density(self, draws: np.ndarray) -> np.ndarray:
        coefficients, log_scale = np.hsplit(draws, [self.X.shape[1]])
        proper = np.isfinite(self.prior_sd)
        log_prior = _normal_log_density(coefficients[:, proper], self.prior_sd[proper]).sum(axis=1)
        return self._terms(draws)[0] @ self.weight + log_prior + log_scale.sum(axis=1)

    def log_density_gradient(self, draws: np.ndarray) -> np.ndarray:
        size = self.X.shape[1]
        _, scores, scale_scores = self._terms(draws)
        gradient = (scores * self.weight) @ self.X - draws[:, :size] / self.prior_sd**2
        return np.column_stack([gradient, scale_scores @ self.weight + 1])[:, : self.dim]

    def _terms(self, draws: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each draw's and row's log-likelihood, and its slopes in the predictor and log-scale."""
        y, n = self.y, self.trials
        predictor = draws[:, : self.X.shape[1]] @ self.X.T + self.offset
        scale, none = np.exp(draws[:, -1:]), np.zeros_like(predictor)
        if self.family == "gaussian":
            sd = scale if self.noise_sd is None else np.asarray(self.noise_sd, float)
            residual = y - predictor
            return _normal_log_density(residual, sd), residual / sd**2, (residual / sd) ** 2 - 1
        if self.family in ("bernoulli", "binomial"):
            choices = log_gamma(n + 1) - log_gamma(y + 1) - log_gamma(n - y + 1)
            softplus = np.logaddexp(0, predictor)
            return (
                choices + y * predictor - n * softplus,
                y - n * np.exp(predictor - softplus),
                none,
            )
        mean = np.exp(predictor)
        if self.family == "poisson":
            return y * predictor - mean - log_gamma(y + 1), y - mean, none
        r = 1 / scale
        choices = log_gamma(y + r) - log_gamma(r) - log_gamma(y + 1)
        value = choices + y * np.log(mean / (mean + r)) - r * np.log1p(mean / r)
        # digamma(y + r) - digamma(r) is the sum of 1 / (r + k) for k below y.
        sums = np.cumsum(np.hstack([0 * r, 1 / (r + np.arange(y.max()))]), axis=1)
        in_r = sums[:, y.astype(int)] - np.log1p(mean / r) + (mean - y) / (mean + r)
        return value, r * (y - mean) / (mean + r), -r * in_r


def kl_divergence(q: Any, p: Any) -> Any:
    if not hasattr(q, "scale"):
        q, p = np.asarray(q, float), np.asarray(p, float)
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.where(q > 0, q * np.log(q / p), 0).sum(axis=-1)
    relative = np.linalg.solve(_factor(p), _factor(q))
    shift = np.linalg.solve(_factor(p), q.mean - p.mean)
    squares = np.sum(relative**2) + shift @ shift
    return 0.5 * (squares - len(shift)) - np.log(np.diag(relative)).sum()


def elbo(model: Any, q: Any, n_draws: int = 1000, seed: Any = None) -> Estimate:
    _, draws, log_q = _draw(q, n_draws, seed)
    return _mean_of_pairs(model.log_density(draws) - log_q)


def elbo_gradient(model: Any, q: Any, n_draws: int = 32, seed: Any = None) -> Gradient:
    noise, draws, log_q = _draw(q, n_draws, seed)
    gradients = model.log_density_gradient(draws)
    d_factor = np.tril(gradients.T @ noise) / len(noise) + np.diag(1 / np.diag(_factor(q)))
    d_scale = d_factor if q.scale.ndim == 2 else np.diag(d_factor)
    return Gradient(np.mean(model.log_density(draws) - log_q), gradients.mean(axis=0), d_scale)


def log_evidence(model: Any, q: Any, n_draws: int = 4000, seed: Any = None) -> Estimate:
    _, draws, log_q = _draw(q, n_draws, seed)
    log_weights = model.log_density(draws) - log_q
    mean, error = _mean_of_pairs(np.exp(log_weights - log_weights.max()))
    return Estimate(math.log(mean) + log_weights.max(), error / mean)


def amortized_elbo(
    x: np.ndarray,
    mean: np.ndarray,
    sd: np.ndarray,
    decoder: Callable[[np.ndarray], Any],
    likelihood: str,
    n_draws: int = 1,
    seed: Any = None,
    *,
    noise_sd: ArrayLike = 1.0,
) -> tuple[np.ndarray, np.ndarray]:
    """Each observation's ELBO and importance-weighted bound."""
    log_weights = np.empty((n_draws, len(x)))
    noises = np.random.default_rng(seed).standard_normal((n_draws, *mean.shape))
    for draw, noise in enumerate(noises):
        z = mean + sd * noise
        decoded = decoder(z)
        if likelihood == "bernoulli":
            terms = x * decoded - np.logaddexp(0, decoded)
        else:
            centre, spread = decoded if isinstance(decoded, tuple) else (decoded, noise_sd)
            terms = _normal_log_density(x - centre, spread)
        log_ratio = _normal_log_density(z, 1.0) - _normal_log_density(z - mean, sd)
        log_weights[draw] = terms.sum(axis=1) + log_ratio.sum(axis=1)
    return log_weights.mean(axis=0), np.logaddexp.reduce(log_weights) - math.log(n_draws)


def _normal_log_density(deviation: np.ndarray, sd: Any) -> np.ndarray:
    return -0.5 * (deviation / sd) ** 2 - np.log(sd) - 0.5 * math.log(2 * math.pi)


def _factor(q: Any) -> np.ndarray:
    return q.scale if q.scale.ndim == 2 else np.diag(q.scale)


def _draw(q: Any, n_draws: int, seed: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Antithetic noise, the draws, and log q at them."""
    half = np.random.default_rng(seed).standard_normal(((n_draws + 1) // 2, len(q.mean)))
    noise = np.repeat(half, 2, axis=0)
    noise[1::2] *= -1
    log_q = _normal_log_density(noise, 1.0).sum(axis=1) - np.log(np.diag(_factor(q))).sum()
    return noise, q.mean + noise @ _factor(q).T, log_q


def _mean_of_pairs(terms: np.ndarray) -> Estimate:
    pairs = terms.reshape(-1, 2).mean(axis=1)
    return Estimate(pairs.mean(), pairs.std(ddof=1) / math.sqrt(len(pairs)))
