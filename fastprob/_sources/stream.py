"""Chunks that this process reads one after another, afresh on every pass.

Large arrays are cut, and small chunks joined, by their shapes alone. Threads work within a chunk.
So no result depends on their number.
"""

from __future__ import annotations

import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from copy import copy
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from .._checks import InvalidParameterError, is_readable
from .._engine.rows import count_cells, is_sparse, join_blocks
from .._frames import cell_array, is_frame
from .._threads import map_blocks, split_range
from .chunks import (
    NO_ROWS,
    Chunk,
    Result,
    Source,
    as_chunk_table,
    count_rows,
    cut,
    has_length,
    is_indexed,
    is_on_disk,
    is_table,
    is_tuple_of_parts,
)
from .columns import Columns
from .readers import is_parquet, is_reader, read_batches
from .vectors import Cursor, copy_cells, is_scalar, is_whole, join_cells, mismatch

# A piece of a large array has at most these rows and cells, or fewer cells if it must be copied.
MOST_ROWS, MOST_CELLS, MOST_COPIED_CELLS = 1 << 19, 1 << 23, 1 << 20
FEWEST_ROWS = 64
CELLS_PER_CONVERSION = 1 << 17
# Chunks of fewer than SMALL_CELLS are joined until they have JOINED_CELLS.
SMALL_CELLS, JOINED_CELLS = 1 << 16, 1 << 18
FINGERPRINT_ROWS = 32

# A table, and the vectors that came with it.
Piece = tuple[Any, ...]


@dataclass
class History:
    """What earlier passes saw."""

    fingerprints: list[int] = field(default_factory=list)
    n_rows: int | None = None  # once a pass has ended


