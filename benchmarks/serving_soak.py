"""Overload: requests arrive at twice the server's capacity, whether or not it has responded."""

import random
import time
from argparse import Namespace
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np

from serving_load import Result, ServerProcess, send_request, start_request, start_shelfrank
from serving_requests import load_calls
from shelfrank import RelevanceModel

LOAD_FACTOR = 2
CAPACITY_CLIENT_COUNT = 8
CALLS_PER_QUERY = 4  # concurrent requests share a query text, and have different lists
DISCONNECT_PERIOD, DISCONNECT_SECONDS = 20, 0.5  # every 20th client disconnects
DISCONNECTED = 499
MAX_CONNECTIONS = 256  # above the server's queue limit, so that no arrival waits for a thread
MEMORY_INTERVAL_COUNT = 10


def run_soak(options: Namespace) -> None:
    """Exit with an error if a response differs from `rank`, or has an unexpected status."""
    calls = load_calls(options, [options.product_count] * options.request_count)
    calls = [c._replace(query=calls[i - i % CALLS_PER_QUERY].query) for i, c in enumerate(calls)]
    bodies = [call.encode() for call in calls]
    model = RelevanceModel.load(options.model, "cpu")
    expected = [call.rank(model) for call in calls]
    with closing(start_shelfrank(options.model, options.work)) as server:
        capacity = len(bodies) / server.run_clients(bodies, CAPACITY_CLIENT_COUNT)[0]
        start_time = time.perf_counter()
        results, megabytes = _send_arrivals(server, bodies, LOAD_FACTOR * capacity, options.minutes)
        seconds = time.perf_counter() - start_time
        server.process.terminate()
        exit_status = server.process.wait()
    counts = Counter(result.status for result in results)
    mismatch_count = sum(
        result.status == 200 and result.scores != expected[index % len(expected)]
        for index, result in enumerate(results)
    )
    print(f"capacity {capacity:.2f} requests/s; {len(results)} sent in {options.minutes:g} minutes")
    for status, count in sorted(counts.items()):
        latencies = [1000 * result.seconds for result in results if result.status == status]
        median, p99 = np.percentile(latencies, [50, 99])
        print(f"status {status}: {count} requests, median {median:.1f} ms, p99 {p99:.1f} ms")
    print(f"{counts[200] / seconds:.2f} responses/s; {mismatch_count} differ from rank")
    parts = np.array_split(megabytes, min(MEMORY_INTERVAL_COUNT, len(megabytes)))
    print("peak resident MB per interval:", *(f"{part.max():.0f}" for part in parts))
    if mismatch_count or exit_status or set(counts) - {200, 429, DISCONNECTED}:
        raise SystemExit(f"the soak failed; the server's exit status was {exit_status}")


def _send_arrivals(
    server: ServerProcess, bodies: list[bytes], rate: float, minutes: float
) -> tuple[list[Result], list[float]]:
    """Send Poisson arrivals. Return their results, and the server's memory at each of them."""

    def send_one(index: int) -> Result:
        with closing(server.connect()) as connection:
            if (index + 1) % DISCONNECT_PERIOD:
                return send_request(connection, bodies[index % len(bodies)])
            start_request(connection, bodies[index % len(bodies)])
            time.sleep(DISCONNECT_SECONDS)
            return Result(DISCONNECTED, DISCONNECT_SECONDS, [])

    generator, futures, megabytes = random.Random(0), [], []
    arrival_time = time.perf_counter()
    end_time = arrival_time + 60 * minutes
    with ThreadPoolExecutor(MAX_CONNECTIONS) as pool:
        while arrival_time < end_time:
            time.sleep(max(0, arrival_time - time.perf_counter()))
            futures.append(pool.submit(send_one, len(futures)))
            megabytes.append(server.process.memory_info().rss / 1e6)
            arrival_time += generator.expovariate(rate)
    return [future.result() for future in futures], megabytes
