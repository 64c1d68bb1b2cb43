"""The blocks of several Dask collections, with their rows in step.

Dask's shuffle on disk, which its local schedulers use to merge, sort and set an index, orders a
partition's rows anew each time it runs. Computed apart, X and y would each run their own.
"""

from __future__ import annotations

import operator
from typing import Any

import dask.array as da
from dask.delayed import Delayed
from dask.utils import key_split

from .chunks import is_dask
from .tasks import Call, tasks
from .vectors import is_scalar


def blocks_in_step(inputs: dict[str, Any]) -> dict[str, list[Delayed]]:
    """Blocks of whole rows, for X and each of the vectors that is Dask's."""
    X = inputs["X"]
    frames = {
        name: values
        for name, values in inputs.items()
        if _is_frame(X) and _is_frame(values) and values.npartitions == X.npartitions
    }
    blocks = _computed_together(frames) if len(frames) > 1 else {}
    blocks |= {n: _blocks_of(v) for n, v in inputs.items() if is_dask(v) and n not in blocks}
    for name, values in inputs.items():
        if name == "X" or is_scalar(values):
            continue
        is_apart = name not in frames and _shuffles(blocks["X"]) != _shuffles(blocks.get(name, []))
        if is_apart:
            raise ValueError(
                f"X and {name} may have their rows in different orders, since Dask's shuffle on "
                "disk orders them anew each time. Give both as columns of one Dask DataFrame, or "
                "persist the frame first"
            )
        if _was_sorted(X, values):
            raise ValueError(
                f"X and {name} have the same index in different orders, since Dask sorted X by "
                f"it. Give {name}.sort_index(), or {name} as a column of the same Dask DataFrame"
            )
    return blocks


def _is_frame(values: Any) -> bool:
    return is_dask(values) and hasattr(values, "divisions")


def _blocks_of(collection: Any) -> list[Delayed]:
    if isinstance(collection, da.Array):
        whole_rows = collection.rechunk(dict.fromkeys(range(1, collection.ndim), -1))
        return whole_rows.to_delayed().ravel().tolist()
    return collection.to_delayed()


def _computed_together(frames: dict[str, Any]) -> dict[str, list[Delayed]]:
    """As one expression, in which Dask does once what they have in common."""
    first, *others = frames.values()
    bundles = first.map_partitions(
        _bundle, *others, meta=(None, object), enforce_metadata=False, clear_divisions=True
    ).to_delayed()
    return {
        name: tasks(name, (Call(operator.itemgetter(place), [bundle]) for bundle in bundles))
        for place, name in enumerate(frames)
    }


def _bundle(*partitions: Any) -> tuple[Any, ...]:
    return partitions


def _shuffles(blocks: list[Delayed]) -> set[Any]:
    """The keys of the stores of the shuffles on disk that these blocks come from."""
    return {key for block in blocks[:1] for key in block.dask if key_split(key) == "zpartd"}


def _was_sorted(X: Any, values: Any) -> bool:
    """Whether `from_pandas` has put X in the order of an index that a pandas vector still has."""
    if not _is_frame(X) or not X.known_divisions or is_dask(values) or not hasattr(values, "iloc"):
        return False
    index = values.index
    is_unsorted = not index.is_monotonic_increasing
    return is_unsorted and X.divisions[0] in index and X.divisions[-1] in index
