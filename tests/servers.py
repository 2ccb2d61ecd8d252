"""A rerank server on a loopback port, in a thread of the test process."""

import json
import time
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from threading import Thread

import pandas as pd

from shelfrank import RelevanceModel
from shelfrank.serving.app import create_app
from shelfrank.serving.documents import PairBuilder
from shelfrank.serving.limits import RequestLimits
from shelfrank.serving.server import bind_socket, create_server
from shelfrank.serving.service import RerankService

MODEL_DIRECTORY = Path(__file__).parent / "saved/relevance-3/model"
QUERY = "green kettle"
_ROWS = pd.read_csv(MODEL_DIRECTORY.with_name("expected.csv"), keep_default_na=False)
PRODUCTS = _ROWS.filter(like="product_").drop(columns="product_locale")[:12].to_dict("records")
TITLES = [product["product_title"] for product in PRODUCTS]
TIMEOUT_SECONDS = 60


def load_model():
    return RelevanceModel.load(MODEL_DIRECTORY, threads=1)


def rank_products(model, products, query=QUERY, locale=None):
    """Return (index, score) in the order of `rank`, which is the reference for the server."""
    ranked = model.rank(query, products, locale, allow_missing_fields=True)
    return list(ranked["score"].items())


def list_scores(content):
    """Return (index, score) for a response in either dialect."""
    if isinstance(content, list):
        return [(result["index"], result["score"]) for result in content]
    return [(result["index"], result["relevance_score"]) for result in content["results"]]


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.005)


@dataclass
class Server:
    port: int
    service: RerankService | None = None

    def connect(self):
        return HTTPConnection("127.0.0.1", self.port, timeout=TIMEOUT_SECONDS)

    def start_request(self, path, body=None, headers=None):
        """POST `body`, as JSON if it is a dict, or GET without one. Return the connection."""
        body = json.dumps(body) if isinstance(body, dict) else body
        headers = {"Content-Type": "application/json"} | (headers or {})
        connection = self.connect()
        connection.request("GET" if body is None else "POST", path, body, headers)
        return connection

    def send_request(self, path, body=None, headers=None):
        return read_response(self.start_request(path, body, headers))

    def get_metric(self, name, **labels):
        return self.service.metrics.registry.get_sample_value(name, labels) or 0


def read_response(connection):
    """Return the status and the decoded body, and close `connection`."""
    with closing(connection):
        response = connection.getresponse()
        is_json = response.getheader("Content-Type") == "application/json"
        return response.status, json.load(response) if is_json else response.read().decode()


@contextmanager
def run_server(api_key=None, wrap_app=lambda app: app, service=None, **limits):
    if service is None:
        model = load_model()
        service = RerankService(model, "tiny", PairBuilder(model), RequestLimits(**limits))
    server = create_server(wrap_app(create_app(service, api_key)))
    with closing(service), bind_socket("127.0.0.1", 0, has_api_key=False) as listener:
        listener.listen()
        thread = Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield Server(listener.getsockname()[1], service)
        finally:
            server.should_exit = True
            thread.join(TIMEOUT_SECONDS)
