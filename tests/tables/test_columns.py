import enum
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from shelfrank.core.errors import InputError
from shelfrank.tables.columns import Table
from shelfrank.tables.numbers import read_flags


def test_duplicate_column_names_are_refused():
    table = Table(pd.DataFrame([["a", "b"]], columns=["query", "Query"]), "pairs")
    with pytest.raises(InputError, match="more than one column"):
        table.get_text("query")


def test_row_labels_survive_derived_tables():
    table = Table(pd.DataFrame({"query": "q", "note": ""}, [7, 9, 12, 20, 31]), "pairs")
    assert table.format_rows(np.ones(5, bool)) == "rows 7, 9, 12, ..."
    derived = table.drop_column("note").filter_rows(np.arange(5) > 1).take(np.array([2, 0]))
    assert derived.format_rows([0, 1]) == "rows 31, 12"
    assert derived.format_rows(pd.Series([False, True])) == "row 12"


def test_flag_error_names_user_header_and_row():
    frame = pd.DataFrame({"Is Test": ["yes", "maybe"]}, ["a", "b"])
    table = Table(frame, "pairs", headers={"split": "is_test"})
    with pytest.raises(InputError, match="in Is Test, got 'maybe' in row 'b'"):
        read_flags(table, "split")
    assert table.describe_column("query") == "query"


def test_scalars_become_text():
    color = enum.Enum("Color", {"RED": "red"}).RED
    cells = [color, uuid.UUID(int=0), Decimal("0.10"), 3.0, np.int64(4), pd.NaT, ("a", None, 1)]
    table = Table(pd.DataFrame({"query": cells}), "pairs")
    expected = ["red", str(uuid.UUID(int=0)), "0.10", "3", "4", "", "a  1"]
    assert table.get_text("query").tolist() == expected


@pytest.mark.parametrize("cell", [object(), {"en": "Kettle"}, [object()]])
def test_object_cell_is_refused_with_header_and_row(cell):
    table = Table(pd.DataFrame({"Product Title": ["Kettle", cell]}, [5, 6]), "products")
    with pytest.raises(InputError, match=r"'Product Title', row 6: .* got (object|dict)"):
        table.get_text("product_title")
