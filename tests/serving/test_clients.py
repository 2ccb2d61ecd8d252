"""Real clients, the requests that they sent, and the bodies that docs/serving.md shows."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

import servers
from servers import QUERY, list_scores, rank_products

RECORDING_FILE = Path(__file__).parent / "data/client_requests.json"
MANUAL = (Path(__file__).parents[2] / "docs/serving.md").read_text("utf-8")
# A long field with markup and a non-ASCII character, which YAML folds and escapes.
LONG_PRODUCT = servers.PRODUCTS[3] | {
    "product_bullet_point": "Café <b>kettle</b>: it's green. " * 4
}
PRODUCTS = [*servers.PRODUCTS[:3], LONG_PRODUCT]
DOCUMENTS = {"titles": servers.TITLES[:4], "products": PRODUCTS}
API_KEY = "test-key"


def get_structure(value):
    """Return `value` with each scalar replaced by its type's name, and each list by one item."""
    if isinstance(value, dict):
        return {key: get_structure(item) for key, item in value.items()}
    return [get_structure(value[0])] if isinstance(value, list) else type(value).__name__


def record_exchanges(app, exchanges):
    async def run_app(scope, receive, send):
        content_type = dict(scope["headers"])[b"content-type"].decode()
        exchanges.append(exchange := {"path": scope["path"], "content_type": content_type})

        async def record_request():
            message = await receive()
            exchange["body"] = exchange.get("body", "") + message.get("body", b"").decode()
            return message

        async def record_response(message):
            if message["type"] == "http.response.body":
                exchange["response"] = get_structure(json.loads(message["body"]))
            await send(message)

        await app(scope, record_request, record_response)

    return run_app


@pytest.mark.skipif("SHELFRANK_CLIENTS_PYTHON" not in os.environ, reason="see docs/serving.md")
def test_real_clients_get_the_scores_of_rank(model, tmp_path):
    exchanges, case_file = [], tmp_path / "case.json"
    with servers.run_server(API_KEY.encode(), lambda a: record_exchanges(a, exchanges)) as server:
        case = {"url": f"http://127.0.0.1:{server.port}", "api_key": API_KEY, "query": QUERY}
        case_file.write_text(json.dumps(case | DOCUMENTS))
        script = Path(__file__).with_name("run_clients.py")
        command = [os.environ["SHELFRANK_CLIENTS_PYTHON"], script, case_file]
        outputs = json.loads(subprocess.check_output(command, text=True).splitlines()[-1])
    recording = []
    for (client, kind, scores), exchange in zip(outputs, exchanges, strict=True):
        assert list(map(tuple, scores)) == rank_products(model, DOCUMENTS[kind]), client
        recording.append({"client": client, "documents": kind, **exchange})
    new_file = tmp_path / RECORDING_FILE.name
    new_file.write_text("[\n" + ",\n".join(map(json.dumps, recording)) + "\n]\n")
    assert recording == json.loads(RECORDING_FILE.read_text()), f"to update it, copy {new_file}"


@pytest.mark.parametrize(
    "exchange", json.loads(RECORDING_FILE.read_text()), ids=lambda e: f"{e['client']} {e['path']}"
)
def test_recorded_request_gets_the_response_that_its_client_accepted(server, model, exchange):
    headers = {"Content-Type": exchange["content_type"]}
    status, content = server.send_request(exchange["path"], exchange["body"].encode(), headers)
    assert status == 200 and get_structure(content) == exchange["response"]
    assert list_scores(content) == rank_products(model, DOCUMENTS[exchange["documents"]])


def list_manual_requests(path):
    pattern = rf"```http\nPOST {path}\n\n(.*?)```"
    return [json.loads(body) for body in re.findall(pattern, MANUAL, re.DOTALL)]


def test_elasticsearch_body_gets_only_the_fields_that_it_parses(server, model):
    [body] = list_manual_requests("/rerank")
    _, content = server.send_request("/rerank", body)
    assert get_structure(content) == [{"index": "int", "score": "float", "text": "str"}]
    expected = rank_products(model, body["texts"], body["query"])
    assert list_scores(content) == expected[: body["top_n"]]


def test_opensearch_template_gets_a_float_for_every_document(server, model):
    [body] = list_manual_requests("/v1/rerank")
    template = json.loads(re.search(r'"request_body": (".*"),', MANUAL)[1])
    for name, value in body.items():
        text = value if isinstance(value, str) else json.dumps(value)
        template = template.replace(f"${{parameters.{name}}}", text)
    assert json.loads(template) == body
    _, content = server.send_request("/v1/rerank", template)
    assert get_structure(content["results"]) == [{"index": "int", "relevance_score": "float"}]
    assert list_scores(content) == rank_products(model, body["documents"], body["query"])
