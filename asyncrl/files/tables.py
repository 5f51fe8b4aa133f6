"""Tables as spreadsheets save them, read into clean columns, and written back safely."""

import csv
import itertools
import re
import warnings
from collections.abc import Iterable, Mapping
from fractions import Fraction
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from asyncrl.files.atomic import PathLike, replace_atomically

_SEPARATORS = ",;\t|"
_TITLE_LINES = 50
_TRUE = {"1", "1.0", "1,0", "true", "t", "yes", "y", "wahr", "vrai", "verdadero", "vero"}
_FALSE = {"", "0", "0.0", "0,0", "false", "f", "no", "n", "falsch", "faux", "falso"}
_FORMULA = r"'*[=+\-@\t\r]"
_GROUPED = r"[+-]?[1-9]\d{0,2}[,.]\d{3}"  # "1,000" is one or a thousand


def column_key(name: Any) -> str:
    """One spelling for `next_state`, `Next State` and `nextState`."""
    return re.sub(r"[\s_-]", "", str(name)).lower().replace("behaviour", "behavior")


class Table:
    """Named columns, each parsed on demand; errors name the line of the file.

    Columns are factorised first, so that a million rows cost what their distinct cells cost.
    """

    def __init__(self, frame: pd.DataFrame, separator: str = ",", unit: str = "row") -> None:
        self.frame = frame.rename(columns=column_key)
        self._separator, self._unit = separator, unit
        self._decimal_marks: dict[str, str] = {}  # each mark, and where it was first seen
        self._doubt: tuple[str, str] | None = None

    @classmethod
    def read(cls, path: PathLike, required: Iterable[str]) -> "Table":
        """Read a CSV whose header, maybe under a title, has a column starting with each name."""
        try:
            n_skipped, separator, names = _find_header(path, list(required))
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", pd.errors.ParserWarning)  # spare cells: see below
                frame = pd.read_csv(
                    path,
                    sep=separator,
                    skiprows=n_skipped,
                    names=range(len(names) + 1),
                    index_col=False,
                    dtype=object,
                    na_filter=False,
                    skip_blank_lines=False,
                    skipinitialspace=True,
                    encoding="utf-8-sig",
                )
        except UnicodeDecodeError:
            raise ValueError("the file is not UTF-8 text: save it as CSV UTF-8") from None
        except (csv.Error, pd.errors.ParserError) as error:
            raise ValueError(f"the file is not a table: {str(error).strip()}") from None
        frame.index += n_skipped + 1
        frame = frame.iloc[1:].fillna("")
        spare = frame.pop(len(names)).to_numpy()
        frame.columns = names
        table = cls(frame, separator, "line")
        if (spare != "").any():
            table.refuse(spare != "", f"more cells than the header, split at {separator!r}")
        table.frame = table.frame[~_blank_rows(frame)]
        if table.frame.empty:
            raise ValueError("there are no rows under the header")
        return table

    def __contains__(self, name: str) -> bool:
        return column_key(name) in self.frame

    def __len__(self) -> int:
        return len(self.frame)

    def refuse(self, bad: np.ndarray, problem: str) -> NoReturn:
        raise ValueError(f"{self._place(bad)}: {problem}")

    def column(self, name: str) -> pd.Series:
        if name not in self:
            raise ValueError(f"there is no column {name!r}")
        column = self.frame[column_key(name)]
        if column.ndim > 1:
            raise ValueError(f"there are two columns named {name!r}")
        return column

    def texts(self, name: str) -> np.ndarray:
        """The cells without surrounding space, or the apostrophe that `write` guards them with."""
        codes, cells = self._distinct(name)
        return cells.str.replace(f"^'(?={_FORMULA})", "", regex=True).to_numpy(object)[codes]

    def flags(self, name: str) -> np.ndarray:
        codes, cells = self._distinct(name)
        cells = cells.str.lower()
        if (bad := ~cells.isin(_TRUE | _FALSE).to_numpy()).any():
            self.refuse(bad[codes], f"{name} must be true or false, not {cells[bad].iloc[0]!r}")
        return cells.isin(_TRUE).to_numpy()[codes]

    def numbers(self, name: str, optional: np.ndarray | bool = False) -> np.ndarray:
        """The column as floats; an empty cell is NaN in the rows where it is `optional`."""
        if self.column(name).dtype.kind in "biuf":
            values = self.column(name).to_numpy(np.float64, na_value=np.nan)
        else:
            codes, cells = self._distinct(name)
            values = self._parse_numbers(name, codes, cells)[codes]
        if (bad := ~np.isfinite(values) & ~(np.isnan(values) & optional)).any():
            self.refuse(bad, f"{name} is missing or not finite")
        return values

    def check_decimal_marks(self) -> None:
        """Call after the last `numbers`: only the whole file tells what `1,000` means."""
        if self._doubt and self._doubt[0] not in self._decimal_marks:
            raise ValueError(
                f"{self._doubt[1]} could hold a decimal mark or a thousands separator: "
                "save the numbers without grouping, or with another number of decimals"
            )

    def _parse_numbers(self, name: str, codes: np.ndarray, cells: pd.Series) -> np.ndarray:
        for mark in ",.":
            marked = cells.str.contains(mark, regex=False).to_numpy()
            if marked.any() and mark not in self._decimal_marks:
                self._note_mark(mark, name, codes, cells, marked)
        cells = cells.str.replace(",", ".", regex=False).mask(cells == "", "nan")
        try:
            return cells.to_numpy(object).astype(np.float64)
        except ValueError:
            parsed = [_typed_number(cell) for cell in cells]
        if (bad := np.array([value is None for value in parsed])).any():
            self.refuse(bad[codes], f"{name} must be a number, not {cells[bad].iloc[0]!r}")
        return np.array(parsed, np.float64)

    def _note_mark(
        self, mark: str, name: str, codes: np.ndarray, cells: pd.Series, marked: np.ndarray
    ) -> None:
        usual = {",": ".", ";": ","}.get(self._separator, ".") == mark
        certain = marked if usual else marked & ~cells.str.fullmatch(_GROUPED).to_numpy()
        if certain.any():
            self._decimal_marks[mark] = self._place(certain[codes])
        else:
            self._doubt = mark, f"{self._place(marked[codes])}: {name} {cells[marked].iloc[0]!r}"
        if len(self._decimal_marks) > 1:
            raise ValueError(
                f"{self._decimal_marks[',']} has a decimal comma and {self._decimal_marks['.']} a "
                "decimal point: use one of them, and no thousands separators"
            )

    def _distinct(self, name: str) -> tuple[np.ndarray, pd.Series]:
        codes, cells = pd.factorize(self.column(name).to_numpy(object), use_na_sentinel=False)
        texts = [str(cell).strip() for cell in np.where(pd.isna(cells), "", cells)]
        return codes, pd.Series(texts, dtype=object)

    def _place(self, rows: np.ndarray) -> str:
        return f"{self._unit} {self.frame.index[int(np.argmax(rows))]}"


