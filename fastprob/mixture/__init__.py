"""Mixture models, fitted by EM or variational Bayes, with scikit-learn's interface."""

from ._bayesian_gaussian import BayesianGaussianMixture
from ._counts import MultinomialMixture, PoissonMixture
from ._gaussian import GaussianMixture

__all__ = ["BayesianGaussianMixture", "GaussianMixture", "MultinomialMixture", "PoissonMixture"]
