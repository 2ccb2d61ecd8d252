import numpy as np
import pytest

from servers import PRODUCTS, QUERY, TITLES, list_scores, rank_products
from shelfrank.datasets.labels import LABEL_NAMES, PROBABILITY_COLUMNS


@pytest.mark.parametrize("path", ["/rerank", "/v1/rerank", "/v2/rerank"])
@pytest.mark.parametrize("field", ["texts", "documents"])
def test_scores_equal_those_of_rank(server, model, path, field):
    status, content = server.send_request(path, {"query": QUERY, field: PRODUCTS, "locale": "us"})
    assert status == 200 and isinstance(content, list) == (field == "texts")
    assert list_scores(content) == list(model.rank(QUERY, PRODUCTS, "us")["score"].items())


def test_default_results_have_only_the_standard_fields(server):
    options = {"model": None, "top_n": None, "return_documents": None, "unknown": [{}]}
    _, content = server.send_request("/rerank", {"query": QUERY, "texts": TITLES, **options})
    assert {tuple(result) for result in content} == {("index", "score")}
    _, content = server.send_request("/rerank", {"query": QUERY, "documents": TITLES, **options})
    assert {tuple(result) for result in content["results"]} == {("index", "relevance_score")}
    assert content["model"] == "tiny" and content["usage"]["total_tokens"] > len(TITLES)


@pytest.mark.parametrize(("top_n", "count"), [(0, 12), (3, 3), (10**30, 12)])
def test_top_n_truncates_the_ranking_of_the_whole_list(server, model, top_n, count):
    body = {"query": QUERY, "documents": TITLES, "top_n": top_n}
    _, content = server.send_request("/v2/rerank", body)
    assert list_scores(content) == rank_products(model, TITLES)[:count]


def test_labels_and_probabilities_are_the_columns_of_rank(server, model):
    body = {"query": QUERY, "texts": PRODUCTS, "return_labels": True, "return_probabilities": True}
    columns = ["index", "score", "predicted_label", "is_substitute", *PROBABILITY_COLUMNS]
    expected = model.rank(QUERY, PRODUCTS).reset_index()[columns].to_dict("records")
    assert server.send_request("/rerank", body) == (200, expected)


def test_returned_documents_always_have_a_text(server):
    documents = ["kettle", {"product_title": "lamp", "extra": {"a": float("nan")}}, None]
    body = {"query": QUERY, "documents": documents, "return_documents": True}

    def list_documents(path):
        results = server.send_request(path, body)[1]["results"]
        return [result["document"] for result in sorted(results, key=lambda r: r["index"])]

    echoed_object = {"product_title": "lamp", "extra": {"a": None}, "text": "lamp"}
    assert list_documents("/v1/rerank") == [{"text": "kettle"}, echoed_object, {"text": ""}]
    assert list_documents("/infinity/rerank") == ["kettle", "lamp", ""]


def test_empty_list_follows_each_protocol(server):
    assert server.send_request("/rerank", {"query": QUERY, "texts": []})[0] == 400
    status, content = server.send_request("/rerank", {"query": QUERY, "documents": []})
    assert (status, content["results"]) == (200, [])


def test_predict_groups_pairs_by_query_like_the_model(server, model):
    queries = [QUERY, "blue wallet"] * 6
    rows = [{"query": query, **product} for query, product in zip(queries, PRODUCTS, strict=True)]
    expected = model.predict(rows)[list(PROBABILITY_COLUMNS)].to_numpy()
    _, content = server.send_request(
        "/predict", {"inputs": list(zip(queries, PRODUCTS, strict=True))}
    )
    for classes, probabilities in zip(content, expected.tolist(), strict=True):
        by_probability = sorted(zip(LABEL_NAMES, probabilities, strict=True), key=lambda c: -c[1])
        assert [(entry["label"], entry["score"]) for entry in classes] == by_probability


def test_predict_of_one_pair_returns_one_list(server):
    body = {"inputs": [QUERY, TITLES[0]]}
    _, classes = server.send_request("/predict", body)
    assert server.send_request("/predict", {"inputs": [body["inputs"]]}) == (200, [classes])
    _, raw_classes = server.send_request("/predict", body | {"raw_scores": True})
    logits = [entry["score"] for entry in raw_classes]
    np.testing.assert_allclose(np.exp(logits), [entry["score"] for entry in classes])


@pytest.mark.parametrize(
    "inputs", ["text", ["text"], ["a", "b", "c"], [["a"]], ["a", ["b", "c"]], [["a", "b"], "cd"]]
)
def test_predict_rejects_inputs_that_are_not_pairs(server, inputs):
    status, content = server.send_request("/predict", {"inputs": inputs})
    assert status == 422 and "inputs" in content["error"]


@pytest.mark.parametrize("document", [None, 17])
def test_predict_reads_one_pair_like_a_list_of_one(server, document):
    status, content = server.send_request("/predict", {"inputs": [QUERY, document]})
    expected = server.send_request("/predict", {"inputs": [[QUERY, document]]})
    assert (status, [content] if status == 200 else content) == expected
