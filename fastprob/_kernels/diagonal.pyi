import numpy as np

from .sweep import Term

class DiagonalTerm(Term):
    def __init__(
        self,
        centres: np.ndarray,
        scales: np.ndarray | None = None,
        constants: np.ndarray | float = 0.0,
        second_moments: bool = True,
    ) -> None: ...

def normal_term(means: np.ndarray, variances: np.ndarray) -> DiagonalTerm | None: ...
def box_muller(cells: np.ndarray) -> None: ...
