"""The syntax of the Bayesian Interchange Format, as JavaBayes, bnlearn, aGrUM and pgmpy use it."""

cimport cython
cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from cpython.mem cimport PyMem_Free

from arrays cimport checked_data, write_doubles

import re

import numpy as np

cnp.import_array()

cdef extern from "Python.h":
    Py_UCS4* PyUnicode_AsUCS4Copy(object text) except NULL

cdef object ESCAPE = re.compile(r'\\(["\\])|\\u([0-9a-f]{4})')


class Fault(ValueError):
    """Its arguments are the cause, the place in the text, and the variable or None."""


cdef inline bint is_punctuation(Py_UCS4 character) noexcept:
    return character in "{}()[];,|"


def unescape(found):
    return found[1] or chr(int(found[2], 16))


cdef tuple readings(list groups):
    """The names if spaces lie within them, and the names if spaces part them."""
    cdef list group, words = []
    for group in groups:
        words += group
    return words if len(words) == len(groups) else [" ".join(group) for group in groups], words


cdef list names_in(tuple both, object count):
    """Commas decide, if they give the right number of names."""
    return both[0] if len(both[0]) == count else both[1]


@cython.final
cdef class Parser:
    """The next token is ``text[at:end]``. `mark` is its first character, or 0 at the text's end."""

    cdef str text, subject
    cdef Py_UCS4* characters  # They end in a 0, at which every loop stops.
    cdef Py_ssize_t at, end
    cdef Py_UCS4 mark

    def __cinit__(self, str text not None):
        self.text, self.characters = text, PyUnicode_AsUCS4Copy(text)

    def __dealloc__(self):
        PyMem_Free(self.characters)

    cdef inline Py_UCS4 peek(self, Py_ssize_t at) noexcept:
        return self.characters[at]

    cdef inline bint opens_comment(self, Py_ssize_t at) noexcept:
        return self.peek(at) == "/" and self.peek(at + 1) in "/*"

    cdef str token(self):
        return self.text[self.at:self.end]

    cdef int fail(self, str cause, Py_ssize_t at) except -1:
        raise Fault(cause, at, self.subject)

    cdef int unexpected(self, str wanted) except -1:
        found = repr(self.token()[:60]) if self.mark else "the end of the file"
        return self.fail(f"expected {wanted}, but found {found}", self.at)

    cdef int advance(self) except -1:
        cdef Py_ssize_t at = self.end, end
        cdef Py_UCS4 character
        while True:
            while self.peek(at).isspace():
                at += 1
            if not self.opens_comment(at):
                break
            if self.peek(at + 1) == "/":
                while self.peek(at) not in "\r\n\0":
                    at += 1
                continue
            end = self.text.find("*/", at + 2)
            if end < 0:
                self.fail("a comment is never closed", at)
            at = end + 2
        self.at, self.mark, end = at, self.peek(at), at + 1
        if self.mark == '"':
            while self.peek(end) != '"':
                end += self.peek(end) == "\\"
                if self.peek(end) in "\r\n\0":
                    self.fail("a quotation is never closed", at)
                end += 1
            end += 1
        elif self.mark and not is_punctuation(self.mark):
            while True:
                character = self.peek(end)
                if character in '"\0' or character.isspace() or is_punctuation(character):
                    break
                if character == "/" and self.opens_comment(end):
                    break
                end += 1
        self.end = min(end, len(self.text))
        return 0

    cdef int expect(self, str token) except -1:
        if not self.is_at(token):
            self.unexpected(repr(token))
        return self.advance()

    cdef bint is_at(self, str token) except -1:
        return self.end - self.at == len(token) and self.token().lower() == token

    cdef str name(self):
        cdef Py_ssize_t i
        for i in range(self.at, self.end):
            if 0xDC80 <= <long>self.peek(i) <= 0xDCFF:
                self.fail("a name is not UTF-8 text; save the file as UTF-8", self.at)
        if self.mark != '"':
            return self.token()
        cdef str quoted = self.text[self.at + 1:self.end - 1]
        return ESCAPE.sub(unescape, quoted) if "\\" in quoted else quoted

    cdef list groups(self, Py_UCS4 closer):
        """The names up to `closer`, in groups as commas and bars part them."""
        cdef list groups = [], group = None
        while self.mark != closer:
            if self.mark in ",|":
                group = None
            elif not self.mark or is_punctuation(self.mark):
                self.unexpected(f"a name or '{closer}'")
            elif group is None:
                group = [self.name()]
                groups.append(group)
            else:
                group.append(self.name())
            self.advance()
        self.advance()
        return groups

    cdef list numbers(self):
        cdef list numbers = []
        cdef Py_ssize_t i
        while self.mark != ";":
            if self.mark != ",":
                try:
                    for i in range(self.at, self.end):
                        if self.peek(i) not in "0123456789+-.eE":  # Python would read nan and 1_5.
                            raise ValueError
                    numbers.append(float(self.token()))
                except ValueError:
                    self.unexpected("a probability or ';'")
            self.advance()
        self.advance()
        return numbers

    cdef str property_text(self):
        cdef Py_ssize_t start = self.end
        cdef bint quoted = False
        while quoted or self.peek(self.end) != ";":
            if not self.peek(self.end):
                self.fail("a property has no ';' at its end", self.at)
            quoted ^= self.peek(self.end) == '"'
            self.end += 1
        text = self.text[start:self.end]
        self.end += 1
        self.advance()
        return text

    cdef int skip_header(self) except -1:
        self.advance()
        self.groups("{")
        while self.is_at("property"):
            self.property_text()
        return self.expect("}")

    cdef tuple declaration(self):
        cdef Py_ssize_t at = self.at, states_at = 0
        cdef list properties = [], states = None
        self.advance()
        cdef list name = self.groups("{")
        if len(name) != 1:
            self.fail("a variable must have one name", at)
        self.subject = " ".join(name[0])
        while self.mark != "}" or states is None:
            if self.is_at("property"):
                properties.append(self.property_text())
            elif states is None:
                states_at = self.at
                states = self.states()
            else:
                self.unexpected("'property' or '}'")
        self.advance()
        return at, self.subject, states_at, states, properties

    cdef list states(self):
        cdef Py_ssize_t at = self.at
        self.expect("type")
        self.expect("discrete")
        self.expect("[")
        if not self.token().isdecimal() or self.end - self.at > 30:
            self.unexpected("the number of states")
        count = int(self.token())
        self.advance()
        self.expect("]")
        self.expect("{")
        cdef list states = names_in(readings(self.groups("}")), count)
        self.expect(";")
        if len(states) != count:
            self.fail(f"it declares {count:,} states, but lists {len(states)}", at)
        return states

    cdef tuple block(self):
        cdef Py_ssize_t at = self.at, entry_at
        cdef list entries = []
        self.advance()
        self.expect("(")
        cdef list family = self.groups(")")
        if not family:
            self.fail("a probability block must name its variable", at)
        self.subject = " ".join(family[0]) if len(family) > 1 else family[0][0]
        self.expect("{")
        while self.mark != "}":
            PyErr_CheckSignals()
            entry_at = self.at
            if self.mark == "(":
                self.advance()
                key = readings(self.groups(")"))
            elif self.is_at("table") or self.is_at("default"):
                key = self.token().lower()
                self.advance()
            elif self.is_at("property"):
                self.property_text()
                continue
            else:
                self.unexpected("'table', 'default', a row or '}'")
            entries.append((entry_at, key, self.numbers()))
        self.advance()
        return at, family, entries


