"""Mixing weights under variational Bayes. The one parameter is the posterior's "concentration"."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from .._conjugate import dirichlet
from .._engine.model import Mixing, Parameters
from . import simplex


def pack_counts(counts: np.ndarray) -> np.ndarray:
    counts = np.maximum(counts, 0)
    return simplex.pack_roots(counts / (counts.sum() or 1))


def unpack_counts(vector: np.ndarray, like: np.ndarray) -> np.ndarray:
    """Counts with the same total as `like`."""
    return simplex.unpack_probabilities(vector, like) * max(like.sum(), 0)


@dataclass(frozen=True)
class VariationalWeights(Mixing):
    """The concentration is that of one Dirichlet, or of a batch of them."""

    prior: float

    @abstractmethod
    def mean(self, parameters: Parameters) -> np.ndarray:
        """The expected weights."""

    @abstractmethod
    def counts(self, parameters: Parameters) -> np.ndarray:
        """The counts that led to this posterior."""

    def penalty(self, parameters: Parameters) -> float:
        posterior = parameters["concentration"]
        prior = self.maximise(np.zeros(len(posterior)))["concentration"]
        return -dirichlet.kl_divergence(posterior, prior)

    def pack(self, parameters: Parameters) -> np.ndarray:
        return pack_counts(self.counts(parameters))

    def unpack(self, vector: np.ndarray, like: Parameters) -> Parameters:
        return self.maximise(unpack_counts(vector, self.counts(like)))

    def n_free(self, parameters: Parameters) -> dict[str, int]:
        return {"concentration": len(parameters["concentration"]) - 1}


class DirichletWeights(VariationalWeights):
    """Under a symmetric Dirichlet prior."""

    def maximise(self, counts: np.ndarray) -> Parameters:
        return {"concentration": counts + self.prior}

    def counts(self, parameters: Parameters) -> np.ndarray:
        return parameters["concentration"] - self.prior

    def log_weights(self, parameters: Parameters) -> np.ndarray:
        return dirichlet.expected_log(parameters["concentration"])

    def mean(self, parameters: Parameters) -> np.ndarray:
        return dirichlet.mean(parameters["concentration"])


class StickBreakingWeights(VariationalWeights):
    """Under a Dirichlet process: each component takes a Beta(1, prior) share of what is left.

    The concentration has a line for each component: its share's, then the remainder's. As in
    scikit-learn, the last component leaves a remainder too, which holds no rows.
    """

    def maximise(self, counts: np.ndarray) -> Parameters:
        concentration = np.empty((len(counts), 2))
        concentration[:, 0], concentration[:, 1] = 1 + counts, self.prior
        concentration[:-1, 1] += counts[:0:-1].cumsum()[::-1]
        return {"concentration": concentration}

    def counts(self, parameters: Parameters) -> np.ndarray:
        return parameters["concentration"][:, 0] - 1

    def log_weights(self, parameters: Parameters) -> np.ndarray:
        taken, left = dirichlet.expected_log(parameters["concentration"]).T.copy()
        taken[1:] += left[:-1].cumsum()
        return taken

    def mean(self, parameters: Parameters) -> np.ndarray:
        taken, left = dirichlet.mean(parameters["concentration"]).T
        taken[1:] *= left[:-1].cumprod()
        return taken / taken.sum()
