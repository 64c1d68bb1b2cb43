from collections.abc import Callable, Sequence

import numpy as np

from .sweep import Term

NO_CONSTANT: int
POISSON_CONSTANT: int
MULTINOMIAL_CONSTANT: int
MAX_COUNT: float

class LinearTerm(Term):
    def __init__(
        self,
        coefficients: np.ndarray,
        take_logs: bool,
        check: bool = True,
        constant: int = ...,
        relative: bool = False,
    ) -> None: ...

def poisson_term(
    log_rates: np.ndarray | None,
    rates: np.ndarray,
    constant: bool = False,
    relative: bool = False,
    gaps: bool = True,
) -> LinearTerm: ...
def bernoulli_term(
    log_ones: np.ndarray,
    log_zeros: np.ndarray | None = None,
    threshold: float | None = None,
    fractions: bool = False,
    gaps: bool = True,
) -> LinearTerm: ...
def log_shares(
    counts: np.ndarray, alpha: np.ndarray | float, result: np.ndarray | None = None
) -> np.ndarray: ...
def join_tables(tables: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]: ...
def fit_coins(
    term: LinearTerm,
    run_pass: Callable[[], np.ndarray],
    first_statistic: int,
    max_iter: int,
    eps: float,
    report: Callable[[int, float], None] | None,
) -> bool: ...