def parse(str text not None):
    """The declarations and the probability blocks of a text that has no NUL.

    A declaration is (place, name, place of the states, states, properties). A block is (place,
    groups of names, entries), and its entries are for `fill_table`.
    """
    cdef Parser parser = Parser(text)
    cdef list declarations = [], blocks = []
    parser.advance()
    while parser.mark:
        parser.subject = None
        if parser.is_at("variable"):
            declarations.append(parser.declaration())
        elif parser.is_at("probability"):
            blocks.append(parser.block())
        elif parser.is_at("network"):
            parser.skip_header()
        else:
            parser.unexpected("'network', 'variable' or 'probability'")
    return declarations, blocks


cdef Py_ssize_t row_of(tuple key, list parents, Py_ssize_t n_rows) except -1:
    cdef list states = names_in(key, len(parents))
    cdef Py_ssize_t i, row = 0
    cdef dict codes
    if len(states) != len(parents):
        raise ValueError(f"a row names {len(states)} states for {len(parents)} parents")
    for i in range(len(parents)):
        codes = parents[i].codes
        code = codes.get(states[i])
        row = row * len(codes) + <Py_ssize_t>(parents[i].code(states[i]) if code is None else code)
    if not 0 <= row < n_rows:
        raise ValueError("a kernel was given a state that is out of range")
    return row


def fill_table(cnp.ndarray rows not None, list entries not None, list parents not None, row_text):
    """Write a block's entries to `rows`. Return the place of each row, or 0 if it is missing.

    `parents` are Variables, and ``row_text(parents, row)`` names a row in an error.
    """
    if rows.ndim != 2:
        raise ValueError("a kernel was given an array of the wrong type, layout or size")
    cdef Py_ssize_t n_rows = rows.shape[0], n_states = rows.shape[1], at, row, k, expected
    cdef Py_ssize_t default_at = 0
    cdef double* table = write_doubles(rows, n_rows * n_states)
    cdef list numbers, default = None
    places = np.zeros(n_rows, np.intp)
    cdef Py_ssize_t* given_at = <Py_ssize_t*>checked_data(places, cnp.NPY_INTP, n_rows, True)
    for at, key, numbers in entries:
        try:
            expected = n_rows * n_states if key == "table" else n_states
            if len(numbers) != expected:
                raise ValueError(f"expected {expected:,} probabilities, but found {len(numbers):,}")
            if isinstance(key, tuple):
                row = row_of(key, parents, n_rows)
                if given_at[row]:
                    raise ValueError(f"the row{row_text(parents, row)} is repeated")
                given_at[row] = at
                for k in range(n_states):
                    table[row * n_states + k] = numbers[k]
            elif key == "table":  # The variable's own state varies slowest.
                for row in range(n_rows):
                    if given_at[row]:
                        raise ValueError("the table repeats rows that are already given")
                    given_at[row] = at
                    for k in range(n_states):
                        table[row * n_states + k] = numbers[k * n_rows + row]
            elif default is None:
                default, default_at = numbers, at
            else:
                raise ValueError("the default row is repeated")
        except ValueError as error:
            raise Fault(str(error), at, None) from None
    for row in range(n_rows):
        if not given_at[row]:
            given_at[row] = default_at
            for k in range(n_states):
                table[row * n_states + k] = 0 if default is None else default[k]
    return places
