"""Reads the Bayesian Interchange Format as JavaBayes, bnlearn, aGrUM and pgmpy write it."""

from __future__ import annotations

import gzip
import math
import re
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from ._distributions import first_fault
from ._limits import TooLargeError, size_text
from ._names import Names, Variable, row_text
from ._structure import Structure, StructureError, require_table

_BYTES_PER_CHARACTER = 16  # Of memory, while a file is parsed.
_SKIPPED = re.compile(r"\s+|//[^\r\n]*|/\*.*?\*/", re.DOTALL)
_TOKEN = re.compile(
    r'[{}()\[\];,|]|"[^"\\\r\n]*(?:\\.[^"\\\r\n]*)*"|(?:[^\s{}()\[\];,|"/]|/(?![/*]))+'
)
_PROPERTY = re.compile(r'[^;"]*(?:"[^"]*"[^;"]*)*;')
_ESCAPE = re.compile(r'\\(["\\])|\\u([0-9a-f]{4})')
_UNDECODED = re.compile("[\udc80-\udcff]")
_NUMBER = re.compile(r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?")
_PLAIN_NUMBERS = re.compile(r"([-+.0-9eE,\s]*);")
_PLAIN_WORDS = re.compile(r"([\w\s,|.-]*)([){}])")
_TYPES_PROPERTY = re.compile(r'\s*python_types\s*=\s*"([a-z ]*)"\s*;')
_PUNCTUATION = frozenset("{}()[];,|")

NAME_TYPES: dict[str, Callable[[str], Any]] = {
    "str": str,
    "int": int,
    "float": float,
    "bool": {"True": True, "False": False}.__getitem__,
}


@dataclass
class _Declaration:
    at: int
    states: Variable  # as the file spells them
    types: list[str]


@dataclass
class _Entry:
    at: int
    kind: str  # "table", "default" or "("
    states: list[list[str]]
    numbers: list[float]


@dataclass
class _Block:
    at: int
    family: list[list[str]]
    entries: list[_Entry] = field(default_factory=list)


def read_network(
    path: str | PathLike[str], memory_limit: float
) -> tuple[Structure, list[NDArray[np.float64]]]:
    """The file's structure, and the rows of each variable's table."""
    most = int(min(memory_limit / _BYTES_PER_CHARACTER, 2**40))
    with (gzip.open if is_gzip_name(path) else open)(path, "rb") as file:
        content = bytearray()
        try:
            while len(content) <= most and (chunk := file.read(2**20)):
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


class _Scanner:
    """`token` is the next token, or "" at the end, and it begins at `at`."""

    def __init__(self, text: str, path: str | PathLike[str]) -> None:
        self.text, self.path = text, path
        self.subject: str | None = None
        self.token, self.at = "", 0
        self.advance()

    def place(self, at: int) -> str:
        line = 1 + len(re.findall(r"\r\n?|\n", self.text[:at]))
        subject = "" if self.subject is None else f", variable {self.subject!r}"
        return f"{self.path}, line {line}{subject}: "

    def fail(self, message: str, at: int | None = None) -> NoReturn:
        raise ValueError(self.place(self.at if at is None else at) + message) from None

    def unexpected(self, wanted: str) -> NoReturn:
        found = repr(self.token[:60]) if self.token else "the end of the file"
        self.fail(f"expected {wanted}, but found {found}")

    def advance(self) -> str:
        """Move on, and return the token that was next."""
        passed = self.token
        self.at += len(passed)
        while skipped := _SKIPPED.match(self.text, self.at):
            self.at = skipped.end()
        found = _TOKEN.match(self.text, self.at)
        if not found and self.at < len(self.text):
            self.fail("a quotation or a comment is never closed")
        self.token = found[0] if found else ""
        return passed

    def expect(self, token: str) -> None:
        if self.token.lower() != token:
            self.unexpected(repr(token))
        self.advance()

    def words(self, closer: str) -> list[list[str]]:
        """The names up to `closer`, in groups as commas and bars part them."""
        plain = _PLAIN_WORDS.match(self.text, self.at)
        if plain and plain[2] == closer:
            self.token = plain[0]
            self.advance()
            return list(filter(None, map(str.split, plain[1].replace("|", ",").split(","))))
        groups: list[list[str]] = [[]]
        while self.token != closer:
            if self.token in (",", "|"):
                groups.append([])
            elif not self.token or self.token in _PUNCTUATION:
                self.unexpected(f"a name or {closer!r}")
            elif _UNDECODED.search(self.token):
                self.fail("a name is not UTF-8 text; save the file as UTF-8")
            elif self.token[0] == '"':
                groups[-1].append(
                    _ESCAPE.sub(lambda m: m[1] or chr(int(m[2], 16)), self.token[1:-1])
                )
            else:
                groups[-1].append(self.token)
            self.advance()
        self.advance()
        return [group for group in groups if group]

    def numbers(self) -> list[float]:
        if plain := _PLAIN_NUMBERS.match(self.text, self.at):  # No comments: take them at once.
            try:
                numbers = list(map(float, plain[1].replace(",", " ").split()))
            except ValueError:
                pass  # The loop below names the culprit.
            else:
                self.token = plain[0]
                self.advance()
                return numbers
        numbers = []
        while self.token != ";":
            if _NUMBER.fullmatch(self.token):
                numbers.append(float(self.token))
            elif self.token != ",":
                self.unexpected("a probability or ';'")
            self.advance()
        self.advance()
        return numbers

    def property_text(self) -> str:
        found = _PROPERTY.match(self.text, self.at + len(self.token))
        if not found:
            self.fail("a property has no ';' at its end")
        self.token += found[0]
        self.advance()
        return found[0]


def _as_names(groups: list[list[str]], count: int) -> list[str]:
    """If commas give the right number of names, spaces lie within names. Else they part them."""
    words = [word for group in groups for word in group]
    return [" ".join(group) for group in groups] if len(groups) == count else words


class _Reader(_Scanner):
    def network(self, memory_limit: float) -> tuple[Structure, list[NDArray[np.float64]]]:
        declared: dict[str, _Declaration] = {}
        blocks: list[_Block] = []
        while self.token:
            self.subject = None
            keyword = self.token.lower()
            if keyword == "network":
                self.skip_header()
            elif keyword == "variable":
                declaration = self.declaration()
                if declared.setdefault(str(self.subject), declaration) is not declaration:
                    self.fail("it is declared twice", declaration.at)
            elif keyword == "probability":
                blocks.append(self.block())
            else:
                self.unexpected("'network', 'variable' or 'probability'")
        if not declared:
            self.fail("the file declares no variable")
        return self.assemble(declared, blocks, memory_limit)

    def skip_header(self) -> None:
        self.advance()
        self.words("{")
        while self.token.lower() == "property":
            self.property_text()
        self.expect("}")

    def declaration(self) -> _Declaration:
        at, states, types = self.at, None, list[str]()
        self.advance()
        if len(name := self.words("{")) != 1:
            self.fail("a variable must have one name", at)
        self.subject = " ".join(name[0])
        while self.token != "}" or states is None:
            if self.token.lower() == "property":
                if found := _TYPES_PROPERTY.fullmatch(self.property_text()):
                    types = found[1].split()
            elif states is None:
                states = self.states()
            else:
                self.unexpected("'property' or '}'")
        self.advance()
        return _Declaration(at, states, types)

    def states(self) -> Variable:
        at = self.at
        for token in "type", "discrete", "[":
            self.expect(token)
        if not self.token.isdecimal() or len(self.token) > 30:
            self.unexpected("the number of states")
        count = int(self.advance())
        self.expect("]")
        self.expect("{")
        states = _as_names(self.words("}"), count)
        self.expect(";")
        if len(states) != count:
            self.fail(f"it declares {count:,} states, but lists {len(states)}", at)
        try:
            return Variable(self.subject, states)
        except ValueError as error:
            self.fail(str(error), at)

    def block(self) -> _Block:
        at = self.at
        self.advance()
        self.expect("(")
        block = _Block(at, self.words(")"))
        if not block.family:
            self.fail("a probability block must name its variable", at)
        self.subject = " ".join(block.family[0]) if len(block.family) > 1 else block.family[0][0]
        self.expect("{")
        while self.token != "}":
            at, kind = self.at, self.token.lower()
            if kind == "property":
                self.property_text()
            elif kind in ("table", "default", "("):
                self.advance()
                states = self.words(")") if kind == "(" else []
                block.entries.append(_Entry(at, kind, states, self.numbers()))
            else:
                self.unexpected("'table', 'default', a row or '}'")
        self.advance()
        return block

    def code(self, names: Names, name: str, at: int) -> int:
        try:
            return names.code(name)
        except ValueError as error:
            self.fail(str(error), at)

    def assemble(
        self, declared: dict[str, _Declaration], blocks: list[_Block], memory_limit: float
    ) -> tuple[Structure, list[NDArray[np.float64]]]:
        names = Names(declared, "variable")
        spelt = [declaration.states for declaration in declared.values()]
        families: dict[int, tuple[_Block, tuple[int, ...]]] = {}
        n_entries = 0
        for block in blocks:
            members = []
            for group in block.family:
                members += [" ".join(group)] if " ".join(group) in declared else group
            self.subject = members[0]
            v, *parents = (self.code(names, member, block.at) for member in members)
            if v in families:
                self.fail("it has a second probability block", block.at)
            if len(set(parents)) < len(parents):
                self.fail("a parent is listed twice", block.at)
            families[v] = block, tuple(parents)
            n_entries += math.prod(len(spelt[member]) for member in (v, *parents))
            try:
                require_table(spelt[v], len(parents), n_entries, memory_limit)
            except TooLargeError as error:
                raise TooLargeError(self.place(block.at) + str(error)) from None
        variables = []
        for v, (self.subject, declaration) in enumerate(declared.items()):
            if v not in families:
                self.fail("it has no probability block", declaration.at)
            variables.append(self.restore_types(declaration))
        try:
            structure = Structure(
                variables, [families[v][1] for v in range(len(spelt))], memory_limit
            )
        except StructureError as error:
            self.subject = names.names[error.variable]
            self.fail(str(error), families[error.variable][0].at)
        return structure, [
            self.rows(families[v][0], spelt[v], [spelt[parent] for parent in parents])
            for v, parents in enumerate(structure.parents)
        ]

    def restore_types(self, declaration: _Declaration) -> Variable:
        """Names that were numbers or booleans when we wrote them become so again."""
        spelt, types = declaration.states, declaration.types
        if not types:
            return spelt
        try:
            pairs = zip(types, (spelt.name, *spelt.names), strict=True)
            name, *states = (NAME_TYPES[type_](text) for type_, text in pairs)
            return Variable(name, states)
        except (KeyError, ValueError):
            self.fail("its python_types property does not fit its names", declaration.at)

    def rows(
        self, block: _Block, variable: Variable, parents: list[Variable]
    ) -> NDArray[np.float64]:
        self.subject = str(variable.name)
        rows = np.zeros((math.prod(map(len, parents)), len(variable)))
        given_at = np.zeros(len(rows), np.intp)
        default = None
        for entry in block.entries:
            expected = rows.size if entry.kind == "table" else len(variable)
            if len(entry.numbers) != expected:
                self.fail(
                    f"expected {expected:,} probabilities, but found {len(entry.numbers):,}",
                    entry.at,
                )
            if entry.kind == "default":
                if default is not None:
                    self.fail("the default row is repeated", entry.at)
                if fault := first_fault(np.array([entry.numbers])):
                    self.fail(f"the default probabilities {fault[1]}", entry.at)
                default = entry
            elif entry.kind == "table":
                if given_at.any():
                    self.fail("the table repeats rows that are already given", entry.at)
                # The variable's own state varies slowest, and the last parent's fastest.
                rows[:], given_at[:] = np.reshape(entry.numbers, rows.shape[::-1]).T, entry.at
            else:
                row = self.row_index(entry, parents)
                if given_at[row]:
                    self.fail(f"the row{row_text(parents, row)} is repeated", entry.at)
                rows[row], given_at[row] = entry.numbers, entry.at
        if default is not None:
            np.copyto(rows, default.numbers, where=(given_at == 0)[:, None])
        elif not given_at.all():
            self.fail(f"the row{row_text(parents, int(given_at.argmin()))} is missing", block.at)
        if fault := first_fault(rows):
            row, cause = fault
            self.fail(f"the probabilities{row_text(parents, row)} {cause}", int(given_at[row]))
        return rows

    def row_index(self, entry: _Entry, parents: list[Variable]) -> int:
        states = _as_names(entry.states, len(parents))
        if len(states) != len(parents):
            self.fail(f"a row names {len(states)} states for {len(parents)} parents", entry.at)
        row = 0
        for parent, state in zip(parents, states, strict=True):
            row = row * len(parent) + self.code(parent, state, entry.at)
        return row
