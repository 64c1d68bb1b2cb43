import gzip
import random
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fastprob.networks import BayesianNetwork, TooLargeError, read_bif

BASE = """\
network base {
}
variable A {
  type discrete [ 2 ] { a0, a1 };
}
variable B {
  type discrete [ 2 ] { b0, b1 };
}
probability ( A ) {
  table 0.3, 0.7;
}
probability ( B | A ) {
  (a0) 0.9, 0.1;
  (a1) 0.2, 0.8;
}
"""
ROWS = "(a0) 0.9, 0.1;\n  (a1) 0.2, 0.8;"


@pytest.fixture
def read(tmp_path):
    def read_text(text, name="network.bif", **options):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_bif(tmp_path / name, **options)

    return read_text


DIALECTS = {
    "default row": BASE.replace("(a1)", "default"),
    "default first": BASE.replace(ROWS, "default 0.9 0.1; (a1) 0.2 0.8;"),
    "flat table": BASE.replace(ROWS, "table 0.9 0.2 0.1 0.8;"),
    "quoted, no commas or bar": re.sub(r"[,|]", " ", re.sub(r"\b([AB]|[ab]\d)\b", r'"\1"', BASE)),
    "comments": BASE.replace("\n", '// a "b; {\n').replace(", ", ",/* } \n */"),
    "properties": BASE.replace(" {\n", ' {\nproperty url = http://x.y/z;\nproperty "a;}";\n'),
    "CRLF and a byte-order mark": "\ufeff" + BASE.replace("\n", "\r\n"),
    "CR": BASE.replace("\n", " // comment\r"),
    "no spare space": re.sub(r"\s*([^\w\s.])\s*", r"\1", BASE),
    "odd states": BASE.replace("a0", "<5").replace("a1", "0-3_days").replace("b0", "下雨"),
    "keywords as states": BASE.replace("a0", "table").replace("a1", "property"),
    "spaces in names": BASE.replace("a0", "very low").replace("A", "Air speed"),
    "exponents": BASE.replace("0.3", "3E-1").replace("0.9", "+.9"),
    "Latin-1 comment": b"// S\xf8ren\n" + BASE.encode(),
    "tables first": BASE[BASE.index("probability") :] + BASE[: BASE.index("probability")],
}


@pytest.mark.parametrize("dialect", DIALECTS)
def test_dialects(read, dialect):
    assert_allclose(read(DIALECTS[dialect]).query("B"), [0.41, 0.59], rtol=1e-15)


def test_rounded_rows_are_renormalised(read):
    network = read(BASE.replace("0.3, 0.7", "0.333, 0.666"))
    assert network.query("B")["b0"] == pytest.approx(13 / 30, abs=1e-15)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("(a1) 0.2, 0.8;", "", "line 12, variable 'B': the row given 'A' = 'a1' is missing"),
        ("(a1)", "(a0)", "line 14, variable 'B': the row given 'A' = 'a0' is repeated"),
        ("0.2, 0.8", "-0.2, 1.2", "line 14, variable 'B'.*negative"),
        ("0.2, 0.8", "0.7, 0.8", "line 14, variable 'B'.*sum to 1.5"),
        ("0.2, 0.8", "nan, 0.8", "line 14, variable 'B'.*found 'nan'"),
        ("0.2, 0.8", "0.2.1, 0.8", "line 14, variable 'B'.*found '0.2.1'"),
        ("0.2, 0.8", "1e999, 0.8", "line 14, variable 'B'.*finite"),
        ("0.2, 0.8", "0,2, 0,8", "line 14, variable 'B': expected 2 probabilities, but found 4"),
        ("(a1)", "(a2)", "line 14, variable 'B': 'a2' is not a state of 'A'.*'a0', 'a1'"),
        ("(a1)", "(a1, a0)", "line 14, variable 'B': a row names 2 states"),
        ("( A ) {\n  table", "( A | B ) {\n  default", r"line \d+, variable '[AB]'.*cycle"),
        ("B | A", "B | C", "line 12, variable 'B': 'C' is not a variable"),
        ("B | A", "B | A, A", "line 12, variable 'B': a parent is listed twice"),
        ("B | A", "A", "line 12, variable 'A': it has a second"),
        ("variable B", "variable A", "line 6, variable 'A': it is declared twice"),
        ("b0, b1", "b0, b0", "line 7, variable 'B'.*listed twice"),
        ("[ 2 ] { b0", "[ 99999999999 ] { b0", "line 7, variable 'B'.*99,999,999,999 states"),
        ("probability ( A ) {\n  table 0.3, 0.7;\n}", "", "line 3, variable 'A'.*no probability"),
        ("0.8;\n}", "0.8;", "found the end of the file"),
        ("0.8;\n}", "0.8; /* }", "line 14.*never closed"),
        (BASE, "", "declares no variable"),
    ],
)
def test_faults_name_the_line_and_variable(read, old, new, message):
    with pytest.raises(ValueError, match=message):
        read(BASE.replace(old, new))


