"""Readers that are sources as they stand: Parquet files, Arrow datasets, Polars' lazy frames."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any


def is_parquet(data: Any) -> bool:
    return hasattr(type(data), "num_row_groups")


def is_reader(data: Any) -> bool:
    return any(hasattr(type(data), n) for n in ("num_row_groups", "scanner", "collect_batches"))


def read_batches(data: Any, n_cells: int) -> Iterable[Any]:
    """One pass, in tables of at most about `n_cells`."""
    if hasattr(type(data), "collect_batches"):
        return data.collect_batches(chunk_size=1 + n_cells // max(len(data.collect_schema()), 1))
    schema = data.schema_arrow if is_parquet(data) else data.schema
    index = (schema.pandas_metadata or {}).get("index_columns", [])
    names = [name for name in schema.names if name not in index]
    size = 1 + n_cells // max(len(names), 1)
    if is_parquet(data):  # A row group at a time, or Arrow holds all that it has read.
        groups = range(data.num_row_groups)
        return (batch for group in groups for batch in data.iter_batches(size, [group], names))
    options: dict[str, Any] = {"batch_readahead": 1, "fragment_readahead": 1, "use_threads": False}
    if getattr(getattr(data, "format", None), "default_extname", None) == "parquet":
        from pyarrow.dataset import ParquetFragmentScanOptions

        options["fragment_scan_options"] = ParquetFragmentScanOptions(pre_buffer=False)
    return data.to_batches(columns=names, batch_size=size, **options)
