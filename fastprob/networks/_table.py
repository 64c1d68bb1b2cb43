"""Probability tables with named variables and states."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from functools import cached_property
from itertools import product
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from .. import _kernels
from .._frames import read_table
from .._pickling import Versioned
from ._distributions import normalise, read_array
from ._evidence import IMPOSSIBLE, read_evidence, read_rows, read_weights, states_in
from ._limits import MAX_AXES, MEMORY_LIMIT, TooLargeError, checked_limit, require_memory
from ._names import Names, Variable, read_variables
from ._printing import format_table, probability_title

if TYPE_CHECKING:
    from ._network import BayesianNetwork

States = dict[Any, tuple[Any, ...]]


class _NamedArray(Versioned):
    """An array with a variable on each axis, indexed by the names of states."""

    _caches = ("_variables", "_names", "states")
    __iter__ = None

    values: NDArray[np.float64]
    _states: States

    @classmethod
    def _of(cls, values: NDArray[np.float64], states: States) -> Self:
        """From parts that are known to be sound."""
        table = cls.__new__(cls)
        table.values, table._states = values, states
        return table

    @cached_property
    def states(self) -> dict[Any, list[Any]]:
        """Each variable's states, in axis order."""
        return {name: list(states) for name, states in self._states.items()}

    @property
    def variables(self) -> list[Any]:
        """The variables, in axis order."""
        return list(self._states)

    @cached_property
    def _variables(self) -> list[Variable]:
        return read_variables(self._states)

    @cached_property
    def _names(self) -> Names:
        return Names(self._states, "variable")

    def _index(self, key: Any) -> tuple[int, ...]:
        if isinstance(key, Mapping):
            by_axis = dict(zip(self._names.select(list(key), "key"), key.values(), strict=True))
            key = tuple(by_axis[axis] for axis in sorted(by_axis))
        elif not isinstance(key, tuple) or key in self._variables[0].codes:
            key = (key,)
        if len(key) != len(self._states):
            raise ValueError(f"the key must give one state for each of {self.variables}")
        return tuple(map(Variable.code, self._variables, key))

    def __getitem__(self, key: Any) -> float:
        return float(self.values[self._index(key)])

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.values, dtype, copy=copy)


