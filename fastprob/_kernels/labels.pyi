from typing import Any

import numpy as np
from numpy.typing import NDArray

def factorize(column: NDArray[Any]) -> tuple[NDArray[np.int32], NDArray[np.intp]]: ...
def read_numbers(values: Any, gaps: bool = False) -> NDArray[Any] | None: ...
