import sqlite3
from collections import namedtuple
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow
import pytest

from shelfrank.core.errors import InputError
from shelfrank.tables.columns import Table
from shelfrank.tables.conversion import convert_to_frame

RECORDS = [{"product_title": "Kettle", "stock": 3}, {"product_title": "Cable", "stock": 9}]
TITLES = ["Kettle", "Cable"]
FRAME = pd.DataFrame(RECORDS)
ProductTuple = namedtuple("ProductTuple", ["product_title", "stock"])


@dataclass(slots=True)
class Product:
    product_title: str
    stock: int


class ArrowStream:
    """Exposes only the Arrow stream protocol, with string views as polars exports them."""

    def __arrow_c_stream__(self, requested_schema=None):
        titles = pyarrow.array(TITLES, pyarrow.string_view())
        return pyarrow.table({"product_title": titles, "stock": [3, 9]}).__arrow_c_stream__()


@pytest.mark.parametrize(
    "data",
    [
        RECORDS,
        iter(RECORDS),
        pd.Series(RECORDS),
        [Product(**record) for record in RECORDS],
        [ProductTuple(**record) for record in RECORDS],
        [row for _, row in FRAME.iterrows()],
        pyarrow.Table.from_pylist(RECORDS),
        pyarrow.RecordBatch.from_pylist(RECORDS),
        ArrowStream(),
    ],
)
def test_supported_tables_convert_to_same_records(data):
    assert convert_to_frame(data, "products").to_dict("records") == RECORDS


@pytest.mark.parametrize(
    "container", [list, tuple, iter, np.array, pd.Series, pd.Index, pyarrow.array]
)
def test_strings_convert_to_text_column(container):
    frame = convert_to_frame(container(TITLES), "titles", "title")
    assert frame.to_dict("list") == {"title": TITLES}


def test_dataframe_is_returned_unchanged():
    assert convert_to_frame(FRAME, "products") is FRAME


def test_series_keeps_index_and_missing_values():
    frame = convert_to_frame(pd.Series(["Kettle", None], ["a", "b"]), "titles", "title")
    assert frame.index.tolist() == ["a", "b"]
    assert Table(frame, "titles").get_text("title").tolist() == ["Kettle", ""]


def test_empty_list_has_text_column():
    assert convert_to_frame([], "titles", "title").to_dict("list") == {"title": []}


@pytest.mark.parametrize("key", ["Product Title", "Name"])
def test_strings_use_title_key_of_dicts(key):
    headers = {"product_title": "Name"}
    frame = convert_to_frame(["Kettle", {key: "Cable"}], "products", "product_title", headers)
    assert frame.to_dict("list") == {key: TITLES}


def test_arrow_ids_with_nulls_stay_exact():
    frame = convert_to_frame(pyarrow.table({"product_id": [2**60 + 1, None]}), "products")
    assert Table(frame, "products").get_text("product_id").tolist() == [str(2**60 + 1), ""]


def test_arrow_list_of_string_views_becomes_text():
    bullets = pyarrow.array([["Steel", "1.7 l"], None], pyarrow.large_list(pyarrow.string_view()))
    frame = convert_to_frame(pyarrow.table({"product_bullet_point": bullets}), "products")
    assert Table(frame, "products").get_text("product_bullet_point").tolist() == ["Steel 1.7 l", ""]


def test_unscored_column_may_hold_objects():
    payload = object()
    frame = convert_to_frame([{"product_title": "Kettle", "payload": payload}], "products")
    assert frame["payload"][0] is payload


@pytest.mark.parametrize(
    ("data", "type_name"),
    [
        ("Kettle", "str"),
        (None, "NoneType"),
        (RECORDS[0], "dict"),
        (Product("Kettle", 3), "Product"),
        ([object()], "object"),
        ([("Kettle", 3)], "tuple"),
        ([17], "int"),
        ([sqlite3.Row], "type"),
        ([{"product_title": {"en": "Kettle"}}], "dict"),
        ([{"product_title": "Kettle", "product_brand": [Path()]}], r"\w+Path"),
    ],
)
def test_unsupported_types_are_refused_by_name(data, type_name):
    with pytest.raises(InputError, match=f"products.*got {type_name}$"):
        convert_to_frame(data, "products", "product_title")


def test_strings_are_refused_without_text_column():
    with pytest.raises(InputError, match="dict or dataclass, got str"):
        convert_to_frame(TITLES, "pairs")


def test_polars_object_addresses_are_rejected():
    addresses = pyarrow.array([b"\x10\x32\x54\x76\x98\x7f\0\0"], pyarrow.binary(8))
    for data in (addresses, pyarrow.table({"product_title": addresses})):
        with pytest.raises(InputError, match=r"`products`: .* the polars type Object"):
            convert_to_frame(data, "products", "product_title")


def test_single_pandas_row_is_not_a_list_of_titles():
    row = pd.Series({"product_title": "Kettle", "product_brand": "Orrin"})
    with pytest.raises(InputError, match="`products` is one row"):
        convert_to_frame(row, "products", "product_title")
