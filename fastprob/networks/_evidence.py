"""Evidence, from a mapping for one query or from a frame for many, as state codes."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._frames import MISSING, Column, Table, is_frame, plain_values, read_column, read_table
from ._names import Names, Variable, is_blank, tidy

IMPOSSIBLE = "the evidence is impossible: it has zero probability"

# State names that pandas.read_csv turns into NaN.
_READ_AS_MISSING = frozenset(["None", "NA", "N/A", "n/a", "<NA>", "NULL", "null", "NaN", "nan"])
_ENOUGH_TO_SEE_A_STATE = 100


def read_evidence(
    evidence: Any, names: Names, variables: Sequence[Variable]
) -> tuple[dict[int, int], dict[int, NDArray[np.float64]]]:
    """The observed states and the likelihoods, each by the variable's position."""
    hard: dict[int, int] = {}
    soft: dict[int, NDArray[np.float64]] = {}
    if evidence is None:
        return hard, soft
    if is_frame(evidence):
        raise TypeError("evidence must map variables to states; for a frame, use query_batch")
    if not hasattr(evidence, "items"):
        raise TypeError(f"evidence must map variables to states, not be {evidence!r}")
    for name, value in evidence.items():
        position = names.code(name, "evidence: ")
        variable = variables[position]
        if position in hard or position in soft:
            raise ValueError(f"evidence names {variable.name!r} twice")
        if type(value) is str and value in variable.codes:
            hard[position] = variable.codes[value]
        elif isinstance(value, Mapping):
            soft[position] = _read_likelihoods(value, variable)
        elif hasattr(value, "to_dict"):  # A pandas series, or one of our tables.
            soft[position] = _read_likelihoods(value.to_dict(), variable)
        elif isinstance(value, list | np.ndarray):
            raise TypeError(
                f"evidence for {variable.name!r} must be one state or {{state: likelihood}}, not "
                f"{value!r}; for many rows, use query_batch"
            )
        elif variable.find(value) is not None or not is_blank(value):
            hard[position] = variable.code(value, "evidence: ")
    return hard, soft


def _read_likelihoods(given: Mapping[Any, Any], variable: Variable) -> NDArray[np.float64]:
    likelihoods = np.zeros(len(variable))
    for code, value in zip(variable.select(list(given), "evidence"), given.values(), strict=True):
        try:
            likelihoods[code] = value
        except (TypeError, ValueError, OverflowError):
            likelihoods[code] = np.nan
        if not 0 <= likelihoods[code] < np.inf:
            raise ValueError(
                f"evidence: the likelihood of {variable.name!r} = {variable.names[code]!r} must be "
                f"a finite number, 0 or more, not {value!r}"
            )
    return likelihoods


def match_columns(table: Table, names: Names) -> dict[int, int]:
    """Each variable's column. Others are an error, unless no variable is left to misspell."""
    if not table.named and table.names and len(table.names) != len(names):
        raise ValueError(
            f"frame has {len(table.names)} unnamed columns for {len(names)} variables; name them, "
            "as in a DataFrame or a dict of columns"
        )
    found = list(map(names.find, table.names)) if table.named else table.names
    columns: dict[int, int] = {}
    for column, position in enumerate(found):
        if position is not None and columns.setdefault(position, column) != column:
            raise ValueError(f"frame has two columns for {names.names[position]!r}")
    if None in found and len(columns) < len(names):
        names.code(table.names[found.index(None)], "frame: the column ")
    return dict(sorted(columns.items()))


def read_rows(
    frame: Any, names: Names, variables: Sequence[Variable]
) -> tuple[list[int], NDArray[np.int32]]:
    """The positions of the variables that have a column, and their codes as (variables, rows)."""
    table = frame if isinstance(frame, Table) else read_table(frame, "frame")
    columns = match_columns(table, names)
    codes = np.empty((len(columns), table.n_rows), np.int32)
    glance = table.glance()
    for line, (position, column) in enumerate(columns.items()):
        if glance and (plain := _plain_codes(glance[column], variables[position])):
            codes[line] = plain
        else:
            _encode(table[column], variables[position], codes[line])
    return list(columns), codes


def _plain_codes(cells: list[Any], variable: Variable) -> list[int] | None:
    """The codes of a few cells, unless one of them needs a closer look."""
    codes = []
    for cell in cells:
        if (code := variable.find(cell)) is None:
            if not (is_blank(cell) and _READ_AS_MISSING.isdisjoint(variable.codes)):
                return None
            code = MISSING
        codes.append(code)
    return codes


