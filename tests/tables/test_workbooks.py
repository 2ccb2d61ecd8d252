import datetime

import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shelfrank.core.errors import InputError
from shelfrank.core.read_options import ReadOptions
from shelfrank.tables.reading import read_chunks, read_table

HEADER = ["query", "product_title"]
ROWS = [["pan", "Steel pan"], ["pan", "Wok"]]
CELLS = st.text("a0 ,;\t|\"'\n<&-日é", max_size=6) | st.sampled_from(["NA", "007", "query"])


def write_workbook(path, sheets, hidden_names=(), extra_cells=None):
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        sheet.sheet_state = "hidden" if name in hidden_names else "visible"
        for row in rows:
            sheet.append(row)
        for address, value in (extra_cells or {}).items():
            sheet[address] = value
    workbook.save(path)
    return path


def read_rows(path, **options):
    return read_table(path, options=ReadOptions(**options)).frame.to_numpy().tolist()


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(st.tuples(CELLS.filter(str.strip), CELLS.filter(str.strip) | st.just(""))))
def test_openpyxl_output_round_trips(tmp_path_factory, rows):
    path = write_workbook(tmp_path_factory.getbasetemp() / "a.xlsx", {"Data": [HEADER, *rows]})
    assert read_rows(path) == [list(row) for row in rows]


@pytest.mark.parametrize("extra_cells", [{}, {"Z50000": " "}], ids=["dense", "sparse"])
def test_typed_cells_become_text(tmp_path, extra_cells):
    row = [0, 12.0, 0.5, False, datetime.datetime(2024, 1, 31, 9, 30), None, "007"]
    sheets = {"Data": [["query", *"abcdef"], row]}
    path = write_workbook(tmp_path / "a.xlsx", sheets, extra_cells=extra_cells)
    assert read_rows(path) == [["0", "12", "0.5", "False", "2024-01-31 09:30:00", "", "007"]]


def test_offset_table_keeps_sheet_row_numbers(tmp_path):
    frame = pd.DataFrame(ROWS, columns=HEADER)
    frame.to_excel(tmp_path / "a.xlsx", index=False, startrow=2, startcol=1)
    assert read_rows(tmp_path / "a.xlsx") == read_rows(tmp_path / "a.xlsx", header_row=3) == ROWS
    chunks = read_chunks(tmp_path / "a.xlsx", 1)
    assert [chunk.format_rows([0]) for chunk in chunks] == ["row 4", "row 5"]


def test_hidden_empty_and_unrelated_sheets_are_skipped(tmp_path):
    sheets = {"Notes": [["Exported in March"]], "Old": [HEADER, ["a", "b"]], "Empty": []}
    sheets["Data"] = [["Title"], [], HEADER, *ROWS]
    path = write_workbook(tmp_path / "a.xlsx", sheets, hidden_names=["Old"])
    assert read_rows(path) == ROWS
    assert read_rows(path, sheet="Old", separator=";") == [["a", "b"]]


def test_two_matching_sheets_require_option(tmp_path):
    sheets = {"EN": [[*HEADER, "esci_label"], ROWS[0]], "DE": [HEADER, ROWS[1]]}
    path = write_workbook(tmp_path / "a.xlsx", sheets)
    with pytest.raises(InputError, match=r"'EN', 'DE'.*files\.sheet"):
        read_rows(path)
    with pytest.raises(InputError, match="'FR', but the sheets are 'EN', 'DE'"):
        read_rows(path, sheet="FR")
    assert read_rows(path, sheet="DE") == [ROWS[1]]


@pytest.mark.parametrize("extra_cells", [{"A1048576": " "}, {"XFD1048576": "x"}, {"F9": "x"}])
def test_stray_cell_adds_no_row(tmp_path, extra_cells):
    path = write_workbook(tmp_path / "a.xlsx", {"Data": [HEADER, *ROWS]}, extra_cells=extra_cells)
    assert read_rows(path) == ROWS


def test_blank_row_ends_wide_preamble(tmp_path):
    rows = [["Shop", "Berlin", "Week", 12], [], ["query", "Name", "Id"], ["pan", "Wok", 1]]
    table = read_table(write_workbook(tmp_path / "a.xlsx", {"Data": rows}))
    assert table.get_text("query").tolist() == ["pan"]
    assert table.format_rows([0]) == "row 4"
