"""Mixture models, fitted by EM or variational Bayes, with scikit-learn's interface."""

from ._bayesian import BayesianMixture
from ._bayesian_gaussian import BayesianGaussianMixture
from ._counts import MultinomialMixture, PoissonMixture
from ._gaussian import GaussianMixture
from ._latent_classes import BernoulliMixture, CategoricalMixture
from ._mixed import Mixture
from ._report.summary import Summary
from ._select import Selection, select
from ._tables import IdentifiabilityWarning

__all__ = [
    "BayesianGaussianMixture",
    "BayesianMixture",
    "BernoulliMixture",
    "CategoricalMixture",
    "GaussianMixture",
    "IdentifiabilityWarning",
    "Mixture",
    "MultinomialMixture",
    "PoissonMixture",
    "Selection",
    "Summary",
    "select",
]
