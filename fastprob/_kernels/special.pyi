from collections.abc import Callable
from typing import Any

def evaluate(
    operation: int,
    x: object,
    axis: object,
    map_blocks: Callable[..., list[Any]],
    combination: int = ...,
    operand: object = ...,
    keepdims: bool = ...,
    signed_: bool = ...,
) -> tuple[Any, Any, bool] | None: ...
