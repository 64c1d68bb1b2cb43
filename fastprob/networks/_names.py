"""Finding variables and states by name, as users type them and as pandas reads them back."""

from __future__ import annotations

import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Set
from difflib import get_close_matches
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from .._frames import is_missing, listing


def tidy(text: str) -> str:
    """Text without the differences that nobody can see."""
    return unicodedata.normalize("NFC", text).strip()


def is_blank(value: Any) -> bool:
    return not value.strip() if isinstance(value, str) else is_missing(value)


def _meaning(value: Any) -> tuple[str, Any]:
    """What a CSV reader makes of a name: "TRUE" is True, and "01" is 1."""
    if isinstance(value, bool | np.bool_):
        return "truth", bool(value)
    if isinstance(value, Real):
        return "number", value
    text = tidy(str(value))
    if text.lower() in ("true", "false"):
        return "truth", text.lower() == "true"
    for parse in () if "_" in text else (int, float):  # Python alone would read 1_5 as 15.
        try:
            return "number", parse(text)
        except ValueError:
            pass
    return "text", text


_SETS = (set, frozenset)


class Names:
    """Distinct names in order. `noun` and `owner` say what they are, for errors."""

    def __init__(self, names: Iterable[Any], noun: str, owner: str = "") -> None:
        self.names = tuple(names)
        self.all_text = set(map(type, self.names)) == {str}
        if not self.all_text:
            self.names = tuple(n.item() if _is_numpy_scalar(n) else n for n in self.names)
        self.noun, self.owner = noun, owner
        try:
            self.codes = {name: code for code, name in enumerate(self.names)}
        except TypeError as error:
            raise TypeError(f"each {noun}{owner} must be a name, such as text: {error}") from None
        if len(self.codes) < len(self.names):
            repeated = Counter(self.names).most_common(1)[0][0]
            raise ValueError(f"the {noun} {repeated!r}{owner} is listed twice")

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def _by_meaning(self) -> dict[tuple[str, Any], list[int]]:
        groups: dict[tuple[str, Any], list[int]] = {}
        for code, name in enumerate(self.names):
            groups.setdefault(_meaning(name), []).append(code)
        return groups

    def find(self, value: Any) -> int | None:
        """The position of the name, or else of the only name that reads as the same value."""
        try:
            return self.codes[value]
        except KeyError:
            pass
        except TypeError:
            return None
        if is_missing(value):
            return None
        if isinstance(value, str) and tidy(value) in self.codes:
            return self.codes[tidy(value)]
        matches = self._by_meaning.get(_meaning(value), [])
        return matches[0] if len(matches) == 1 else None

    def code(self, value: Any, place: str = "") -> int:
        """As `find`, but an unknown name is an error that lists the known ones."""
        if (code := self.find(value)) is not None:
            return code
        by_text = {str(name).lower(): name for name in self.names}
        close = get_close_matches(str(value).lower()[:200], by_text, 1)
        hint = f" (did you mean {by_text[close[0]]!r}?)" if close else ""
        raise ValueError(
            f"{place}{value!r} is not a {self.noun}{self.owner}{hint}; the {self.noun}s are "
            f"{listing(self.names, 100)}"
        )

    def select(self, names: Any, argument: str) -> tuple[int, ...]:
        """The positions of one name, or of each of several."""
        place = argument + ": "
        if isinstance(names, str) or not (type(names) is list or isinstance(names, Iterable)):
            return (self.code(names, place),)
        if isinstance(names, tuple) and names in self.codes:
            return (self.codes[names],)
        codes = [self.code(name, place) for name in names]
        if len(set(codes)) < len(codes):
            repeated = self.names[Counter(codes).most_common(1)[0][0]]
            raise ValueError(f"{argument} lists {repeated!r} twice")
        return tuple(sorted(codes) if isinstance(names, _SETS) else codes)


def _is_numpy_scalar(name: Any) -> bool:
    return isinstance(name, np.generic) and name.dtype.kind not in "Mm"


def _is_ordered(names: Any) -> bool:
    unordered = isinstance(names, Set) and not hasattr(names, "mapping")  # A dict's keys have one.
    return isinstance(names, Iterable) and not (unordered or isinstance(names, str | bytes))


class Variable(Names):
    """A variable's name, and the names of its states."""

    def __init__(self, name: Any, states: Iterable[Any]) -> None:
        if not isinstance(states, list) and not _is_ordered(states):
            raise TypeError(f"the states of {name!r} must be a list of names, not {states!r}")
        super().__init__(states, "state", f" of {name!r}")
        self.name = name
        if not self.names:
            raise ValueError(f"{name!r} has no states")
        if not self.all_text and any(map(is_missing, self.names)):
            raise ValueError(f"{name!r} has None or NaN as a state, but those mean 'unobserved'")


def read_variables(states: Mapping[Any, Iterable[Any]]) -> list[Variable]:
    if not isinstance(states, Mapping):
        raise TypeError(f"states must map each variable to a list of its states, not {states!r}")
    if not states:
        raise ValueError("states must name at least one variable")
    names = Names(states, "variable").names
    return list(map(Variable, names, states.values()))


def row_text(parents: list[Variable], row: int) -> str:
    """Which row of a conditional table this is, as in " given A = 'a0'"."""
    codes = np.unravel_index(row, [len(parent) for parent in parents]) if parents else ()
    pairs = [f"{p.name!r} = {p.names[code]!r}" for p, code in zip(parents, codes, strict=True)]
    return f" given {', '.join(pairs)}" if pairs else ""
