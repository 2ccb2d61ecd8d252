import gzip
import json
import zipfile
from pathlib import Path

import pandas as pd
import pyarrow
import pytest
from pyarrow import parquet

from shelfrank.config.tables import FileSettings
from shelfrank.core.errors import InputError
from shelfrank.core.read_options import ReadOptions
from shelfrank.tables.reading import read_chunks, read_table

CSV_BYTES = b"query,product_title\ntent,Dome tent\ntent,Door mat\n"
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:aa\nsize 5000\n"


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", b"query,product_title\nmug,red,large\n", "line 2"),
        ("a.csv", b"", "it is empty"),
        ("a.csv", LFS_POINTER, "Git LFS pointer"),
        ("a.parquet", LFS_POINTER, "Git LFS pointer.*shelfrank download"),
        ("a.csv.gz", gzip.compress(CSV_BYTES, mtime=0)[:-12], "cannot be read"),
        ("a.parquet", b"text", "cannot be read"),
        ("a.xlsx", b"text", "cannot be read"),
        ("a.jsonl", b"{}\n[1]", "line 2: expected one JSON object"),
        ("a.json", b"[{}, 1]", "element 2: expected one JSON object"),
        ("a.json", b"[\n{},\n{]", "line 3"),
        ("a.jsonl", b'{}\n{"query": "mug \\ud83d"}', "line 2"),
        ("a.docx", b"text", "expected a .csv"),
    ],
)
def test_unreadable_file_error_names_cause(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_table(tmp_path / name)


def test_finder_metadata_in_zip_is_ignored():
    table = read_table(Path(__file__).parent / "data" / "finder.csv.zip")
    assert table.get_text("product_title").tolist() == ["Dome tent", "Door mat"]


def test_zip_must_hold_one_data_file(tmp_path):
    with zipfile.ZipFile(tmp_path / "Archive.zip", "w") as archive:
        archive.mkdir("export")
        archive.writestr("export/.DS_Store", b"")
        archive.writestr("export/a.csv", CSV_BYTES)
    assert len(read_table(tmp_path / "Archive.zip")) == 2
    with zipfile.ZipFile(tmp_path / "Archive.zip", "a") as archive:
        archive.writestr("b.csv", CSV_BYTES)
    with pytest.raises(InputError, match=r"got 2 \('export/a.csv', 'b.csv'\)"):
        read_table(tmp_path / "Archive.zip")


@pytest.mark.parametrize("name", ["a.json", "a.jsonl"])
@pytest.mark.parametrize("is_array", [True, False])
def test_json_values_become_text(tmp_path, name, is_array):
    records = [{"product_id": 2**60 + 1}, {"product_id": "x", "product_bullet_point": ["a", "b"]}]
    text = json.dumps(records, indent=1) if is_array else "\n".join(map(json.dumps, records))
    (tmp_path / name).write_text(text)
    table = read_table(tmp_path / name)
    assert table.get_text("product_id").tolist() == [str(2**60 + 1), "x"]
    assert table.get_text("product_bullet_point").tolist() == ["", "a b"]
    first, second = read_chunks(tmp_path / name, 1)
    assert "product_bullet_point" in first and second.format_rows([0]) == "row 2"


@pytest.mark.parametrize("row_count", [0, 3])
def test_parquet_with_map_column_and_delta_encoding(tmp_path, row_count):
    attributes = pyarrow.array([[("size", "L")]] * 3, pyarrow.map_(*[pyarrow.string()] * 2))
    table = pyarrow.table({"query": [*"abc"], "attributes": attributes})[:row_count]
    options = {"use_dictionary": False, "column_encoding": {"query": "DELTA_BYTE_ARRAY"}}
    parquet.write_table(table, tmp_path / "a.parquet", **options)
    assert read_table(tmp_path / "a.parquet").get_text("query").tolist() == [*"abc"][:row_count]


def test_parquet_chunks_continue_range_index_and_row_numbers(tmp_path):
    ids = pd.RangeIndex(10, 16, 2, name="example_id")
    pd.DataFrame({"query": [*"abc"]}, ids).to_parquet(tmp_path / "a.parquet")
    _, last_chunk = read_chunks(tmp_path / "a.parquet", 2)
    assert last_chunk.get_text("example_id").tolist() == ["14"]
    assert last_chunk.format_rows([0]) == "row 3"


def test_file_settings_convert_to_options():
    options = FileSettings(
        separator="tab", header_row=2, encoding="cp1250", sheet=2024
    ).to_options()
    assert options == ReadOptions("\t", 2, "cp1250", "2024")


@pytest.mark.parametrize("values", [{"separator": "ab"}, {"header_row": 0}, {"encoding": "zip"}])
def test_invalid_file_settings_are_refused(values):
    with pytest.raises(ValueError, match=next(iter(values))):
        FileSettings(**values)


def test_deeply_nested_json_is_an_input_error(tmp_path):
    (tmp_path / "a.json").write_text("[" * 500_000)
    with pytest.raises(InputError, match="cannot be read"):
        read_table(tmp_path / "a.json")
