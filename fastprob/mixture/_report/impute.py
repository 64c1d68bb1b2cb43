"""Filling a table's gaps from a fitted mixture, and handing it back in the form that it came."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ... import _kernels
from ..._categories import decode
from ..._engine.model import Family, Model, Parameters, Point
from ..._engine.rows import Block, Rows, dense_cells, is_sparse
from ..._families.categorical import Levels
from ..._families.gaussian import Gaussian
from ..._frames import Table, is_frame, plain_values
from ..._schema import MatrixTable, Schema
from ..._threads import split_range
from .design import find_gaps

CHUNK_CELLS = 2_000_000


class Patch(NamedTuple):
    """New values for some rows of one column. Those of a categorical column are its labels."""

    position: int
    family: str
    rows: np.ndarray
    values: np.ndarray


def find_patches(
    model: Model, point: Point, schema: Schema, table: Table, rows: Rows, rng: Any
) -> Iterator[Patch]:
    """`rows` is `table` as `schema` reads it. With a generator, values are drawn at random."""
    found: list[list[tuple[np.ndarray, ...]]] = [[] for _ in rows.blocks]
    width = len(schema.names) + len(point[0]["weights"])
    for start, stop in split_range(rows.n_rows, 1 + rows.n_rows * width // CHUNK_CELLS):
        chunk = rows.take(np.arange(start, stop))
        gaps = [find_gaps(*pair) for pair in zip(model.families, chunk.blocks, strict=True)]
        incomplete = np.flatnonzero(np.hstack(gaps).any(axis=1))
        if not len(incomplete):
            continue
        chunk = chunk.take(incomplete)
        posterior = model.make_pass(_kernels.sweep.RESPONSIBILITIES, point, chunk).lines()
        if rng is not None:
            components = Levels(np.array(posterior.shape[1:]))
            drawn = components.draw(posterior, np.arange(len(posterior)), rng)[:, 0].astype(np.intp)
        for index, (family, block) in enumerate(zip(model.families, chunk.blocks, strict=True)):
            hidden, parameters = gaps[index][incomplete], point[1 + index]
            if not hidden.any():
                continue
            if rng is None:
                filled = family.fill(parameters, block, posterior)
            else:
                filled = _draw_given(family, parameters, block, drawn, rng)
            places, columns = hidden.nonzero()
            found[index].append((columns, start + incomplete[places], filled[places, columns]))

    positions = schema.positions_in(table)
    for group, parts in zip(schema.groups, found, strict=True):
        if not parts:
            continue
        columns, places, values = map(np.concatenate, zip(*parts, strict=True))
        order = columns.argsort(kind="stable")
        for chosen in np.split(order, np.flatnonzero(np.diff(columns[order])) + 1):
            column, cells = columns[chosen[0]], values[chosen]
            if group.family == "categorical":
                if not len(schema.categories[column]):
                    continue  # The fit never saw an answer here, so the gaps stay.
                cells = decode(cells, schema.categories[column])
            yield Patch(positions[group.columns[column]], group.family, places[chosen], cells)


def _draw_given(
    family: Family, parameters: Parameters, block: Block, components: np.ndarray, rng: Any
) -> np.ndarray:
    drawn = family.draw(parameters, components, rng)
    if not isinstance(family, Gaussian):
        return drawn
    # Matheron's rule: the conditional mean, plus a free draw's departure from its own.
    certain = np.eye(len(parameters["means"]))[components]
    masked = np.where(np.isnan(dense_cells(block)), np.nan, drawn)
    departures = drawn - family.fill(parameters, masked, certain)
    return family.fill(parameters, block, certain) + departures


def patched(X: Any, table: Table, patches: list[Patch]) -> Any:
    """A copy of X, which `table` reads, with the patches applied."""
    if is_frame(X):
        return _patched_frame(X, table, patches)
    if isinstance(table, MatrixTable) and is_sparse(table.matrix):
        matrix = table.matrix.copy()
        for patch in patches:
            matrix[patch.rows, patch.position] = patch.values
        return matrix
    changed = {patch.position: _patched_column(table, patch) for patch in patches}
    if isinstance(table, MatrixTable) and all(c.dtype.kind in "fiub" for c in changed.values()):
        is_float = table.matrix.dtype.kind == "f"
        matrix = table.matrix.astype(table.matrix.dtype if is_float or not changed else np.float64)
        for position, cells in changed.items():
            matrix[:, position] = cells
        return matrix
    columns = [changed[j] if j in changed else _cells(table, j) for j in range(len(table.names))]
    return dict(zip(table.names, columns, strict=True)) if table.named else stack(columns)


def stack(columns: list[np.ndarray]) -> np.ndarray:
    """Columns side by side, as objects unless they are all numbers or all of one kind."""
    kinds = {cells.dtype.kind for cells in columns}
    return np.stack(
        columns, axis=1, dtype=None if len(kinds) == 1 or kinds <= set("fiub") else object
    )


def _cells(table: Table, position: int) -> np.ndarray:
    """A new array of a column, numeric if its cells are."""
    codes, values = table[position].factors
    if values.dtype == object and table[position].kind in ("float", "integer", "boolean"):
        values = np.array(values.tolist())
    return values[codes]


def _patched_column(table: Table, patch: Patch) -> np.ndarray:
    column = table[patch.position]
    if patch.family == "categorical":
        cells = _cells(table, patch.position)
        if cells.dtype.kind == patch.values.dtype.kind == "f":
            cells = cells.astype(np.float64)
        else:
            cells = cells.astype(object)
        cells[patch.rows] = patch.values
        is_numeric = cells.dtype == object and patch.values.dtype.kind in "fiub"
        return np.array(cells.tolist()) if is_numeric else cells
    cells = column.numbers().copy()
    cells[patch.rows] = patch.values
    return cells.astype(bool) if column.kind == "boolean" and patch.family == "bernoulli" else cells


def _patched_frame(X: Any, table: Table, patches: list[Patch]) -> Any:
    import narwhals as nw

    frame = nw.from_native(X, eager_only=True).clone()
    types, backend, changed = frame.schema, frame.implementation, []
    for patch in patches:
        name, cells = table.names[patch.position], _patched_column(table, patch)
        values = plain_values(cells) if cells.dtype == object else cells
        series = nw.new_series(name, values, backend=backend)
        if _can_keep(types[name], table[patch.position].categories, patch):
            if backend.is_pandas():
                # narwhals forgets a categorical's categories, and which types are nullable.
                series = nw.from_native(series.to_native().astype(X[name].dtype), series_only=True)
            else:
                series = series.cast(types[name])
        changed.append(series)
    return frame.with_columns(changed).to_native()


def _can_keep(dtype: Any, categories: list[Any], patch: Patch) -> bool:
    """Whether a frame's column can take the new values without changing its type."""
    import narwhals as nw

    if allowed := set(categories or getattr(dtype, "categories", [])):
        return set(plain_values(patch.values)) <= allowed
    if patch.values.dtype.kind not in "fiub":
        return dtype in (nw.Categorical, nw.String)
    if patch.family not in ("categorical", "bernoulli"):
        return dtype.is_float()
    return (
        dtype.is_float()
        or dtype == nw.Boolean
        or (dtype.is_integer() and not (patch.values % 1).any())
    )
