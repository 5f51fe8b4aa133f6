"""CSV, Parquet and Excel files as DataFrames, through pandas."""

import contextlib
import csv
import importlib.util
import itertools
import lzma
import re
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import pandas as pd

from asyncrl.files import PathLike, replace_atomically, table_format
from asyncrl.files.header import Header

FORMULA = re.compile(r"'*[=+\-@\t\r]")
_SEPARATORS = ",;\t|"
_TITLE_LINES = 50
_SAMPLE_ROWS = 1000
_PACKAGES = {"parquet": "pyarrow", "excel": "openpyxl"}
_DAMAGED = (csv.Error, pd.errors.ParserError, EOFError, lzma.LZMAError, zlib.error, KeyError)
# Before 3.1, pandas' default parser can miss a float's last bit.
_IS_OLD_PANDAS = tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1)
_EXACT_FLOATS = {"float_precision": "round_trip"} if _IS_OLD_PANDAS else {}


class Sheet(NamedTuple):
    """The cells under a header. The frame's index is what the user calls each row."""

    frame: pd.DataFrame
    separator: str | None = None  # of a CSV


def read(path: PathLike, header: Header, as_text: bool) -> Sheet:
    """Unless `as_text`, pandas parses a CSV's columns of plain numbers, which is far quicker."""
    kind = _usable_format(path)
    with open(path, "rb") as file, _explained():
        if kind == "parquet":
            frame = pd.read_parquet(file)
            frame = frame.reset_index(drop=not any(frame.index.names), allow_duplicates=True)
            return Sheet(frame)
        if kind == "excel":
            return _read_excel(file, header)
        return _read_csv(file, None if kind == "csv" else kind, header, as_text)


def write(path: PathLike, frame: pd.DataFrame) -> None:
    """Write the format that `path` names. Text that a spreadsheet would run stays text."""
    kind, name = _usable_format(path), Path(path).name
    if name.lower().endswith(".xlsm"):
        raise ValueError("a workbook with macros cannot be written: name it .xlsx")
    texts = [title for title, column in frame.items() if column.dtype.kind == "O"]
    with replace_atomically(path) as file:
        if kind == "parquet":
            uniform = {title: _of_one_type(frame[title]) for title in texts}
            frame.assign(**uniform).to_parquet(file, index=False)
        elif kind == "excel":
            _write_excel(file, frame)
        else:
            packing = {"method": kind} | ({"archive_name": name[:-4]} if kind == "zip" else {})
            guarded = frame.assign(**{title: _guarded(frame[title]) for title in texts})
            guarded.rename(columns=_guard).to_csv(
                file,
                sep="\t" if ".tsv" in Path(name.lower()).suffixes[-2:] else ",",
                index=False,
                compression=None if kind == "csv" else packing,
            )


def _usable_format(path: PathLike) -> str:
    kind = table_format(path) or "csv"
    if (suffix := Path(path).suffix.lower()) in (".xls", ".ods"):
        raise ValueError(f"{suffix} workbooks are not supported: use .xlsx or .csv")
    if kind in _PACKAGES and importlib.util.find_spec(_PACKAGES[kind]) is None:
        raise ImportError(f'{path} needs {_PACKAGES[kind]}: pip install "asyncrl[{kind}]"')
    return kind


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError:
        raise ValueError("the file is not UTF-8 text: save it as CSV UTF-8") from None
    except (*_DAMAGED, zipfile.BadZipFile, OSError, SyntaxError) as error:
        raise ValueError(f"the file is not a table: {str(error).strip()}") from None


