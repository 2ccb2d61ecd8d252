"""A model's matrix multiplication operations, and the CPU's peak rate for matrices of its size."""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from harness import time_call
from shelfrank.core.hardware import count_usable_cores
from shelfrank.graph.builder import GraphBuilder, get_weights_path
from shelfrank.runtime.sessions import open_session
from shelfrank.storage.files import read_json

INPUT_ROW_COUNT = 384
CALLS_PER_ROUND = 100
ROUND_COUNT = 7


def count_matmul_operations(checkpoint: Path, token_count: int) -> int:
    """Count the linear layers' operations. In the last layer, only keys and values are counted."""
    config = read_json(checkpoint / "config.json")
    hidden_size, intermediate_size = config["hidden_size"], config["intermediate_size"]
    weights_per_layer = (4 * hidden_size + 2 * intermediate_size) * hidden_size
    weight_count = (config["num_hidden_layers"] - 1) * weights_per_layer + 2 * hidden_size**2
    return 2 * weight_count * token_count


def measure_peak_throughput(checkpoint: Path, precision: str) -> float:
    """Return the operations per second with one feed-forward matrix in each core's cache."""
    config = read_json(checkpoint / "config.json")
    hidden_size, intermediate_size = config["hidden_size"], config["intermediate_size"]
    generator = np.random.default_rng(0)
    input_type = np.uint8 if precision == "int8" else np.float32
    inputs = generator.integers(0, 255, (INPUT_ROW_COUNT, hidden_size)).astype(input_type)
    weight = generator.integers(-60, 60, (hidden_size, intermediate_size))
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "matmul.onnx")
        _write_matmul_graph(path, weight, precision)
        session = open_session(path, cuda=False)
        with ThreadPoolExecutor(count_usable_cores()) as pool:

            def run_round() -> int:
                calls = range(CALLS_PER_ROUND)
                return sum(pool.map(lambda _: len(session.run(None, {"input": inputs})), calls))

            min_seconds = min(time_call(run_round) for _ in range(ROUND_COUNT))
    return 2 * INPUT_ROW_COUNT * weight.size * CALLS_PER_ROUND / min_seconds


def _write_matmul_graph(path: Path, weight: np.ndarray, precision: str) -> None:
    operator, input_type, weight_type, output_type = (
        ("MatMulInteger", np.uint8, np.int8, np.int32)
        if precision == "int8"
        else ("MatMul", np.float32, np.float32, np.float32)
    )
    with get_weights_path(path).open("wb") as weights_file:
        builder = GraphBuilder(path, weights_file)
        input_name = builder.add_input("input", input_type, [INPUT_ROW_COUNT, weight.shape[0]])
        builder.add_node(operator, input_name, builder.add_constant(weight, weight_type))
        builder.save_graph("output", output_type, [INPUT_ROW_COUNT, weight.shape[1]])
