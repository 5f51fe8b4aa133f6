"""Tables as spreadsheets save them, read into clean columns."""

import re
import unicodedata
from collections.abc import Collection, Hashable
from fractions import Fraction
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from asyncrl.files import PathLike, formats, labels
from asyncrl.files.header import Header

_TRUE = {"1", "1.0", "1,0", "true", "t", "yes", "y", "wahr", "vrai", "verdadero", "vero"}
_FALSE = {"", "0", "0.0", "0,0", "false", "f", "no", "n", "falsch", "faux", "falso"}
_GROUPED = r"\D*[1-9]\d{0,2}[,.]\d{3}\D*"  # "1,000" is one or a thousand
_NOT_AVAILABLE = {"na", "n/a", "#n/a", "nan", "null"}  # among numbers; elsewhere they are names
_NUMBER = re.compile(r"-?\d[\d.,]*([eE][+-]?\d+)?")
_MOST_LEVELS = 100
_CURRENCY = "[$€£¥₹]"


class Table:
    """Columns under our names, each parsed on demand; errors name the line of the file.

    Columns are factorised first, so that a million rows cost what their distinct cells cost.
    """

    def __init__(self, frame: pd.DataFrame, header: Header, separator: str | None = None) -> None:
        titles = list(frame.columns)
        header.choose([titles])
        blank = _blank_rows(frame)
        self._frame = frame[~blank] if blank.any() else frame
        self._separator = separator
        self._positions: dict[str, int] = {}
        self._parts: dict[str, list[str]] = {}
        for name, positions in header.locate(titles).items():
            parts = [name] if len(positions) == 1 else [str(titles[i]) for i in positions]
            self._parts[name] = parts
            self._positions |= dict(zip(parts, positions, strict=True))
        used = set(self._positions.values())
        others = {f"column {t!r}": i for i, t in enumerate(titles) if i not in used}
        self.others = {name: str(titles[i]) for name, i in others.items()}
        self._positions |= others
        self._decimal_marks: dict[str, str] = {}  # each mark, and where it was first seen
        self._grouping: str | None = None
        self._doubts: dict[str, str] = {}  # each mark that may group, and where
        self._factorised: dict[str, tuple[np.ndarray, pd.Series]] = {}

    @classmethod
    def read(cls, path: PathLike, header: Header, as_text: Collection[str] = ()) -> Table:
        """Read a file whose header, maybe under a title, has the required columns."""
        frame, separator = formats.read(path, header, as_text)
        table = cls(frame, header, separator)
        if not len(table):
            raise ValueError("there are no rows under the header")
        return table

    def __contains__(self, name: str) -> bool:
        return name in self._parts

    def __len__(self) -> int:
        return len(self._frame)

    def refuse(self, bad: np.ndarray, problem: str) -> NoReturn:
        raise ValueError(f"{self._place(bad)}: {problem}")

    def parts(self, name: str) -> list[str]:
        """The names of a vector's columns; for any other column, just its own."""
        return self._parts[name]

    def column(self, name: str) -> pd.Series:
        if name not in self._positions:
            raise ValueError(f"{name} must be one column, not {' and '.join(self.parts(name))}")
        return self._frame.iloc[:, self._positions[name]]

    def title(self, name: str) -> str:
        """What the table calls the column."""
        return str(self.column(name).name)

    def is_numeric(self, name: str) -> bool:
        """Whether every cell that is not blank is a number, and none a code such as `007`."""
        if self.column(name).dtype.kind in ("iuf" if self._separator else "biuf"):
            return True
        cells = self.distinct(name)[1]
        if len(cells) > _MOST_LEVELS and cells.str.fullmatch(r"-?\d+[.,]\d+").mean() > 0.9:
            return True  # measurements, among which a word is a mistake and not a label
        digits = (re.sub("[,.]", "", cell) for cell in cells if cell)
        is_code = cells.str.fullmatch(r"0\d+|\d{16,}|\d+[/_]\d+|.*%|\D+").any()
        return not is_code and all(_typed_number(cell) is not None for cell in digits)

    def blanks(self, name: str) -> np.ndarray:
        if self.column(name).dtype.kind != "O":
            return self.column(name).isna().to_numpy()
        codes, cells = self.distinct(name)
        is_blank = (cells == "").to_numpy()
        return is_blank[codes] if is_blank.any() else np.zeros(len(codes), bool)

    def distinct(self, name: str) -> tuple[np.ndarray, pd.Series]:
        """Each row's place among the distinct cells, and those as clean text, which may repeat."""
        if name not in self._factorised:
            codes, cells = pd.factorize(self.column(name))
            texts = [self._text(cell) for cell in cells.tolist()] + [""] * bool((codes < 0).any())
            given = [text for text in texts if text and text.lower() not in _NOT_AVAILABLE]
            if given and len(given) < len(texts) and all(map(_NUMBER.fullmatch, given)):
                texts = ["" if text.lower() in _NOT_AVAILABLE else text for text in texts]
            self._factorised[name] = codes, pd.Series(texts, dtype=object)
        return self._factorised[name]

    def texts(self, name: str) -> np.ndarray:
        codes, cells = self.distinct(name)
        return cells.to_numpy(object)[codes]

    def check_spelling(self, found: list[Hashable], names: list[str]) -> None:
        """Refuse two spellings of one label, among those `found` in the columns `names`."""
        if twins := labels.case_twins(found):
            uses = np.any([self.texts(name) == twins[1] for name in names], axis=0)
            how = "case" if twins[0].casefold() == twins[1].casefold() else "how they are typed"
            self.refuse(
                uses, f"{twins[1]!r} and {twins[0]!r} differ only in {how}: spell them alike"
            )

    def flags(self, name: str) -> np.ndarray:
        if (column := self.column(name)).dtype == bool:
            return column.to_numpy()
        codes, cells = self.distinct(name)
        cells = cells.str.lower()
        if (bad := ~cells.isin(_TRUE | _FALSE).to_numpy()).any():
            self.refuse(bad[codes], f"{name} must be true or false, not {cells[bad].iloc[0]!r}")
        return cells.isin(_TRUE).to_numpy()[codes]

    def holds_flags(self, name: str) -> bool:
        return bool(self.distinct(name)[1].str.lower().isin(_TRUE | _FALSE).all())

    def numbers(self, name: str, optional: np.ndarray | bool = False) -> np.ndarray:
        """The column as floats; an empty cell is NaN in the rows where it is `optional`."""
        column = self.column(name)
        if column.dtype.kind in "biuf":
            values = column.to_numpy(np.float64, na_value=np.nan)
            if (
                self._separator
                and column.dtype.kind == "f"
                and self._usual_mark not in self._decimal_marks
            ):
                self._note_mark(self._usual_mark, values > np.floor(values))
        else:
            codes, cells = self.distinct(name)
            values = self._parse_numbers(name, codes, cells)[codes]
        if (bad := ~np.isfinite(values)).any() and (
            bad := bad & ~(np.isnan(values) & optional)
        ).any():
            self.refuse(bad, f"{name} is missing or not finite")
        return values

    def check_decimal_marks(self) -> None:
        """Call after the last `numbers`: only the whole file tells what `1,000` means."""
        for mark, place in self._doubts.items():
            if mark not in self._decimal_marks and not self._shows_decimals(mark):
                raise ValueError(
                    f"{place} could hold a decimal mark or a thousands separator: "
                    "save the numbers without grouping, or with another number of decimals"
                )

    def _shows_decimals(self, mark: str) -> bool:
        """Whether any column, even an unused one, has the file's usual mark as a decimal mark."""
        if mark != self._usual_mark:
            return False
        for name in self._positions:
            if (column := self.column(name)).dtype.kind == "f" and (column % 1 > 0).any():
                return True
            cells = self.distinct(name)[1]
            if (cells.str.fullmatch(rf"-?\d+\{mark}\d+") & ~cells.str.fullmatch(_GROUPED)).any():
                return True
        return False

    @property
    def _usual_mark(self) -> str:
        return "," if self._separator == ";" else "."

    def _text(self, cell: Any) -> str:
        """Without surrounding space, or the apostrophe that `write` guards a CSV's cell with."""
        if not isinstance(cell, str):
            return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)
        text = unicodedata.normalize("NFC", cell).strip()
        is_guarded = self._separator and text[:1] == "'" and formats.FORMULA.match(text)
        return text[1:] if is_guarded else text

    def _parse_numbers(self, name: str, codes: np.ndarray, cells: pd.Series) -> np.ndarray:
        typed, cells = cells, self._ungrouped(codes, cells)
        for mark in ",.":
            marked = cells.str.contains(mark, regex=False).to_numpy()
            if marked.any() and mark not in self._decimal_marks:
                is_usual = mark == self._usual_mark == "."
                certain = (
                    marked if is_usual else marked & ~cells.str.fullmatch(_GROUPED).to_numpy(bool)
                )
                self._note_mark(mark, certain[codes])
                if not certain.any():
                    self._doubts.setdefault(
                        mark,
                        f"{self._place(marked[codes])}: {name} {cells[marked].iloc[0]!r}",
                    )
        cells = cells.str.replace(",", ".", regex=False).mask(cells == "", "nan")
        try:
            return cells.to_numpy(object).astype(np.float64)
        except ValueError:
            parsed = [_typed_number(cell) for cell in cells]
        if (bad := np.array([value is None for value in parsed])).any():
            self.refuse(bad[codes], f"{name} must be a number, not {typed[bad].iloc[0]!r}")
        if len(signs := sorted(set(re.findall(_CURRENCY, "".join(cells))))) > 1:
            self.refuse(
                cells.str.contains(signs[1], regex=False).to_numpy()[codes],
                f"{name} mixes currencies",
            )
        return np.array(parsed, np.float64)

    def _ungrouped(self, codes: np.ndarray, cells: pd.Series) -> pd.Series:
        """Without thousands separators, once a cell such as `1,200.25` shows which those are."""
        for group, mark in (",.", ".,"):
            pattern = re.compile(rf"[^\d,.]*[1-9]\d{{0,2}}(\{group}\d{{3}})+(\{mark}\d+)?[^\d,.]*")
            grouped = np.array([group in x and bool(pattern.fullmatch(x)) for x in cells], bool)
            certain = grouped.copy()
            certain[grouped] = [not re.fullmatch(_GROUPED, cell) for cell in cells[grouped]]
            if certain.any():
                self._grouping = group
                self._note_mark(mark, certain[codes])
            if self._grouping == group:
                cells = cells.mask(grouped, cells.str.replace(group, "", regex=False))
        return cells

    def _note_mark(self, mark: str, rows: np.ndarray) -> None:
        if rows.any():
            self._decimal_marks.setdefault(mark, self._place(rows))
        if len(self._decimal_marks) > 1:
            raise ValueError(
                f"{self._decimal_marks[',']} has a decimal comma and {self._decimal_marks['.']} a "
                "decimal point: use one of them"
            )

    def _place(self, rows: np.ndarray) -> str:
        unit = "line" if self._separator else "row"
        return f"{unit} {self._frame.index[int(np.argmax(rows))]}"


