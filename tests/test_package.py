import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import fastprob

PACKAGE = Path(fastprob.__file__).parent
EXAMPLES = Path(__file__).parent.parent / "examples"
# An editable install would supply a copy's missing modules from the built checkout.
PLAIN = "import sys; sys.meta_path = [f for f in sys.meta_path if 'editable' not in str(f)]\n"


def run_python(code, folder=PACKAGE.parent, **variables):
    command, environment = [sys.executable, "-c", code], {**os.environ, **variables}
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


def test_first_calls_load_numpy_only():
    result = run_python(
        "import sys, numpy; before = set(sys.modules); import fastprob\n"
        "fastprob.logsumexp([1.0, 2.0]); fastprob.em([(1, 2)], [[0.5, 0.5]])\n"
        "print(*{name.split('.')[0] for name in set(sys.modules) - before})"
    )
    loaded = set(result.stdout.split()) - sys.stdlib_module_names
    assert {name for name in loaded if "cython" not in name} - {"numpy"} == {"fastprob"}


def test_an_unbuilt_checkout_says_how_to_build(tmp_path):
    shutil.copytree(PACKAGE, tmp_path / "fastprob", ignore=shutil.ignore_patterns("*.so", "*.pyd"))
    assert "pip install -e ." in run_python(PLAIN + "import fastprob", tmp_path).stderr


def test_a_build_of_one_instruction_set_runs_on_it(tmp_path):
    level = fastprob._kernels.supported_levels()[0]
    others = [f"*_{name}.*" for name in ("avx2", "avx512") if name != level]
    shutil.copytree(PACKAGE, tmp_path / "fastprob", ignore=shutil.ignore_patterns(*others))
    code = "import fastprob; print(fastprob._kernels.level, fastprob.logsumexp([3.0]))"
    assert run_python(PLAIN + code, tmp_path, FASTPROB_SIMD="").stdout.split() == [level, "3.0"]


def test_the_environment_chooses_instruction_set_and_threads():
    show = "import fastprob; fastprob.show_config()"
    level = fastprob._kernels.supported_levels()[0]
    shown = run_python(show, FASTPROB_SIMD=level, FASTPROB_NUM_THREADS="", OMP_NUM_THREADS="3,1")
    assert {f"instruction set {level}", "threads 3"} <= {
        " ".join(line.split()[:3]) for line in shown.stdout.splitlines()
    }
    assert "FASTPROB_SIMD is 'mmx'" in run_python(show, FASTPROB_SIMD="mmx").stderr


@pytest.mark.parametrize("name", fastprob.__all__)
def test_public_names_load_and_have_an_example(name):
    thing = getattr(fastprob, name)
    assert ">>>" in thing.__doc__ or issubclass(thing, Exception)


@pytest.mark.parametrize("script", sorted(path.name for path in EXAMPLES.glob("*.py")))
def test_examples_run(script, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [script])
    runpy.run_path(str(EXAMPLES / script), run_name="__main__")