class ConditionalTable(_NamedArray):
    """P(targets | given), as `JointTable.conditional` and `BayesianNetwork.table` return it.

    Attributes
    ----------
    values : ndarray
        The axes of `given` come first, and those of `targets` last.
    targets, given : list
    states : dict
    defined : ndarray of bool
        For each state of `given`, whether it has positive probability. Where it has not, the
        conditional is undefined: `values` holds a uniform distribution, and indexing is an error.

    Examples
    --------
    >>> JointTable([[1, 3], [0, 0]], {"A": ["a0", "a1"], "B": ["b0", "b1"]}).conditional("B", "A")
    A   B   P(B | A)
    a0  b0  0.25
    a0  b1  0.75
    a1  b0  undefined
    a1  b1  undefined
    """

    defined: NDArray[np.bool_]

    @classmethod
    def _from_weights(cls, weights: NDArray[np.float64], states: States, n_given: int) -> Self:
        rows = weights.reshape(*weights.shape[:n_given], -1)
        defined = np.empty(rows.shape[:-1], bool)
        defined.fill(True)
        if (shares := _kernels.simplex.normalise(rows)) is None:
            defined = np.asarray(rows.sum(axis=-1) > 0)
            shares = np.where(defined[..., None], rows, 1.0)
            shares /= shares.sum(axis=-1, keepdims=True)
        table = cls._of(shares.reshape(weights.shape), states)
        table.defined = defined
        return table

    @property
    def given(self) -> list[Any]:
        """The variables of the condition, on the first axes."""
        return self.variables[: self.defined.ndim]

    @property
    def targets(self) -> list[Any]:
        """The variables whose distribution this is, on the last axes."""
        return self.variables[self.defined.ndim :]

    def __getitem__(self, key: Any) -> float:
        if not self.defined[self._index(key)[: self.defined.ndim]]:
            raise ValueError(f"the condition in {key!r} is impossible: it has zero probability")
        return super().__getitem__(key)

    def __repr__(self) -> str:
        row_size = self.values.size // self.defined.size
        return format_table(
            self._states,
            probability_title(self.targets, self.given),
            lambda i: (
                f"{self.values.flat[i]:.6g}" if self.defined.flat[i // row_size] else "undefined"
            ),
        )


class JointTable(_NamedArray):
    """A joint distribution over named variables.

    Index it by states, as in ``table["a0", "b1"]`` or ``table[{"A": "a0", "B": "b1"}]``.

    Parameters
    ----------
    values : array_like
        Probabilities that sum to 1 within 0.02, or whole counts. Either are normalised. A pandas
        object, such as a crosstab, is matched to the states by its labels.
    states : mapping
        ``{variable: [state, ...]}``, in axis order.

    Attributes
    ----------
    values : ndarray
    states : dict

    Examples
    --------
    >>> joint = JointTable([[0.27, 0.03], [0.14, 0.56]], {"A": ["a0", "a1"], "B": ["b0", "b1"]})
    >>> joint.query("A", {"B": "b0"})
    A   P(A)
    a0  0.658537
    a1  0.341463
    """

    def __init__(self, values: ArrayLike, states: Mapping[Any, Iterable[Any]]) -> None:
        variables = read_variables(states)
        self._states = {variable.name: variable.names for variable in variables}
        self.values = read_array(values, variables, "values")
        if self.values.shape != (shape := tuple(map(len, self._states.values()))):
            raise ValueError(
                f"values must have shape {shape}, for {self.variables}, not {self.values.shape}"
            )
        row = self.values.reshape(1, -1)
        are_counts = row.min() >= 0 and 0 < row.max() <= 2**63 and (row == row.round()).all()
        if are_counts:
            row /= row.sum()
        elif fault := normalise(row):
            raise ValueError(f"values must be probabilities or whole counts, but they {fault[1]}")

    @classmethod
    def from_data(
        cls,
        frame: Any,
        columns: Any = None,
        *,
        states: Mapping[Any, Iterable[Any]] | None = None,
        sample_weight: ArrayLike | None = None,
        memory_limit: float = MEMORY_LIMIT,
    ) -> JointTable:
        """The relative frequencies of a frame's rows.

        No row is dropped: with empty cells, this is the maximum-likelihood table, found by EM.

        Parameters
        ----------
        frame : pandas, Polars or Arrow table, dict of columns, or list of rows
        columns : name or list of names, optional
            The variables. By default, every column.
        states : mapping, optional
            The states of some variables, in order. The rest get their columns' categories, or else
            their sorted labels.
        sample_weight : array_like, optional
            How many times each row counts.
        memory_limit : int
            In bytes. A larger table raises `TooLargeError`.

        Examples
        --------
        >>> JointTable.from_data({"Coin": ["H", "T", "H", "H"]}).values
        array([0.75, 0.25])
        """
        data = read_table(frame, "frame")
        available = Names(data.names, "column")
        available.select(list(states or ()), "states")
        chosen = available.select(data.names if columns is None else columns, "columns")
        if not chosen or not data.n_rows:
            raise ValueError("frame must have at least one row and one column")
        variables = read_variables(states_in(data, [data.names[j] for j in chosen], states))
        found = {variable.name: variable.names for variable in variables}
        shape = [len(variable) for variable in variables]
        job = f"a joint table of {len(shape)} variables"
        require_memory(16 * math.prod(shape), checked_limit(memory_limit), job)
        if len(shape) > MAX_AXES:
            raise TooLargeError(f"{job} has too many: the most is {MAX_AXES}")
        kept = {data.names[j]: data[j] for j in chosen}
        codes = read_rows(kept, Names(found, "variable"), variables)[1]
        weights = read_weights(sample_weight, data.n_rows)
        if codes.min() < 0:
            uniform = cls._of(np.ones(shape), found).chain_rule()
            uniform.memory_limit = memory_limit
            return uniform.fit(kept, alpha=0, sample_weight=weights).query(list(found))
        if not weights.any():
            raise ValueError("frame has no row of positive sample_weight")
        counts = np.bincount(np.ravel_multi_index(tuple(codes), shape), weights, math.prod(shape))
        return cls._of((counts / counts.sum()).reshape(shape), found)

    def _select(self, **arguments: Any) -> list[tuple[int, ...]]:
        """The axes that each argument names. They must not overlap, and only `given` be empty."""
        selections: list[tuple[int, ...]] = []
        taken: dict[int, str] = {}
        for argument, names in arguments.items():
            axes = () if names is None else self._names.select(names, argument)
            if not axes and argument != "given":
                raise ValueError(f"{argument} must name at least one variable")
            for axis in axes:
                if taken.setdefault(axis, argument) != argument:
                    name = self.variables[axis]
                    raise ValueError(f"{name!r} is in both {taken[axis]} and {argument}")
            selections.append(axes)
        return selections

    def _keep(
        self, weights: NDArray[np.float64], axes: tuple[int, ...]
    ) -> tuple[NDArray[np.float64], States]:
        """Sum out the other axes, and put these in order."""
        states = {}
        for axis in axes:
            variable = self._variables[axis]
            states[variable.name] = variable.names
        return _kernels.simplex.marginal(weights, axes), states

    def query(self, targets: Any, evidence: Mapping[Any, Any] | None = None) -> JointTable:
        """P(targets | evidence), as for `BayesianNetwork.query`."""
        (axes,) = self._select(targets=targets)
        hard, soft = read_evidence(evidence, self._names, self._variables)
        index = [slice(None)] * self.values.ndim
        for axis, state in hard.items():
            if axis in axes:
                soft[axis] = 1.0 * (np.arange(self.values.shape[axis]) == state)
            else:
                index[axis] = slice(state, state + 1)
        weights = self.values[tuple(index)]
        if soft:  # In logs, since likelihoods may be of any size.
            with np.errstate(divide="ignore", under="ignore"):
                logs = np.log(weights)
                for axis, likelihoods in soft.items():
                    logs += np.log(likelihoods).reshape(-1, *[1] * (logs.ndim - 1 - axis))
                weights = np.exp(logs - max(logs.max(), -1e300), out=logs)
        values, states = self._keep(weights, axes)
        if (shares := _kernels.simplex.normalise(values.ravel())) is None:
            raise ValueError(IMPOSSIBLE)
        return JointTable._of(shares.reshape(values.shape), states)

    def marginal(self, variables: Any, *more: Any) -> JointTable:
        """The distribution of the named variables, with its axes in the order given.

        Examples
        --------
        >>> JointTable([[1, 2], [3, 4]], {"A": [0, 1], "B": [0, 1]}).marginal("B").values
        array([0.4, 0.6])
        """
        (axes,) = self._select(variables=[variables, *more] if more else variables)
        return JointTable._of(*self._keep(self.values, axes))

    def conditional(self, targets: Any, given: Any = ()) -> ConditionalTable | JointTable:
        """P(targets | given), for every state of the `given` variables, whose axes come first.

        If `given` maps variables to states, this is `query`.

        Examples
        --------
        >>> JointTable([[1, 3], [3, 3]], {"A": [0, 1], "B": [0, 1]}).conditional("B", "A").values
        array([[0.25, 0.75],
               [0.5 , 0.5 ]])
        """
        if isinstance(given, Mapping):
            return self.query(targets, given)
        return self._conditional(*self._select(targets=targets, given=given))

    def _conditional(self, targets: tuple[int, ...], given: tuple[int, ...]) -> ConditionalTable:
        return ConditionalTable._from_weights(*self._keep(self.values, given + targets), len(given))

    def independent(self, a: Any, b: Any, given: Any = (), *, tolerance: float = 1e-9) -> bool:
        """Whether P(a, b | given) = P(a | given) P(b | given), wherever that is defined.

        This checks the table's numbers, and is no significance test.

        Parameters
        ----------
        a, b : name or list of names
        given : name, list of names, or mapping of variables to states
        tolerance : float
            Relative to each probability, so that a dependence between rare events is seen.

        Examples
        --------
        >>> JointTable([[1, 2], [2, 4]], {"A": [0, 1], "B": [0, 1]}).independent("A", "B")
        True
        """
        if not tolerance >= 0:
            raise ValueError(f"tolerance must be 0 or more, not {tolerance!r}")
        if isinstance(given, Mapping):
            return self.query(self.variables, given).independent(a, b, tolerance=tolerance)
        first, second, conditions = self._select(a=a, b=b, given=given)
        sizes = [math.prod(self.values.shape[axis] for axis in axes) for axes in (first, second)]
        joint = self._conditional(first + second, conditions).values.reshape(-1, *sizes)
        factored = joint.sum(2, keepdims=True) * joint.sum(1, keepdims=True)
        return bool(np.allclose(joint, factored, rtol=tolerance, atol=0))

    def chain_rule(self, order: Any = None) -> BayesianNetwork:
        """The network P(X1) P(X2 | X1) P(X3 | X1, X2) ..., which has this joint distribution.

        `order` lists every variable, and is the axis order by default. Rows for impossible
        conditions are uniform, which changes no probability.

        Examples
        --------
        >>> JointTable([[1, 2], [3, 4]], {"A": [0, 1], "B": [0, 1]}).chain_rule(["B", "A"])
        BayesianNetwork: P(B) P(A | B)
        """
        from ._network import BayesianNetwork

        (axes,) = self._select(order=self.variables if order is None else order)
        if absent := [name for axis, name in enumerate(self._states) if axis not in axes]:
            raise ValueError(f"order must list every variable, but lacks {absent}")
        weights, states = self._keep(self.values, axes)
        names, tables = list(states), {}
        for i in reversed(range(len(names))):
            tables[names[i]] = ConditionalTable._from_weights(weights, states, i).values
            weights = weights.sum(-1)
        parents = {name: names[:i] for i, name in enumerate(names)}
        limit = max(MEMORY_LIMIT, 16 * sum(table.size for table in tables.values()))
        return BayesianNetwork(states, parents, tables, memory_limit=limit)

    def to_dict(self) -> dict[Any, float]:
        """Each probability by its state or, with several variables, by its tuple of states."""
        states = list(self._states.values())
        keys = states[0] if len(states) == 1 else product(*states)
        return dict(zip(keys, self.values.ravel().tolist(), strict=True))

    def __repr__(self) -> str:
        title = probability_title(self.variables)
        return format_table(self._states, title, lambda i: f"{self.values.flat[i]:.6g}")
