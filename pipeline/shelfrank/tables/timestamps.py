"""Parsing timestamps in common formats. An ambiguous or rounded value is an error."""

import warnings
from collections.abc import Callable

import numpy as np
import pandas as pd

from shelfrank.core.errors import InputError, format_sample_values
from shelfrank.tables.columns import Table
from shelfrank.tables.names import normalize_header

_DAY_AND_MONTH = r"^(.*\s|)(\d{1,2})[/.\-](\d{1,2})[/.\-](\d{4}|\d{2})([\s,].*|)$"
_HAS_YEAR = r"\d{4}|\d[ \-][A-Za-z]{3,}[ \-]\d\d(?:[ ,]|$)"
_YEAR_LAST_NUMBER = r"[0-3]?\d[0-3]\d20\d\d|[01]?\d[.,]20\d\d"  # 13012024, 1.2024
_HAS_ZONE = r":\d\d(?:\.\d+)? ?(?:Z|UTC|GMT|[+\-]\d\d(?::?\d\d)?)$"
_COMPACT = r"(?:19|20)\d\d[01]\d[0-3]\d(?:\d{4}|\d{6})?"  # 20240131093000
# Unix time in seconds has 10 significant digits; a spreadsheet saves 6, as in 1.71041E+12.
_ROUNDED_SCIENTIFIC = r"\d(?:[.,]\d{1,8})?[eE]\+?(?:0?9|1\d)"
_ROUNDED_DECIMAL = r"\d{6}0{7,}(?:[.,]0+)?"  # the same value after a change of cell format
MAX_ROUNDED_FRACTION = 0.01  # R writes the occasional exact value as 1.7e+09
DATETIME_FORMATS = (  # fastest first
    "ISO8601",
    "%Y-%m-%d %I:%M:%S %p",
    "%Y-%m-%d %I:%M %p",
    "mixed",
)
SPREADSHEET_DAY_RANGE = (25_569, 73_051)  # 1970 to 2100
UNIX_SECOND_RANGE = (1e8, 1e11)  # from 1973; the range in milliseconds starts where this ends
SECONDS_PER_DAY = 86_400


class _InvalidTimesError(Exception):
    """`indices` are the positions, among the distinct values, of those that `message` is about."""

    def __init__(self, message: str, indices: pd.Index) -> None:
        super().__init__(message)
        self.indices = indices


def read_times(table: Table, name: str, day_first: bool | None, order_only: bool) -> np.ndarray:
    """Return `parse_times` of a column. Separate `date` and `time` columns are joined."""
    texts, header = table.get_identifiers(name), table.get_header(name)
    if normalize_header(header) == "date" and "time" in map(normalize_header, table.frame.columns):
        texts = (texts.str.removesuffix(" 00:00:00") + " " + table.get_column("time")).str.strip()
    origin = f"{table.origin}, column {header}"
    return parse_times(texts, origin, day_first, order_only, table.format_rows)


def parse_times(
    texts: pd.Series,
    origin: str,
    day_first: bool | None,
    order_only: bool = False,
    format_rows: Callable[[np.ndarray], str] | None = None,
) -> np.ndarray:
    """Convert timestamps to Unix time in seconds.

    Args:
        texts: Dates and times, Unix times in seconds to nanoseconds, or spreadsheet day numbers.
        origin: The file and column, for error messages.
        day_first: Whether 01/02/2024 is 1 February. None infers it from the column.
        order_only: Whether only the order matters, so that any numbers are returned unchanged.
        format_rows: Formats the row numbers of a mask over `texts`, for error messages.

    Returns:
        One float for each of `texts`.

    Raises:
        InputError: A value is empty, invalid, ambiguous or rounded.
    """
    codes, values = texts.factorize()
    try:
        return _parse_distinct_times(pd.Series(values), codes, day_first, order_only)[codes]
    except _InvalidTimesError as error:
        rows = f", {format_rows(np.isin(codes, error.indices))}" if format_rows else ""
        raise InputError(f"{origin}{rows}: {error}") from None


def _refuse_values(invalid_texts: pd.Series, message: str) -> None:
    """Raise `message`, with a sample value in place of `{}`, unless `invalid_texts` is empty."""
    if len(invalid_texts):
        sample = format_sample_values(invalid_texts, 1)
        raise _InvalidTimesError(message.format(sample), invalid_texts.index)


