from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Declaration: TypeAlias = tuple[int, str, int, list[str], list[str]]
Block: TypeAlias = tuple[int, list[list[str]], list[Any]]

class Fault(ValueError): ...

def parse(text: str) -> tuple[list[Declaration], list[Block]]: ...
def fill_table(
    rows: NDArray[np.float64],
    entries: list[Any],
    parents: list[Any],
    row_text: Callable[[list[Any], int], str],
) -> NDArray[np.intp]: ...
