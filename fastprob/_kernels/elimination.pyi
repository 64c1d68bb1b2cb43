import numpy as np
from numpy.typing import NDArray

TILE_ROWS: int

class Plan:
    n_entries: float
    work: float
    largest: float
    hopeless: bool
    backward: bool
    def __init__(
        self,
        n_states: NDArray[np.intp],
        starts: NDArray[np.intp],
        parents: NDArray[np.intp],
        roles: bytes,
        targets: tuple[int, ...],
        droppable: bytes | None,
        n_rows: float,
        backward: bool,
    ) -> None: ...
    def run(
        self,
        tables: NDArray[np.float64],
        likelihoods: NDArray[np.float64],
        codes: NDArray[np.int32],
        start: int,
        stop: int,
        tiled: bool,
        log_totals: NDArray[np.float64],
        posteriors: NDArray[np.float64] | None = None,
        counts: NDArray[np.float64] | None = None,
        weights: NDArray[np.float64] | None = None,
    ) -> None: ...
    def trace(
        self,
        tables: NDArray[np.float64],
        likelihoods: NDArray[np.float64],
        codes: NDArray[np.int32],
        states: NDArray[np.int32],
        bit_generator: np.random.BitGenerator | None = None,
    ) -> bool: ...

def draw_states(
    table: NDArray[np.float64], rows: NDArray[np.intp], bit_generator: np.random.BitGenerator
) -> NDArray[np.int32]: ...
def normalise_rows(rows: NDArray[np.float64], rounding: float) -> int: ...
