import copy
import io
import json
import pickle
import runpy
import subprocess
import sys
from functools import cache
from pathlib import Path

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array

import fastprob
from fastprob import _pickling, vi
from fastprob.pickles import restore

HERE = Path(__file__).parent
SCRIPT = runpy.run_path(str(HERE / "stored.py"))
CASES, answers = SCRIPT["CASES"], SCRIPT["answers"]
every_model = pytest.mark.parametrize("name", CASES)


@cache
def fresh(name):
    pytest.importorskip("pandas")
    return CASES[name][0]()


class PlainUnpickler(pickle.Unpickler):
    """It knows NumPy's types and our one public function, and nothing else."""

    def find_class(self, module, name):
        assert module.partition(".")[0] == "numpy" or module == "fastprob.pickles", (module, name)
        return super().find_class(module, name)


def load_plain(pickled):
    return PlainUnpickler(io.BytesIO(pickled)).load()


def stored(name, version=_pickling.FORMAT_VERSION):
    return load_plain((HERE / f"format{version}" / f"{name}.pickle").read_bytes())


@pytest.mark.parametrize("version", range(1, _pickling.FORMAT_VERSION + 1))
def test_stored_pickles_answer_and_learn_as_they_did(version, instruction_set):
    expected = json.loads((HERE / f"format{version}" / "answers.json").read_text())
    assert expected
    for name, numbers in expected.items():
        assert_allclose(answers(name, stored(name, version)), numbers, 1e-7, 1e-12, err_msg=name)


def test_stored_pickles_need_no_frame_library():
    code = f"""
import pathlib, pickle, runpy, sys
sys.modules.update(dict.fromkeys(["pandas", "polars", "pyarrow", "dask"]))
answers = runpy.run_path({str(HERE / "stored.py")!r})["answers"]
paths = list(pathlib.Path({str(HERE)!r}).glob("format1/*.pickle"))
print(sum(bool(answers(path.stem, pickle.loads(path.read_bytes()))) for path in paths))
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stdout.split() == [str(len(list(HERE.glob("format1/*.pickle"))))], done.stderr


def test_every_public_model_is_stored():
    classes = {getattr(fastprob, name) for name in fastprob.__all__}
    classes |= {vi.GLM, vi.Model, vi.Posterior, vi.Normal, vi.MultivariateNormal}
    models = {c for c in classes if isinstance(c, type) and not issubclass(c, Exception)}
    assert models == {type(stored(name)) for name in CASES}


def layout(state):
    """The names in a state, and in its dicts."""
    return {key: layout(value) for key, value in state.items()} if type(state) is dict else None


@every_model
def test_the_state_is_that_of_the_stored_format(name):
    """If this fails, raise FORMAT_VERSION, upgrade the older states, and run stored.py."""
    assert layout(fresh(name).__getstate__()) == layout(stored(name).__getstate__())


@every_model
def test_a_used_model_pickles_as_plain_data(name):
    model = copy.deepcopy(fresh(name))
    answers(name, model)  # This fills its caches.
    assert answers(name, load_plain(pickle.dumps(model))) == answers(name, model)


@every_model
def test_a_newer_format_is_refused(name, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(_pickling, "FORMAT_VERSION", 99)
        pickled = pickle.dumps(fresh(name))
    with pytest.raises(ValueError, match=r"pickled in format 99, .* upgrade fastprob"):
        pickle.loads(pickled)


def test_a_newer_class_is_refused():
    with pytest.raises(ValueError, match=r"fastprob\.mixture\.Unheard, .* upgrade fastprob"):
        restore("mixture", "Unheard")


@every_model
def test_arrays_may_come_back_unaligned_or_read_only(name, tmp_path):
    """As they do from Dask, and from joblib's memory maps."""
    buffers, expected = [], answers(name, copy.deepcopy(fresh(name)))
    pickled = pickle.dumps(fresh(name), protocol=5, buffer_callback=buffers.append)
    shifted = [memoryview(b"." + bytes(buffer.raw()))[1:] for buffer in buffers]
    assert_allclose(answers(name, pickle.loads(pickled, buffers=shifted)), expected, 1e-12)
    joblib.dump(fresh(name), tmp_path / "model")
    assert_allclose(answers(name, joblib.load(tmp_path / "model", mmap_mode="r")), expected, 1e-12)


def test_a_posterior_holds_no_rows():
    def size(n_rows):
        x = np.linspace(-1, 1, n_rows)
        return len(pickle.dumps(vi.fit(vi.GLM(x, np.sin(9 * x), "gaussian", noise_sd=1), seed=0)))

    assert size(100_000) < size(100) + 1000


@pytest.mark.parametrize("form", [np.asarray, np.float32, csr_array, lambda X: np.split(X, 2)])
def test_a_regression_keeps_its_rows_as_they_were_read(form):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(50_000, 2)), rng.integers(0, 4, 50_000)
    model = vi.GLM(form(X), y, "binomial", trials=3, intercept=False)
    assert answers("GLM", pickle.loads(pickle.dumps(model))) == answers("GLM", model)


class Line(vi.GLM):
    def __init__(self, x, y):
        super().__init__(x, y, "gaussian", noise_sd=1)


class Coins(fastprob.MultinomialMixture):
    pass


def test_a_subclass_stays_itself():
    line, coins = Line([0, 1, 2], [1, 3, 4]), Coins(2, random_state=0).fit([[9, 1], [2, 8]])
    assert type(copy.deepcopy(line)) is Line
    assert answers("GLM", copy.deepcopy(line)) == answers("GLM", line)
    assert type(copy.deepcopy(coins)) is Coins
    assert copy.deepcopy(coins).probs_.tolist() == coins.probs_.tolist()


class Tagged(vi.GLM):
    def __init__(self, x, y):
        self._before = 1
        super().__init__(x, y, "gaussian", noise_sd=1)
        self.after = 2


def test_a_rebuilt_model_keeps_the_attributes_that_were_added():
    line, model = Tagged([0, 1, 2], [1, 3, 4]), vi.Model(np.negative, 1)
    line.names, line.note, model.note = ["a", "b"], None, "trial 3"
    vi.fit(line, seed=0)
    twin = pickle.loads(pickle.dumps(copy.deepcopy(line)))
    assert (twin._before, twin.after, twin.names, twin.note) == (1, 2, ["a", "b"], None)
    assert line.__getstate__()["_added"].keys() == {"_before", "after", "names", "note"}
    assert copy.deepcopy(model).note == "trial 3"


def test_attributes_may_refer_back_to_their_holder():
    model, ring = fastprob.GaussianNB().fit([[0], [1]], [0, 1]), []
    ring.append(ring)
    model.registry, model.ring = {"model": model}, ring
    registry = pickle.loads(pickle.dumps(model.registry))
    assert registry["model"].registry is registry
    assert registry["model"].ring[0] is registry["model"].ring


class Unlogged(fastprob.GaussianNB):
    def __getstate__(self):
        return {name: value for name, value in vars(self).items() if name != "log"}


def test_a_subclass_may_save_its_own_state():
    model = Unlogged().fit([[0], [1]], [0, 1])
    assert pickle.loads(pickle.dumps(model)).predict([[0.9]]).tolist() == [1]
