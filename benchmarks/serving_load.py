"""A rerank server in a subprocess on loopback, and the load that is sent to it."""

import json
import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path
from typing import Any, NamedTuple

import psutil

HOST = "127.0.0.1"
TIMEOUT_SECONDS = 600
# A thread limit that was inherited from the shell would slow the peers.
ENVIRONMENT = {k: v for k, v in os.environ.items() if not k.endswith("_NUM_THREADS")}
ENVIRONMENT |= {"CI": "true", "DO_NOT_TRACK": "1", "SHELFRANK_API_KEY": ""}  # no telemetry
PEER_ENVIRONMENT = ENVIRONMENT | {
    "HF_HUB_OFFLINE": "1",
    "PYTHONPATH": "",
    "PYTHONDONTWRITEBYTECODE": "",  # uv installs no bytecode, and each peer starts several times
}


class Result(NamedTuple):
    status: int
    seconds: float
    scores: list[tuple[int, float]]  # (index, score), best first


class ServerProcess:
    """Runs `command`, with a free port as its last argument, and waits until it is healthy."""

    def __init__(
        self, name: str, command: Sequence[object], environment: dict[str, str], log_file: Path
    ) -> None:
        self.name = name
        with socket.create_server((HOST, 0)) as listener:
            self.port = listener.getsockname()[1]
        with log_file.open("a") as log:
            arguments = [*map(str, command), str(self.port)]
            self.process = psutil.Popen(
                arguments, env=environment, stdout=log, stderr=subprocess.STDOUT
            )
        try:
            while not self._is_healthy():
                if self.process.poll() is not None:
                    raise RuntimeError(f"{name} exited; see {log_file}")
                time.sleep(0.2)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        with suppress(psutil.NoSuchProcess):
            self.process.kill()
        self.process.wait()

    def connect(self) -> HTTPConnection:
        return HTTPConnection(HOST, self.port, timeout=TIMEOUT_SECONDS)

    def get_info(self) -> dict[str, Any]:
        with closing(self.connect()) as connection:
            connection.request("GET", "/info")
            return json.load(connection.getresponse())

    def get_cpu_seconds(self) -> float:
        return sum(self.process.cpu_times()[:2])

    @contextmanager
    def resume(self) -> Iterator[None]:
        """Run the server within the block, and suspend it afterward so that it cannot poll."""
        self.process.resume()
        try:
            yield
        finally:
            self.process.suspend()

    def run_clients(self, bodies: Sequence[bytes], client_count: int) -> tuple[float, list[Result]]:
        """Send `bodies` from clients that each wait for a response before their next request.

        Returns:
            The elapsed seconds, and a result for each body.
        """

        def run_client(index: int) -> list[Result]:
            with closing(self.connect()) as connection:
                return [send_request(connection, body) for body in bodies[index::client_count]]

        start_time = time.perf_counter()
        with ThreadPoolExecutor(client_count) as pool:
            parts = list(pool.map(run_client, range(client_count)))
        seconds = time.perf_counter() - start_time
        results = [parts[i % client_count][i // client_count] for i in range(len(bodies))]
        if failures := {result.status for result in results} - {200}:
            raise RuntimeError(f"{self.name} returned status {failures}")
        return seconds, results

    def _is_healthy(self) -> bool:
        with suppress(ConnectionError), closing(self.connect()) as connection:
            connection.request("GET", "/health")
            return connection.getresponse().status == 200
        return False


def start_shelfrank(model: str, work_directory: Path) -> ServerProcess:
    command = [sys.executable, "-m", "shelfrank", "serve", model, "--device", "cpu", "--port"]
    return ServerProcess("Shelfrank", command, ENVIRONMENT, work_directory / "shelfrank.log")


def start_request(connection: HTTPConnection, body: bytes) -> None:
    connection.request("POST", "/rerank", body, {"Content-Type": "application/json"})


def send_request(connection: HTTPConnection, body: bytes) -> Result:
    start_time = time.perf_counter()
    start_request(connection, body)
    response = connection.getresponse()
    content = response.read()
    results = json.loads(content)["results"] if response.status == 200 else []
    scores = [(result["index"], result["relevance_score"]) for result in results]
    return Result(response.status, time.perf_counter() - start_time, scores)
