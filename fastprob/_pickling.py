"""Pickles that later releases can open."""

import sys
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
        version = saved.pop("_format_version")
        if version > FORMAT_VERSION:
            raise ValueError(
                f"this {type(self).__name__} was pickled in format {version}, but this fastprob "
                f"reads formats up to {FORMAT_VERSION}; upgrade fastprob to open it"
            )
        self._revive(_aligned(saved))


class Rebuilt(Versioned):
    """Pickled as the arguments that would make it, which `_saved` gives by name."""

    def _revive(self, saved: dict[str, Any]) -> None:
        # A user's subclass may take other arguments.
        maker = next(cls for cls in type(self).__mro__ if cls.__module__.startswith("fastprob."))
        vars(maker)["__init__"](self, **saved)


def _aligned(value: Any) -> Any:
    """Dask and joblib hand arrays back at any address, and the kernels need them aligned."""
    if type(value) in (np.ndarray, np.memmap):
        return np.asarray(value) if value.flags.aligned else np.array(value)
    if type(value) is dict:
        return {key: _aligned(item) for key, item in value.items()}
    return type(value)(map(_aligned, value)) if type(value) in (list, tuple) else value
