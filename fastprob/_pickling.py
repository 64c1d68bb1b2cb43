"""Pickles that later releases can open."""

import operator
import sys
from collections.abc import Callable
from functools import wraps
from typing import Any, ClassVar, Self

import numpy as np

from .pickles import restore

# Raise this when the stored state changes, and upgrade older states in `__setstate__`.
FORMAT_VERSION = 1


class Versioned:
    """Pickles an object's attributes with a format version, and refuses a newer one.

    List it before scikit-learn's base classes: our format does not depend on their version.
    The attributes named in `_caches` are left out, so they need a default on the class. The rest
    may hold only builtins, NumPy's types and other `Versioned` objects.
    """

    _caches: ClassVar[tuple[str, ...]] = ()

    def _saved(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in self._caches}

    def _revive(self, saved: dict[str, Any]) -> None:
        vars(self).update(saved)

    def __copy__(self) -> Self:
        """With the caches, which a pickle leaves out."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __reduce_ex__(self, protocol: Any) -> Any:
        cls, path = type(self), type(self).__module__.split(".")[:2]
        if path[0] == "fastprob" and getattr(sys.modules[".".join(path)], cls.__name__, 0) is cls:
            return restore, (path[1], cls.__name__), self.__getstate__()
        return super().__reduce_ex__(protocol)  # A user's subclass goes by its own name.

    def __getstate__(self) -> dict[str, Any]:
        return {**self._saved(), "_format_version": FORMAT_VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        saved = dict(state)
        version = saved.pop("_format_version", FORMAT_VERSION)  # A subclass may save its own state.
        if version > FORMAT_VERSION:
            raise ValueError(
                f"this {type(self).__name__} was pickled in format {version}, but this fastprob "
                f"reads formats up to {FORMAT_VERSION}; upgrade fastprob to open it"
            )
        self._revive(_aligned(saved))


class Rebuilt(Versioned):
    """Pickled as the arguments that would make it, which `_saved` gives by name.

    Attributes that a user or a subclass has set go with them.
    """

    _made: dict[str, Any]  # what our `__init__` set, with the values of the public names

    def __init_subclass__(cls) -> None:
        if cls.__module__.startswith("fastprob."):
            cls.__init__ = _noting_attributes(cls.__init__)  # type: ignore[method-assign]

    @classmethod
    def _maker(cls) -> type:
        """A user's subclass may take other arguments."""
        return next(base for base in cls.__mro__ if base.__module__.startswith("fastprob."))

    def __getstate__(self) -> dict[str, Any]:
        added = {
            name: value
            for name, value in vars(self).items()
            if (name[0] != "_" and value is not self._made.get(name, self))
            or not (name in self._made or hasattr(self._maker(), name))
        }
        return super().__getstate__() | ({"_added": added} if added else {})

    def _revive(self, saved: dict[str, Any]) -> None:
        added = saved.pop("_added", {})
        vars(self._maker())["__init__"](self, **saved)
        vars(self).update(added)


def _noting_attributes(init: Callable[..., None]) -> Callable[..., None]:
    @wraps(init)
    def noting(self: Rebuilt, *args: Any, **kwargs: Any) -> None:
        before = set(vars(self))
        init(self, *args, **kwargs)
        made = {k: None if k[0] == "_" else v for k, v in vars(self).items() if k not in before}
        self._made = {"_made": None, **made}

    return noting


def _aligned(value: Any, outer: tuple[int, ...] = ()) -> Any:
    """Dask and joblib hand arrays back at any address, and the kernels need them aligned.

    A container with nothing to change stays itself: it may be shared, or not yet filled.
    """
    if type(value) in (np.ndarray, np.memmap):
        return np.asarray(value) if value.flags.aligned else np.array(value)
    if type(value) not in (dict, list, tuple) or id(value) in outer:
        return value
    items, outer = value.values() if type(value) is dict else value, (*outer, id(value))
    aligned = [_aligned(item, outer) for item in items]
    if all(map(operator.is_, aligned, items)):
        return value
    return type(value)(zip(value, aligned, strict=True) if type(value) is dict else aligned)