def _read_csv(file: BinaryIO, compression: str | None, header: Header, as_text: bool) -> Sheet:
    def parse(**options: Any) -> pd.DataFrame:
        file.seek(0)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", pd.errors.ParserWarning)  # spare cells: see below
            warnings.simplefilter("ignore", pd.errors.DtypeWarning)  # mixed columns: likewise
            return pd.read_csv(
                file,
                compression=compression,
                encoding="utf-8-sig",
                index_col=False,
                skip_blank_lines=False,
                keep_default_na=False,
                **options,
            )

    lines = parse(sep="\x1f", names=[0], nrows=_TITLE_LINES, dtype=str, quoting=csv.QUOTE_NONE)[0]
    readings = list(itertools.product(lines.fillna(""), _SEPARATORS))
    rows = [next(csv.reader([x], delimiter=s, skipinitialspace=True), []) for x, s in readings]
    chosen = header.choose(rows)
    titles, separator, n_above = rows[chosen], readings[chosen][1], chosen // len(_SEPARATORS) + 1
    mark, width = "," if separator == ";" else ".", len(titles)
    layout = {
        "sep": separator,
        "decimal": mark,
        "skiprows": n_above,
        "names": range(width + 1),
        "skipinitialspace": True,
        "na_values": [""],
        **_EXACT_FLOATS,
    }
    sample = parse(**layout, nrows=_SAMPLE_ROWS, dtype=object)
    types = {i: "category" if sample[i].nunique() < _SAMPLE_ROWS / 20 else object for i in sample}
    numeric = [] if as_text else [i for i in range(width) if _are_numbers(sample[i], mark)]
    frame = parse(**layout, dtype={i: kind for i, kind in types.items() if i not in numeric})
    if mixed := [i for i in numeric if frame[i].dtype.kind not in "if"]:
        frame[mixed] = parse(**layout, dtype=object)[mixed]
    frame.index += n_above + 1
    if (spare := frame.pop(width).notna()).any():
        raise ValueError(
            f"line {spare.idxmax()}: more cells than the header, split at {separator!r}"
        )
    frame.columns = titles
    return Sheet(frame, separator)


def _are_numbers(cells: pd.Series, mark: str) -> bool:
    """Whether a float loses nothing of them, as it would of `007` or a 20-digit id."""
    pattern = re.compile(rf"-?(0|[1-9]\d{{0,14}})(\{mark}\d+)?([eE][+-]?\d+)?")
    distinct = cells.dropna().unique()
    return len(distinct) > 0 and all(map(pattern.fullmatch, distinct))


def _read_excel(file: BinaryIO, header: Header) -> Sheet:
    options = {"header": None, "dtype": object, "keep_default_na": False, "engine": "openpyxl"}
    sheets = pd.read_excel(file, sheet_name=None, **options)
    tops = {name: cells.head(_TITLE_LINES).to_numpy().tolist() for name, cells in sheets.items()}
    names = [name for name, top in tops.items() if not all(map(header.lacking, top))]
    if len(names) > 1:
        raise ValueError(
            f"the sheets {names[0]!r} and {names[1]!r} both hold such a table: keep one"
        )
    if not names:
        header.choose([row for top in tops.values() for row in top])  # says what is lacking
    number = header.choose(tops[names[0]])
    frame = sheets[names[0]].iloc[number + 1 :].set_axis(tops[names[0]][number], axis=1)
    return Sheet(frame.mask(frame == "").infer_objects().set_axis(frame.index + 1))


def _write_excel(file: BinaryIO, frame: pd.DataFrame) -> None:
    from openpyxl.utils.exceptions import IllegalCharacterError

    if len(frame) >= 2**20:
        raise ValueError(f"a worksheet cannot hold {len(frame):,} rows: use .csv or .parquet")
    try:
        with pd.ExcelWriter(file, engine="openpyxl") as workbook:
            frame.to_excel(workbook, index=False)
            for cell in itertools.chain.from_iterable(workbook.book.active.iter_rows()):
                if isinstance(cell.value, str):
                    cell.data_type = "s"  # openpyxl takes "=…" for a formula
    except IllegalCharacterError:
        raise ValueError("a worksheet cannot hold control characters: use .csv") from None


def _of_one_type(column: pd.Series) -> pd.Series:
    is_mixed = pd.api.types.infer_dtype(column) in ("mixed", "mixed-integer", "unknown-array")
    return column.map(str, na_action="ignore") if is_mixed else column


def _guarded(column: pd.Series) -> np.ndarray:
    return np.fromiter(map(_guard, column.to_numpy(object)), object, len(column))


def _guard(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) else cell
