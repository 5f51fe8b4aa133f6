"""A column of times, as numbers that sort as the times do."""

import re
import warnings

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from asyncrl.files.tables import Table

_DAY_AND_MONTH = re.compile(r"(\d{1,2})[./-](\d{1,2})[./-]\d{2}")


def read(table: Table, name: str) -> np.ndarray:
    """Numbers, dates, or dates with times of day."""
    if (blank := table.blanks(name)).any():
        table.refuse(blank, f"{table.title(name)} is missing")
    column = table.column(name)
    if column.dtype.kind in "iuf":
        return column.to_numpy()
    if column.dtype.kind in "mM":
        return column.array.asi8
    if getattr(column.dtype, "ordered", False):
        return column.cat.codes.to_numpy()
    codes, cells = table.distinct(name)
    if cells.str.fullmatch(r"\d{1,19}").all():
        return cells.to_numpy().astype(np.uint64)[codes]
    if not _DAY_AND_MONTH.match(cells.iloc[0]) and table.is_numeric(name):
        return table.numbers(name)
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
