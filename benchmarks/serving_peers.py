"""`shelfrank serve` against Infinity and sentence-transformers, with identical request bodies."""

import json
import shutil
import statistics
import subprocess
import sys
from argparse import Namespace
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from huggingface_hub import snapshot_download

from harness import BENCHMARKS_DIRECTORY, print_comparison, run_interleaved
from serving_load import PEER_ENVIRONMENT, Result, ServerProcess, start_shelfrank
from serving_requests import RerankCall, load_calls
from shelfrank.storage.files import write_atomically

BASELINE_SCRIPT = BENCHMARKS_DIRECTORY / "serving_baseline.py"
CHECKPOINT_FILES = ["*.json", "*.txt", "*.model", "model.safetensors"]
INFINITY_BATCH_SIZES = (8, 32)  # 32 is its default
TRIAL_CALL_COUNT = 2
FINE_TUNE_MAX_LENGTH = 128  # of the baseline in docs/quality.md


class Baseline(NamedTuple):
    server: ServerProcess  # suspended
    arguments: list[object]  # the checkpoint, the token limit, the backend and the batch size
    expected_scores: list[float]  # torch's fp32 scores of the trial calls


def compare_servers(options: Namespace) -> None:
    measured_count = options.round_count * sum(map(partial(count_calls, options), options.clients))
    sizes = [options.product_count] * (TRIAL_CALL_COUNT + measured_count)
    calls = load_calls(options, sizes, as_strings=True)
    trial_calls, bodies = calls[:TRIAL_CALL_COUNT], [call.encode() for call in calls]
    trial_bodies, bodies = bodies[:TRIAL_CALL_COUNT], bodies[TRIAL_CALL_COUNT:]
    with ExitStack() as stack:
        model = options.trained or options.model
        shelfrank = stack.enter_context(closing(start_shelfrank(model, options.work)))
        with shelfrank.resume():
            max_length = shelfrank.get_info()["max_input_length"]
        max_length = FINE_TUNE_MAX_LENGTH if options.trained else max_length
        baseline, _, expected_scores = start_baseline(options, max_length, trial_calls)
        stack.enter_context(closing(baseline))
        checkpoint = _copy_checkpoint(options)
        infinity = _start_infinity(options, checkpoint, max_length, trial_bodies, stack)
        servers, notes = [shelfrank, infinity, baseline], []
        for server in servers:  # also the warm-up
            results = _run_round(server, trial_bodies, 1)[1]
            scores = [score for result in results for _, score in sorted(result.scores)]
            correlation = statistics.correlation(scores, expected_scores)
            notes.append(f"{server.name}, correlation {correlation:.4f}")
        print(f"{max_length} tokens; {notes[0]} with torch fp32", file=sys.stderr)
        for client_count in options.clients:
            count = count_calls(options, client_count)
            rounds = [bodies[i * count : (i + 1) * count] for i in range(options.round_count)]
            bodies = bodies[options.round_count * count :]
            _measure_load(servers, notes, rounds, client_count)


