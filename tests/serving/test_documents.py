import copy

import pandas as pd
import pytest
import yaml

import servers
from servers import PRODUCTS, QUERY, TITLES
from shelfrank.core.errors import InputError
from shelfrank.serving.documents import UNKNOWN_LOCALE, PairBuilder
from shelfrank.tables.columns import Table

CATALOG = [{"product_id": str(100 + index), **product} for index, product in enumerate(PRODUCTS)]
KETTLE = {"product_title": "Kettle", "product_brand": "Acme"}


@pytest.fixture
def create_builder(model, monkeypatch):
    def create(catalog=None, locale=None, **schema_fields):
        monkeypatch.setattr(model, "schema", model.schema._replace(**schema_fields))
        products = catalog and Table(pd.DataFrame(catalog), "catalog")
        return PairBuilder(model, products, locale)

    return create


def assert_pairs_equal(builder, documents, expected_products, **options):
    """Compare with the pairs that `rank` builds from `expected_products`."""
    table = Table(pd.DataFrame(expected_products, dtype=object), "products", {"query": QUERY})
    expected = builder.model.build_pairs(table, None, allow_missing_fields=True)
    original = copy.deepcopy(documents)
    pd.testing.assert_frame_equal(
        builder.build_pairs(QUERY, documents, "texts", **options), expected
    )
    assert documents == original


@pytest.mark.parametrize(
    ("document", "expected"),
    [
        ("Kettle", {"product_title": "Kettle"}),
        ({"text": "Kettle"}, {"product_title": "Kettle"}),
        ({"Product Title": "Kettle", "product-brand": "Acme", "query": "x", "url": {}}, KETTLE),
        ({"name": "Kettle", "brand": "Acme", "id": 7}, KETTLE),
        (KETTLE | {"description": "a field that the model was not trained with"}, KETTLE),
        (KETTLE | {"title": "other", "brand": "other"}, KETTLE),
        ({"product_brand": "Acme"}, KETTLE | {"product_title": ""}),
        (KETTLE | {"bullet_points": ["a", 2]}, KETTLE | {"product_bullet_point": "a 2"}),
        (yaml.dump(KETTLE | {"metadata": {"tags": [1]}, "product_color": None}), KETTLE),
        (
            yaml.dump({"title": "1984", "brand": 3.0}),
            {"product_title": "1984", "product_brand": "3"},
        ),
    ],
)
def test_document_is_read_as_the_expected_product(create_builder, document, expected):
    assert_pairs_equal(create_builder(), [document], [expected])


@pytest.mark.parametrize(
    "text",
    [
        "title: without a final line feed",
        "Note: no product field\n",
        "title: a: b\n",
        "title: {a: b}\n",
        "title: 2020-13-45\n",
        "title: !!bool x\n",
        "title: &a x\nbrand: *a\n",
        "title: 0x" + "f" * 5000 + "\n",
        "title: " + "[" * 40_000 + "]" * 40_000 + "\n",
    ],
    ids=lambda text: text[:24],
)
def test_text_that_is_not_a_plain_yaml_record_is_a_title(create_builder, text):
    assert_pairs_equal(create_builder(), [text], [{"product_title": text}])


def test_model_without_recorded_fields_reads_short_keys_only_beside_a_short_title(create_builder):
    documents = [{"title": "a", "text": "b"}, {"product_title": "c", "description": "d"}]
    expected = [{"product_title": "a", "product_description": "b"}, {"product_title": "c"}]
    assert_pairs_equal(create_builder(product_fields=[]), documents, expected)


def test_strings_and_standard_keys_are_merged_with_the_training_headers(create_builder):
    builder = create_builder(headers={"product_title": "Item Name", "query": "Search"})
    documents = ["a", {"Item Name": "b"}, {"product_title": "c"}]
    assert_pairs_equal(builder, documents, [{"Item Name": title} for title in "abc"])
    assert builder.build_pairs(list("xyz"), documents, "inputs")["query"].tolist() == list("xyz")


def test_rank_fields_select_the_text(create_builder):
    documents = [{"headline": "Red", "body": "kettle", "brand": "Acme", "color": "red"}]
    expected = [KETTLE | {"product_title": "Red kettle"}]
    rank_fields = ["headline", "body", "brand"]
    assert_pairs_equal(create_builder(), documents, expected, rank_fields=rank_fields)


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ({"headline": "a"}, "has no product text; give it the key 'product_title' or 'text'"),
        (12, "product '12' has no text, and the server has no catalog"),
        ({"product_title": {"en": "a"}}, "key 'product_title': expected text"),
    ],
)
def test_invalid_document_is_named_by_its_index(create_builder, document, message):
    with pytest.raises(InputError, match=rf"`texts\[1\]`.* {message}"):
        create_builder().build_pairs(QUERY, ["a", document], "texts")


