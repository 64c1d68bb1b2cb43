"""Pickles that later releases can open."""

from typing import Any, ClassVar

# Raise this when the stored state changes, and upgrade older states in `__setstate__`.
FORMAT_VERSION = 1


class Versioned:
    """Pickles an object's attributes with a format version, and refuses a newer one.

    List it before scikit-learn's base classes: our format does not depend on their version.
    The attributes named in `_caches` are left out, so they need a default on the class.
    """

    _caches: ClassVar[tuple[str, ...]] = ()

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
