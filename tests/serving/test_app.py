import logging
from concurrent.futures import ThreadPoolExecutor

import pytest

import servers
from servers import PRODUCTS, QUERY, TITLES, list_scores, rank_products, read_response, wait_until
from shelfrank.core.errors import InferenceError

BODY = {"query": QUERY, "texts": TITLES}


def test_concurrent_requests_with_one_query_get_the_scores_of_rank(server, model):
    lists = [PRODUCTS[start % 6 : 12 - start // 3] for start in range(16)]
    bodies = [{"query": QUERY, "documents": products} for products in lists]
    with ThreadPoolExecutor(len(bodies)) as pool:
        responses = list(pool.map(lambda body: server.send_request("/rerank", body), bodies))
    for products, (_, content) in zip(lists, responses, strict=True):
        assert list_scores(content) == rank_products(model, products)


def test_full_queue_rejects_requests_until_a_client_disconnects(model, block_backend):
    with servers.run_server(max_requests=2) as server:
        release = block_backend(server.service.model)
        incomplete = server.start_request("/rerank", b"{", {"Content-Length": "100"})
        first, second = (server.start_request("/rerank", BODY) for _ in range(2))
        wait_until(lambda: server.get_metric("te_queue_size") == 2)
        status, content = server.send_request("/rerank", BODY)
        assert (status, content["error_type"]) == (429, "Overloaded")
        assert server.send_request("/health")[0] == 200

        first.close()
        incomplete.close()
        labels = {"route": "/rerank", "status": "499"}
        wait_until(lambda: server.get_metric("te_request_count_total", **labels) == 2)
        third = server.start_request("/rerank", BODY)
        release.set()
        for connection in (second, third):
            assert list_scores(read_response(connection)[1]) == rank_products(model, TITLES)
        assert server.get_metric("te_queue_size") == 0


@pytest.mark.parametrize(
    ("error", "status"), [(InferenceError("non-finite logits"), 424), (KeyError(QUERY), 500)]
)
def test_scoring_failure_is_logged_without_the_query(server, monkeypatch, caplog, error, status):
    def fail(*arguments):
        raise error

    caplog.set_level(logging.DEBUG)
    with monkeypatch.context() as patch:
        patch.setattr(server.service.model, "predict_pairs", fail)
        actual_status, content = server.send_request("/rerank", BODY)
    assert (actual_status, content["error_type"]) == (status, "Backend")
    assert server.send_request("/rerank", BODY)[0] == 200
    assert "ERROR" in caplog.text and "kettle" not in caplog.text


def test_info_and_metrics_describe_the_server(server):
    server.send_request("/rerank", BODY)
    _, info = server.send_request("/info")
    assert (info["max_input_length"], info["max_client_batch_size"]) == (48, 20)
    assert "reranker" in info["model_type"] and "product_brand" in info["product_fields"]
    _, metrics = server.send_request("/metrics")
    assert 'te_request_count_total{route="/rerank",status="200"}' in metrics


def test_unknown_route_and_method_get_json_errors(server):
    assert server.send_request("/embed", BODY)[1]["detail"] == "Not Found"
    assert server.send_request("/rerank")[0] == 405
