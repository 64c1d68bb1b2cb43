from collections.abc import Sequence

import numpy as np

TILE_ROWS: int
MAX_COMPONENTS: int
MAX_BLOCKS: int

EXPECTED: int
NEAREST: int
LABELLED: int
OBJECTIVE: int
LOG_JOINT: int
RESPONSIBILITIES: int
LOG_RESPONSIBILITIES: int
LOG_NORMALISER: int
BEST_COMPONENT: int

class Source:
    n_rows: int
    n_columns: int
    is_sparse: bool

class Dense(Source):
    def __init__(self, block: np.ndarray | list[np.ndarray]) -> None: ...

class Sparse(Source):
    n_entries: int
    def __init__(
        self,
        values: np.ndarray,
        columns: np.ndarray,
        offsets: np.ndarray,
        n_rows: int,
        n_columns: int,
    ) -> None: ...
    def repeats_a_cell(self) -> bool: ...

class Term:
    n_components: int

class Sweep:
    n_rows: int
    n_components: int
    n_totals: int
    first_statistic: int
    cycles: float
    def __init__(
        self,
        goal: int,
        offsets: np.ndarray,
        terms: Sequence[Term],
        sources: Sequence[Source],
        weights: np.ndarray | None = None,
        labels: np.ndarray | None = None,
    ) -> None: ...
    def new_totals(self) -> np.ndarray: ...
    def unpack(self, totals: np.ndarray) -> tuple[float, float, np.ndarray, list[np.ndarray]]: ...
    def run(
        self,
        results: list[np.ndarray],
        first: int = ...,
        n_shares: int = ...,
        n_threads: int = ...,
        clear: bool = ...,
    ) -> int: ...

class DistinctRows:
    count: int
    first_rows: np.ndarray
    totals: np.ndarray
    def __init__(self, source: Dense, weights: np.ndarray | None, limit: int) -> None: ...
    def add(self, start: int, stop: int) -> bool: ...
