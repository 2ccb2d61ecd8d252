"""Size limits, scaled down, and processing in chunks."""

import numpy as np
import pandas as pd
import pyarrow
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet

import tiny
from shelfrank import RelevanceModel
from shelfrank.core.errors import InputError, ShelfrankError
from shelfrank.datasets import pairs
from shelfrank.datasets.catalog import Catalog
from shelfrank.tables import limits
from shelfrank.tables.columns import Table
from shelfrank.tables.reading import check_file_size, read_chunks, read_table
from shelfrank.tables.writing import write_table


@pytest.fixture(autouse=True)
def reduce_limits(monkeypatch):
    values = {
        "MAX_CELL_BYTES": 10**5,
        "MIN_EXPANSION_LIMIT_BYTES": 10**6,
        "MAX_DOCUMENT_BYTES": 10**5,
    }
    for name, value in (values | {"BLOCK_BYTES": 2**12}).items():
        monkeypatch.setattr(limits, name, value)


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz", "a.jsonl.zip", "a.parquet"])
@pytest.mark.parametrize("word", ["word ", "word\n"])
def test_cell_size_limit(tmp_path, name, word):
    def round_trip_cell(byte_count):
        text = word * (byte_count // len(word))
        write_table(pd.DataFrame({"query": "q", "product_title": ["a", text]}), tmp_path / name)
        return read_table(tmp_path / name).get_text("product_title")[1]

    assert len(round_trip_cell(80_000)) == 80_000
    with pytest.raises(InputError, match=r"a cell or line is longer than 0\.1 MB"):
        round_trip_cell(120_000)


@pytest.mark.parametrize("name", ["a.csv.xz", "a.csv.bz2"])
def test_decompression_ratio_limit(tmp_path, name):
    write_table(pd.DataFrame({"query": ["x" * 5000] * 2000}), tmp_path / name)
    with pytest.raises(InputError, match="500 times its size"):
        next(read_chunks(tmp_path / name, 10))


@pytest.mark.parametrize("value", ["x" * 5000, ["x" * 5000]], ids=["text", "list"])
def test_parquet_size_estimate_counts_repeated_values(tmp_path, monkeypatch, value):
    parquet.write_table(pyarrow.table({"query": [value] * 2000}), tmp_path / "a.parquet")
    monkeypatch.setattr(limits, "MAX_TABLE_BYTES", 10**6)
    monkeypatch.setattr(limits, "CHUNK_BYTES", 10**6)
    with pytest.raises(InputError, match="the limit for a whole table"):
        read_table(tmp_path / "a.parquet")
    row_counts = [*map(len, read_chunks(tmp_path / "a.parquet", 1000))]
    assert sum(row_counts) == 2000 and max(row_counts) <= 200


def test_workbook_size_limit(tmp_path):
    pd.DataFrame({"query": ["tent"] * 5000}).to_excel(tmp_path / "a.xlsx")
    assert (tmp_path / "a.xlsx").stat().st_size < limits.MAX_DOCUMENT_BYTES
    with pytest.raises(InputError, match="save it as CSV"):
        read_table(tmp_path / "a.xlsx")


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz", "a.parquet"])
def test_table_above_whole_table_limit_is_streamed(tmp_path, monkeypatch, name):
    write_table(tiny.read_demo_table(), tmp_path / name)
    monkeypatch.setattr(limits, "MAX_TABLE_BYTES", 20_000)
    with pytest.raises(InputError, match="the limit for a whole table"):
        read_table(tmp_path / name)
    assert sum(map(len, read_chunks(tmp_path / name, 100))) == len(tiny.read_demo_table())


def test_chunk_size_does_not_change_predictions_or_hashes(finished_run, monkeypatch):
    table = tiny.read_demo_table().sample(frac=1, random_state=0)
    model = RelevanceModel.load(finished_run / "model")
    expected, hashes = model.predict(table), pairs.hash_rows(tiny.build_test_pairs(table))
    monkeypatch.setattr(pairs, "CHUNK_ROWS", 70)
    pd.testing.assert_frame_equal(model.predict(table), expected, check_exact=True)
    expected_hashes = pd.util.hash_pandas_object(
        tiny.build_test_pairs(table)[list(pairs.CONTENT_COLUMNS)], index=False
    )
    assert (
        expected_hashes.tolist()
        == hashes.tolist()
        == pairs.hash_rows(tiny.build_test_pairs(table)).tolist()
    )


@given(st.lists(st.integers(0, 9), min_size=1, max_size=60), st.integers(1, 20))
def test_chunk_by_query_partitions_rows_without_splitting_queries(queries, chunk_rows):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pairs, "CHUNK_ROWS", chunk_rows)
        groups = pairs.chunk_by_query(np.array(queries))
    assert sorted(np.concatenate(groups)) == list(range(len(queries)))
    assert sum(len({queries[row] for row in rows}) for rows in groups) == len(set(queries))
    assert all(0 < len(rows) < chunk_rows + max(np.bincount(queries)) for rows in groups)


@given(st.lists(st.tuples(*[st.sampled_from("ab")] * 3), min_size=1, max_size=8))
def test_catalog_lookup_matches_dictionary_lookup(products):
    frame = pd.DataFrame(products, columns=["locale", "product_id", "product_title"])
    catalog = Catalog(Table(frame, "products"))
    for row, (locale, product_id, title) in enumerate(products):
        requested = Table(frame[row : row + 1], "pairs")
        if {other[2] for other in products if other[:2] == (locale, product_id)} == {title}:
            assert products[catalog.find_rows(requested)[0]] == products[row]
        else:
            with pytest.raises(ShelfrankError, match="has differing rows"):
                catalog.find_rows(requested)


@pytest.mark.parametrize("name", ["long.csv", "long.jsonl", "long.parquet"])
def test_long_rows_are_streamed_in_shorter_chunks(tmp_path, monkeypatch, name):
    write_table(
        tiny.read_demo_table().assign(product_description="some line\n" * 100), tmp_path / name
    )
    monkeypatch.setattr(limits, "CHUNK_BYTES", 50_000)
    row_counts = [*map(len, read_chunks(tmp_path / name, 1000))]
    assert sum(row_counts) == len(tiny.read_demo_table()) and 20 < max(row_counts) <= 52


def test_file_size_is_checked_without_reading(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_TABLE_BYTES", 10)
    (tmp_path / "a.parquet").write_bytes(bytes(10))
    check_file_size(tmp_path / "a.parquet")
    (tmp_path / "a.parquet").write_bytes(bytes(11))
    with pytest.raises(InputError, match="the limit for a whole table"):
        check_file_size(tmp_path / "a.parquet")


def test_json_array_size_limit(tmp_path):
    pd.DataFrame({"query": ["tent"] * 10_000}).to_json(
        tmp_path / "a.json", orient="records", indent=1
    )
    with pytest.raises(InputError, match="save it as JSON Lines"):
        next(read_chunks(tmp_path / "a.json", 10))