class Stream(Source):
    def __init__(self, X: Any, paired: tuple[str, ...], vectors: dict[str, Any]) -> None:
        self.inputs, self._paired = {"X": X, **vectors}, paired
        self._functions: tuple[Callable[[Any], Any], ...] = ()
        self._history = History()
        self._may_change = not all(map(_is_settled, self.inputs.values()))

    @property
    def n_rows(self) -> int:
        if is_on_disk(self.inputs["X"]):
            return self.inputs["X"].shape[0]
        return self._history.n_rows or sum(count_rows(chunk.X) for chunk in self._pass())

    def repeated(self) -> Self:
        for name, values in self.inputs.items():
            if isinstance(values, Iterator):
                raise InvalidParameterError(
                    f"{name} is a one-shot iterator, but this needs more than one pass over the "
                    "data. Give a re-iterable source, such as a list of chunks or a function that "
                    "returns a new iterator. A mixture's partial_fit needs only one pass"
                )
        return self

    def head(self) -> Any:
        return cut(next(self._pass()).X, slice(1))

    def batches(self) -> Iterator[Chunk]:
        return self._aligned(self._pieces())

    def map(self, function: Callable[[Any], Any], is_view: bool = False) -> Self:
        mapped = copy(self)
        mapped._functions = (*self._functions, function)
        return mapped

    def reduce(
        self, function: Callable[[Any], Result], until: Callable[[Result], bool] | None = None
    ) -> Result:
        total: Any = None
        for chunk in self._pass():
            part: Any = chunk
            for step in (*self._functions, function):
                part = step(part)
            try:
                total = part if total is None else total + part
            except ValueError as error:
                error.add_note(f"The later chunk starts at row {chunk.first_row}.")
                raise
            if until is not None and until(total):
                break
        return total

    def lines(self, function: Callable[..., np.ndarray], like: np.ndarray) -> np.ndarray:
        result = like
        for chunk in self._pass():
            lines, start = chunk.apply(function), chunk.first_row
            result = result.astype(
                np.result_type(result, lines) if start else lines.dtype, copy=False
            )
            # In place, since joining the chunks' results would hold them twice.
            result.resize((start + len(lines), *lines.shape[1:]), refcheck=False)
            result[start:] = lines
        return result

    def _pass(self) -> Iterator[Chunk]:
        """The chunks, checked against those of earlier passes."""
        history, n_rows = self._history, 0
        for index, chunk in enumerate(self._aligned(_joined(self._pieces()))):
            if self._may_change:
                fingerprint = _fingerprint([chunk.X, *chunk.vectors.values()])
                if index == len(history.fingerprints) and history.n_rows is None:
                    history.fingerprints.append(fingerprint)
                if history.fingerprints[index : index + 1] != [fingerprint]:
                    raise _changed(n_rows)
            n_rows += count_rows(chunk.X)
            yield chunk
        if history.n_rows not in (None, n_rows):
            raise _changed(n_rows)
        history.n_rows = n_rows

    def _aligned(self, pieces: Iterator[Piece]) -> Iterator[Chunk]:
        cursors = [Cursor(name, values) for name, values in self.inputs.items() if name != "X"]
        first_row = 0
        for table, *own in pieces:
            size = count_rows(table)
            pairs = zip(self._paired, own, strict=False)
            vectors = {name: values for name, values in pairs if values is not None}
            vectors |= {cursor.name: cursor.take(size) for cursor in cursors}
            yield Chunk(first_row, table, vectors)
            first_row += size
        if not first_row:
            raise _changed(0) if self._history.fingerprints else ValueError(NO_ROWS)
        for cursor in cursors:
            cursor.finish()

    def _pieces(self) -> Iterator[Piece]:
        form, columns, first_row = None, None, 0
        for index, chunk in enumerate(_iterate(self.inputs["X"])):
            piece = (
                tuple(chunk) if isinstance(chunk, tuple) or is_tuple_of_parts(chunk) else (chunk,)
            )
            if piece and has_length(piece[0]) and not count_rows(piece[0]):
                continue
            self._check(index, piece, form := form or _form(piece))
            table, *own = piece
            table = table if is_on_disk(table) else as_chunk_table(table)
            columns = columns or Columns.of(table)
            table = columns.arrange(table, f"chunk {index}, from row {first_row},")
            first_row += count_rows(table)
            if type(table) is np.ndarray and table.size < SMALL_CELLS and is_readable(table):
                yield table, *own
            elif is_on_disk(table) or (type(table) is np.ndarray and table.ndim == 2):
                for rows, cells in _cut_matrix(table):
                    yield cells, *(None if values is None else cut(values, rows) for values in own)
            else:
                yield table, *own

    def _check(self, index: int, piece: Piece, form: list[bool]) -> None:
        if not piece or not (is_table(piece[0]) or _is_list_of_rows(piece[0])):
            raise ValueError(
                f"chunk {index} of X is not a table: a source must yield 2-D arrays, frames or "
                "sparse matrices, and not single rows"
            )
        if _form(piece) != form or len(piece) > 1 + len(self._paired):
            forms = f", or all be tuples (X, {', '.join(self._paired)}) with the same parts"
            raise ValueError(
                f"chunk {index} of X has {sum(_form(piece))} part(s), but chunks must be tables"
                + (forms if self._paired else "")
            )
        for name, values in zip(self._paired, piece[1:], strict=False):
            if values is None:
                continue
            if name in self.inputs:
                raise ValueError(f"{name} is given twice: as an argument, and in the chunks of X")
            size = count_rows(values) if has_length(values) else "no vector of"
            if size != count_rows(piece[0]):
                raise mismatch(name, size, f"in chunk {index}, {count_rows(piece[0])}")


def _form(piece: Piece) -> list[bool]:
    return [part is not None for part in piece]


def _is_settled(values: Any) -> bool:
    """Whether every pass is sure to see the same."""
    is_listed = type(values) in (list, tuple)
    return is_listed or is_scalar(values) or is_parquet(values) or hasattr(values, "__array__")


def _is_list_of_rows(chunk: Any) -> bool:
    return isinstance(chunk, list) and not is_whole(chunk)


def _changed(row: int) -> ValueError:
    return ValueError(
        f"the source gave different data on a later pass, from about row {row}. It must yield the "
        "same chunks in the same order every time, so it cannot shuffle or wrap a one-shot iterator"
    )


def _iterate(X: Any) -> Iterable[Any]:
    if is_on_disk(X):
        return [X]
    if is_reader(X):
        return read_batches(X, MOST_COPIED_CELLS)
    if isinstance(X, Iterable):
        return X
    if is_indexed(X):
        return (X[index] for index in range(len(X)))
    chunks = X()
    if is_table(chunks) or not isinstance(chunks, Iterable):
        raise InvalidParameterError(
            f"X is a function, so it must return an iterator of chunks, not {type(chunks).__name__}"
        )
    return chunks


