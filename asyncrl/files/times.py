"""A column of times, as numbers that sort as the times do."""

import re
import warnings

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from asyncrl.files.tables import Table

_DAY_AND_MONTH = re.compile(r"(\d{1,2})[./-](\d{1,2})[./-]\d{2}")
_TWO_PARTS = re.compile(r"([^\W\d]{3,}|\d\d?(?=[-/ ]))[-/ .']*([^\W\d]{3,}|\d\d?)")
_YEARS = 1900, 2100
_MOST_YEARS = 15  # that a log is taken to span


def read(table: Table, name: str) -> np.ndarray:
    """Numbers, dates, or dates with times of day."""
    if (blank := table.blanks(name)).any():
        table.refuse(blank, f"{table.title(name)} is missing")
    column = table.column(name)
    if column.dtype.kind in "iuf":
        return _year_first(table, name, column.to_numpy())
    if column.dtype.kind in "mM":
        return column.array.asi8
    if getattr(column.dtype, "ordered", False):
        return column.cat.codes.to_numpy()
    codes, cells = table.distinct(name)
    if cells.str.fullmatch(r"\d{1,19}").all():
        return _year_first(table, name, cells.to_numpy().astype(np.uint64)[codes])
    if not _DAY_AND_MONTH.match(cells.iloc[0]) and table.is_numeric(name):
        return _year_first(table, name, table.numbers(name))
    parts = [match.groups() for match in map(_TWO_PARTS.fullmatch, cells) if match]
    if parts and all(len(set(part)) > 1 for part in zip(*parts, strict=True)):
        bad = cells.str.fullmatch(_TWO_PARTS).to_numpy(bool)
        problem = f"{cells[bad].iloc[0]!r} could be a month with its year, or with its day"
        table.refuse(bad[codes], f"{problem}: save dates as 2024-01 or 2024-01-31")
    return _ranks(table, name, codes, cells)


def other_meaning(times: np.ndarray) -> str | None:
    """A kind of date that all these decimals could be, if that would sort them differently."""
    if times.dtype.kind != "f" or not 1 <= times.min() <= times.max() < _YEARS[1] + 1:
        return None
    hundredths = 100 * np.unique(times)
    if np.abs(hundredths - hundredths.round()).max() > 1e-6:
        return None
    front, padded = np.divmod(hundredths.round().astype(np.int64), 100)
    is_month, is_day = front.max() <= 12, front.max() <= 31
    is_year = front.min() >= _YEARS[0]
    for back in (padded, np.where(padded % 10, padded, padded // 10)):  # 11.5 is 11.50 or 11.05
        for kind, fits, (major, minor) in (
            ("a month and a year", is_month and np.ptp(back) <= _MOST_YEARS, (back, front)),
            ("a day and a month", is_day and back.max() <= 12, (back, front)),
            ("a month and a day", is_month and back.max() <= 31, (front, back)),
            ("a year and a month", is_year and back.max() <= 12, (front, back)),
        ):
            if fits and back.all() and (np.diff(100 * major + minor) < 0).any():
                return kind
    return None


def _year_first(table: Table, name: str, numbers: np.ndarray) -> np.ndarray:
    """Numbers sort as they are, unless all are dates that end in the year: 11.2023, 31012024."""
    digits = numbers * 1e4 if numbers.max() < 13 else numbers
    if (
        not 1e4 < digits.min() <= digits.max() < 32e6
        or np.abs(digits - digits.round()).max() > 1e-6
    ):
        return numbers
    front, year = np.divmod(digits.round().astype(np.int64), 10**4)
    if year.min() < _YEARS[0] or year.max() > _YEARS[1] or not np.ptp(front):
        return numbers
    if front.max() <= 12:
        return year * 12 + front
    codes, dates = pd.factorize(front * 10**4 + year)
    cells = pd.Series([f"{x[:2]}/{x[2:4]}/{x[4:]}" for x in map("{:08}".format, dates)])
    return _ranks(table, name, codes, cells)


def _ranks(table: Table, name: str, codes: np.ndarray, cells: pd.Series) -> np.ndarray:
    readings = [_dates(cells, day_first) for day_first in _orders_of_day_and_month(cells)]
    if (bad := readings[0].isna().to_numpy()).any():
        problem = f"{table.title(name)} must be a number or a date, not {cells[bad].iloc[0]!r}"
        table.refuse(bad[codes], problem)
    ranks = [np.unique(dates.array.asi8, return_inverse=True)[1] for dates in readings]
    if (bad := ranks[0] != ranks[-1]).any():
        problem = f"{cells[bad].iloc[0]!r} could have the day or the month first"
        table.refuse(bad[codes], f"{problem}: save dates as 2024-01-31")
    return ranks[0][codes]


def _orders_of_day_and_month(cells: pd.Series) -> list[bool]:
    """Whether the day may come first: one answer if the dates settle it, and otherwise both."""
    pairs = [match.groups() for match in map(_DAY_AND_MONTH.match, cells) if match]
    if not pairs:
        return [False]
    first, second = np.array(pairs).astype(int).max(axis=0)
    return [bool(first > 12)] if (first > 12) != (second > 12) else [False, True]


def _dates(cells: pd.Series, day_first: bool) -> pd.Series:
    """In the first cell's format, which is quick, and cell by cell where that fails."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # about `dayfirst`
        is_iso = re.match(r"\d{4}-\d\d", cells.iloc[0])
        layout = "ISO8601" if is_iso else guess_datetime_format(cells.iloc[0], day_first)
        options = {"dayfirst": day_first, "utc": True, "errors": "coerce"}
        dates = pd.to_datetime(cells, format=layout or "mixed", **options)
        if dates.isna().any() and layout:
            dates = pd.to_datetime(cells, format="mixed", **options)
    return dates.mask(~cells.str.contains(r"\d"))  # a bare month's name says nothing of the year
