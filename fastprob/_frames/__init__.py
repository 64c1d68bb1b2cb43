"""The one place that reads tables: frames, dicts of columns, 2-D arrays and lists of rows.

>>> table = read_table({"colour": ["red", None, "blue"], "size": [1, 2.5, None]})
>>> table.names, [column.kind for column in table]
(['colour', 'size'], ['label', 'float'])
>>> table.column("size").numbers()
array([1. , 2.5, nan])
>>> table[0].labels()
array(['blue', 'red'], dtype=object)
>>> codes = table[0].encode(["red", "green"])
>>> codes.tolist(), table[0].first_unseen(codes)
([0, -1, -2], (2, 'blue'))

NaN, NaT, None, pd.NA, null and masked cells are missing. Labels are compared as a dict compares
its keys, so 1, 1.0 and True are one label, and "1" is another.
"""

from .cells import (
    cell_array,
    is_frame,
    is_missing,
    label_codes,
    listing,
    object_array,
    plain_values,
)
from .columns import MISSING, UNSEEN, Column, read_column
from .tables import Table, read_table

__all__ = [
    "MISSING",
    "UNSEEN",
    "Column",
    "Table",
    "cell_array",
    "is_frame",
    "is_missing",
    "label_codes",
    "listing",
    "object_array",
    "plain_values",
    "read_column",
    "read_table",
]
