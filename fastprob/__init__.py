"""Fast, careful Bayes' rule, naive Bayes, EM, the ELBO and conditional probability.

Every name loads on first use, so importing fastprob costs next to nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from . import _kernels  # noqa: F401  (an unbuilt checkout fails here, and says how to build)

if TYPE_CHECKING:
    from ._config import show_config as show_config
    from ._threads import threads as threads
    from .bayes import *  # noqa: F403
    from .mixture import *  # noqa: F403
    from .naive_bayes import *  # noqa: F403
    from .networks import *  # noqa: F403
    from .special import *  # noqa: F403
    from .trials import *  # noqa: F403

__version__ = "0.1.0"

_EXPORTS = {
    "_config": ["show_config"],
    "_threads": ["threads"],
    "bayes": [
        "BetaBinomial",
        "DirichletMultinomial",
        "GammaPoisson",
        "NormalInverseWishart",
        "log_evidence",
        "log_posterior",
        "posterior",
    ],
    "mixture": [
        "BayesianGaussianMixture",
        "BayesianMixture",
        "BernoulliMixture",
        "CategoricalMixture",
        "GaussianMixture",
        "IdentifiabilityWarning",
        "Mixture",
        "MultinomialMixture",
        "PoissonMixture",
        "select",
    ],
    "naive_bayes": [
        "BernoulliNB",
        "CategoricalNB",
        "ComplementNB",
        "GaussianNB",
        "MultinomialNB",
        "NaiveBayes",
    ],
    "networks": ["BayesianNetwork", "ConditionalTable", "JointTable", "TooLargeError", "read_bif"],
    "special": ["log_softmax", "logsumexp", "softmax"],
    "trials": ["em", "log_likelihood", "responsibilities"],
}
_HOME = {name: module for module, names in _EXPORTS.items() for name in names}
_SUBMODULES = [
    "bayes",
    "mixture",
    "naive_bayes",
    "networks",
    "plot",
    "reference",
    "special",
    "trials",
    "vi",
]

__all__ = sorted(_HOME)


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return import_module(f"{__name__}.{name}")
    if name not in _HOME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"{__name__}.{_HOME[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted([*__all__, *_SUBMODULES])
