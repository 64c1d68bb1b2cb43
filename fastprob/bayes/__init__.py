"""Bayes' rule on a finite set of hypotheses, and four conjugate models."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ._rule import log_evidence, log_posterior, posterior

if TYPE_CHECKING:
    from ._counts import BetaBinomial, DirichletMultinomial, GammaPoisson
    from ._normal import NormalInverseWishart

__all__ = [
    "BetaBinomial",
    "DirichletMultinomial",
    "GammaPoisson",
    "NormalInverseWishart",
    "log_evidence",
    "log_posterior",
    "posterior",
]


def __getattr__(name: str) -> Any:
    """The models need SciPy, so they load on first use."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    home = "_normal" if name == "NormalInverseWishart" else "_counts"
    model = globals()[name] = getattr(import_module(f"{__name__}.{home}"), name)
    return model


def __dir__() -> list[str]:
    return __all__
