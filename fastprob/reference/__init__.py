"""Plain NumPy versions of fastprob's computations, under the same names.

They are written to be read, and the tests and benchmarks hold the kernels against them. They
import nothing else of fastprob, and fastprob never falls back on them.
"""

from . import counts, gaussian, latent_classes, naive_bayes, vi
from .bayes import log_evidence, log_posterior, posterior
from .networks import BayesianNetwork, JointTable
from .special import log_softmax, logsumexp, softmax
from .trials import em, log_likelihood, responsibilities

__all__ = [
    "BayesianNetwork",
    "JointTable",
    "counts",
    "em",
    "gaussian",
    "latent_classes",
    "log_evidence",
    "log_likelihood",
    "log_posterior",
    "log_softmax",
    "logsumexp",
    "naive_bayes",
    "posterior",
    "responsibilities",
    "softmax",
    "vi",
]
