import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shelfrank.core.errors import InputError
from shelfrank.datasets.catalog import Catalog
from shelfrank.datasets.pairs import build_pairs, get_group_ids, list_product_fields
from shelfrank.tables.columns import Table


def create_table(**columns):
    return Table(pd.DataFrame({"query": "mug", "product_title": "Mug"} | columns), "pairs")


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"query": ["Red mug", "red  MUG ", "ｒｅｄ mug", "mug"]}, [0, 0, 0, 1]),
        ({"query_id": "7", "query": ["mug", "cup", "Mug"]}, [0, 1, 0]),
        ({"query_id": ["1", "2", " 1"]}, [0, 1, 0]),
        ({"query_id": ["NULL", "", r"\N", "nan", "0"]}, [0, 0, 0, 0, 1]),
        ({"query_id": "NULL", "locale": ["us", "es", "US"]}, [0, 1, 0]),
        ({"query_id": "1", "locale": ["us", "es"]}, [0, 0]),
    ],
)
def test_query_identity(columns, expected):
    assert get_group_ids(build_pairs(create_table(**columns))).tolist() == expected


@given(
    st.lists(st.tuples(*map(st.sampled_from, (["a", "A", "b"], ["", "NULL", "1"]))), min_size=2),
    st.integers(1, 5),
)
def test_query_key_is_independent_of_chunking(rows, boundary):
    queries, query_ids = zip(*rows, strict=True)
    table = create_table(query=queries, query_id=query_ids)
    chunks = [
        Table(table.frame[rows], "chunk") for rows in (slice(boundary), slice(boundary, None))
    ]
    keys = [key for chunk in chunks for key in build_pairs(chunk)["query_key"]]
    assert keys == build_pairs(table)["query_key"].tolist()


def test_pair_without_any_product_text_is_rejected():
    table = create_table(product_title=["Mug", "", " <br> ", None], product_brand=["", "X", "", ""])
    with pytest.raises(InputError, match=r"2 pairs have no product text \(rows 2, 3\)"):
        build_pairs(table)
    assert len(build_pairs(table, allow_empty_products=True)) == 4


def test_empty_query_error_names_header_and_rows():
    frame = pd.DataFrame({"Search": ["a", " "], "product_title": "Mug"}, index=[10, 20])
    with pytest.raises(InputError, match=r"1 rows have an empty Search \(row 20\)"):
        build_pairs(Table(frame, "pairs", headers={"query": "Search"}))


def test_required_field_must_be_in_table_or_catalog():
    table, fields = (
        create_table(product_id=["1"], product_color=""),
        ["product_brand", "product_color"],
    )
    with pytest.raises(InputError, match=r"column 'product_brand',.*--allow-missing-fields"):
        build_pairs(table, None, fields)
    table = Table(table.frame, "pairs", headers={"product_brand": None})
    with pytest.raises(InputError, match=r"column 'Vendor',.*columns.product_brand"):
        build_pairs(table, None, fields, trained_headers={"product_brand": "Vendor"})
    catalog = Catalog(create_table(product_id=["1"], product_brand="X"))
    pairs = build_pairs(table, catalog, fields)
    assert list_product_fields(pairs) == ["product_brand", "product_title"]
