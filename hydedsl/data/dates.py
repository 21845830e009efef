"""Text to dates, in the spellings that people and spreadsheets use."""

import numpy as np
import pandas as pd
import pyarrow as pa

from hydedsl.data.table import Column, first_true
from hydedsl.errors import DataError

_SAMPLE = 100
_ISO = r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[T ][0-9:.]+ ?(?:Z|[+-][0-9:]+)?)?"
_ZONED_MIDNIGHT = r"[T ]00:00(?::00(?:\.0+)?)? ?(?:Z|[+-][0-9:]+)$"
_CLOCK = r"[t ,]+([0-9]{1,2}:[0-9:.]+) ?([ap]m)?$"
_MONTH = (
    r"(?:(jan)(?:uary)?|(feb)(?:ruary)?|(mar)(?:ch)?|(apr)(?:il)?|(jun)e?|(jul)y?|(aug)(?:ust)?"
    r"|(sep)(?:t|tember)?|(oct)(?:ober)?|(nov)(?:ember)?|(dec)(?:ember)?)\b"
)
_DAY_FIRST, _MONTH_FIRST = "%d %m %Y", "%m %d %Y"
_DAY_FORMATS = ("%Y %m %d", _DAY_FIRST, _MONTH_FIRST, "%d %b %Y", "%b %d %Y", "%Y %b %d")
_PERIOD_FORMATS = ("%Y %m", "%m %Y", "%b %Y", "%Y %b", "%Ym%m", "%G w%V %u", "%Gw%V %u")
_CLOCK_FORMATS = ("%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%I:%M%p", "%I:%M:%S%p")


def iso_dates(text: pd.Series) -> np.ndarray | None:
    """The quick way, for a whole column of plain year-month-day dates and times."""
    if not text[:_SAMPLE].dropna().astype("str").str.fullmatch(_ISO).all():
        return None
    try:
        return pa.array(text.astype("str")).cast(pa.timestamp("us")).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None


def parse_dates(column: Column, text: pd.Series, *, periods: bool) -> np.ndarray | None:
    """The dates that some of a column's cells spell, all in one way, or None.

    With `periods`, a month, quarter or week is its first day. Otherwise only whole dates count.
    """
    text = text.reset_index(drop=True)
    if text.empty or not text[:_SAMPLE].str.contains("[0-9]{4}").all():
        return None
    if text.str.fullmatch(_ISO).all():
        if text[:1].str.contains(_ZONED_MIDNIGHT).all() and text.str.contains(_ZONED_MIDNIGHT).all():
            text = text.str.replace(_ZONED_MIDNIGHT, "", regex=True)  # Days keep their local date.
        dates = pd.to_datetime(text, format="ISO8601", utc=True, errors="coerce")
        return None if dates.hasnans else dates.dt.tz_localize(None).to_numpy("datetime64[us]")
    lower = text.str.lower()
    codes, spellings = pd.factorize(lower.str.replace(_CLOCK, "", regex=True))
    readings = _readings(pd.Series(spellings), periods)
    times = _times_of_day(lower) if readings else None
    if times is None:
        return None
    days, *others = (reading[codes] for reading in readings)
    if others and (differs := days != others[0]).any():
        example = text[first_true(differs)]
        position = first_true(pd.Series(column.cells).str.strip() == example)
        message = f"`{example}` is ambiguous: nothing in the column shows whether the day or the month comes first"
        raise DataError(message, column.place(position), "write dates as year-month-day, such as 2024-01-31")
    return days + times


def _readings(days: pd.Series, periods: bool) -> list[np.ndarray]:
    """The dates under each format that fits them all."""
    formats = [*_DAY_FORMATS, *(_PERIOD_FORMATS if periods else ())]
    if days.str.fullmatch(r"[0-9]+\.[0-9]+\.[0-9]+").all():
        formats.remove(_MONTH_FIRST)  # Nobody who writes dates with dots puts the month first.
    days = days.str.replace(r"([0-9])(?:st|nd|rd|th)\b", r"\1", regex=True)
    days = days.str.replace(_MONTH, lambda month: month[month.lastindex], regex=True)
    days = days.str.replace(r"[-/., ]+", " ", regex=True).str.replace(r"(w[0-9]+)$", r"\1 1", regex=True)
    for quarter in range(4 if periods else 0):
        for spelling in (rf"^([0-9]{{4}}) ?q{quarter + 1}$", rf"^q{quarter + 1} ?([0-9]{{4}})$"):
            days = days.str.replace(spelling, rf"\1 {3 * quarter + 1}", regex=True)
    plausible = (form for form in formats if not pd.to_datetime(days[:1], format=form, errors="coerce").hasnans)
    readings = (pd.to_datetime(days, format=form, errors="coerce") for form in plausible)
    return [reading.to_numpy("datetime64[us]") for reading in readings if not reading.hasnans]


def _times_of_day(text: pd.Series) -> np.ndarray | None:
    clocks = text.str.replace(f"^.*?{_CLOCK}", r"\1\2", regex=True).where(text.str.contains(":"), "0:00")
    codes, distinct = pd.factorize(clocks)
    times = pd.Series(pd.NaT, range(len(distinct)), "datetime64[us]")
    for form in _CLOCK_FORMATS:
        times = times.fillna(pd.Series(pd.to_datetime(distinct, format=form, errors="coerce")))
    return None if times.hasnans else (times - times.dt.normalize()).to_numpy("timedelta64[us]")[codes]
