"""What travels to a Dask worker and back.

Dask sends each array apart from its pickle, and hands it over at any address, often unaligned.
The kernels need aligned arrays, so functions and results travel as pickles that we make.
"""

from __future__ import annotations

import operator
import pickle
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from typing import Any, NamedTuple
from uuid import uuid4

import cloudpickle
import dask
from dask.delayed import Delayed
from dask.sizeof import sizeof

from .._threads import threads


class Call(NamedTuple):
    """``function(*inputs)``, on a worker. A part of the data is one too, made where it is used."""

    function: Callable[..., Any]
    inputs: Sequence[Delayed] = ()

    def then(self, run: Callable[..., Any], steps: Sealed) -> Call:
        return Call(partial(run, steps, self.function), self.inputs)


class Sealed:
    """A value that is pickled once for all its tasks, and opened only where it is used."""

    def __init__(self, value: Any) -> None:
        self.value = value

    @cached_property
    def value(self) -> Any:
        return pickle.loads(self.pickled)

    @cached_property
    def pickled(self) -> bytes:
        return cloudpickle.dumps(self.value)

    def __getstate__(self) -> dict[str, bytes]:
        return {"pickled": self.pickled}


@dataclass(frozen=True, eq=False)
class Outcome:
    """A task's result, which is None for a block with no rows, or its refusal of the data.

    A refusal travels as a value. Then the earliest block's is the one raised, and workers log
    nothing of a step that EM merely tries and drops.
    """

    value: Any
    error: Exception | None = None
    n_bytes: int = 0  # By this Dask decides what to move, and what to spill to disk.

    def __sizeof__(self) -> int:
        return self.n_bytes

    def __reduce__(self) -> Any:
        return _open_outcome, (cloudpickle.dumps(vars(self)),)

    def get(self) -> Any:
        if self.error is not None:
            raise self.error
        return self.value


def _open_outcome(pickled: bytes) -> Outcome:
    return Outcome(**pickle.loads(pickled))


def tasks(label: str, calls: Iterable[Call]) -> list[Delayed]:
    """A group of tasks, named at random, since hashing a model or a block costs more than a task.

    Each pass needs a group of its own. Dask takes a large group with few inputs for one that loads
    data, and then places its tasks with no regard for where those inputs are.
    """
    name = f"fastprob-{label}-{uuid4().hex}"
    return [
        dask.delayed(function, name=name, traverse=False)(*inputs, dask_key_name=(name, index))
        for index, (function, inputs) in enumerate(calls)
    ]


def attempt(steps: Sealed, make: Callable[..., Any], *inputs: Any) -> Outcome:
    """``make(*inputs)``, passed through each of the steps."""
    try:
        with threads(1):  # Dask runs a task on each core already.
            value = make(*inputs)
            for step in steps.value:
                value = None if value is None else step(value)
    except (ValueError, TypeError) as error:
        return Outcome(None, error)
    return Outcome(value)


def keep(steps: Sealed, make: Callable[..., Any], *inputs: Any) -> Outcome:
    """`attempt`, for a result that is about as large as its inputs."""
    outcome = attempt(steps, make, *inputs)
    return Outcome(outcome.value, outcome.error, sum(map(sizeof, inputs)))


def merge(*outcomes: Outcome) -> Outcome:
    return attempt(Sealed(()), _add, outcomes)


def _add(outcomes: Sequence[Outcome]) -> Any:
    values = [value for outcome in outcomes if (value := outcome.get()) is not None]
    return reduce(operator.add, values) if values else None
