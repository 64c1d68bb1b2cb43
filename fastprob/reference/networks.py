"""Bayesian networks by brute force: build the whole joint table, and sum it."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Evidence = Mapping[Any, Any] | None


class JointTable:
    def __init__(self, values: ArrayLike, states: Mapping[Any, Sequence[Any]]) -> None:
        self.values = np.asarray(values, float)
        self.states = {name: list(names) for name, names in states.items()}

    def _axes(self, names: Iterable[Any]) -> list[Any]:
        return [list(self.states).index(name) for name in names]

    def _weigh(self, evidence: Evidence) -> NDArray[Any]:
        """P(all variables) times the likelihood of the evidence."""
        weights, every = self.values, self._axes(self.states)
        for name, seen in (evidence or {}).items():
            by_state = seen if isinstance(seen, Mapping) else {seen: 1.0}
            likelihood = np.array([by_state.get(state, 0.0) for state in self.states[name]])
            weights = np.einsum(weights, every, likelihood, self._axes([name]), every)
        return weights

    def query(self, targets: Sequence[Any], evidence: Evidence = None) -> "JointTable":
        summed = np.einsum(self._weigh(evidence), self._axes(self.states), self._axes(targets))
        return JointTable(summed / summed.sum(), {name: self.states[name] for name in targets})

    def marginals(self, evidence: Evidence = None) -> dict[Any, "JointTable"]:
        return {name: self.query([name], evidence) for name in self.states}

    def log_probability(self, evidence: Evidence = None) -> float:
        total = self._weigh(evidence).sum()
        return float(np.log(total)) if total else -np.inf

    def most_probable(self, evidence: Evidence = None) -> dict[Any, Any]:
        codes = np.unravel_index(self._weigh(evidence).argmax(), self.values.shape)
        return {
            name: self.states[name][code] for name, code in zip(self.states, codes, strict=True)
        }

    def query_batch(self, target: Any, rows: Sequence[Evidence]) -> NDArray[np.float64]:
        return np.array([self.query([target], row).values for row in rows])


class BayesianNetwork(JointTable):
    """The product of the tables, each with an axis for each parent and the variable's own last."""

    def __init__(
        self,
        states: Mapping[Any, Sequence[Any]],
        parents: Mapping[Any, Sequence[Any]],
        tables: Mapping[Any, ArrayLike],
    ) -> None:
        super().__init__(np.ones([len(names) for names in states.values()]), states)
        self.families = {name: [*parents.get(name, ()), name] for name in states}
        every = self._axes(states)
        for name, family in self.families.items():
            table = np.asarray(tables[name], float)
            self.values = np.einsum(self.values, every, table, self._axes(family), every)

    def em_step(self, rows: Sequence[Evidence], alpha: float) -> dict[Any, NDArray[np.float64]]:
        """The tables after one step: each family's expected counts, plus alpha, normalised."""
        tables = {}
        for name, family in self.families.items():
            counts = alpha + np.sum([self.query(family, row).values for row in rows], axis=0)
            tables[name] = counts / counts.sum(axis=-1, keepdims=True)
        return tables