def _encode(column: Column, variable: Variable, out: NDArray[np.int32]) -> None:
    cells, distinct = column.factors
    values = plain_values(distinct)
    states = list(map(variable.find, values))
    for cell, value in enumerate(values):
        if states[cell] is None and not is_blank(value):
            variable.code(value, f"frame, row {np.argmax(cells == cell)}: ")
    lookup = np.array([MISSING if state is None else state for state in states], np.int32)
    lookup.take(cells, out=out, mode="clip")
    for name in _READ_AS_MISSING.intersection(variable.codes):
        absent = variable.codes[name] not in states and name not in column.categories
        if absent and any(isinstance(value, float) and value != value for value in values):
            _report_lost_state(variable, name, int((out != MISSING).sum()))


def _report_lost_state(variable: Variable, state: str, n_observed: int) -> None:
    message = (
        f"frame: the column {variable.name!r} has NaN but never the state {state!r}, which "
        "pandas.read_csv reads as NaN. Read the file with keep_default_na=False; or, if these "
        "cells are unobserved, say so with an empty string"
    )
    if n_observed >= _ENOUGH_TO_SEE_A_STATE:
        raise ValueError(message)
    warnings.warn(message, stacklevel=5)


def write_columns(codes: NDArray[np.int32], states: Mapping[Any, Sequence[Any]]) -> dict[Any, Any]:
    """The reverse of `read_rows`, as a dict of arrays of objects."""
    return {
        name: np.fromiter(names, object, len(names)).take(line)
        for (name, names), line in zip(states.items(), codes, strict=True)
    }


def write_frame(codes: NDArray[np.int32], states: Mapping[Any, Sequence[Any]]) -> Any:
    """The reverse of `read_rows`, as a pandas frame of categoricals."""
    try:
        import pandas as pd
    except ImportError:
        raise ImportError(
            "a sample is a pandas DataFrame: run `pip install pandas`, or pass as_frame=False for "
            "a dict of arrays"
        ) from None
    dtypes, columns = {}, {}
    for (name, names), line in zip(states.items(), codes, strict=True):
        if (key := repr(names)) not in dtypes:  # Slow to make, and often the same.
            labels = pd.Index(np.fromiter(names, object, len(names)))
            dtypes[key] = pd.CategoricalDtype(labels.infer_objects())
        columns[name] = pd.Categorical.from_codes(line, dtype=dtypes[key])
    return pd.DataFrame(columns, copy=False)


def states_in(table: Table, names: Iterable[Any], declared: Any) -> dict[Any, Any]:
    """The states of each named column: those declared, its categories, or its sorted labels."""
    columns = Names(table.names, "column")
    if not isinstance(declared, Mapping | None):
        raise TypeError(f"states must map variables to lists of states, not {declared!r}")
    states = {}
    for name in names:
        if declared and name in declared:
            states[name] = declared[name]
            continue
        column = table[columns.code(name, "frame: ")]
        labels = column.categories or plain_values(column.labels())
        labels = [tidy(x) if isinstance(x, str) else x for x in labels if not is_blank(x)]
        if not labels:
            raise ValueError(f"frame: the column {name!r} is empty, so list its states in `states`")
        # Reading a long file in chunks, pandas may give both 1 and "1".
        parsed = Names([x for x in labels if not isinstance(x, str)], "label")
        labels = [x for x in labels if not isinstance(x, str) or parsed.find(x) is None]
        if all(isinstance(x, float) and x.is_integer() for x in labels):
            labels = list(map(int, labels))  # A gap turns a column of integers to floats.
        states[name] = list(dict.fromkeys(labels))
        if not column.categories and all(isinstance(x, str) for x in labels):
            states[name].sort()
    return states


def read_weights(weights: Any, n_rows: int) -> NDArray[np.float64]:
    if weights is None:
        return np.ones(n_rows)
    numbers = np.array(read_column(weights, "sample_weight").numbers())
    if len(numbers) != n_rows:
        raise ValueError(f"sample_weight has {len(numbers)} entries for {n_rows} rows")
    if (bad := np.flatnonzero(~((numbers >= 0) & (numbers <= 1e100)))).size:  # Sums stay finite.
        raise ValueError(
            f"sample_weight must be finite, from 0 to 1e100, but is {numbers[bad[0]]} in row "
            f"{bad[0]}"
        )
    return numbers
