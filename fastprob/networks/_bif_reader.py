"""Reads the Bayesian Interchange Format as JavaBayes, bnlearn, aGrUM and pgmpy write it."""

from __future__ import annotations

import gzip
import math
import re
import zlib
from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from .. import _kernels
from ._distributions import normalise
from ._limits import TooLargeError, size_text
from ._names import Names, Variable, row_text
from ._structure import Structure, StructureError, require_table

if TYPE_CHECKING:
    from .._kernels.bif import Block, Declaration

_BYTES_PER_CHARACTER = 32  # Of memory, while a file is parsed.
_TYPES_PROPERTY = re.compile(r'\s*python_types\s*=\s*"([a-z ]*)"\s*')

NAME_TYPES: dict[str, Callable[[str], Any]] = {
    "str": str,
    "int": int,
    "float": float,
    "bool": {"True": True, "False": False}.__getitem__,
}


def read_network(
    path: str | PathLike[str], memory_limit: float
) -> tuple[Structure, NDArray[np.float64]]:
    """The file's structure, and its tables end to end."""
    most = int(min(memory_limit / _BYTES_PER_CHARACTER, 2**40))
    with (gzip.open if is_gzip_name(path) else open)(path, "rb") as file:
        content = bytearray()
        try:
            while len(content) <= most and (chunk := file.read(2**16)):
                content += chunk
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise ValueError(f"{path} is not a whole gzip file: {error}") from None
    if len(content) > most:
        raise TooLargeError(
            f"{path} holds over {size_text(most)} of text, the most that can be read within "
            f"memory_limit, which is {size_text(memory_limit)}"
        )
    if b"\0" in content:
        raise ValueError(f"{path} is not UTF-8 text; save it as UTF-8, or name it .gz if gzipped")
    # Comments may be in any encoding. Names may not.
    return _Reader(content.decode("utf-8-sig", "surrogateescape"), path).network(memory_limit)


def is_gzip_name(path: str | PathLike[str]) -> bool:
    return Path(path).suffix.lower() == ".gz"


class _Reader:
    """Gives the parsed text its meaning. `subject` is the variable that an error is to name."""

    def __init__(self, text: str, path: str | PathLike[str]) -> None:
        self.text, self.path = text, path
        self.subject: str | None = None

    def place(self, at: int) -> str:
        line = 1 + len(re.findall(r"\r\n?|\n", self.text[:at]))
        subject = "" if self.subject is None else f", variable {self.subject!r}"
        return f"{self.path}, line {line}{subject}: "

    def fail(self, cause: str, at: int) -> NoReturn:
        raise ValueError(self.place(at) + cause) from None

    def network(self, memory_limit: float) -> tuple[Structure, NDArray[np.float64]]:
        try:
            return self.assemble(*_kernels.bif.parse(self.text), memory_limit)
        except _kernels.bif.Fault as fault:
            cause, at, subject = fault.args
            self.subject = subject or self.subject
            self.fail(cause, at)

    def assemble(
        self, declarations: list[Declaration], blocks: list[Block], memory_limit: float
    ) -> tuple[Structure, NDArray[np.float64]]:
        spelt = self.variables(declarations)
        families = self.families(blocks, spelt, memory_limit)
        variables = []
        for v, (at, self.subject, _, _, properties) in enumerate(declarations):
            if v not in families:
                self.fail("it has no probability block", at)
            variables.append(self.restore_types(spelt[v], properties, at))
        try:
            structure = Structure(
                variables, [families[v][0] for v in range(len(spelt))], memory_limit
            )
        except StructureError as error:
            self.subject = spelt[error.variable].name
            self.fail(str(error), families[error.variable][1])
        parameters = np.empty(structure.starts[-1])
        for v, (family, at, entries) in families.items():
            self.subject, parents = spelt[v].name, [spelt[parent] for parent in family]
            rows = structure.rows(parameters, v)
            places = _kernels.bif.fill_table(rows, entries, parents, row_text)
            if fault := normalise(rows):
                row, cause = fault
                if not places[row]:
                    self.fail(f"the row{row_text(parents, row)} is missing", at)
                self.fail(f"the probabilities{row_text(parents, row)} {cause}", places[row])
        return structure, parameters

    def variables(self, declarations: list[Declaration]) -> list[Variable]:
        """The variables, with their names as the file spells them."""
        declared: dict[str, Variable] = {}
        for at, self.subject, states_at, states, _ in declarations:
            if self.subject in declared:
                self.fail("it is declared twice", at)
            try:
                declared[self.subject] = Variable(self.subject, states)
            except ValueError as error:
                self.fail(str(error), states_at)
        if not declared:
            self.fail("the file declares no variable", len(self.text))
        return list(declared.values())

    def families(
        self, blocks: list[Block], variables: list[Variable], memory_limit: float
    ) -> dict[int, tuple[tuple[int, ...], int, list[Any]]]:
        """By variable: its parents, and the place and entries of its block."""
        names = Names([variable.name for variable in variables], "variable")
        sizes = list(map(len, variables))
        families, n_entries = {}, 0
        for at, groups, entries in blocks:
            members: list[str] = []
            for group in groups:
                members += [phrase] if (phrase := " ".join(group)) in names.codes else group
            self.subject = members[0]
            try:
                v, *parents = map(names.code, members)
            except ValueError as error:
                self.fail(str(error), at)
            if v in families:
                self.fail("it has a second probability block", at)
            if len(set(parents)) < len(parents):
                self.fail("a parent is listed twice", at)
            families[v] = tuple(parents), at, entries
            n_entries += math.prod(map(sizes.__getitem__, parents), start=sizes[v])
            try:
                require_table(variables[v], len(parents), n_entries, memory_limit)
            except TooLargeError as error:
                raise TooLargeError(self.place(at) + str(error)) from None
        return families

    def restore_types(self, spelt: Variable, properties: list[str], at: int) -> Variable:
        """Names that were numbers or booleans when we wrote them become so again."""
        for found in filter(None, map(_TYPES_PROPERTY.fullmatch, properties)):
            try:
                pairs = zip(found[1].split(), (spelt.name, *spelt.names), strict=True)
                name, *states = (NAME_TYPES[type_](text) for type_, text in pairs)
                return Variable(name, states)
            except (KeyError, ValueError):
                self.fail("its python_types property does not fit its names", at)
        return spelt
