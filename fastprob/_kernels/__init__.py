"""The compiled modules, and the choice between their builds.

``src_c/NAME.pyx`` is built as ``NAME_baseline``, ``NAME_avx2`` and ``NAME_avx512``.
``_kernels.NAME`` loads the build for the instruction set in use, and ``NAME.pyi`` describes it.
Callers write ``_kernels.NAME.function(...)`` at the point of use, so that `use` reaches them.
"""

from __future__ import annotations

import os
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from . import anderson, diagonal, linear, lookup, quadratic, simplex, sweep  # noqa: F401

level = ""
_loaded: list[str] = []


@cache
def supported_levels() -> list[str]:
    """The instruction sets that are built and that this processor runs, narrowest first."""
    if not find_spec(f"{__name__}.cpu_baseline"):
        return []
    from .cpu_baseline import supported_levels as runnable

    return [name for name in runnable() if find_spec(f"{__name__}.sweep_{name}")]


def use(name: str) -> None:
    """Run later calls on the named instruction set."""
    global level
    # An illegal instruction is a crash, not an ImportError, so the processor is asked first.
    if name != "emulated" and name not in supported_levels():
        raise ValueError(
            f"FASTPROB_SIMD is {name!r}, but this processor and build run only {supported_levels()}"
        )
    level = name
    while _loaded:
        globals().pop(_loaded.pop(), None)


def __getattr__(name: str) -> ModuleType:
    if name.startswith("_") or name.endswith(("_baseline", "_avx2", "_avx512", "_emulated")):
        raise AttributeError(name)
    try:
        module = import_module(f"{__name__}.{name}_{level}")
    except ModuleNotFoundError:
        raise AttributeError(
            f"fastprob's kernel {name!r} is not built for {level}; run `pip install -e .`"
        ) from None
    globals()[name] = module
    _loaded.append(name)
    return module


if not supported_levels():
    raise ImportError(
        "fastprob's kernels are not built. In the checkout, run `pip install -e .` (or `make "
        "build`). After `pip install .`, start Python outside the checkout, which hides the "
        "installed copy."
    )
use(os.environ.get("FASTPROB_SIMD", "").strip().lower() or supported_levels()[-1])