def test_missing_trained_fields_are_logged_once(create_builder, caplog):
    builder = create_builder()
    builder.build_pairs(QUERY, PRODUCTS, "texts")
    assert not caplog.messages
    for _ in range(2):
        builder.build_pairs(QUERY, TITLES, "texts")
    [message] = caplog.messages
    assert "no product_brand, product_bullet_point, product_color," in message


def test_ids_of_every_type_are_looked_up(create_builder):
    documents = ["103", 101, 102.0, {"id": 100}, {"product_id": " 103"}, "id: 104\n"]
    expected = [CATALOG[index] for index in (3, 1, 2, 0, 3, 4)]
    assert_pairs_equal(create_builder(CATALOG), documents, expected)


def test_products_outside_the_catalog_are_scored_from_their_text(create_builder):
    new_product = KETTLE | {"product_id": "900"}
    documents = [new_product, "101", "red kettle", "lamp", {"product_id": 100, "title": "stale"}]
    titles = [{"product_title": "red kettle"}, {"product_title": "lamp"}]
    expected = [new_product, CATALOG[1], *titles, CATALOG[0]]
    assert_pairs_equal(create_builder(CATALOG), documents, expected)


@pytest.mark.parametrize("documents", [["100", "900"], ["", "900"], ["red kettle", 900]])
def test_unknown_id_is_not_scored_as_a_title(create_builder, documents):
    with pytest.raises(InputError, match=r"`texts\[1\]`: product '900' .* not in the catalog"):
        create_builder(CATALOG).build_pairs(QUERY, documents, "texts")


def test_locale_priority_is_request_then_document_then_server(create_builder):
    builder = create_builder(locale="es")
    documents = ["a", {"text": "b", "locale": "JP"}, {"text": "c", "locale": "user text"}]
    locales = builder.build_pairs(QUERY, documents, "texts")["locale"]
    assert locales.tolist() == ["es", "jp", UNKNOWN_LOCALE]
    assert set(builder.build_pairs(QUERY, documents, "texts", "us")["locale"]) == {"us"}


def test_unknown_locale_scores_as_in_rank(server, model):
    _, content = server.send_request("/rerank", {"query": QUERY, "texts": TITLES, "locale": "de"})
    assert servers.list_scores(content) == servers.rank_products(model, TITLES, locale="de")


def test_default_locale_selects_the_catalog_row(create_builder):
    catalog = [{"product_id": "1", "locale": x, "product_title": x} for x in ("us", "es")]
    assert_pairs_equal(create_builder(catalog, "es"), [1], catalog[1:])


FEATURES = {"Unit Price": "numeric", "brand": "categorical"}


def test_feature_columns_are_read_from_objects_and_from_the_catalog(create_builder):
    builder = create_builder([CATALOG[0] | {"Unit Price": "2.5", "brand": "a"}], features=FEATURES)
    nan = float("nan")
    products = [KETTLE | {"Unit Price": price, "brand": 7} for price in (1, "3.5", None, nan)]
    assert_pairs_equal(builder, products, products)
    documents = [yaml.dump(products[1]), "100", {"text": "red kettle", "unit_price": 0.1 + 0.2}]
    pairs = builder.build_pairs(QUERY, documents, "texts")
    assert pairs["feature:Unit Price"].tolist() == [3.5, 2.5, 0.1 + 0.2]
    assert pairs["feature:brand"].tolist() == ["7", "a", ""]
    assert builder.build_pairs(QUERY, ["red kettle"], "texts")["feature:Unit Price"].isna().all()


@pytest.mark.parametrize(
    "price", ["cheap", [1, 2], 10**400, float("inf")], ids=lambda v: str(v)[:9]
)
def test_invalid_numeric_feature_names_its_document(create_builder, price):
    documents = ["a", KETTLE | {"Unit Price": price}]
    with pytest.raises(InputError, match="row 1"):
        create_builder(features=FEATURES).build_pairs(QUERY, documents, "texts")


def test_catalog_ids_may_have_the_header_docid(create_builder):
    builder = create_builder([KETTLE | {"docid": "A17"}])
    assert_pairs_equal(builder, ["A17"], [KETTLE | {"product_id": "A17"}])


def test_field_that_the_catalog_lacks_is_logged_for_a_request(create_builder, caplog):
    builder = create_builder([CATALOG[0] | {"brand": "a"}], features=FEATURES)
    builder.build_pairs(QUERY, ["100"], "texts")
    [message] = caplog.messages
    assert "has no Unit Price, which" in message
