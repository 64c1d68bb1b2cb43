"""What a pickle calls to rebuild a model. This module and its function never move.

A pickle names a class by its public path, so the private module that defines it is free to change.
"""

from importlib import import_module
from typing import Any

__all__ = ["restore"]


def restore(package: str, name: str) -> Any:
    """An empty instance of ``fastprob.<package>.<name>``, for `pickle` to fill.

    Examples
    --------
    >>> type(restore("networks", "JointTable")).__name__
    'JointTable'
    """
    try:
        cls = getattr(import_module(f"fastprob.{package}"), name)
    except (AttributeError, ModuleNotFoundError) as error:
        raise ValueError(
            f"this pickle holds a fastprob.{package}.{name}, which this fastprob lacks; upgrade "
            "fastprob to open it"
        ) from error
    return cls.__new__(cls)
