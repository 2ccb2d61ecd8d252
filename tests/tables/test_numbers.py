import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shelfrank.core.errors import InputError
from shelfrank.tables.columns import Table
from shelfrank.tables.numbers import parse_numbers, read_numbers

NAN = np.nan


def create_table(cells):
    return Table(pd.DataFrame({"Price": cells}), "data")


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["12.5", " -3 ", "1e-3", "+4", ".5", "1.299"], [12.5, -3, 0.001, 4, 0.5, 1.299]),
        (["12,99", "1.299,50 €", "1,299", "1.299 €", "0,125"], [12.99, 1299.5, 1.299, 1299, 0.125]),
        (["$1,299.50", "1,299", "-$5", "$-5", "15.00 USD"], [1299.5, 1299, -5, -5, 15]),
        (["$1,299", "￥1,980", "1,234,567", "₹1,29,999"], [1299, 1980, 1234567, 129999]),
        (["1\u202f299,5", "CHF 1’299.50", "−2", "12,5 %"], [1299.5, 1299.5, -2, 0.125]),
        (["", "N/A", "NULL", None, "7"], [NAN, NAN, NAN, NAN, 7]),
        (pd.array([1, None], "Int64"), [1, NAN]),
        (pd.array([1.5, None], "double[pyarrow]"), [1.5, NAN]),
        ([1.299, None, "2"], [1.299, NAN, 2]),
    ],
)
def test_exported_numbers_are_parsed(cells, expected):
    np.testing.assert_array_equal(read_numbers(create_table(cells), "price"), expected)


@pytest.mark.parametrize("cell", ["call us", "1.2.3", "12 kg", "1 2", "inf", "1e999", "-", np.inf])
def test_invalid_cell_is_reported_with_header_and_row(cell):
    with pytest.raises(InputError, match=r"column 'Price': expected a finite number.*\(row 1\)"):
        read_numbers(create_table([1.0, cell]), "price")


@pytest.mark.parametrize("cells", [["5", "1,299"], ["12,99", "1.299"], ["$5", "$12.900"]])
def test_ambiguous_separator_is_rejected(cells):
    with pytest.raises(InputError, match=r"decimal from a thousands separator.*\(row 1\)"):
        read_numbers(create_table(cells), "price")


@given(
    st.lists(st.tuples(st.integers(-(10**7), 10**7), st.integers(0, 3)), min_size=1, max_size=5),
    st.sampled_from(
        [("{:,.{}f}", ".,"), ("{:.{}f}", ",."), ("{:,.{}f} €", ",."), ("{:.{}f}", ".,")]
    ),
)
def test_formatted_number_is_parsed_exactly_or_ambiguous(numbers, style):
    template, separators = style
    numbers = [
        (digits, min(precision, 2) if "€" in template else precision)
        for digits, precision in numbers
    ]
    values = np.array([digits / 10**precision for digits, precision in numbers])
    cells = [
        template.format(value, precision).translate(str.maketrans(".,", separators))
        for value, (_, precision) in zip(values, numbers, strict=True)
    ]
    parsed = parse_numbers(create_table(cells), "price")
    assert not parsed.is_invalid.any()
    np.testing.assert_array_equal(parsed.values, np.where(parsed.is_ambiguous, NAN, values))
