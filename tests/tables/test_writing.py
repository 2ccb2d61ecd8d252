import datetime
import json
from decimal import Decimal

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shelfrank.core.errors import InputError
from shelfrank.tables.reading import read_table
from shelfrank.tables.writing import check_writable, write_chunks, write_table

COLUMNS = ["query", "product_id", "product_title", "product_brand"]
ROWS = [["NA", "0486418634", 'Mug, 3" wide; red', "None"], ["null", "007", "黒い\nペン", ""]]
NUMBERS = st.integers(-(2**70), 2**70) | st.floats(allow_nan=False, allow_infinity=False)


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz", "a.csv.zip", "a.jsonl", "a.PARQUET"])
def test_output_round_trips_without_temporary_files(tmp_path, name):
    write_table(pd.DataFrame(ROWS, columns=COLUMNS), tmp_path / name)
    assert read_table(tmp_path / name).frame.to_numpy().tolist() == ROWS
    assert [path.name for path in tmp_path.iterdir()] == [name]


@settings(derandomize=True, deadline=None)
@given(
    st.lists(st.text("a1 ,;\t|\"'\r\n=+-@日", max_size=5), min_size=1, max_size=5),
    st.sampled_from(["predicted_label", "=note"]),
    st.integers(1, 5),
)
def test_csv_cells_round_trip(tmp_path_factory, texts, header, chunk_rows):
    frame = pd.DataFrame({"query": texts, "product_id": texts, header: "E"})
    path = tmp_path_factory.getbasetemp() / "written.csv"
    starts = range(0, len(frame), chunk_rows)
    write_chunks([frame[start : start + chunk_rows] for start in starts], path)
    pd.testing.assert_frame_equal(read_table(path).frame, frame)


def test_formulas_are_guarded_in_csv(tmp_path):
    formulas = ["=1+1", "@x", "+size", "-2+3", "\t=A1", "-E5", "'=1"]
    plain_texts = ["-12.5", "-1,5", "-1.234,56", "+.5", "-10%", "-", "a=b", "'Tis"]
    write_table(pd.DataFrame({"query": formulas + plain_texts, "=n": -1}), tmp_path / "a.csv")
    written = pd.read_csv(tmp_path / "a.csv").to_dict("list")
    expected_texts = [f"'{formula}" for formula in formulas] + plain_texts
    assert written == {"query": expected_texts, "'=n": [-1] * len(expected_texts)}


def test_apostrophes_in_other_programs_files_are_data(tmp_path):
    frame = pd.DataFrame({"query": ["'=1", "'+size", "'Tis"], "product_title": "x"})
    frame.to_csv(tmp_path / "a.csv", index=False)
    pd.testing.assert_frame_equal(read_table(tmp_path / "a.csv").frame, frame)


def test_ids_are_written_exactly(tmp_path):
    write_table(pd.DataFrame({"query_id": ["-Nx3_a"], "product_id": "@7"}), tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_text() == "query_id,product_id\n-Nx3_a,@7\n"
    frame = pd.DataFrame({"query_id": ["=A1"], "product_id": "'+7"})
    write_table(frame, tmp_path / "a.csv", guard_formulas=False)
    assert (tmp_path / "a.csv").read_text() == "query_id,product_id\n=A1,'+7\n"


def test_integers_beyond_int64_and_binary_cells(tmp_path):
    frame = pd.DataFrame({"product_id": [2**64 - 1, 7], "query": [b"caf\xc3\xa9", b"\xff"]})
    write_table(frame.astype(object), tmp_path / "a.parquet")
    table = read_table(tmp_path / "a.parquet")
    assert table.get_text("product_id").tolist() == [str(2**64 - 1), "7"]
    assert table.get_text("query")[0] == "café"
    with pytest.raises(InputError, match="binary data"):
        write_table(table.frame, tmp_path / "a.jsonl")


@settings(derandomize=True, deadline=None)
@given(st.lists(NUMBERS | st.lists(NUMBERS) | st.text() | st.none(), min_size=1))
def test_json_values_round_trip(tmp_path_factory, values):
    path = tmp_path_factory.getbasetemp() / "written.jsonl"
    write_table(pd.DataFrame({"extra": pd.Series(values, dtype=object)}), path)
    assert [json.loads(line)["extra"] for line in path.read_bytes().splitlines()] == values


def test_parquet_types_convert_to_json(tmp_path):
    timestamp = datetime.datetime(2024, 5, 6, 7, 8)
    record = {"price": 19.99, "rate": 1.23456789e-12, "cost": Decimal("0.10"), "sizes": [1, 2]}
    record |= {"at": timestamp, "on": timestamp.date(), "box": {"depth": 0.5}, "stock": 3}
    record |= {"new": True, "id": 2**60 + 1, "ids": [2**60 + 1, None]}
    columns = {name: pd.Series([value, None], dtype=object) for name, value in record.items()}
    pd.DataFrame(columns).to_parquet(tmp_path / "a.parquet")
    write_table(read_table(tmp_path / "a.parquet").frame, tmp_path / "a.jsonl")
    filled_row, null_row = map(json.loads, (tmp_path / "a.jsonl").read_text().splitlines())
    assert filled_row == record | {"cost": "0.10", "at": "2024-05-06T07:08:00", "on": "2024-05-06"}
    assert null_row == dict.fromkeys(record)


@pytest.mark.parametrize("chunk_rows", [1, 2, 3])
@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([20, 19.99, 5], [20, 19.99, 5]),
        ([2**53 + 1, 0.5, 2.5], [str(2**53 + 1), "0.5", "2.5"]),
        ([2**60 + 1, "x", ["a"]], [str(2**60 + 1), "x", '["a"]']),
    ],
)
def test_mixed_types_are_unified_in_parquet(tmp_path, chunk_rows, values, expected):
    frame = pd.DataFrame({"price.net": values}, dtype=object)
    chunks = (frame[start : start + chunk_rows] for start in range(0, 3, chunk_rows))
    write_chunks(chunks, tmp_path / "a.parquet")
    assert pd.read_parquet(tmp_path / "a.parquet")["price.net"].tolist() == expected


def test_output_that_links_to_input_is_refused(tmp_path):
    (tmp_path / "a.csv").write_text("query\n")
    (tmp_path / "link.csv").symlink_to(tmp_path / "a.csv")
    with pytest.raises(InputError, match="also an input"):
        check_writable(tmp_path / "link.csv", [tmp_path / "a.csv"])
