import numpy as np
import pandas as pd
import pyarrow

from judged_rows import build_judgments, prepare
from shelfrank.datasets.pairs import build_pairs
from shelfrank.datasets.preparation import PreparedDataset
from shelfrank.tables.cells import convert_to_text, format_cell
from shelfrank.tables.columns import Table

STRING_VIEW = pd.ArrowDtype(pyarrow.string_view())


def test_zero_dimensional_array_is_formatted_as_its_scalar():
    cells = [np.array("lamp"), np.array(7), np.array(7.0), np.array(np.nan)]
    assert [*map(format_cell, cells)] == ["lamp", "7", "7", ""]


def test_string_view_column_is_converted_to_text():
    column = pd.Series(["lamp", None], [5, 3], STRING_VIEW)
    assert convert_to_text(column).to_dict() == {5: "lamp", 3: ""}


def test_string_view_table_gives_same_pairs(tmp_path):
    rows = build_judgments().assign(note="x")
    schema = pyarrow.schema(dict.fromkeys(rows, pyarrow.string_view()))
    views = pyarrow.table(rows.to_dict("list"), schema).to_pandas(types_mapper=pd.ArrowDtype)
    pd.testing.assert_frame_equal(build_pairs(Table(views, "a")), build_pairs(Table(rows, "a")))
    prepare(views).save(tmp_path)
    assert PreparedDataset.load(tmp_path).summary == prepare(rows).summary