def count_calls(options: Namespace, client_count: int) -> int:
    """Return the requests per round. They outnumber the clients, so that the queue stays full."""
    return max(options.request_count, client_count * 3 // 2)


def _run_round(
    server: ServerProcess, bodies: list[bytes], client_count: int
) -> tuple[float, list[Result]]:
    with server.resume():
        return server.run_clients(bodies, client_count)


def _measure_load(
    servers: list[ServerProcess], notes: list[str], rounds: list[list[bytes]], client_count: int
) -> None:
    """The first of `servers` is Shelfrank. Every server gets the same bodies in each round."""
    measurements = [
        partial(next, map(partial(_run_round, server, client_count=client_count), rounds))
        for server in servers
    ]
    rates, tail_latencies = [], []
    for samples in run_interleaved(len(rounds), *measurements):
        latencies = [result.seconds for _, results in samples for result in results]
        rates.append(len(latencies) / sum(seconds for seconds, _ in samples))
        tail_latencies.append(1000 * np.percentile(latencies, 99))
    for index in range(1, len(servers)):
        name = f"HTTP, {client_count} client{'s' * (client_count > 1)}"
        note = f"{sum(map(len, rounds))} requests; {notes[index]}"
        print_comparison(name, rates[0], rates[index], "requests/s", note)
        p99_values = tail_latencies[0], tail_latencies[index]
        print_comparison(f"{name}, p99", *p99_values, "ms", note, higher_is_better=False)


def _copy_checkpoint(options: Namespace) -> Path:
    """Return a copy of the checkpoint, in which the baseline caches its exports."""
    directory = options.work / Path(options.model).name / "checkpoint"
    if not directory.exists():
        source = options.model
        if not Path(source).is_dir():
            source = snapshot_download(source, allow_patterns=CHECKPOINT_FILES)
        with write_atomically(directory) as temporary_path:
            shutil.copytree(source, temporary_path)
    return directory


def start_baseline(options: Namespace, max_length: int, trial_calls: list[RerankCall]) -> Baseline:
    """Start sentence-transformers in the configuration that is fastest on `trial_calls`."""
    checkpoint = _copy_checkpoint(options)
    pairs_file, log_file = options.work / "trial.json", options.work / "baseline.log"
    pairs = [[call.query, text] for call in trial_calls for text in call.documents]
    pairs_file.write_text(json.dumps(pairs))
    script = [options.baseline_python, BASELINE_SCRIPT]
    with log_file.open("w") as log:  # the exporters are verbose
        command = [*script, "select", checkpoint, str(max_length), pairs_file]
        output = subprocess.check_output(command, env=PEER_ENVIRONMENT, stderr=log, text=True)
    trials = [line for line in log_file.read_text().splitlines() if line.startswith("trial: ")]
    print(*trials, sep="\n", file=sys.stderr)
    selection = json.loads(output.splitlines()[-1])
    backend, batch_size = selection["backend"], selection["batch_size"]
    name = f"sentence-transformers, {backend}, batch {batch_size}"
    arguments = [checkpoint, max_length, backend, batch_size]
    server = ServerProcess(name, [*script, "serve", *arguments], PEER_ENVIRONMENT, log_file)
    server.process.suspend()
    return Baseline(server, arguments, selection["scores"])


def _start_infinity(
    options: Namespace, checkpoint: Path, max_length: int, bodies: list[bytes], stack: ExitStack
) -> ServerProcess:
    """Return the suspended server with the faster batch size, on the baseline's int8 graph."""
    directory = checkpoint.with_name("infinity")
    shutil.rmtree(directory, ignore_errors=True)
    shutil.copytree(checkpoint, directory, ignore=_list_non_configuration_files)
    shutil.copy(checkpoint / "onnx/model_int8.onnx", directory / "model_quantized.onnx")
    # Infinity has no other setting for the token limit. The graph does not depend on it.
    config = json.loads((directory / "config.json").read_text())
    config["max_position_embeddings"] = max_length
    (directory / "config.json").write_text(json.dumps(config))
    command = [options.infinity_python.with_name("infinity_emb"), "v2", "--model-id", directory]
    command += ["--engine", "optimum", "--device", "cpu", "--host", "127.0.0.1"]
    command += ["--no-model-warmup", "--log-level", "warning"]
    environment = PEER_ENVIRONMENT | {"INFINITY_HOME": str(options.work / "infinity_home")}
    durations = {}
    for size in INFINITY_BATCH_SIZES:
        name, arguments = f"Infinity, ONNX int8, batch {size}", ["--batch-size", size, "--port"]
        server = ServerProcess(
            name, command + arguments, environment, options.work / "infinity.log"
        )
        stack.enter_context(closing(server))
        durations[server] = min(_run_round(server, bodies, len(bodies))[0] for _ in range(2))
        print(f"trial: {name}, {durations[server] / len(bodies):.2f} s", file=sys.stderr)
    return min(durations, key=durations.__getitem__)


def _list_non_configuration_files(directory: str, names: list[str]) -> list[str]:
    return [name for name in names if not name.endswith((".json", ".txt", ".model"))]
