"""Read a column as dates, held as days since 1970-01-01.

Each spelling is rewritten to one with the year in full, which pandas then reads. A date such as
01/02/2024 has two readings. One is taken only if the column rules the other out; otherwise the
user is told.
"""

import re

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from martingauge.data.table import Table, as_text

MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[A-Za-z]{0,6}\.?"
DAY_AND_MONTH = r"^(\d\d?)[./-] ?(\d\d?)[./-] ?(\d{4}|\d\d)\b"
DATE = (
    r"(?:\d{4}(?:[/-]\d\d?(?:$|[/-]\d)|\.\d\d?\.\d|[ -]?[QqMm]\d|\d{4}T)"
    rf"|\d\d?[./-] ?\d\d?[./-] ?\d\d|(?:[Qq][1-4][ -]|\d\d?/)\d{{4}}$"
    rf"|(?:[A-Za-z]+,? )?(?:\d+(?:st|nd|rd|th)?\.?[ -]?)?{MONTH}[ ,-]*\d\d?|\d{{4}}[ -]{MONTH})"
)
SHORT_YEAR = rf"^(\d\d?[./-]\d\d?[./-]|(?:\d\d?[ -]?)?{MONTH}[ -]|{MONTH} \d\d?, )(\d\d)($| \d+:)"
REWRITES = (
    (r"^(\d{4})[ -]?[Mm](\d\d?)$", r"\1-\2"),
    (r"^(\d\d?)/(\d{4})$", r"\2-\1"),
    (r"^[Qq]([1-4])[ -](\d{4})$", r"\2Q\1"),
    *((rf"^(\d{{4}})[ -]?[Qq]{k}$", rf"\1-{3 * k - 2:02}") for k in (1, 2, 3, 4)),
)
CLOCK = r"^(\d\d?):(\d\d)(?::(\d\d(?:\.\d+)?))?(?: ?([AaPp])[Mm])?$"
CENTURY_TURNS = 69  # as in POSIX, the years 69 to 99 are 1969 to 1999
EPOCH = pd.Timestamp("1970-01-01", tz="UTC").as_unit("s")
SAMPLED_ROWS = 200


def holds_dates(cells: pd.Series) -> bool:
    """Whether most of a column's first values are dates."""
    if cells.dtype.kind == "M" or isinstance(cells.dtype, pd.PeriodDtype):
        return True
    text = as_text(cells.head(SAMPLED_ROWS))
    return bool(2 * text.str.match(DATE).sum() > len(text))


def clock_hours(cells: pd.Series) -> NDArray[np.float64] | None:
    """The hours since midnight, if a column holds nothing but times of day."""
    for rows in (SAMPLED_ROWS, len(cells)):
        text = as_text(cells.head(rows))
        if text.empty or not text.str.match(CLOCK).all():
            return None
    parts = text.str.extract(CLOCK)
    hour, minute, second = parts[[0, 1, 2]].fillna("0").astype("float64").to_numpy().T
    half = parts[3].fillna("").str.lower().to_numpy(str)
    hour = np.where(half == "", hour, hour % 12 + 12 * (half == "p"))
    hours = pd.Series(hour + minute / 60 + second / 3600, text.index)
    return np.asarray(hours.reindex(cells.index), np.float64)


def to_days(stamps: pd.Series) -> pd.Series:
    """Days since 1970. A stamp with a time zone is taken in UTC."""
    return (pd.to_datetime(stamps, utc=True) - EPOCH) / pd.Timedelta(days=1).as_unit("s")


def compact_dates(numbers: NDArray[np.float64]) -> NDArray[np.float64] | None:
    """The days that numbers such as 20240131 or 202401 stand for, if they are all of one form."""
    known = pd.Series(numbers).dropna()
    if (known.between(1700_01, 2200_01) & (known % 1 == 0)).all():
        known = 100 * known + 1
    if known.empty or not (known.between(1700_01_01, 2200_01_01) & (known % 1 == 0)).all():
        return None
    stamps = pd.to_datetime(known.astype(int).astype(str), format="%Y%m%d", errors="coerce")
    if stamps.isna().any():
        return None
    return np.asarray(to_days(stamps).reindex(range(len(numbers))), np.float64)


