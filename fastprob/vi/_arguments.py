"""A regression's rows, as the arguments that `GLM` would read them from. Its pickle holds these."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._engine.rows import join_blocks
from ._rows import Rows
from ._spread import SpreadRows

ARGUMENTS = {name: name for name in ("y", "offset", "trials", "noise_sd")}
ARGUMENTS |= {"weight": "sample_weight", "group": "groups"}


def row_arguments(
    rows: Rows, columns: list[Any] | None, labels: list[Any] | None
) -> dict[str, Any]:
    """Arrays, for rows in memory. A source stays the source that it is."""
    if isinstance(rows, SpreadRows):
        return {"y": None, **rows.parts.inputs}
    given: dict[str, Any] = {
        argument: np.concatenate([getattr(block, field) for block in rows.blocks])
        for field, argument in ARGUMENTS.items()
        if getattr(rows.blocks[0], field) is not None
    }
    if labels is not None:
        given["groups"] = np.fromiter(labels, object, len(labels))[given["groups"]]
    X = join_blocks([block.X for block in rows.blocks])
    has_names = columns and len(set(columns)) == len(columns)
    return {"X": dict(zip(columns or (), X.T, strict=True)) if has_names else X, **given}
