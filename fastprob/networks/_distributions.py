"""Probabilities as people write them, checked and put into arrays."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._names import Variable, row_text

ROUNDING = 0.02  # How far from 1 a sum may be, as when thirds are written 0.33.


def first_fault(rows: NDArray[np.float64]) -> tuple[int, str] | None:
    """The first row that is no distribution, and what is wrong with it."""
    with np.errstate(all="ignore"):
        totals = rows.sum(axis=1)
    valid = (rows >= 0).all(axis=1) & (abs(totals - 1) <= ROUNDING)
    if valid.all():
        return None
    row = int(valid.argmin())
    if not np.isfinite(rows[row]).all():
        return row, "must be finite numbers"
    if rows[row].min() < 0:
        return row, f"include the negative number {rows[row].min():g}"
    return row, f"sum to {totals[row]:.6g}, not 1"


def renormalise(rows: NDArray[np.float64]) -> None:
    """Make each row sum to 1. A second call changes nothing, so tables survive a round trip."""
    totals = rows.sum(axis=1, keepdims=True)
    np.divide(rows, totals, out=rows, where=abs(totals - 1) > rows.shape[1] * 2.0**-51)


def as_numbers(given: Any, what: str) -> NDArray[np.float64]:
    """A fresh array of floats."""
    try:
        if np.iscomplexobj(given):
            raise TypeError("they are complex")
        return np.array(given, np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{what} must be an array of real numbers: {error}") from None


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
        table = as_numbers(given, what)
        rows_shape = (np.prod(shape[:-1]), len(variable))
        if table.shape not in (shape, rows_shape):
            axes = ", ".join(repr(v.name) for v in (*parents, variable))
            raise ValueError(f"{what} must have shape {shape}, for {axes}, not {table.shape}")
        rows = table.reshape(rows_shape)
    if fault := first_fault(rows):
        raise ValueError(
            f"the probabilities of {variable.name!r}{row_text(parents, fault[0])} {fault[1]}"
        )
    renormalise(rows)
    return rows


def _read_rows(
    given: Mapping[Any, Any], variable: Variable, parents: list[Variable], what: str
) -> NDArray[np.float64]:
    rows = np.zeros((np.prod([len(parent) for parent in parents]), len(variable)))
    filled = np.zeros(len(rows), bool)
    for key, probabilities in given.items():
        states = key if isinstance(key, tuple) and key not in parents[0].codes else (key,)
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


def _read_row(given: Any, variable: Variable, what: str) -> NDArray[np.float64]:
    if isinstance(given, Mapping):
        by_code = dict(zip(variable.select(list(given), what), given.values(), strict=True))
        given = [by_code.get(code, 0) for code in range(len(variable))]
    row = as_numbers(given, what)
    if row.shape != (len(variable),):
        raise ValueError(
            f"{what} must have one probability for each of {len(variable)} states, not shape "
            f"{row.shape}"
        )
    return row