def write(path: PathLike, frame: pd.DataFrame) -> None:
    """Write a CSV in which text that a spreadsheet would run as a formula stays text."""
    guarded: Mapping[str, Any] = {
        name: column.map(_guard) for name, column in frame.items() if column.dtype.kind == "O"
    }
    with replace_atomically(path) as file:
        frame.assign(**guarded).rename(columns=_guard).to_csv(file, index=False)


def _guard(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and re.match(_FORMULA, cell) else cell


def _typed_number(cell: str) -> float | None:
    """Also reads `1/3`, `25%`, `1 000` and a typographic minus."""
    digits = re.sub(r"(?<=\d)\s(?=\d{3}\b)", "", cell).replace("−", "-").removesuffix("%").strip()
    try:
        value = float(Fraction(digits) if "/" in digits else digits)
    except (ValueError, ArithmeticError):
        return None
    return value / 100 if cell.endswith("%") else value


def _blank_rows(frame: pd.DataFrame) -> np.ndarray:
    blank = np.ones(len(frame), bool)
    for _, column in frame.items():
        cells = column.to_numpy()[blank]
        blank[blank] = (cells == "") | np.fromiter(map(str.isspace, cells), bool, len(cells))
    return blank


def _find_header(path: PathLike, required: list[str]) -> tuple[int, str, list[str]]:
    """How many lines precede the header, its separator and its names."""
    with open(path, encoding="utf-8-sig") as file:
        lines = list(itertools.islice(iter(lambda: file.readline(10**6), ""), _TITLE_LINES))
    closest = required
    for (n_skipped, line), separator in itertools.product(enumerate(lines), _SEPARATORS):
        names = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
        keys = [column_key(name) for name in names]
        missing = [n for n in required if not any(k.startswith(column_key(n)) for k in keys)]
        if not missing:
            return n_skipped, separator, names
        closest = min(closest, missing, key=len)
    raise ValueError(f"found no header with all of {', '.join(required)}: it lacks {closest[0]!r}")
