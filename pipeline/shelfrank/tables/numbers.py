"""Parsing numbers as shops and spreadsheets export them: `1299.5`, `1.299,50 €`, `$1,299.50`.

The other cells of a column decide the value of a cell such as `1,299`, or make it an error.
"""

import re
import unicodedata
from dataclasses import dataclass

import numpy as np
import pandas as pd

from shelfrank.core.errors import InputError, format_sample_values
from shelfrank.tables.cells import NULL_SPELLINGS
from shelfrank.tables.columns import Table

BOOLEAN_VALUES = dict.fromkeys(("1", "1.0", "true", "yes"), True)
BOOLEAN_VALUES |= dict.fromkeys(("0", "0.0", "false", "no", ""), False)

_PLAIN_NUMBER = r"-?(?:[0-9]+(?:\.[0-9]+)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
_AMBIGUOUS_DIGITS = r"[1-9][0-9]{0,2}[.,][0-9]{3}"
_CURRENCY = (
    r"(?:[A-Z]{0,2}\$|[¢£¤¥₠-₿円元฿]|zł|Kč|kr\.?|Rs\.?"
    r"|USD|EUR|GBP|JPY|CNY|CHF|CAD|AUD|NZD|SEK|NOK|DKK|PLN|CZK|HUF|RON|BRL|MXN|COP|INR|KRW)"
)
_FORMATTED_NUMBER = re.compile(
    rf"(?P<sign>[+-]?) ?(?P<prefix>{_CURRENCY})? ?(?P<inner_sign>-?)"
    r"(?P<digits>[0-9.,](?:[0-9.,' ]*[0-9])?)(?P<exponent>[eE][+-]?[0-9]+)?"
    rf" ?(?:(?P<suffix>{_CURRENCY})|(?P<percent>%))?"
)
_DIGIT_PATTERNS = {
    # By decimal separator. Groups of two digits are Indian: 1,29,999.
    separator: re.compile(
        rf"([0-9]*|[1-9][0-9]{{0,2}}(?:[{group}' ][0-9]{{3}})+"
        rf"|[1-9][0-9]?(?:{re.escape(group)}[0-9]{{2}})+{re.escape(group)}[0-9]{{3}})"
        rf"(?:{re.escape(separator)}([0-9]+))?"
    )
    for separator, group in (".,", ",.")
}


@dataclass(frozen=True)
class ParsedNumbers:
    """The cells of one column."""

    values: np.ndarray  # float64; NaN for a missing, invalid or ambiguous cell
    is_invalid: np.ndarray
    is_ambiguous: np.ndarray  # the separator may be a decimal or a thousands separator

    def take(self, indices: np.ndarray) -> ParsedNumbers:
        return ParsedNumbers(
            self.values[indices], self.is_invalid[indices], self.is_ambiguous[indices]
        )


def read_flags(table: Table, name: str) -> np.ndarray:
    """Return column `name` as booleans. Raise InputError for a value outside BOOLEAN_VALUES."""
    flags = table.get_keywords(name).map(BOOLEAN_VALUES)
    if (is_invalid := flags.isna()).any():
        raise InputError(
            f"{table.origin}: expected 0 or 1 in {table.describe_column(name)}, got "
            f"{format_sample_values(table.get_text(name)[is_invalid].unique())} "
            f"in {table.format_rows(is_invalid)}"
        )
    return flags.to_numpy(bool)


def read_numbers(
    table: Table, name: str, hint: str = "", parsed: ParsedNumbers | None = None
) -> np.ndarray:
    """Return column `name` as float64, with NaN for a missing value.

    Args:
        table: The rows.
        name: The column's name in `table`.
        hint: Appended to the message about a cell that is not a number.
        parsed: The cells, if they were parsed as part of a longer column.

    Raises:
        InputError: A cell is not a finite number, or its separator is ambiguous.
    """
    parsed = parsed or parse_numbers(table, name)
    ambiguity = (
        "cannot tell a decimal from a thousands separator in",
        "; remove the thousands separators, or write another number of decimals than three",
    )
    for mask, (problem, advice) in (
        (parsed.is_invalid, ("expected a finite number or an empty cell, got", hint)),
        (parsed.is_ambiguous, ambiguity),
    ):
        if mask.any():
            raise InputError(
                f"{table.origin}: column '{table.describe_column(name)}': {problem} "
                f"{format_sample_values(table.get_text(name)[mask].unique())} "
                f"({table.format_rows(mask)}){advice}"
            )
    return parsed.values


