"""Writes the Bayesian Interchange Format, in bnlearn's dialect."""

from __future__ import annotations

import gzip
import re
from collections.abc import Iterator, Sequence
from itertools import product
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._bif_reader import NAME_TYPES, is_gzip_name
from ._structure import Structure

_BARE = re.compile(r"(?:[\w.+<>=-]|/(?!/))+")
# Some readers drop the quotation marks first, so BIF's own punctuation is escaped within them.
_PUNCTUATION = '"\\{}();,|'


def write_network(
    path: str | PathLike[str], structure: Structure, parameters: NDArray[np.float64]
) -> None:
    content = "".join(_lines(structure, parameters)).encode()
    Path(path).write_bytes(gzip.compress(content, mtime=0) if is_gzip_name(path) else content)


def _spell(names: Sequence[Any]) -> list[str]:
    by_text: dict[str, Any] = {}
    for name in names:
        if by_text.setdefault(str(name), name) is not name:
            raise ValueError(f"BIF cannot tell {by_text[str(name)]!r} from {name!r}; rename one")
    return [text if _BARE.fullmatch(text) else _quote(text) for text in by_text]


def _quote(text: str) -> str:
    def escaped(character: str) -> bool:
        return character in _PUNCTUATION or (not character.isprintable() and ord(character) < 2**16)

    return '"' + "".join(f"\\u{ord(c):04x}" if escaped(c) else c for c in text) + '"'


def _lines(structure: Structure, parameters: NDArray[np.float64]) -> Iterator[str]:
    names = _spell(structure.names.names)
    states = [_spell(variable.names) for variable in structure.variables]
    # Where no comma or bar shows that a list has one name, some readers part it at a space.
    for v, parents in enumerate(structure.parents):
        if not parents:
            names[v] = names[v].replace(" ", "\\u0020")
        if len(states[v]) == 1:
            states[v][0] = states[v][0].replace(" ", "\\u0020")
    yield "network unknown {\n}\n"
    for v, variable in enumerate(structure.variables):
        yield f"variable {names[v]} {{\n"
        yield f"  type discrete [ {len(variable)} ] {{ {', '.join(states[v])} }};\n"
        types = [type(name).__name__ for name in (variable.name, *variable.names)]
        types = [type_ if type_ in NAME_TYPES else "str" for type_ in types]
        if set(types) != {"str"}:
            yield f'  property python_types = "{" ".join(types)}";\n'
        yield "}\n"
    for v, parents in enumerate(structure.parents):
        given = f" | {', '.join(names[parent] for parent in parents)}" if parents else ""
        yield f"probability ( {names[v]}{given} ) {{\n"
        rows = structure.rows(parameters, v).tolist()
        for key, row in zip(product(*(states[parent] for parent in parents)), rows, strict=True):
            label = f"({', '.join(key)})" if parents else "table"
            yield f"  {label} {', '.join(map(repr, row))};\n"
        yield "}\n"
