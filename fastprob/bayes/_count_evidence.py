"""The evidence of counts, without the cancellation of a difference of log-gammas.

At any parameter, evidence = likelihood * prior / posterior. At the posterior mean, all three are
products of Poisson probabilities near their peaks, and those can be had to full precision.
Observations lie on the first axis.
"""

import numpy as np
from scipy.special import gammaln, xlogy

from .._conjugate import dirichlet, gamma
from .._conjugate.gamma import Gamma

STIRLING_FROM = 100


def dirichlet_multinomial(prior: np.ndarray, counts: np.ndarray) -> np.ndarray:
    # Dirichlet(theta | a) = Multinomial(a | theta) * prod(a / theta) / sum(a), and a multinomial
    # is a product of Poissons over the Poisson of their total.
    after = dirichlet.update(prior, counts.sum(axis=0))
    rows = np.concatenate([after[None], prior[None], counts])
    totals = rows.sum(axis=-1)
    logs = _log_poisson(rows, totals[..., None] * dirichlet.mean(after)).sum(axis=-1)
    logs -= _log_poisson(totals, totals)
    factors = (np.log(prior) - np.log(after)).sum(axis=-1) + np.log(totals[0]) - np.log(totals[1])
    return logs[2:].sum(axis=0) + (logs[1] - logs[0]) + factors


def gamma_poisson(prior: Gamma, counts: np.ndarray, exposure: np.ndarray) -> np.ndarray:
    # Gamma(x | shape, rate) = Poisson(shape | rate * x) * shape / x.
    after = gamma.update(prior, counts.sum(axis=0), exposure.sum(axis=0))
    logs = _log_poisson(
        np.concatenate([[after.shape, prior.shape], counts]),
        np.concatenate([[after.rate, prior.rate], exposure]) * gamma.mean(after),
    )
    return logs[2:].sum(axis=0) + (logs[1] - logs[0]) + np.log(prior.shape) - np.log(after.shape)


def _log_poisson(count: np.ndarray, mean: np.ndarray) -> np.ndarray:
    mean = np.maximum(mean, np.finfo(float).smallest_subnormal)
    logs = xlogy(count, mean) - mean - gammaln(count + 1)
    precise = (count >= STIRLING_FROM) & (mean > count / 2)
    if precise.any():
        count, excess = count[precise], (mean - count)[precise]
        inverse = 1 / count
        series = inverse * (1 / 12 - inverse**2 * (1 / 360 - inverse**2 / 1260))
        deviance = excess - count * np.log1p(excess * inverse)
        logs[precise] = -deviance - 0.5 * np.log(2 * np.pi * count) - series
    return logs
