"""Pictures of models, drawn with matplotlib. Each function takes `ax` and returns it."""

from importlib import import_module
from importlib.util import find_spec
from typing import Any

_HOME = {
    "update": "_beliefs",
    "hypotheses": "_beliefs",
    "intervals": "_intervals",
    "mixture": "_mixture",
    "profiles": "_profiles",
    "convergence": "_fitting",
    "selection": "_fitting",
    "network": "_network",
}

__all__ = sorted(_HOME)


def __getattr__(name: str) -> Any:
    if name not in _HOME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if not find_spec("matplotlib"):
        raise ImportError(
            "fastprob.plot needs matplotlib: install fastprob with its extra [plot], or run "
            "`pip install matplotlib`"
        )
    return getattr(import_module(f"{__name__}.{_HOME[name]}"), name)


def __dir__() -> list[str]:
    return __all__
