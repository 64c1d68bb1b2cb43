"""Mixing weights as point estimates."""

from dataclasses import dataclass

import numpy as np

from .._engine.model import Mixing, Parameters
from . import simplex


@dataclass(frozen=True)
class Weights(Mixing):
    """Maximum likelihood, or the mode under a symmetric Dirichlet prior."""

    concentration: float = 1.0

    def log_weights(self, parameters: Parameters) -> np.ndarray:
        return simplex.log_allowing_zero(parameters["weights"])

    def maximise(self, counts: np.ndarray) -> Parameters:
        if self.concentration != 1:
            counts = counts + (self.concentration - 1)
        return {"weights": simplex.normalise(counts, counts)}

    def penalty(self, parameters: Parameters) -> float:
        if self.concentration == 1:
            return 0.0
        return simplex.weighted_log_sum(self.concentration - 1, parameters["weights"])

    def pack(self, parameters: Parameters) -> np.ndarray:
        return simplex.pack_roots(parameters["weights"])

    def unpack(self, vector: np.ndarray, like: Parameters) -> Parameters:
        return {"weights": simplex.unpack_probabilities(vector, like["weights"])}

    def n_free(self, parameters: Parameters) -> dict[str, int]:
        return {"weights": len(parameters["weights"]) - 1}
