"""Counts and answers by variational Bayes: Dirichlet posteriors, and Gamma ones for rates.

Each wraps the `plain` family of point estimates, whose statistics, seeds and draws it shares. Its
parameters are the statistics themselves, which the prior joins where they are used.
"""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _kernels
from .._conjugate import dirichlet, gamma
from .._engine.model import Family, Parameters
from .._engine.rows import Block
from . import simplex

if TYPE_CHECKING:
    from .._kernels.sweep import Term

# A start is as sure as after this many rows for each outcome, so that it scores as its mean does.
STARTING_COUNT = 50.0


@dataclass(frozen=True, eq=False)
class VariationalCounts(Family):
    """`n_rows` is the data's total weight, by which counts are freed of their scale."""

    plain: Any
    prior: Any
    n_rows: float

    @property
    def rules(self) -> Any:  # type: ignore[override]
        return self.plain.rules

    @abstractmethod
    def mean(self, parameters: Parameters) -> Parameters:
        """The plain family's parameters at the posterior mean."""

    @abstractmethod
    def about(self, estimates: Parameters) -> Parameters:
        """A posterior that is concentrated near the plain family's parameters."""

    def pack(self, parameters: Parameters) -> np.ndarray:
        return np.concatenate([simplex.pack_roots(v / self.n_rows) for v in parameters.values()])

    def unpack(self, vector: np.ndarray, like: Parameters) -> Parameters:
        parts = vector.reshape(len(like), vector.size // len(like))
        return {
            name: simplex.unpack_roots(part, like[name]) * self.n_rows
            for name, part in zip(like, parts, strict=True)
        }

    def n_free(self, parameters: Parameters) -> dict[str, int]:
        return self.plain.n_free(self.mean(parameters))

    def blank(self, n_components: int, block: Block) -> Parameters:
        return self.about(self.plain.blank(n_components, block))

    def seed(self, block: Block, pooled: Parameters) -> Parameters:
        return self.about(self.plain.seed(block, self.mean(pooled)))

    def scatter(self, parameters: Parameters, rng: np.random.Generator) -> Parameters:
        return self.about(self.plain.scatter(self.mean(parameters), rng))

    def draw(
        self, parameters: Parameters, components: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        return self.plain.draw(self.mean(parameters), components, rng)


class VariationalMultinomial(VariationalCounts):
    """`prior` is a symmetric Dirichlet's concentration."""

    def posteriors(self, parameters: Parameters) -> list[np.ndarray]:
        """Batches of Dirichlet concentrations, with outcomes on the last axis."""
        return [dirichlet.update(self.prior, parameters["counts"])]

    def term(self, parameters: Parameters, check: bool, constants: bool) -> Term:
        linear, logs = _kernels.linear, dirichlet.expected_log(self.posteriors(parameters)[0])
        constant = linear.MULTINOMIAL_CONSTANT if constants else linear.NO_CONSTANT
        return linear.LinearTerm(logs, False, check, constant)

    def maximise(
        self, sums: np.ndarray, counts: np.ndarray, current: Parameters, fixed: frozenset[str]
    ) -> Parameters:
        return {"counts": sums}

    def penalty(self, parameters: Parameters) -> float:
        return -sum(dirichlet.kl_divergence(q, self.prior) for q in self.posteriors(parameters))

    def mean(self, parameters: Parameters) -> Parameters:
        return {"probs": dirichlet.mean(self.posteriors(parameters)[0])}

    def about(self, estimates: Parameters) -> Parameters:
        probs = estimates["probs"]
        return {"counts": probs * (STARTING_COUNT * (1 + self.prior) * probs.shape[1])}


class VariationalCategorical(VariationalMultinomial):
    def posteriors(self, parameters: Parameters) -> list[np.ndarray]:
        return self.plain.levels.by_size(dirichlet.update(self.prior, parameters["counts"]))

    def _table(self, function: Any, parameters: Parameters) -> np.ndarray:
        parts = [function(posterior) for posterior in self.posteriors(parameters)]
        return self.plain.levels.from_sizes(parts, parameters["counts"].shape)

    def term(self, parameters: Parameters, check: bool, constants: bool) -> Term:
        logs = self._table(dirichlet.expected_log, parameters)
        return _kernels.lookup.LookupTerm(logs, self.plain.levels.sizes, False, True)

    def mean(self, parameters: Parameters) -> Parameters:
        return {"probs": self._table(dirichlet.mean, parameters)}

    def about(self, estimates: Parameters) -> Parameters:
        sizes = self.plain.levels.sizes
        strength = STARTING_COUNT * (1 + self.prior) * sizes.repeat(sizes)
        return {"counts": estimates["probs"] * strength}


class VariationalBernoulli(VariationalMultinomial):
    """The counts are (components, columns, 2): of ones, and of zeros."""

    def term(self, parameters: Parameters, check: bool, constants: bool) -> Term:
        logs = dirichlet.expected_log(self.posteriors(parameters)[0])
        return _kernels.linear.bernoulli_term(logs[..., 0], logs[..., 1])

    def maximise(
        self, sums: np.ndarray, counts: np.ndarray, current: Parameters, fixed: frozenset[str]
    ) -> Parameters:
        return {"counts": np.stack(self.plain.ones_and_zeros(sums), axis=-1)}

    def mean(self, parameters: Parameters) -> Parameters:
        return {"probs": super().mean(parameters)["probs"][..., 0]}

    def about(self, estimates: Parameters) -> Parameters:
        both = np.stack([estimates["probs"], 1 - estimates["probs"]], axis=-1)
        return {"counts": both * (2 * STARTING_COUNT * (1 + self.prior))}


class VariationalPoisson(VariationalCounts):
    """`prior` is a `Gamma`, for all columns or each."""

    def posterior(self, parameters: Parameters) -> gamma.Gamma:
        return gamma.update(self.prior, parameters["counts"], parameters["exposures"])

    def term(self, parameters: Parameters, check: bool, constants: bool) -> Term:
        q = self.posterior(parameters)
        return _kernels.linear.poisson_term(gamma.expected_log(q), gamma.mean(q), constants)

    def maximise(
        self, sums: np.ndarray, counts: np.ndarray, current: Parameters, fixed: frozenset[str]
    ) -> Parameters:
        return {"counts": sums[:, 1], "exposures": sums[:, 0]}

    def penalty(self, parameters: Parameters) -> float:
        return -float(gamma.kl_divergence(self.posterior(parameters), self.prior).sum())

    def mean(self, parameters: Parameters) -> Parameters:
        return {"rates": gamma.mean(self.posterior(parameters))}

    def about(self, estimates: Parameters) -> Parameters:
        exposures = np.full(estimates["rates"].shape, STARTING_COUNT) * (1 + self.prior.rate)
        return {"counts": estimates["rates"] * exposures, "exposures": exposures}
