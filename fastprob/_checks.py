"""Checks of arguments, whose errors name the argument, the place and the cause."""

from __future__ import annotations

from collections.abc import Collection
from copy import copy
from numbers import Integral, Real
from typing import Any

import numpy as np

from . import _kernels

# Probabilities typed to six digits, or kept in float32, pass and are renormalised.
SUM_TOLERANCE = 1e-5
_CHOICE_TYPES = (str, bool, np.bool_, type(None))


class InvalidParameterError(ValueError, TypeError):
    """A setting has the wrong type or value. It is both kinds of error, as scikit-learn's is."""


def check_number(
    name: str,
    value: Any,
    least: float,
    *,
    most: float = np.inf,
    whole: bool = False,
    exclusive: bool = False,
    others: Collection[str | None] = (),
) -> None:
    """Require a finite number from `least` (or above it) to `most`, or one of `others`."""
    if value is None or isinstance(value, str):
        if value in others:
            return
    elif type(value) is int or isinstance(value, Integral if whole else (float, Real)):
        number: Any = value
        is_high_enough = number > least if exclusive else number >= least
        if is_high_enough and number <= most and number != np.inf:
            return
    wanted = (
        f"{'a whole number' if whole else 'a number'} {'above' if exclusive else 'from'} {least}"
    )
    wanted += f" to {most}" if most < np.inf else "" if exclusive else " up"
    wanted += "".join(f" or {other!r}" for other in others)
    raise InvalidParameterError(f"{name} must be {wanted}, not {value!r}")


def check_choice(name: str, value: Any, choices: Collection[Any]) -> None:
    if not isinstance(value, _CHOICE_TYPES) or value not in choices:
        raise InvalidParameterError(f"{name} must be one of {list(choices)}, not {value!r}")


def as_array(values: Any) -> np.ndarray:
    """`np.asarray`, but many times faster on pandas objects and lists of Python numbers."""
    if type(values) is np.ndarray:
        return values
    if hasattr(type(values), "iloc") and hasattr(values, "to_numpy"):
        return values.to_numpy()
    numbers = _kernels.labels.read_numbers(values)
    return np.asarray(values) if numbers is None else numbers


def as_floats(name: str, values: Any, shape: tuple[int | None, ...]) -> np.ndarray:
    """`values` as an aligned float64 array of `shape`, in which None stands for any length."""
    try:
        array = as_array(values)
        if array.dtype.kind == "c":
            raise TypeError("complex numbers are not supported")
        if array.dtype != np.float64 or not array.flags.aligned:
            array = array.astype(np.float64)
        if array is not values and isinstance(values, np.ndarray) and hasattr(values, "mask"):
            array = np.where(values.mask, np.nan, array)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be an array of real numbers: {error}") from None
    if array.shape != shape and not _fits(array.shape, shape):
        wanted = str(shape).replace("None", "any")
        raise ValueError(f"{name} must have shape {wanted}, not {array.shape}")
    return array


def _fits(shape: tuple[int, ...], pattern: tuple[int | None, ...]) -> bool:
    if len(shape) != len(pattern):
        return False
    for axis, wanted in enumerate(pattern):  # A generator takes three times as long.
        if wanted is not None and wanted != shape[axis]:
            return False
    return True


def refuse_where(name: str, values: np.ndarray, broken: np.ndarray, cause: str) -> None:
    if broken.any():
        place = np.unravel_index(broken.argmax(), broken.shape)
        index = f"[{', '.join(map(str, place))}]" if place else ""
        raise ValueError(f"{name}{index} is {values[place]}, but {cause}")


def as_nonnegative(name: str, values: Any, shape: tuple[int | None, ...]) -> np.ndarray:
    array = as_floats(name, values, shape)
    if not _kernels.simplex.are_nonnegative(array):
        broken = ~((array >= 0) & (array < np.inf))
        refuse_where(name, array, broken, "it must be finite and not negative")
    return array


def as_probabilities(name: str, values: Any, shape: tuple[int | None, ...]) -> np.ndarray:
    """A new array of distributions along the last axis, renormalised."""
    array = as_nonnegative(name, values, shape)
    if (probabilities := _kernels.simplex.normalise(array, SUM_TOLERANCE)) is not None:
        return probabilities
    totals = array.sum(axis=-1).ravel()
    row = np.argmax(abs(totals - 1) > SUM_TOLERANCE)
    place = f"row {row} of {name}" if array.ndim > 1 else name
    raise ValueError(f"{place} must sum to 1, but sums to {totals[row]:.9g}")


def as_sample_weight(sample_weight: Any, n_rows: int) -> np.ndarray | None:
    if sample_weight is None:
        return None
    if isinstance(sample_weight, Real):
        sample_weight = np.full(n_rows, sample_weight)
    weights = np.ascontiguousarray(as_nonnegative("sample_weight", sample_weight, (n_rows,)))
    refuse_where("sample_weight", weights, weights > 1e100, "it may be at most 1e100")
    return weights


def as_labels(labels: Any, n_rows: int, n_components: int) -> np.ndarray | None:
    if labels is None:
        return None
    array = as_floats("labels", labels, (n_rows,))
    valid = (array >= -1) & (array < n_components) & (array == np.floor(array))
    cause = f"it must be a component from 0 to {n_components - 1}, or -1 for unknown"
    refuse_where("labels", array, ~valid, cause)
    return array.astype(np.intp)


def as_generator(random_state: Any) -> np.random.Generator:
    """A generator from what scikit-learn takes as `random_state`, or from a generator."""
    if isinstance(random_state, np.random.Generator):
        return random_state
    if random_state is None or isinstance(random_state, np.random.RandomState):
        # None means NumPy's global state, so that `np.random.seed` makes a fit repeatable.
        return np.random.default_rng(int((random_state or np.random).random() * 2**53))
    check_number("random_state", random_state, 0, whole=True, others=(None,))
    return np.random.default_rng(random_state)


def is_readable(array: np.ndarray) -> bool:
    """Whether the kernels read this array where it lies."""
    dtype = array.dtype
    return dtype.char in "dflqihbLQIHB?" and dtype.isnative and array.flags.aligned


def readable_csr(matrix: Any, name: str = "X", summed: bool = True) -> Any:
    """A SciPy sparse matrix as CSR that the kernels read; if `summed`, each cell is stored once.

    SciPy's own loops trust the indices, so they run only after a check.
    """
    if matrix.ndim != 2 or matrix.dtype.kind not in "fiub":
        raise ValueError(f"{name} must be 2-D and real, not {matrix.ndim}-D {matrix.dtype}")
    if matrix.format in ("csc", "bsr"):
        copy(matrix).check_format()
    matrix = matrix.tocsr()
    indices = (matrix.indices, matrix.indptr)
    if not (is_readable(matrix.data) and all(is_readable(i) and i.flags.forc for i in indices)):
        matrix = copy(matrix)
        matrix.data = matrix.data.astype(np.float64)
        matrix.indices, matrix.indptr = (i.astype(np.int64) for i in indices)
    arrays = matrix.data, matrix.indices, matrix.indptr
    if summed and _kernels.sweep.Sparse(*arrays, *matrix.shape).repeats_a_cell():
        matrix = matrix.astype(np.float64, copy=True)
        matrix.sum_duplicates()
    return matrix
