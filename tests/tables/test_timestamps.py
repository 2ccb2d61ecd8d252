import pandas as pd
import pytest

from shelfrank.core.errors import InputError
from shelfrank.tables.columns import Table
from shelfrank.tables.timestamps import read_times


def read_seconds(texts, order_only=False):
    frame = pd.DataFrame({"Timestamp": texts}, range(2, 2 + len(texts)))
    return read_times(Table(frame, "log"), "time", None, order_only).tolist()


@pytest.mark.parametrize("order_only", [False, True])
@pytest.mark.parametrize("text", ["1.71041E+12", "1,71041E+12", "1.71e+09", "2.02403E+13", "2E+18"])
def test_rounded_scientific_notation_is_refused(text, order_only):
    with pytest.raises(InputError, match=r"Timestamp, rows 2, 3: the time .* was rounded"):
        read_seconds([text, text], order_only)


def test_rounded_milliseconds_in_decimal_notation_are_refused():
    with pytest.raises(InputError, match="was rounded"):
        read_seconds(["1710410000000", "1710420000000"])


def test_exact_scientific_notation_is_accepted():
    assert read_seconds(["1.710410123e+09"]) == [1_710_410_123]
    seconds = list(range(1_700_000_000, 1_700_000_200))
    assert read_seconds(["1.7e+09", *map(str, seconds[1:])]) == seconds


@pytest.mark.parametrize("invalid_text", ["", "yesterday"])
def test_error_names_header_and_rows(invalid_text):
    with pytest.raises(InputError, match="log, column Timestamp, rows 3, 5: "):
        read_seconds(["2024-02-01", invalid_text] * 2)