def _parse_distinct_times(
    texts: pd.Series, codes: np.ndarray, day_first: bool | None, order_only: bool
) -> np.ndarray:
    _refuse_values(texts[texts == ""], "empty time")
    if texts.str.fullmatch(_YEAR_LAST_NUMBER).all():
        _refuse_values(texts, "write dates such as {} as 2024-01-31")
    numbers = pd.to_numeric(texts.str.replace(",", "."), errors="coerce").to_numpy(float)
    if not np.isfinite(numbers).all() or texts.str.fullmatch(_COMPACT).all():
        return _parse_datetimes(texts, day_first)
    is_rounded = texts.str.fullmatch(_ROUNDED_SCIENTIFIC).to_numpy(bool)
    if not order_only and texts.str.fullmatch(_ROUNDED_DECIMAL).all():
        is_rounded = np.ones(len(texts), bool)
    if is_rounded[codes].sum() > MAX_ROUNDED_FRACTION * len(codes):
        _refuse_values(
            texts[is_rounded],
            "the time {} was rounded, as a spreadsheet does when it saves long numbers; "
            "use the original export",
        )
    return numbers if order_only else _convert_numbers_to_seconds(numbers, texts)


def _parse_datetimes(texts: pd.Series, day_first: bool | None) -> np.ndarray:
    # The parser would read "GMT+1" with the POSIX sign convention, which is the inverse.
    texts = texts.str.replace(r" ?(?:GMT|UTC)([+\-])(\d)(:\d\d)?$", r"\g<1>0\2\3", regex=True)
    texts = texts.str.replace(r" ?(?:GMT|UTC)([+\-]\d)", r"\1", regex=True)
    has_zone = texts.str.contains(_HAS_ZONE)
    if has_zone.nunique() > 1:
        raise _InvalidTimesError(
            f"{format_sample_values(texts[~has_zone], 1)} has no time zone, but "
            f"{format_sample_values(texts[has_zone], 1)} has one; use one format for all times",
            texts.index[~has_zone],
        )
    normalized = _reorder_to_year_first(texts, day_first)
    normalized = normalized.where(normalized.str.contains(_HAS_YEAR))
    times = pd.Series(pd.NaT, texts.index, "datetime64[us, UTC]")
    for datetime_format in DATETIME_FORMATS:
        with warnings.catch_warnings(action="ignore"):
            parsed = pd.to_datetime(
                normalized[times.isna()], format=datetime_format, utc=True, errors="coerce"
            )
        times = times.fillna(parsed.dt.as_unit("us"))
    _refuse_values(
        texts[times.isna()],
        "cannot read the time {}; expected a date and time such as 2024-01-31 09:30:00",
    )
    return (times - pd.Timestamp(0, tz="UTC")).dt.total_seconds().to_numpy()


def _convert_numbers_to_seconds(numbers: np.ndarray, texts: pd.Series) -> np.ndarray:
    """Infer the unit from the magnitude: Unix seconds to nanoseconds, or spreadsheet days."""
    seconds = np.full(len(numbers), np.nan)
    min_seconds, max_seconds = UNIX_SECOND_RANGE
    for scale in (1, 1e3, 1e6, 1e9):
        is_in_range = (numbers >= min_seconds * scale) & (numbers < max_seconds * scale)
        seconds[is_in_range] = numbers[is_in_range] / scale
    epoch_day, max_day = SPREADSHEET_DAY_RANGE
    if ((epoch_day <= numbers) & (numbers <= max_day)).all():
        seconds = ((numbers - epoch_day) * SECONDS_PER_DAY).round()
    _refuse_values(
        texts[np.isnan(seconds)],
        "the time {} is neither Unix time nor a spreadsheet's date; write 2024-01-31 09:30:00",
    )
    return seconds


def _reorder_to_year_first(texts: pd.Series, day_first: bool | None) -> pd.Series:
    """Rewrite 31/01/2024 and 1/31/24 as 2024-01-31, with one field order for the whole column."""
    dates = texts[texts.str.match(_DAY_AND_MONTH)]
    if dates.empty:
        return texts
    groups = dates.str.extract(_DAY_AND_MONTH)
    first, second, year = (groups[index].astype(int) for index in (1, 2, 3))
    if year.max() <= 31 and year.nunique() > max(2, first.nunique()):
        _refuse_values(dates, "cannot tell the year from the day in {}; write four-digit years")
    if day_first is None:
        day_first = bool((first > 12).any())
        if not day_first and not (second > 12).any():
            _refuse_values(
                dates[first != second],
                "the day and month are ambiguous in {}; set data.day_first to true or false",
            )
    day, month = (first, second) if day_first else (second, first)
    _refuse_values(
        dates[month > 12],
        f"{{}} does not have the {'day' if day_first else 'month'} first, as other rows or "
        "data.day_first do",
    )
    year = year.where(year >= 100, year + np.where(year < 70, 2000, 1900))
    if year.max() > pd.Timestamp.now().year + 1:
        _refuse_values(
            dates[year == year.max()], f"{{}} reads as the year {year.max()}; write 2024-01-31"
        )
    time_of_day = (" " + (groups[0] + groups[4]).fillna("").str.strip(" ,")).str.rstrip()
    month, day = (numbers.astype("str").str.zfill(2) for numbers in (month, day))
    return (year.astype("str") + "-" + month + "-" + day + time_of_day).combine_first(texts)
