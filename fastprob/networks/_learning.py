"""Tables from data: by counting where the rows are complete, and otherwise by EM."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._engine.em import Auto, Climb, start_climb
from ._batch import Batch, number_rows
from ._distributions import as_numbers
from ._structure import Structure, normalise_runs

Parameters = NDArray[np.float64]

_AUTO_STARTS = 10
_SHORT_RUN = 25
_CLEAR_GAIN = 1e-3  # By which a random start must beat the given tables, to take their place.
_SMOOTHING = 0.01  # Mixed into given tables, since EM can leave neither a zero nor a symmetry.


@dataclass
class Fit:
    parameters: Parameters
    log_likelihood: float
    history: NDArray[np.float64]
    climb: Climb[Parameters] | None = None


def read_prior(alpha: Any, structure: Structure) -> Parameters:
    """A pseudo-count for each parameter."""
    prior = np.ones(structure.starts[-1])
    if not isinstance(alpha, Mapping):
        if not isinstance(alpha, Real):
            raise ValueError(f"alpha must be a number, or a mapping by variable, not {alpha!r}")
        prior *= float(alpha)
    else:
        for name, given in alpha.items():
            table = structure.table(prior, structure.names.code(name, "alpha: "))
            counts = as_numbers(given, f"alpha for {name!r}")
            if counts.shape not in ((), table.shape[-1:], table.shape):
                raise ValueError(
                    f"alpha for {name!r} must be a number, one for each state, or of shape "
                    f"{table.shape}, not {counts.shape}"
                )
            table[...] = counts
    if not 0 <= prior.min() <= prior.max() <= 1e100:
        raise ValueError(f"alpha must be finite, from 0 to 1e100, not {alpha!r}")
    return prior


def check_effort(tol: Any, max_iter: Any, n_init: Any) -> None:
    for name, value, kind, least in [
        ("tol", tol, Real, 0),
        ("max_iter", max_iter, Integral, 1),
        ("n_init", n_init, Integral, 1),
    ]:
        if not (value == "auto" or (isinstance(value, kind) and value >= least)):  # type: ignore[operator]
            noun = "a whole number" if kind is Integral else "a number"
            raise ValueError(f"{name} must be 'auto' or {noun}, {least} or more, not {value!r}")


class TableProblem:
    """Maximises the log-likelihood plus sum(alpha * log theta), for the shared EM loop.

    With complete rows the maximum is the posterior mean under a Dirichlet(alpha) prior. The rows
    say nothing of a variable with no column at or below it, which keeps its `current` table.
    """

    constant = 0.0

    def __init__(
        self,
        structure: Structure,
        current: Parameters,
        prior: Parameters,
        positions: list[int],
        codes: NDArray[np.int32],
        weights: NDArray[np.float64],
        memory_limit: float,
    ) -> None:
        if not weights.all():
            codes, weights = codes[:, weights > 0], weights[weights > 0]
        if not len(weights):
            raise ValueError("frame has no rows, or none of positive sample_weight")
        seen = codes.max(axis=1) >= 0
        observed = np.array(positions, np.intp)[seen].tolist()
        if not observed:
            raise ValueError("frame has no observed cell")
        self.informed = structure.ancestors(observed)
        self.has_hidden = len(self.informed) > len(observed)
        self.complete = not self.has_hidden and codes.min(axis=1)[seen].min() >= 0
        if not self.complete:
            narrow = np.min_scalar_type(-structure.n_states.max())
            copies, first_rows = number_rows(codes.astype(narrow))
            codes, weights = codes[:, first_rows], np.bincount(copies, weights).astype(np.float64)
        is_informed = [v in self.informed for v in range(len(structure.variables))]
        self.learnt = np.repeat(is_informed, np.diff(structure.starts))
        self.structure, self.current, self.weights = structure, current, weights
        self.prior = prior * self.learnt
        self.total_weight = float(weights.sum())
        self.batch = Batch(structure, positions, codes, memory_limit, backward=True)

    def _normalise(self, weights: Parameters) -> Parameters:
        learnt = normalise_runs(weights, self.structure.row_lengths)
        return np.where(self.learnt, learnt, self.current)

    def _expect(self, point: Parameters) -> tuple[float, Parameters]:
        counts = np.zeros(len(point))
        log_totals = self.batch.run(point, counts=counts, weights=self.weights)
        return float((self.weights * log_totals).sum()), counts

    def step(self, point: Parameters) -> tuple[float, Parameters]:
        log_likelihood, counts = self._expect(point)
        objective = log_likelihood + _weighted_logs(self.prior, point)
        return objective, self._normalise(counts + self.prior)

    def objective(self, point: Parameters) -> float:
        log_likelihood = float((self.weights * self.batch.run(point)).sum())
        return log_likelihood + _weighted_logs(self.prior, point)

    def is_reviving(self, before: np.ndarray, after: np.ndarray) -> bool:
        return False

    def pack(self, point: Parameters) -> NDArray[np.float64]:
        return np.sqrt(point)

    def unpack(self, vector: NDArray[np.float64], like: Parameters) -> Parameters:
        return self._normalise(vector**2)

    def solve(
        self,
        given: set[int],
        tol: float | Auto,
        max_iter: int | Auto,
        n_init: int | Auto,
        generator: np.random.Generator,
    ) -> Fit:
        """`given` holds the variables whose current tables are a start worth having."""
        uniform = self._normalise(np.ones(len(self.current)))
        if self.complete:
            counts = self._expect(uniform)[1]
            point = self._normalise(counts + self.prior)
            log_likelihood = _weighted_logs(counts, point)
            history = np.array([log_likelihood + _weighted_logs(self.prior, point)])
            return Fit(point, log_likelihood, history)

        def random_tables() -> Parameters:
            return self._normalise(0.1 + generator.standard_exponential(len(uniform)))

        is_given = [v in given for v in range(len(self.structure.variables))]
        trust = np.repeat(is_given, np.diff(self.structure.starts)) * (1 - _SMOOTHING)
        blank = random_tables() if self.has_hidden else uniform
        start = self._normalise(trust * self.current + (1 - trust) * blank)
        best = start_climb(self, start, tol, max_iter).advance()

        n_starts = (_AUTO_STARTS if self.has_hidden else 1) if isinstance(n_init, str) else n_init
        if n_starts > 1:
            short_runs = (
                start_climb(self, random_tables(), tol, max_iter).advance(_SHORT_RUN)
                for _ in range(n_starts - 1)
            )
            rival = max(short_runs, key=lambda climb: climb.objective).advance()
            if rival.objective > best.objective + _CLEAR_GAIN:
                best = rival
        point, history = best.finish()
        return Fit(point, float(history[-1]) - _weighted_logs(self.prior, point), history, best)


def _weighted_logs(weights: Parameters, probabilities: Parameters) -> float:
    used = weights > 0
    with np.errstate(divide="ignore"):
        return float((weights[used] * np.log(probabilities[used])).sum())
