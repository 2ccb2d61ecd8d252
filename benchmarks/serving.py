"""Measure `shelfrank serve` over HTTP on loopback. See docs/serving.md."""

import argparse
import time
from contextlib import closing
from pathlib import Path

import numpy as np

from harness import print_comparison, print_table_header
from serving_interfaces import compare_interfaces
from serving_load import send_request, start_shelfrank
from serving_peers import compare_servers
from serving_requests import load_calls
from serving_soak import run_soak
from shelfrank import RelevanceModel

WARM_UP_CALL_COUNT = 2


def measure_overhead(options: argparse.Namespace) -> None:
    """Time each request through HTTP and through `rank` in this process, alternately."""
    calls = load_calls(
        options, [options.product_count] * (WARM_UP_CALL_COUNT + options.request_count)
    )
    model, samples = RelevanceModel.load(options.model, "cpu"), []
    with (
        closing(start_shelfrank(options.model, options.work)) as server,
        closing(server.connect()) as connection,
    ):
        for call in calls:
            server_cpu_start = server.get_cpu_seconds()
            result = send_request(connection, call.encode())
            server_cpu_seconds = server.get_cpu_seconds() - server_cpu_start
            start_time, cpu_start = time.perf_counter(), time.process_time()
            expected = call.rank(model)
            seconds, cpu_seconds = time.perf_counter() - start_time, time.process_time() - cpu_start
            if result.scores != expected:
                raise SystemExit(f"the response (status {result.status}) differs from rank")
            samples.append([(result.seconds, seconds), (server_cpu_seconds, cpu_seconds)])
    means = 1000 * np.mean(samples[WARM_UP_CALL_COUNT:], axis=0)
    for name, (http_mean, rank_mean) in zip(("latency", "CPU time"), means, strict=True):
        note = f"{options.request_count} requests; overhead {http_mean / rank_mean - 1:+.1%}"
        name = f"HTTP against rank, mean {name}"
        print_comparison(name, http_mean, rank_mean, "ms", note, higher_is_better=False)


# name -> (function, the default of --requests)
BENCHMARKS = {
    "peers": (compare_servers, 10),
    "interfaces": (compare_interfaces, None),
    "overhead": (measure_overhead, 40),
    "soak": (run_soak, 40),
}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add_argument = parser.add_argument
    add_argument("benchmark", choices=BENCHMARKS)
    add_argument("--data", type=Path, required=True, help="a parquet file of pairs with text")
    add_argument(
        "--model",
        default="cross-encoder/ms-marco-MiniLM-L6-v2",
        help="a one-score reranker's checkpoint; for overhead and soak, also a model directory",
    )
    add_argument("--trained", help="a model directory, against --model at 128 tokens on the peers")
    add_argument("--baseline-python", type=Path, help="has requirements-baseline.txt")
    add_argument("--infinity-python", type=Path, help="has requirements-infinity.txt")
    add_argument("--products", dest="product_count", type=int, default=50, help="per request")
    add_argument("--titles", action="store_true", help="send titles instead of full text")
    add_argument("--clients", nargs="+", type=int, default=[1, 16])
    add_argument("--rounds", dest="round_count", type=int, default=2)
    add_argument("--requests", dest="request_count", type=int, help="distinct ones, per round")
    add_argument("--minutes", type=float, default=10, help="the duration of the soak")
    add_argument("--work", type=Path, default="outputs/benchmarks/serving")
    options = parser.parse_args()
    if options.benchmark == "peers" and not (options.baseline_python and options.infinity_python):
        parser.error("peers needs --baseline-python and --infinity-python")
    if options.benchmark == "interfaces" and not options.baseline_python:
        parser.error("interfaces needs --baseline-python")
    return options


def main() -> None:
    options = parse_options()
    run_benchmark, default_request_count = BENCHMARKS[options.benchmark]
    options.request_count = options.request_count or default_request_count
    options.work = options.work.resolve()
    options.work.mkdir(parents=True, exist_ok=True)
    if options.benchmark != "soak":
        print_table_header()
    run_benchmark(options)


if __name__ == "__main__":
    main()
