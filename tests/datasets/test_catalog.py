from pathlib import Path

import pandas as pd
import pytest

from shelfrank.core.errors import InputError
from shelfrank.datasets.catalog import Catalog
from shelfrank.datasets.pairs import build_pairs
from shelfrank.tables.columns import Table
from shelfrank.tables.reading import read_table

DATA = Path(__file__).with_name("data")


def look_up(products, product_ids, headers=None, only_for=False, **pair_columns):
    pairs = Table(pd.DataFrame({"query": "q", "product_id": product_ids, **pair_columns}), "pairs")
    table = Table(pd.DataFrame(products), "products", headers=headers)
    return build_pairs(pairs, Catalog(table, pairs if only_for else None))


def test_same_id_in_two_locales_needs_pair_locale():
    products = {"product_id": "7", "product_title": "a", "locale": ["es", "us"]}
    with pytest.raises(InputError, match="give the pairs a locale"):
        look_up(products, [7.0])
    pairs = look_up(products | {"locale": ["ES", "ES"]}, [7.0])
    assert pairs[["locale", "product_title"]].to_numpy().tolist() == [["es", "a"]]


def test_conflicting_rows_are_rejected_with_row_numbers():
    with pytest.raises(InputError, match=r"'a' has differing rows \(rows 0, 2\)"):
        look_up({"product_id": [*"aba"], "product_title": [*"xyz"]}, ["a"])


def test_empty_cells_do_not_conflict():
    products = {
        "product_id": "a",
        "product_title": ["", "x", "x"],
        "product_color": ["red", "", "tan"],
    }
    assert look_up(products, ["a"])["product_color"].tolist() == ["tan"]


def test_empty_id_does_not_match_row_without_id():
    with pytest.raises(InputError, match=r"1 rows have an empty product_id \(row 1\)"):
        look_up({"product_id": ["a", ""], "product_title": [*"xy"]}, ["a", ""])


@pytest.mark.parametrize("only_for", [False, True])
@pytest.mark.parametrize(
    ("id_header", "product_id", "color"),
    [("Handle", "cable", "1 m"), ("Variant SKU", "CAB-2", "2 m")],
)
def test_shopify_variant_inherits_product_text(id_header, product_id, color, only_for):
    headers = {"product_id": id_header, "product_title": "Title"}
    headers |= {"product_brand": "Vendor", "product_color": "Option1 Value"}
    products = read_table(DATA / "variant-rows-refused/shop.csv").frame
    pairs = look_up(products, [product_id], headers, only_for)
    fields = pairs[["product_title", "product_brand", "product_color"]]
    assert fields.to_numpy().tolist() == [["USB-C cable", "Brisa", color]]


def test_handle_of_several_products_is_not_inherited_from():
    products = {"product_id": [*"abc"], "product_title": ["knife", "axe", ""], "handle": "wood"}
    with pytest.raises(InputError, match=r"no product text \(row 0; product_id 'c'\)"):
        look_up(products, ["c"])


def test_magento_store_view_overrides_default_row():
    products = {
        "product_id": "K1",
        "store_view_code": ["de", "", "fr"],
        "product_title": ["Kessel", "Kettle", ""],
        "product_brand": ["", "Orrin", ""],
    }
    assert look_up(products, ["K1"])["product_title"].tolist() == ["Kettle"]
    pairs = look_up(products, "K1", {"locale": "store_view_code"}, locale=["de", "fr"])
    assert pairs["product_title"].tolist() == ["Kessel", "Kettle"]
    assert set(pairs["product_brand"]) == {"Orrin"}


def test_catalog_id_may_have_another_header():
    headers = {"product_id": "docid", "product_title": "name"}
    path = DATA / "two-id-headers/catalog.csv"
    pairs = read_table(path.with_name("ratings.csv"), headers)
    with pytest.raises(InputError, match=r"missing column 'docid'.*columns.catalog_product_id"):
        Catalog(read_table(path, headers))
    standard_frame = read_table(path).frame.rename(columns={"sku": "Product ID"})
    for table in (
        read_table(path, headers | {"catalog_product_id": "sku"}),
        Table(standard_frame, "products", headers=headers),
    ):
        titles = build_pairs(pairs, Catalog(table, pairs))["product_title"]
        assert titles.tolist() == ["Steel kettle", "Desk lamp"]


def test_row_without_locale_applies_to_other_locales():
    products = {"product_id": "K1", "locale": ["de", ""], "product_title": ["Kessel", "Kettle"]}
    pairs = look_up(products, "K1", locale=["de", "fr"])
    assert pairs["product_title"].tolist() == ["Kessel", "Kettle"]
    with pytest.raises(InputError, match="absent from products: 'fr/K2'"):
        look_up(products, "K2", locale=["fr"])


def test_surrounding_whitespace_does_not_conflict():
    products = {"product_id": "K1", "product_title": ["Kettle", "Kettle "]}
    assert look_up(products, ["K1"])["product_title"].tolist() == ["Kettle"]


def test_pairs_may_have_standard_name_of_catalog_header():
    headers = {"product_id": "sku", "locale": "store_view_code"}
    products = {"sku": "K1", "store_view_code": ["", "de"], "product_title": ["Kettle", "Kessel"]}
    catalog = Catalog(Table(pd.DataFrame(products), "products", headers=headers))
    frame = pd.DataFrame({"query": ["q"], "product_id": "K1", "locale": "de"})
    pairs = Table(frame, "pairs", headers=headers).with_header_preferences({})
    assert build_pairs(pairs, catalog)["product_title"].tolist() == ["Kessel"]


@pytest.mark.parametrize("missing_column", ["query", "product_id", "product_brand"])
def test_error_advises_no_setting_for_table_without_settings(missing_column):
    frame = pd.DataFrame([{"query": "q", "product_id": "K1", "name": "Mug", "product_brand": "X"}])
    saved_headers = {"query": "Search", "product_title": "name"}
    table = Table(frame.drop(columns=missing_column), "pairs")
    table = table.with_header_preferences(saved_headers)
    with pytest.raises(InputError, match=f"missing column '{missing_column}'") as error:
        build_pairs(table, Catalog(table), ["product_brand"])
    assert "columns." not in str(error.value)