def _typed_number(cell: str) -> float | None:
    """Also reads `1/3`, `25%`, `1 000`, `$5`, a typographic minus, and `(3)` or `3-` for -3."""
    digits = re.sub(r"(?<=\d)[\s'’](?=\d{3}\b)", "", cell)
    digits = re.sub(r"^([\d.]+)-$", r"-\1", digits.replace("−", "-"))
    digits = re.sub(rf"\s*{_CURRENCY}\s*", "", digits, count=1)
    digits = re.sub(r"^\(\s*([\d.].*?)\s*\)$", r"-\1", digits)
    scale, digits = 100 if digits.endswith("%") else 1, digits.removesuffix("%").strip()
    try:
        return float(Fraction(digits) if "/" in digits else digits) / scale
    except ValueError, ArithmeticError:
        return None


def _blank_rows(frame: pd.DataFrame) -> np.ndarray:
    blank = np.ones(len(frame), bool)
    for _, column in sorted(frame.items(), key=lambda item: item[1].dtype.kind == "O"):
        if not blank.any():
            break
        cells = column if blank.all() else column[blank]
        empty = cells.isna().to_numpy()
        if cells.dtype.kind == "O":
            empty = empty | [isinstance(cell, str) and not cell.strip() for cell in cells.tolist()]
        blank[blank] = empty
    return blank
