"""Pickles that later releases can open."""

import sys
from typing import Any, ClassVar

from .pickles import restore

# Raise this when the stored state changes, and upgrade older states in `__setstate__`.
FORMAT_VERSION = 1


class Versioned:
    """Pickles an object's attributes with a format version, and refuses a newer one.

    List it before scikit-learn's base classes: our format does not depend on their version.
    The attributes named in `_caches` are left out, so they need a default on the class.
    """

    _caches: ClassVar[tuple[str, ...]] = ()

    def __reduce_ex__(self, protocol: Any) -> Any:
        cls, path = type(self), type(self).__module__.split(".")[:2]
        if path[0] == "fastprob" and getattr(sys.modules[".".join(path)], cls.__name__, 0) is cls:
            return restore, (path[1], cls.__name__), self.__getstate__()
        return super().__reduce_ex__(protocol)  # A user's subclass goes by its own name.

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name not in self._caches}
        return {**state, "_format_version": FORMAT_VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        version = state["_format_version"]
        if version > FORMAT_VERSION:
            raise ValueError(
                f"this {type(self).__name__} was pickled in format {version}, but this fastprob "
                f"reads formats up to {FORMAT_VERSION}; upgrade fastprob to open it"
            )
        vars(self).update(state)
        del vars(self)["_format_version"]
