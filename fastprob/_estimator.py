"""What all scikit-learn estimators here share: reading X, and fits that are all or nothing."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from ._matrix import read_rows

Method = TypeVar("Method", bound=Callable[..., Any])


def all_or_nothing(fit: Method) -> Method:
    """Put back the estimator's attributes if `fit` fails or is interrupted.

    It follows that a fit must replace its arrays, never change them in place.
    """

    @wraps(fit)
    def guarded(self: Any, *args: Any, **kwargs: Any) -> Any:
        before = dict(vars(self))
        try:
            return fit(self, *args, **kwargs)
        except BaseException:
            self.__dict__ = before
            raise

    return cast(Method, guarded)


def read_matrix(estimator: Any, X: Any, *, reset: bool, accept_sparse: bool = False) -> Any:
    """X as a 2-D array or CSR matrix that the kernels read, copied only if it must be.

    With `reset` it records the columns' number and names, and otherwise checks them. Values are
    not looked at: kernels notice bad ones in passing. Masked cells become NaN.
    """
    return read_rows(estimator, X, reset, "summed" if accept_sparse else None, whole=True).blocks[0]
