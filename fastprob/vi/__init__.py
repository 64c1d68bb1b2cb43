"""The evidence lower bound, and variational inference that says when it cannot be trusted.

>>> from fastprob import vi
>>> model = vi.GLM(None, [4999, 5000, 5001], "gaussian", prior_sd=1e4, noise_sd=1)
>>> posterior = vi.fit(model, seed=0)
>>> print(f"{posterior.mean[0]:.5f} {posterior.sd[0]:.6f} {posterior.elbo:.6f}", posterior.reliable)
4999.99998 0.577350 -13.641462 True
"""

from ._amortized import AmortizedELBO, amortized_elbo
from ._distributions import MultivariateNormal, Normal, kl_divergence
from ._elbo import ELBO, ELBOGradient, LogEvidence, elbo, elbo_gradient, log_evidence
from ._fit import fit
from ._glm import GLM
from ._model import Model
from ._posterior import Posterior
from ._priors import Flat, HalfCauchy, HalfNormal
from ._smoothing import UnreliableWarning

__all__ = [
    "ELBO",
    "GLM",
    "AmortizedELBO",
    "ELBOGradient",
    "Flat",
    "HalfCauchy",
    "HalfNormal",
    "LogEvidence",
    "Model",
    "MultivariateNormal",
    "Normal",
    "Posterior",
    "UnreliableWarning",
    "amortized_elbo",
    "elbo",
    "elbo_gradient",
    "fit",
    "kl_divergence",
    "log_evidence",
]
