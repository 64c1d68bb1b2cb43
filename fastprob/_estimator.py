"""What all scikit-learn estimators here share: reading X, and fits that are all or nothing."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np
from scipy.sparse import issparse
from sklearn.utils.validation import validate_data

from ._checks import is_readable, readable_csr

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
    is_plain = type(X) is np.ndarray and X.ndim == 2 and X.size > 0 and is_readable(X)
    if is_plain and "feature_names_in_" not in vars(estimator):
        if reset:
            estimator.n_features_in_ = X.shape[1]
        if X.shape[1] == estimator.n_features_in_:
            return X

    if isinstance(X, np.ma.MaskedArray):
        X = X.astype(np.float64).filled(np.nan)
    if accept_sparse and issparse(X):
        X = readable_csr(X)
    X = validate_data(
        estimator, X, reset=reset, accept_sparse=accept_sparse, ensure_all_finite=False
    )
    return X if issparse(X) or is_readable(X) else X.astype(np.float64)
