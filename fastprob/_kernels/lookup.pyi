import numpy as np

from .sweep import Dense, Term

INVALID: int
FRACTION: int

class LookupTerm(Term):
    saw_fraction: bool
    def __init__(
        self,
        coefficients: np.ndarray,
        n_levels: np.ndarray,
        take_logs: bool,
        encoded: bool = False,
        ignore_unseen: bool = False,
    ) -> None: ...

def count_levels(source: Dense, start: int, stop: int) -> tuple[np.ndarray, int]: ...
def mark_levels(source: Dense, start: int, stop: int, n_levels: np.ndarray) -> np.ndarray: ...
def recode(
    source: Dense,
    start: int,
    stop: int,
    n_levels: np.ndarray,
    table: np.ndarray,
    result: np.ndarray,
) -> bool: ...
def draw_codes(
    probs: np.ndarray, n_levels: np.ndarray, lines: np.ndarray, uniforms: np.ndarray
) -> np.ndarray: ...