def test_other_encodings_are_refused(read):
    with pytest.raises(ValueError, match="not UTF-8"):
        read(BASE.encode("utf-16"))
    with pytest.raises(ValueError, match=r"line 4.*not UTF-8"):
        read(BASE.replace("a0", "été").encode("latin-1"))


def test_gzip(read):
    packed = gzip.compress(BASE.encode())
    assert_allclose(read(packed, "n.bif.gz").query("B"), [0.41, 0.59])
    with pytest.raises(ValueError, match="not a whole gzip file"):
        read(packed[:-20], "n.bif.gz")
    with pytest.raises(TooLargeError, match=r"over 32\.0 KiB of text"):
        read(gzip.compress(b" " * 10**7), "n.bif.gz", memory_limit=2**20)


@pytest.mark.parametrize("n_parents", [30, 200, 2000])
def test_an_enormous_table_is_refused(read, n_parents):
    names = [f"x{i}" for i in range(n_parents)]
    text = "".join(f"variable {x} {{ type discrete [2] {{a, b}}; }}" for x in ["y", *names])
    text += f"\nprobability (y | {', '.join(names)}) {{ default 0.5 0.5; }}"
    with pytest.raises(TooLargeError, match=r"line 2, variable 'y'.*needs (32.0 GiB|about 2\*\*)"):
        read(text)


def assert_round_trip(network, path):
    network.write_bif(path)
    again = read_bif(path)
    assert repr(again.states) == repr(network.states)
    assert again.parents == network.parents
    for name in network.states:
        assert_array_equal(again.table(name), network.table(name))


def test_numbers_read_back_exactly(random_pair, tmp_path):
    for seed in range(5):
        assert_round_trip(random_pair(seed)[0], tmp_path / "network.bif.gz")


NAMES = st.one_of(
    st.text(st.characters(), max_size=5),
    st.text('ab /*"\\u0,;|(){}[]\n', max_size=6),
    st.sampled_from(["table", "default", "property", "variable", "1", "01", "1.0", "\\u0041"]),
    st.integers(2, 9) | st.booleans() | st.floats(0.1, 0.9),
)


@settings(max_examples=150)
@given(*[st.lists(NAMES, min_size=n, max_size=3, unique_by=str) for n in (3, 1, 2)])
def test_any_names_read_back_exactly(tmp_path, variables, first_states, other_states):
    a, b, c = variables
    states = {a: first_states, b: other_states, c: other_states}
    parents = {b: [a], c: [b, a]}
    rng = np.random.default_rng(0)
    tables = {
        name: rng.dirichlet(np.ones(len(own)), [len(states[p]) for p in parents.get(name, [])])
        for name, own in states.items()
    }
    assert_round_trip(BayesianNetwork(states, parents, tables), tmp_path / "network.bif")


def test_names_that_would_collide_are_refused(tmp_path):
    with pytest.raises(ValueError, match="cannot tell 1 from '1'"):
        BayesianNetwork({"A": [1, "1"]}, tables={"A": [0.5, 0.5]}).write_bif(tmp_path / "n.bif")
    assert not (tmp_path / "n.bif").exists()


def test_a_damaged_file_gives_a_network_or_a_clear_error(read):
    rng = random.Random(0)
    sources = [text if isinstance(text, bytes) else text.encode() for text in DIALECTS.values()]
    scraps = [b"", *b'{ } ( ) ; , | " /* // \\ \xff - 0 9e9 A default table property'.split()]
    n_read = 0
    for _ in range(1500):
        text = rng.choice(sources)
        for _ in range(rng.randint(1, 3)):
            at, other = rng.randrange(len(text) + 1), rng.randrange(len(text) + 1)
            insert = rng.choice([rng.choice(scraps), text[other : other + rng.randrange(30)]])
            text = text[:at] + insert + text[at + rng.choice([0, 1, 1, 5, 40, 999]) :]
        try:
            network = read(text)
        except ValueError as error:
            assert re.search(r"network.bif, line \d+", str(error))
        else:
            n_read += 1
            assert all(np.isclose(m.values.sum(), 1) for m in network.marginals().values())
    assert 20 < n_read < 750


@pytest.mark.parametrize("filler", ["/* ", '" ', "1", "property ", "\\", "/ ", "(a0) 1 0;", "a "])
def test_long_runs_of_one_thing_are_read_in_one_go(read, filler):
    with pytest.raises(ValueError, match="line"):
        read(BASE.replace("0.8;\n}\n", "0.8; (a0) " + filler * 20_000 + "x"))
