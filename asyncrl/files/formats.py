"""CSV, Parquet and Excel files as DataFrames, through pandas."""

import bz2
import contextlib
import csv
import gzip
import importlib.util
import io
import itertools
import lzma
import re
import warnings
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import IO, Any, BinaryIO, NamedTuple

import numpy as np
import pandas as pd

from asyncrl import validation
from asyncrl.files import PathLike, replace_atomically, table_format
from asyncrl.files.header import Header

FORMULA = re.compile(r"'*[=+\-@\t\r]")
MAX_UNPACKED = 2**30  # bytes; unpacking this much takes seconds
_BLOCK = 2**22
_UNPACKERS: dict[str, Callable[..., Any]] = {"gzip": gzip.open, "bz2": bz2.open, "xz": lzma.open}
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


def read(path: PathLike, header: Header, as_text: Collection[str]) -> Sheet:
    """pandas infers the types of a CSV's columns, which is far quicker, except those `as_text`."""
    kind = _usable_format(path)
    with open(path, "rb") as file, _explained():
        if kind == "parquet":
            return _read_parquet(file)
        if kind == "excel":
            return _read_excel(file, header)
        if kind != "csv":
            return _read_csv(_unpack(file, kind), header, as_text)
        validation.fits_in_memory("the table", Path(path).stat().st_size)
        return _read_csv(Path(path).absolute(), header, as_text)


def write(path: PathLike, frame: pd.DataFrame) -> None:
    """Write the format that `path` names. Text that a spreadsheet would run stays text."""
    kind, name = _usable_format(path), Path(path).name
    if name.lower().endswith(".xlsm"):
        raise ValueError("a workbook with macros cannot be written: name it .xlsx")
    texts = [title for title, column in frame.items() if column.dtype.kind == "O"]
    with replace_atomically(path) as file:
        if kind == "parquet":
            uniform = {
                x: frame[x].map(str, na_action="ignore") for x in texts if _is_mixed(frame[x])
            }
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
    except (*_DAMAGED, zipfile.BadZipFile, OSError, SyntaxError, RuntimeError) as error:
        raise ValueError(f"the file is not a table: {str(error).strip()}") from None


def _unpack(file: BinaryIO, method: str) -> bytes:
    """The size that a stream declares may be false or missing, so its bytes are counted."""
    text = io.BytesIO()
    with _only_member(file) if method == "zip" else _UNPACKERS[method](file) as stream:
        while text.write(stream.read(_BLOCK)):
            _check_unpacked(text.tell())
    return text.getvalue()


def _only_member(file: BinaryIO) -> IO[bytes]:
    archive = _open_zip(file)
    if len(names := archive.namelist()) != 1:
        raise ValueError(f"the archive must hold one table, not {len(names):,} files")
    return archive.open(names[0])


def _open_zip(file: BinaryIO) -> zipfile.ZipFile:
    archive = zipfile.ZipFile(file)
    _check_unpacked(sum(member.file_size for member in archive.infolist()))
    return archive


def _check_unpacked(n_bytes: int) -> None:
    if n_bytes > MAX_UNPACKED:
        raise ValueError(
            f"the file unpacks to more than the limit of {MAX_UNPACKED / 2**30:g} GiB: "
            "save the table as a plain .csv or as .parquet"
        )


def _read_parquet(file: BinaryIO) -> Sheet:
    from pyarrow.parquet import read_metadata

    about = read_metadata(file)
    groups = [about.row_group(number) for number in range(about.num_row_groups)]
    n_values = sum(group.column(i).num_values for group in groups for i in range(group.num_columns))
    n_bytes = max(8 * n_values, sum(group.total_byte_size for group in groups))
    validation.fits_in_memory(f"a table of {about.num_rows:,} rows", n_bytes)
    frame = pd.read_parquet(file)
    return Sheet(frame.reset_index(drop=not any(frame.index.names), allow_duplicates=True))


def _read_csv(source: Path | bytes, header: Header, as_text: Collection[str]) -> Sheet:
    def parse(**options: Any) -> pd.DataFrame:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", pd.errors.ParserWarning)  # spare cells: see below
            warnings.simplefilter("ignore", pd.errors.DtypeWarning)  # mixed columns: likewise
            return pd.read_csv(
                # With a path, pandas can use several threads.
                io.BytesIO(source) if isinstance(source, bytes) else source,
                compression=None,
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
        "skipinitialspace": any(f"{separator} " in line for line, _ in readings),  # it is slow
        "na_values": [""],
        **_EXACT_FLOATS,
    }
    sample, places = parse(**layout, nrows=_SAMPLE_ROWS, dtype=object), header.locate(titles)
    texts = [i for name in as_text for i in places.get(name, ())]
    texts += [i for i in range(width) if _has_codes(sample[i])]
    frame = parse(**layout, dtype=dict.fromkeys(texts, str))
    # pandas infers types a chunk at a time, so a late `1,200.25` leaves a mixture.
    if unsure := [
        i
        for i in range(width)
        if _is_mixed(frame[i]) or (mark == "," and _may_be_grouped(frame[i]))
    ]:
        frame[unsure] = parse(**layout, dtype=str)[unsure]
    frame.index += n_above + 1
    if (spare := frame.pop(width).notna()).any():
        raise ValueError(
            f"line {spare.idxmax()}: more cells than the header, split at {separator!r}"
        )
    frame.columns = titles
    return Sheet(frame, separator)


def _has_codes(cells: pd.Series) -> bool:
    """Whether a float would lose something of them, as of `007` or a 20-digit id."""
    return any(re.fullmatch(r"\s*[+-]?(0\d+|\d{16,})\s*", cell) for cell in cells.dropna().unique())


def _may_be_grouped(column: pd.Series) -> bool:
    """Whether these floats could all have been typed as whole numbers, such as 950 and 1,200."""
    if column.dtype.kind != "f" or column.isna().all():
        return False
    fractional = column[column % 1 > 0].abs()
    return bool((fractional.between(1, 1000) & (fractional.round(3) == fractional)).all())


def _is_mixed(column: pd.Series) -> bool:
    kind = pd.api.types.infer_dtype(column) if column.dtype == object else None
    return kind in ("mixed", "mixed-integer", "unknown-array")


def _read_excel(file: BinaryIO, header: Header) -> Sheet:
    _open_zip(file).close()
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


def _guarded(column: pd.Series) -> np.ndarray:
    return np.fromiter(map(_guard, column.to_numpy(object)), object, len(column))


def _guard(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) else cell
