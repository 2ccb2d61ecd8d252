import json
import os
import re
import signal
import socket
import subprocess
import sys

import pandas as pd
import pytest

import servers
from servers import MODEL_DIRECTORY, PRODUCTS, QUERY, list_scores, wait_until
from shelfrank.serving.access import API_KEY_VARIABLE
from shelfrank.serving.server import ServerOptions, load_service
from shelfrank.tokenization.vocabulary import Vocabulary

# Importing a module that is None in `sys.modules` raises ImportError.
RUN_WITHOUT_TORCH = """
import sys
sys.modules |= dict.fromkeys(["torch", "transformers", "lightgbm", "onnx"])
from shelfrank.cli.app import main
main()
"""


@pytest.fixture
def catalog_file(tmp_path):
    path = tmp_path / "products.csv"
    pd.DataFrame(PRODUCTS).to_csv(path, index_label="sku")
    return path


@pytest.mark.parametrize("api_key", ["", " \n"])
def test_wildcard_address_is_refused_without_a_key(run_cli, monkeypatch, api_key):
    monkeypatch.setenv(API_KEY_VARIABLE, api_key)
    monkeypatch.setattr(socket.socket, "bind", lambda *_: pytest.fail("bound the address"))
    status, _, error = run_cli("serve", MODEL_DIRECTORY, "--host", "0.0.0.0")
    assert status == 1 and API_KEY_VARIABLE in error


def test_occupied_port_fails_before_the_model_is_loaded(run_cli, server):
    status, _, error = run_cli("serve", "absent/model/directory", "--port", server.port)
    assert status == 1 and f"cannot bind 127.0.0.1 port {server.port}" in error


def test_unknown_default_locale_is_an_error(run_cli):
    status, _, error = run_cli("serve", MODEL_DIRECTORY, "--port", 0, "--locale", "de")
    assert status == 1 and "locale must be one of 'es', 'jp', 'us', got 'de'" in error


def test_catalog_products_need_no_tokenizer_call(catalog_file, monkeypatch):
    options = ServerOptions(str(MODEL_DIRECTORY), "", 0, catalog_file, {"product_id": "sku"})
    service = load_service(options)
    pairs = service.builder.build_pairs(servers.TITLES[0], range(len(PRODUCTS)), "texts")
    monkeypatch.setattr(Vocabulary, "encode", lambda _, texts: pytest.fail(f"tokenized {texts}"))
    assert len(service.model.predict_pairs(pairs).score) == len(PRODUCTS)


def is_refusing_connections(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) != 0


@pytest.mark.skipif(os.name != "posix", reason="needs SIGTERM and symbolic links")
def test_command_serves_a_linked_model_and_drains_on_sigterm(model, catalog_file, tmp_path):
    for path in filter(os.path.isfile, MODEL_DIRECTORY.rglob("*")):
        link = tmp_path / "snapshot" / path.relative_to(MODEL_DIRECTORY)
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(path)
    command = [sys.executable, "-c", RUN_WITHOUT_TORCH, "serve", tmp_path / "snapshot"]
    command += ["--port", "0", "--products", catalog_file, "--set", "columns.product_id=sku"]
    environment = os.environ | {API_KEY_VARIABLE: "test-secret\n"}
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as process:
        try:
            log = process.stderr.readline()
            address = re.search(r"http://127\.0\.0\.1:(\d+)", log)
            assert address, log
            server = servers.Server(int(address[1]))
            assert server.send_request("/health")[0] == 200
            body = json.dumps({"query": QUERY, "documents": list(range(len(PRODUCTS)))}).encode()
            assert server.send_request(f"/v2/rerank?q={QUERY.split()[1]}", body)[0] == 401
            headers = {"Authorization": "Bearer test-secret", "Content-Length": str(len(body))}
            connection = server.start_request("/v2/rerank", body[:5], headers)
            server.send_request("/health")  # by this response, the server has read those headers

            process.send_signal(signal.SIGTERM)
            wait_until(lambda: is_refusing_connections(server.port))
            connection.send(body[5:])
            _, content = servers.read_response(connection)
            assert list_scores(content) == list(model.rank(QUERY, PRODUCTS)["score"].items())
            assert process.wait(servers.TIMEOUT_SECONDS) == 0
            assert process.stderr.read() == "" and "test-secret" not in log
        finally:
            process.kill()