def _cut_matrix(matrix: Any) -> Iterator[tuple[slice, np.ndarray]]:
    fields = matrix.dtype.names
    in_place = isinstance(matrix, np.ndarray) and not fields and is_readable(matrix)
    cells = MOST_CELLS if in_place else MOST_COPIED_CELLS
    n_rows, size = matrix.shape[0], cells // max(len(fields) if fields else matrix.shape[1], 1)
    n_pieces = -(-n_rows // min(max(size, FEWEST_ROWS), MOST_ROWS))
    for start, stop in split_range(n_rows, n_pieces):
        yield slice(start, stop), _readable(np.asarray(matrix[start:stop]))


def _readable(cells: np.ndarray) -> np.ndarray:
    """Numbers that the kernels cannot read, such as float16 or big-endian ones, as float64."""
    if cells.dtype.kind not in "fiu" or is_readable(cells):
        return cells
    result = np.empty_like(cells, np.float64)
    spans = split_range(len(cells), 1 + cells.size // CELLS_PER_CONVERSION)
    map_blocks(lambda rows: np.copyto(result[rows], cells[rows]), [slice(*span) for span in spans])
    return result


def _joined(pieces: Iterator[Piece]) -> Iterator[Piece]:
    """The pieces, with each run of small ones of one kind as one."""
    waiting: list[Piece] = []
    n_cells, kind = 0, None
    for piece in pieces:
        table, earlier = piece[0], kind
        kind = _kind_if_small(table)
        if waiting and (kind != earlier or n_cells >= JOINED_CELLS):
            yield _join(waiting)
            waiting, n_cells = [], 0
        if kind is None:
            yield piece
            continue
        # Copied, since a reader may fill the same buffer again.
        vectors = (None if values is None else copy_cells(values) for values in piece[1:])
        waiting.append((_copy_table(table), *vectors))
        n_cells += count_cells(table)
    if waiting:
        yield _join(waiting)


def _copy_table(table: Any) -> Any:
    """Arrow's columns, in any library, may be views of a NumPy buffer, which `copy` would share."""
    if not is_frame(table):
        return table.copy()
    rows = np.append(np.arange(len(table)), 0)  # Without the repeat, this may be a view too.
    taken = table.take(rows) if hasattr(type(table), "take") else table[rows]
    return cut(taken, slice(len(table)))


def _kind_if_small(table: Any) -> Any:
    """What tables must share to be joined, or None for one that stays as it is."""
    if (type(table) is np.ndarray and table.ndim == 2) or is_sparse(table):
        kind = type(table), table.dtype, table.shape[1]
    elif is_frame(table):
        schema = table.schema if hasattr(type(table), "schema") else list(table.dtypes.items())
        kind = type(table), schema, table.shape[1]
    else:
        return None
    return kind if count_cells(table) < SMALL_CELLS else None


def _join(pieces: list[Piece]) -> Piece:
    tables, *vectors = zip(*pieces, strict=True)
    if len(tables) == 1:
        table = tables[0]
    elif hasattr(tables[0], "iloc"):  # narwhals refuses repeated names.
        import pandas

        table = pandas.concat(tables, ignore_index=True)
    elif is_frame(tables[0]):
        import narwhals as nw

        table = nw.concat([nw.from_native(frame) for frame in tables]).to_native()
    else:
        table = join_blocks(tables)
    return table, *(None if parts[0] is None else join_cells(parts) for parts in vectors)


def _fingerprint(items: Iterable[Any], checksum: int = 0) -> int:
    """A checksum of the items' lengths, and of some evenly spaced rows of each."""
    for item in items:
        if isinstance(item, Mapping):
            checksum = _fingerprint(item.values(), checksum)
        elif is_sparse(item):
            checksum = _fingerprint([item.data, item.indices, item.indptr], checksum)
        elif not is_scalar(item):
            size = count_rows(item)
            rows = cut(item, slice(None, None, 1 + size // FINGERPRINT_ROWS))
            cells = cell_array(rows)
            is_plain = cells.dtype.kind in "fiubU" and cells.dtype.char != "g"
            content = cells.tobytes() if is_plain else ascii(cells.tolist()).encode()
            checksum = zlib.crc32(content + size.to_bytes(8), checksum)
    return checksum
