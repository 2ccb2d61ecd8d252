import numpy as np
import pandas as pd
import pytest

from judged_rows import build_judgments, index_by_product, prepare
from shelfrank.core.errors import InputError, SettingsError
from shelfrank.datasets.catalog import Catalog
from shelfrank.datasets.pairs import CONTENT_COLUMNS, build_pairs, hash_columns
from shelfrank.datasets.user_features import get_feature_kinds
from shelfrank.tables.columns import Table

ROWS = build_judgments()
PAIRS = Table(pd.DataFrame({"query": "mug", "product_id": ["B", "A", "B"]}), "pairs")


def test_features_have_their_kind_and_missing_values(tmp_path):
    columns = {"Unit Price": ["1,50 €", "", "12", "N/A"] * 20, "shelf": ["a", " b", "", "7"] * 20}
    ROWS.assign(**columns).to_csv(tmp_path / "a.csv", index=False)
    dataset = prepare(tmp_path / "a.csv", "data.features=[unit-price, Shelf]")
    expected_kinds = {"unit-price": "numeric", "Shelf": "categorical"}
    assert get_feature_kinds(dataset.train) == get_feature_kinds(dataset.test) == expected_kinds
    pairs = index_by_product(dataset)
    np.testing.assert_array_equal(pairs["feature:unit-price"], [1.5, np.nan, 12, np.nan] * 20)
    assert pairs["feature:Shelf"].tolist() == ["a", "b", "", "7"] * 20
    assert pairs["source_row"].tolist() == [str(index + 2) for index in range(80)]


def test_features_do_not_change_training_digest():
    columns = (*CONTENT_COLUMNS, "label", "fold")
    train = prepare(ROWS.assign(price=1), "data.features=price", "data.engine_score=price").train
    assert hash_columns(train, columns) == hash_columns(prepare(ROWS).train, columns)


def test_mostly_numeric_column_with_text_needs_categorical_setting():
    rows = ROWS.assign(size=["8", "10", "12.0", "XL"] * 20)
    with pytest.raises(InputError, match=r"'size'.*got 'XL'.*data.categorical_features"):
        prepare(rows, "data.features=size")
    train = prepare(rows, "data.features=size", "data.categorical_features=size").train
    assert set(train["feature:size"]) == {"8", "10", "12", "XL"}


def test_kind_is_fixed_for_scoring():
    table = Table(ROWS.head(2).assign(shelf=[7, 8.0], sale=[True, "FALSE"], price=None), "data")
    kinds = {"shelf": "categorical", "sale": "categorical", "price": "numeric"}
    pairs = build_pairs(table, features=kinds)
    assert get_feature_kinds(pairs) == kinds
    assert pairs[["feature:shelf", "feature:sale"]].to_numpy().tolist() == [
        ["7", "true"],
        ["8", "false"],
    ]


def test_absent_feature_is_rejected_unless_allowed():
    kinds = {"price": "numeric", "shelf": "categorical"}
    with pytest.raises(InputError, match="missing column 'price', 'shelf'"):
        build_pairs(Table(ROWS, "data"), features=kinds)
    pairs = build_pairs(Table(ROWS, "data"), features=kinds, allow_missing_features=True)
    assert pairs["feature:price"].isna().all() and (pairs["feature:shelf"] == "").all()


@pytest.mark.parametrize(
    ("name", "override"),
    [
        ("ESCI Label", "seed=0"),
        ("grade", "columns.esci_label=Grade"),
        ("split", "seed=0"),
        ("a", "data.ratings=A"),
        ("a", "data.fold_column=a"),
        ("a", "data.soft_labels=[a, b, c, d]"),
    ],
)
def test_label_split_and_fold_columns_are_refused(name, override):
    rows = ROWS.assign(Grade=ROWS["esci_label"], split="train", a=1, b=0, c=0, d=0)
    with pytest.raises(SettingsError, match=f"data.features: '{name}' is the .* column"):
        prepare(rows, f"data.features=[{name}]", override)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("data.features=[cost]", "data.features: data: missing column 'cost' .got 'query_id'"),
        ("data.features=[empty]", "'empty' is empty in every training row"),
        ("data.features=[empty, Empty]", "listed more than once"),
        ("data.categorical_features=[empty]", "is not in data.features"),
        ("data.engine_score=bm25", "data.engine_score: data: missing column 'bm25'"),
    ],
)
def test_invalid_column_setting_is_rejected(override, message):
    with pytest.raises((InputError, SettingsError), match=message):
        prepare(ROWS.assign(empty=None), override)


def test_catalog_column_may_have_name_of_label_column():
    pairs = ROWS[["query", "product_id"]].assign(rating=ROWS["esci_label"])
    products = ROWS[["product_id", "product_title"]].assign(Rating=np.arange(80) / 10)[::-1]
    dataset = prepare(pairs, "columns.esci_label=rating", "data.features=rating", products=products)
    np.testing.assert_array_equal(index_by_product(dataset)["feature:rating"], np.arange(80) / 10)


@pytest.mark.parametrize("only_for", [None, PAIRS])
def test_shopify_variant_inherits_only_empty_features(only_for):
    products = pd.DataFrame(
        [["x", "X", "Bowl", "Dish", "1"], ["m", "A", "Mug", "Cup", "5"], ["m", "B", "", "", "6"]],
        columns=["Handle", "product_id", "product_title", "Type", "Price"],
    )
    catalog = Catalog(Table(products, "products"), only_for)
    pairs = build_pairs(PAIRS, catalog, features={"type": "categorical", "price": "numeric"})
    assert pairs["feature:type"].tolist() == ["Cup"] * 3
    assert pairs["feature:price"].tolist() == [6, 5, 6]


def test_repeated_catalog_rows_must_agree_on_feature():
    products = pd.DataFrame(
        {"product_id": [*"AABB"], "product_title": "Mug", "price": ["", "5", "6", "6"]}
    )
    pairs = build_pairs(PAIRS, Catalog(Table(products, "products")), features={"price": "numeric"})
    assert pairs["feature:price"].tolist() == [6, 5, 6]
    products.loc[3, "price"] = "7"
    with pytest.raises(InputError, match=r"'B' has different values in column 'price' \(rows 2, 3"):
        build_pairs(PAIRS, Catalog(Table(products, "products")), features={"price": "numeric"})


def test_source_without_column_has_missing_values(caplog):
    sources = [ROWS[:40].assign(price=2, bm25=1.5), ROWS[40:]]
    dataset = prepare(sources, "data.features=price", "data.engine_score=bm25", "data.test_share=0")
    pairs = index_by_product(dataset)
    np.testing.assert_array_equal(pairs["feature:price"], [2] * 40 + [np.nan] * 40)
    np.testing.assert_array_equal(pairs["engine_score"], [1.5] * 40 + [np.nan] * 40)
    assert "data[1]: has no column 'price'" in caplog.text


@pytest.mark.parametrize(
    ("prices", "expected"),
    [(["9.90", "1,299"], 1299), (["9,90 €", "1.299 €"], 1299), (["9,90 €", "1,299 €"], 1.299)],
)
def test_catalog_number_does_not_depend_on_the_requested_products(prices, expected):
    products = pd.DataFrame({"product_id": ["A", "B"], "product_title": "Mug", "price": prices})
    catalog = Catalog(Table(products, "products"))
    pairs = build_pairs(PAIRS.take(np.array([0])), catalog, features={"price": "numeric"})
    assert pairs["feature:price"].tolist() == [expected]
