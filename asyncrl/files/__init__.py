"""Reading and writing the two stored formats: `.npz` archives and `.csv` tables."""

from pathlib import Path

from asyncrl.files.atomic import PathLike, replace_atomically

__all__ = ["PathLike", "is_table", "replace_atomically"]


def is_table(path: PathLike) -> bool:
    return Path(path).suffix.lower() in (".csv", ".tsv", ".txt")
