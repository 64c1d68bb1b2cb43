from collections.abc import Callable
from typing import Any

def evaluate(
    operation: int,
    x: object,
    axis: object,
    thread_count: Callable[[], int],
    combination: int = ...,
    operand: object = ...,
    keepdims: bool = ...,
    signed_: bool = ...,
) -> tuple[Any, Any, bool] | None: ...