def readings(text: pd.Series) -> dict[str, pd.Series]:
    """The days that the text stands for, under each order of day and month that may apply."""
    if text.str.match(SHORT_YEAR).any():
        text = text.str.replace(SHORT_YEAR, _with_century, regex=True)
    if not text.str.match(DAY_AND_MONTH).any():
        return {"": _parse(text)}
    orders = {"day first": r"\3-\2-\1", "month first": r"\3-\1-\2"}
    return {
        order: _parse(text.str.replace(DAY_AND_MONTH, iso, regex=True))
        for order, iso in orders.items()
    }


def read_dates(table: Table, column: int) -> NDArray[np.float64]:
    """One number of days for each row of the table, with NaN where the date is missing."""
    cells = table.cells[column]
    if isinstance(cells.dtype, pd.PeriodDtype):
        cells = cells.dt.to_timestamp()
    if cells.dtype.kind == "M":
        return np.asarray(to_days(cells), np.float64)
    text = as_text(cells)
    days = _only_reading(table, column, text)
    short = text.str.match(SHORT_YEAR)
    if short.any():
        if np.ptp(days) > 50 * 365 and not _in_order(days):
            complaint = "leaves its century in doubt. Write the years with four digits."
            raise table.bad_cell(column, text.index[short][0], complaint)
        table.notes.append("Two-digit years were read as lying between 1969 and 2068.")
    return np.asarray(days.reindex(cells.index), np.float64)


def _only_reading(table: Table, column: int, text: pd.Series) -> pd.Series:
    candidates = readings(text)
    valid = {order: days for order, days in candidates.items() if days.notna().all()}
    if not valid:
        closest = min(candidates.values(), key=lambda days: days.isna().sum())
        complaint = "is not a date like the rest. Write it as 2024-01-31."
        raise table.bad_cell(column, closest.index[closest.isna()][0], complaint)
    first, *rest = valid.values()
    if not rest or first.equals(rest[0]):
        return first
    if text.str.match(r"\d\d?\.").all():  # with dots, the day comes first wherever they are used
        return first
    regular = [order for order, days in valid.items() if _evenly_spaced(days)]
    if len(regular) != 1:
        complaint = "may be day first or month first. Write the dates as 2024-01-31."
        raise table.bad_cell(column, first.index[first != rest[0]][0], complaint)
    table.notes.append(
        f"{table.names[column]!r} was read {regular[0]}, since only then are its dates "
        "evenly spaced."
    )
    return valid[regular[0]]


def _in_order(days: pd.Series) -> bool:
    return bool(days.is_monotonic_increasing or days.is_monotonic_decreasing)


def _evenly_spaced(days: pd.Series) -> bool:
    """Evenly enough for calendar months, or for working days."""
    steps = np.diff(np.unique(np.floor(days)))
    return bool(steps.size > 1 and steps.max() <= 4 * steps.min())


def _with_century(match: re.Match[str]) -> str:
    return f"{match[1]}{19 if int(match[2]) >= CENTURY_TURNS else 20}{match[2]}{match[3]}"


def _parse(text: pd.Series) -> pd.Series:
    for spelling, iso in REWRITES:
        text = text.str.replace(spelling, iso, regex=True)
    dated = text[text.str.match(DATE) & text.str.contains(r"\d{4}")]
    days = to_days(pd.to_datetime(dated, format="ISO8601", errors="coerce", utc=True))
    # The general parser would quietly swap day and month in 2024-31-01, so it never sees one.
    worded = dated[days.isna() & ~dated.str.match(r"\d{4}\D(?:1[3-9]|[23]\d)")]
    if len(worded):
        days = days.fillna(
            to_days(pd.to_datetime(worded, format="mixed", errors="coerce", utc=True))
        )
    return days.reindex(text.index)
