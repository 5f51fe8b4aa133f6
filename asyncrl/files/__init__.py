"""Reading and writing the two kinds of stored file: `.npz` archives and tables."""

from pathlib import Path
from typing import TYPE_CHECKING

from asyncrl.files.atomic import PathLike, replace_atomically

__all__ = ["PathLike", "is_table", "replace_atomically", "table_format", "write_table"]

if TYPE_CHECKING:
    import pandas as pd


_TEXT = (".csv", ".tsv", ".txt")
_COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".xz": "xz", ".zip": "zip"}
_FORMATS = (
    dict.fromkeys(_TEXT, "csv")
    | {text + packed: method for text in _TEXT for packed, method in _COMPRESSIONS.items()}
    | dict.fromkeys((".parquet", ".pq"), "parquet")
    | dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), "excel")
)


def table_format(path: PathLike) -> str | None:
    """By its name: "csv", the method that compresses a CSV, "parquet", "excel" or None."""
    name = Path(path).name.lower()
    return next((kind for ending, kind in _FORMATS.items() if name.endswith(ending)), None)


def is_table(path: PathLike) -> bool:
    return table_format(path) is not None


def write_table(path: PathLike, frame: pd.DataFrame) -> None:
    from asyncrl.files import formats  # pandas is slow to import

    formats.write(path, frame)