def parse_numbers(table: Table, name: str) -> ParsedNumbers:
    """Parse column `name`, marking the cells that `read_numbers` rejects."""
    cells = table.get_cells(name)
    if cells is not None and cells.dtype.kind in "iuf":
        values = cells.to_numpy(np.float64, na_value=np.nan)
        is_infinite = np.isinf(values)
        values = np.where(is_infinite, np.nan, values)
        return ParsedNumbers(values, is_infinite, np.zeros(len(values), bool))
    codes, distinct_texts = table.get_identifiers(name).factorize()
    return _parse_texts(pd.Series(distinct_texts, dtype="str")).take(codes)


def _parse_texts(texts: pd.Series) -> ParsedNumbers:
    is_plain = texts.str.fullmatch(_PLAIN_NUMBER).to_numpy(bool)
    is_missing = texts.str.lower().isin(NULL_SPELLINGS).to_numpy()
    point_values = np.full(len(texts), np.nan)  # if the decimal separator is a point
    point_values[is_plain] = texts[is_plain].to_numpy(object).astype(np.float64)
    comma_values, has_currency = point_values.copy(), np.zeros(len(texts), bool)
    has_point = texts.str.contains(".", regex=False).to_numpy(bool)
    comma_values[is_plain & has_point] = np.nan
    # A plain 1.299 is never read as 1299, but it is no evidence of a decimal point either.
    is_plain_ambiguous = is_plain & texts.str.fullmatch(f"-?{_AMBIGUOUS_DIGITS}").to_numpy(bool)
    indices = np.flatnonzero(~is_plain & ~is_missing)
    for index, text in zip(indices, texts.take(indices).tolist(), strict=True):
        point_values[index], comma_values[index], has_currency[index] = _parse_formatted(text)

    fits_point, fits_comma = np.isfinite(point_values), np.isfinite(comma_values)
    uses_point = (fits_point & ~fits_comma & ~is_plain_ambiguous).any()
    uses_comma = (fits_comma & ~fits_point).any()
    is_ambiguous = fits_point & fits_comma & (point_values != comma_values)
    values = np.where(fits_point, point_values, comma_values)
    if uses_comma and not uses_point:
        values = np.where(fits_comma, comma_values, point_values)
        is_ambiguous = is_plain_ambiguous
    elif uses_point and not uses_comma:
        is_ambiguous = np.zeros(len(texts), bool)
    else:
        is_ambiguous &= ~has_currency | has_point  # $1,299 is not a price with three decimals
    is_invalid = ~fits_point & ~fits_comma & ~is_missing
    return ParsedNumbers(
        np.where(is_invalid | is_ambiguous, np.nan, values), is_invalid, is_ambiguous
    )


def _parse_formatted(text: str) -> tuple[float, float, bool]:
    """Return the values with a decimal point and comma (or NaN), and if `text` has a currency."""
    normalized = unicodedata.normalize("NFKC", text).replace("−", "-").replace("’", "'")
    match = _FORMATTED_NUMBER.fullmatch(normalized)
    if not match or (match["sign"] and match["inner_sign"]):
        return np.nan, np.nan, False

    def parse_value(separator: str) -> float:
        if not (parts := _DIGIT_PATTERNS[separator].fullmatch(match["digits"])):
            return np.nan
        sign, integer_digits = match["sign"] or match["inner_sign"], re.sub(r"\D", "", parts[1])
        value = float(f"{sign}{integer_digits}.{parts[2] or 0}{match['exponent'] or ''}")
        return value / 100 if match["percent"] else value

    return parse_value("."), parse_value(","), bool(match["prefix"] or match["suffix"])
