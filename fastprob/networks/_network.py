"""Discrete Bayesian networks with exact inference."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from functools import cached_property
from numbers import Integral
from os import PathLike
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._frames import listing, read_table
from .._pickling import Versioned
from ._batch import Batch
from ._bif_reader import read_network
from ._bif_writer import write_network
from ._distributions import read_conditional
from ._evidence import IMPOSSIBLE, read_rows, read_weights, states_in, write_columns, write_frame
from ._inference import Query
from ._learning import TableProblem, check_effort, read_prior
from ._limits import MAX_AXES, MEMORY_LIMIT, checked_limit, require_memory
from ._names import Names, read_variables
from ._printing import probability_title
from ._structure import Structure
from ._table import ConditionalTable, JointTable, States


class BayesianNetwork(Versioned):
    """A joint distribution, written as the product of each variable's table given its parents.

    Parameters
    ----------
    states : mapping
        ``{variable: [state, ...]}``.
    parents : mapping, optional
        ``{variable: [parent, ...]}``, for the variables that have any.
    tables : mapping, optional
        ``{variable: table}``. A table is an array with an axis for each parent and the variable's
        own last, or a mapping from the parents' states to rows. A row is a list in state order, or
        ``{state: probability}``. A pandas object or one of our tables is matched by its labels.
        Rows within 0.02 of summing to 1 are normalised. Tables that are left out must be learnt by
        `fit`.
    memory_limit : int
        In bytes, 2 GiB by default. A table or query that needs more raises `TooLargeError` before
        it allocates. The attribute of this name can be changed at any time.

    Attributes
    ----------
    log_likelihood_, history_, n_iter_, converged_
        After `fit`: the data's log-likelihood, the objective by pass, and how EM ended.

    Examples
    --------
    >>> network = BayesianNetwork(
    ...     states={"Sky": ["rain", "dry"], "Grass": ["wet", "dry"]},
    ...     parents={"Grass": ["Sky"]},
    ...     tables={"Sky": [0.3, 0.7], "Grass": {"rain": [0.9, 0.1], "dry": [0.2, 0.8]}},
    ... )
    >>> network.query("Sky", {"Grass": "wet"})
    Sky   P(Sky)
    rain  0.658537
    dry   0.341463
    >>> network.query_batch("Sky", {"Grass": ["wet", None]}).round(3)
    array([[0.659, 0.341],
           [0.3  , 0.7  ]])
    >>> network.most_probable({"Grass": "wet"})
    {'Sky': 'rain', 'Grass': 'wet'}
    """

    _caches = ("_structure", "_positive", "_own_states", "states", "parents")

    def __init__(
        self,
        states: Mapping[Any, Iterable[Any]],
        parents: Mapping[Any, Any] | None = None,
        tables: Mapping[Any, Any] | None = None,
        *,
        memory_limit: float = MEMORY_LIMIT,
    ) -> None:
        variables = read_variables(states)
        names = Names(states, "variable")
        listed = _by_position(parents, names, "parents")
        families = [
            names.select(listed.get(v, ()), f"the parents of {name!r}")
            for v, name in enumerate(names.names)
        ]
        structure = Structure(variables, families, checked_limit(memory_limit))
        given = _by_position(tables, names, "tables")
        parameters = np.empty(structure.starts[-1])
        for v, variable in enumerate(variables):
            family = [variables[parent] for parent in families[v]]
            structure.rows(parameters, v)[:] = (
                read_conditional(given[v], variable, family) if v in given else 1 / len(variable)
            )
        self._hold(structure, parameters, memory_limit)
        self._without_table = [v for v in range(len(variables)) if v not in given]

    def _hold(
        self, structure: Structure, parameters: NDArray[np.float64], memory_limit: float
    ) -> Self:
        self._states = {variable.name: variable.names for variable in structure.variables}
        self._structure, self._parents, self._parameters = structure, structure.parents, parameters
        self._without_table, self.memory_limit = [], memory_limit
        return self

    @classmethod
    def from_data(
        cls,
        frame: Any,
        parents: Mapping[Any, Any],
        *,
        states: Mapping[Any, Iterable[Any]] | None = None,
        memory_limit: float = MEMORY_LIMIT,
        **options: Any,
    ) -> Self:
        """A network of a frame's columns, with the given arcs, and tables from `fit`.

        `states` orders a column's states, which are otherwise its categories or sorted labels, or
        declares a hidden variable. `options` go to `fit`.
        """
        data = read_table(frame, "frame")
        found = states_in(data, dict.fromkeys([*data.names, *(states or ())]), states)
        return cls(found, parents, memory_limit=memory_limit).fit(data, **options)

    @cached_property
    def _structure(self) -> Structure:
        return Structure(read_variables(self._states), self._parents, math.inf)

    @cached_property
    def _positive(self) -> bytes:
        """Which tables hold no zero, and so cannot make any evidence impossible."""
        return (np.minimum.reduceat(self._parameters, self._structure.starts[:-1]) > 0).tobytes()

    @cached_property
    def _own_states(self) -> list[States]:
        return [{name: states} for name, states in self._states.items()]

    @cached_property
    def states(self) -> dict[Any, list[Any]]:
        """Each variable's states."""
        return {name: list(states) for name, states in self._states.items()}

    @cached_property
    def parents(self) -> dict[Any, list[Any]]:
        """Each variable's parents."""
        names = self._structure.names.names
        return {names[v]: [names[p] for p in family] for v, family in enumerate(self._parents)}

    def _states_of(self, positions: Iterable[int]) -> States:
        variables = self._structure.variables
        return {variables[v].name: variables[v].names for v in positions}

    def _tables(self) -> NDArray[np.float64]:
        if self._without_table:
            absent = listing(self._states_of(self._without_table))
            raise ValueError(f"there is no table for {absent}: pass it in `tables`, or call fit")
        return self._parameters

    def _query(self, evidence: Any) -> Query:
        return Query(self._structure, self._tables(), checked_limit(self.memory_limit), evidence)

    def _targets(self, targets: Any, argument: str) -> tuple[int, ...]:
        positions = self._structure.names.select(targets, argument)
        if not positions:
            raise ValueError(f"{argument} must name at least one variable")
        size = math.prod(len(self._structure.variables[v]) for v in positions)
        job = f"the joint table of {len(positions)} variables"
        require_memory(16 * size, checked_limit(self.memory_limit), job)
        if len(positions) > MAX_AXES:
            raise ValueError(f"{argument} may name at most {MAX_AXES} variables")
        return positions

    def table(self, variable: Any) -> ConditionalTable:
        """A copy of P(variable | its parents)."""
        v = self._structure.names.code(variable)
        values = self._structure.table(self._tables(), v).copy()
        table = ConditionalTable._of(values, self._states_of([*self._parents[v], v]))
        table.defined = np.ones(values.shape[:-1], bool)
        return table

    def query(self, targets: Any, evidence: Mapping[Any, Any] | None = None) -> JointTable:
        """P(targets | evidence).

        Parameters
        ----------
        targets : name or list of names
            The axes of the result. One that is also observed gets a point mass.
        evidence : mapping, optional
            ``{variable: state}``, or ``{variable: {state: likelihood}}`` for soft evidence, where a
            state that is left out has likelihood 0. None and NaN are unobserved. Evidence of zero
            probability raises ValueError.
        """
        positions = self._targets(targets, "targets")
        values = self._query(evidence).posterior(positions, self._positive)
        return JointTable._of(values, self._states_of(positions))

    def marginals(self, evidence: Mapping[Any, Any] | None = None) -> dict[Any, JointTable]:
        """Every variable's posterior, by name, from one forward and one backward pass."""
        values, starts = self._query(evidence).marginals(), self._structure.state_starts
        parts = zip(self._states, self._own_states, starts, starts[1:], strict=False)
        return {name: JointTable._of(values[a:b], states) for name, states, a, b in parts}

    def log_probability(self, evidence: Mapping[Any, Any] | None = None) -> float:
        """log P(evidence), which is -inf if it is impossible. Likelihoods count as given."""
        return self._query(evidence).log_probability()

    def most_probable(self, evidence: Mapping[Any, Any] | None = None) -> dict[Any, Any]:
        """The most probable joint state of all variables, the observed ones included."""
        chosen = zip(self._states.items(), self._query(evidence).mode(), strict=True)
        return {name: states[code] for (name, states), code in chosen}

    def _batch(self, frame: Any, targets: tuple[int, ...] = ()) -> Batch:
        structure = self._structure
        return Batch(
            structure,
            *read_rows(frame, structure.names, structure.variables),
            checked_limit(self.memory_limit),
            targets=targets,
            droppable=self._positive if targets else None,
        )

    def query_batch(self, target: Any, frame: Any) -> NDArray[np.float64]:
        """P(target | row) for each row of evidence, as an array (rows, states).

        Parameters
        ----------
        target : name or list of names
            Each gets an axis of the result.
        frame : pandas, Polars or Arrow table, dict of columns, or list of dicts
            A column of states for each observed variable. An empty cell is unobserved.
        """
        tables, targets = self._tables(), self._targets(target, "target")
        batch = self._batch(frame, targets)
        shape = (batch.n_rows, *self._structure.n_states[list(targets)].tolist())
        require_memory(8 * math.prod(shape), self.memory_limit, f"a result of shape {shape}")
        posteriors = np.empty(shape)
        impossible = np.flatnonzero(batch.run(tables, posteriors) == -np.inf)
        if len(impossible):
            others = f" (and {len(impossible) - 1:,} more)" if len(impossible) > 1 else ""
            raise ValueError(f"frame, row {impossible[0]}{others}: {IMPOSSIBLE}")
        return posteriors

    def log_probability_batch(self, frame: Any) -> NDArray[np.float64]:
        """`log_probability` for each row of a frame."""
        return self._batch(frame).run(self._tables())

    def sample(
        self,
        n: int,
        seed: Any = None,
        *,
        evidence: Mapping[Any, Any] | None = None,
        as_frame: bool = True,
    ) -> Any:
        """`n` exact, independent draws of all variables, given any evidence.

        The result is a pandas DataFrame of categoricals. With ``as_frame=False`` it is a dict of
        arrays, and pandas is not needed. `seed` is anything that `numpy.random.default_rng` takes.
        """
        if not isinstance(n, Integral) or n < 0:
            raise ValueError(f"n must be a whole number, 0 or more, not {n!r}")
        query = self._query(evidence)
        n_bytes = (6 if as_frame else 12) * int(n) * len(self._states)
        require_memory(n_bytes, self.memory_limit, f"drawing {n:,} rows")
        codes = query.sample(int(n), np.random.default_rng(seed).bit_generator)
        return (write_frame if as_frame else write_columns)(codes, self._states)

    def fit(
        self,
        frame: Any,
        *,
        alpha: float | Mapping[Any, ArrayLike] = 1.0,
        sample_weight: ArrayLike | None = None,
        tol: float | Literal["auto"] = "auto",
        max_iter: int | Literal["auto"] = "auto",
        n_init: int | Literal["auto"] = "auto",
        seed: Any = 0,
    ) -> Self:
        """Replace the tables with ones learnt from a frame, and return the network.

        Empty cells, and variables with no column, are summed out by EM. No row is dropped.

        Parameters
        ----------
        frame : pandas, Polars or Arrow table, dict of columns, or list of dicts
        alpha : float or mapping
            The Dirichlet prior, as a count added to every entry; 0 gives maximum likelihood. A
            mapping gives some variables their own number or array.
        sample_weight : array_like, optional
            How many times each row counts.
        tol, max_iter : number or "auto"
            "auto" runs accelerated EM to convergence. A numeric `tol` runs plain EM until a pass
            gains less than that for each row.
        n_init : int or "auto"
            The number of starts. The first is the present tables, and the rest are random, from
            `seed`. "auto" is 10 with hidden variables, and otherwise 1.
        """
        structure, limit = self._structure, checked_limit(self.memory_limit)
        check_effort(tol, max_iter, n_init)
        prior = read_prior(alpha, structure)
        positions, codes = read_rows(frame, structure.names, structure.variables)
        weights = read_weights(sample_weight, codes.shape[1])
        problem = TableProblem(structure, self._parameters, prior, positions, codes, weights, limit)
        if unlearnt := sorted(set(self._without_table) - problem.informed):
            raise ValueError(
                f"frame says nothing of {listing(self._states_of(unlearnt))}: give it a column, an "
                "observed descendant or a table"
            )
        given = set(range(len(self._states))).difference(self._without_table)
        fit = problem.solve(given, tol, max_iter, n_init, np.random.default_rng(seed))
        if fit.climb:
            fit.climb.warn_unless_converged()
        vars(self).pop("_positive", None)
        self._parameters, self._without_table = fit.parameters, []
        self.log_likelihood_, self.history_ = fit.log_likelihood, fit.history
        self.n_iter_ = fit.climb.n_iter if fit.climb else 0
        self.converged_ = fit.climb.converged if fit.climb else True
        return self

    def write_bif(self, path: str | PathLike[str]) -> None:
        """Write a BIF file that `read_bif` restores exactly; gzipped if it is named ``.gz``."""
        write_network(path, self._structure, self._tables())

    def __repr__(self) -> str:
        if len(self._states) > 12:
            n_arcs = sum(map(len, self._parents))
            return f"BayesianNetwork: {len(self._states):,} variables, {n_arcs:,} arcs"
        factors = (probability_title([name], given) for name, given in self.parents.items())
        return f"BayesianNetwork: {' '.join(factors)}"


def _by_position(given: Mapping[Any, Any] | None, names: Names, argument: str) -> dict[int, Any]:
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        raise TypeError(f"{argument} must be a mapping by variable, not a {type(given).__name__}")
    pairs = zip(names.select(list(given), argument), given.values(), strict=True)
    return {v: value for v, value in pairs if value is not None}


def read_bif(path: str | PathLike[str], *, memory_limit: float = MEMORY_LIMIT) -> BayesianNetwork:
    """Read a network in the Bayesian Interchange Format, gzipped if the name ends in ``.gz``.

    Parameters
    ----------
    path : str or path
        A UTF-8 file. A fault in it raises ValueError, with the line and the variable.
    memory_limit : int
        In bytes, for the file's tables and for later queries.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "coin.bif")
    ...     BayesianNetwork({"Coin": ["H", "T"]}, tables={"Coin": [0.6, 0.4]}).write_bif(path)
    ...     read_bif(path).query("Coin").values
    array([0.6, 0.4])
    """
    structure, parameters = read_network(path, checked_limit(memory_limit))
    return BayesianNetwork.__new__(BayesianNetwork)._hold(structure, parameters, memory_limit)
