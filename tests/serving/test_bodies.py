import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import servers
from servers import QUERY, TITLES, list_scores, rank_products

VALID_BODY = {"query": QUERY, "texts": TITLES}


@pytest.mark.parametrize(
    ("body", "status", "message"),
    [
        (b"", 400, "not JSON"),
        (b'{"query": "\xff"}', 400, "not JSON"),
        (b'{"query": "a", "texts": [' + b"1" * 5000 + b"]}", 400, "not JSON"),
        (b"[]", 422, "Expected `object`"),
        (b"[" * 200_000 + b"]" * 200_000, 422, "nested more than"),
        (b'{"query": "a", "texts": [{"text": ' + b"[" * 50 + b"]" * 50 + b"}]}", 422, "nested"),
        ({"texts": TITLES}, 422, "`query`"),
        ({"query": " \ud800", "texts": TITLES}, 422, "`query` is empty"),
        ({"query": QUERY}, 422, "exactly one of"),
        (VALID_BODY | {"documents": TITLES}, 422, "exactly one of"),
        (VALID_BODY | {"top_n": -1}, 422, "top_n"),
        (VALID_BODY | {"top_n": float("nan")}, 422, "top_n"),
        ({"query": QUERY, "texts": ["a", True]}, 422, "texts[1]"),
        ({"query": QUERY, "texts": ["a"] * 21}, 422, "21 items, and the limit is 20"),
        ({"query": QUERY, "texts": ["a" * 500_000]}, 413, "500000 bytes"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_invalid_body_gets_an_error_that_names_the_cause(server, body, status, message):
    actual_status, content = server.send_request("/rerank", body)
    assert actual_status == status and message in content["error"]
    assert content["detail"] == content["error"] and content["error_type"] == "Validation"


def test_surrogates_nan_and_empty_strings_score_as_in_rank(server, model):
    nan = float("nan")
    products = ["kettle \ud83d", "", None, nan, {"product_title": "lamp", "product_brand": nan}]
    body = {"query": "\udc00kettle", "texts": [*products, ""], "return_text": True}
    _, content = server.send_request("/rerank", body)
    assert list_scores(content) == rank_products(model, body["texts"], body["query"])
    assert {result["text"] for result in content} == {"kettle ", "", "lamp"}


def test_chunked_body_is_read_up_to_the_limit(server, model):
    body = json.dumps(VALID_BODY).encode()
    _, content = server.send_request("/rerank", iter([body[:10], body[10:]]))
    assert list_scores(content) == rank_products(model, TITLES)
    assert server.send_request("/rerank", iter([b" " * 100_000] * 5 + [body]))[0] == 413


def test_declared_size_is_rejected_before_the_body_arrives(server):
    assert server.send_request("/rerank", b"", {"Content-Length": str(10**12)})[0] == 413


def test_incomplete_body_times_out():
    with servers.run_server(body_timeout_seconds=0.05) as server:
        assert server.send_request("/rerank", b"{", {"Content-Length": "100"})[0] == 408


@pytest.mark.parametrize(
    ("content_type", "status"),
    [
        ("Application/JSON; charset=utf-8", 200),
        ("text/plain; application/json", 415),
        ("application/x-www-form-urlencoded", 415),
        ("", 415),
    ],
)
def test_content_types_of_cross_origin_forms_are_rejected(server, content_type, status):
    assert server.send_request("/rerank", VALID_BODY, {"Content-Type": content_type})[0] == status


TEXTS = st.text(st.characters(exclude_categories=()), max_size=12)
KEYS = st.sampled_from(["product_title", "Product Title", "text", "id", "locale", "query", "brand"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | TEXTS,
    lambda values: st.lists(values, max_size=3) | st.dictionaries(KEYS | TEXTS, values, max_size=3),
    max_leaves=5,
)
DOCUMENTS = TEXTS | st.dictionaries(KEYS, VALUES) | TEXTS.map("title: {}\n".format) | VALUES
OPTIONS = {"locale": TEXTS, "rank_fields": st.lists(KEYS), "return_documents": st.just(True)}


@given(st.lists(DOCUMENTS, min_size=1, max_size=3), st.fixed_dictionaries({}, optional=OPTIONS))
def test_arbitrary_documents_get_a_ranking_or_a_client_error(server, documents, options):
    body = {"query": QUERY, "documents": documents, **options}
    status, content = server.send_request("/rerank", body)
    assert status in (200, 422)
    assert status == 422 or sorted(dict(list_scores(content))) == list(range(len(documents)))
    inputs = [[QUERY, document] for document in documents]
    assert server.send_request("/predict", {"inputs": inputs})[0] in (200, 422)
