from collections.abc import Callable

import numpy as np

from .sweep import Term

NO_CONSTANT: int
POISSON_CONSTANT: int
MULTINOMIAL_CONSTANT: int
MAX_COUNT: float

class LinearTerm(Term):
    def __init__(
        self, coefficients: np.ndarray, take_logs: bool, check: bool = True, constant: int = ...
    ) -> None: ...

def fit_coins(
    term: LinearTerm,
    run_pass: Callable[[], np.ndarray],
    first_statistic: int,
    max_iter: int,
    eps: float,
    report: Callable[[int, float], None] | None,
) -> bool: ...
