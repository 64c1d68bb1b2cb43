"""Probabilities as people write them, checked and put into arrays."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _kernels
from ._names import Variable, row_text

ROUNDING = 0.02  # How far from 1 a sum may be, as when thirds are written 0.33.


def normalise(rows: NDArray[np.float64]) -> tuple[int, str] | None:
    """Make each row sum to 1, or return the first that is no distribution, and its fault."""
    if (row := _kernels.elimination.normalise_rows(rows, ROUNDING)) < 0:
        return None
    if not np.isfinite(rows[row]).all():
        return row, "must be finite numbers"
    if rows[row].min() < 0:
        return row, f"include the negative number {rows[row].min():g}"
    with np.errstate(over="ignore"):
        return row, f"sum to {rows[row].sum():.6g}, not 1"


def as_numbers(given: Any, what: str) -> NDArray[np.float64]:
    """A fresh array of floats."""
    try:
        if np.iscomplexobj(given):
            raise TypeError("they are complex")
        if np.ma.is_masked(given):
            raise TypeError("some are masked")
        return np.array(given, np.float64, order="C")
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"{what} must be an array of real numbers: {error}") from None


def read_array(given: Any, variables: list[Variable], what: str) -> NDArray[np.float64]:
    """A fresh array. One whose axes have labels, ours or pandas', is put in state order."""
    values, levels = as_numbers(given, what), _labelled_levels(given)
    if len(levels) != len(variables) or not values.size:
        return values
    by_name = {level[0]: level for level in levels}
    if by_name.keys() == {variable.name for variable in variables}:
        levels = [by_name[variable.name] for variable in variables]
    index = []
    for (_, axis, labels), variable in zip(levels, variables, strict=True):
        distinct = list(dict.fromkeys(labels))
        codes = dict(zip(distinct, map(variable.find, distinct), strict=True))
        if None in codes.values():
            # Labels that name no state at all, such as pandas' own 0, 1, 2, go by position.
            foreign = all(other.find(label) is None for other in variables for label in distinct)
            by_position = foreign or distinct == list(range(len(distinct)))
            if not by_position or len(distinct) != len(variable):
                variable.select(distinct, what)
            codes = {label: code for code, label in enumerate(distinct)}
        line = np.array([codes[label] for label in labels])
        index.append(line.reshape(-1, *[1] * (values.ndim - 1 - axis)))
    ordered = np.zeros([len(variable) for variable in variables])
    np.add.at(ordered, tuple(index), values)
    return ordered


def _labelled_levels(given: Any) -> list[tuple[Any, int, list[Any]]]:
    """The name, axis and labels of each of a table's variables, or of a pandas object's levels."""
    if hasattr(given, "axes"):
        return [
            (name, axis, labels.get_level_values(level).tolist())
            for axis, labels in enumerate(given.axes)
            for level, name in enumerate(labels.names)
        ]
    states = getattr(given, "states", {})
    return [(name, axis, labels) for axis, (name, labels) in enumerate(states.items())]


def read_conditional(
    given: Any, variable: Variable, parents: list[Variable]
) -> NDArray[np.float64]:
    """The rows of P(variable | parents), from an array or from a mapping of parents' states."""
    shape = (*map(len, parents), len(variable))
    what = f"the table of {variable.name!r}"
    if not parents:
        rows = _read_row(given, variable, what)[None]
    elif isinstance(given, Mapping):
        rows = _read_rows(given, variable, parents, what)
    else:
        table = read_array(given, [*parents, variable], what)
        rows_shape = (np.prod(shape[:-1]), len(variable))
        if table.shape not in (shape, rows_shape):
            axes = ", ".join(repr(v.name) for v in (*parents, variable))
            raise ValueError(f"{what} must have shape {shape}, for {axes}, not {table.shape}")
        rows = table.reshape(rows_shape)
    if fault := normalise(rows):
        raise ValueError(
            f"the probabilities of {variable.name!r}{row_text(parents, fault[0])} {fault[1]}"
        )
    return rows


def _read_rows(
    given: Mapping[Any, Any], variable: Variable, parents: list[Variable], what: str
) -> NDArray[np.float64]:
    rows = np.zeros((np.prod([len(parent) for parent in parents]), len(variable)))
    filled = np.zeros(len(rows), bool)
    for key, states, probabilities in _flattened(given, parents):
        if len(states) != len(parents):
            raise ValueError(
                f"{what}: the key {key!r} must give a state of each of "
                f"{', '.join(repr(parent.name) for parent in parents)}"
            )
        row = 0
        for parent, state in zip(parents, states, strict=True):
            row = row * len(parent) + parent.code(state, f"{what}: ")
        if filled[row]:
            raise ValueError(f"{what} repeats the row{row_text(parents, row)}")
        rows[row], filled[row] = _read_row(probabilities, variable, f"{what} at {key!r}"), True
    if not filled.all():
        raise ValueError(f"{what} is missing the row{row_text(parents, int(filled.argmin()))}")
    return rows


def _flattened(
    given: Mapping[Any, Any], parents: list[Variable]
) -> Iterator[tuple[Any, tuple[Any, ...], Any]]:
    """Each row's key, parents' states and probabilities. Mappings may nest, a parent a level."""
    for key, inner in given.items():
        states = key if isinstance(key, tuple) and key not in parents[0].codes else (key,)
        if len(states) < len(parents) and isinstance(inner, Mapping):
            for _, rest, probabilities in _flattened(inner, parents[len(states) :]):
                yield states + rest, states + rest, probabilities
        else:
            yield key, states, inner


def _read_row(given: Any, variable: Variable, what: str) -> NDArray[np.float64]:
    if isinstance(given, Mapping):
        by_code = dict(zip(variable.select(list(given), what), given.values(), strict=True))
        given = [by_code.get(code, 0) for code in range(len(variable))]
    row = read_array(given, [variable], what)
    if row.shape != (len(variable),):
        raise ValueError(
            f"{what} must have one probability for each of {len(variable)} states, not shape "
            f"{row.shape}"
        )
    return row
