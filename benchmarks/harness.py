"""Interleaved timing of Shelfrank and a baseline, and the Markdown table of the results."""

import json
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import psutil
import torch
from numpy.typing import ArrayLike

from shelfrank.core.hardware import count_usable_cores

BENCHMARKS_DIRECTORY = Path(__file__).parent
os.environ["CI"] = "true"  # disables the telemetry of the baseline's OpenVINO
MINILM = "cross-encoder/mmarco-mMiniLMv2-L12-H384-v1"
COOLDOWN_SECONDS = 0.1  # the previous measurement's threads spin-wait briefly after it returns
MEMORY_POLL_SECONDS = 0.05
REPORTED_CPU_FEATURES = ("avx2", "avx512_vnni", "avx512_bf16", "amx_int8")


class ProcessResult(NamedTuple):
    seconds: float  # from start to exit
    peak_megabytes: float  # the resident memory of the process and its direct children
    stdout: str


def time_call(function: Callable[..., object], *args: Any, **kwargs: Any) -> float:
    """Return the wall-clock seconds of `function(*args, **kwargs)`."""
    start_time = time.perf_counter()
    function(*args, **kwargs)
    return time.perf_counter() - start_time


def run_interleaved(round_count: int, *measurements: Callable[[], Any]) -> list[list[Any]]:
    """Call `measurements` round-robin, and return `round_count` results for each of them."""
    results: list[list[Any]] = [[] for _ in measurements]
    for _ in range(round_count):
        for samples, measure in zip(results, measurements, strict=True):
            time.sleep(COOLDOWN_SECONDS)
            samples.append(measure())
    return results


def measure_medians(round_count: int, *measurements: Callable[[], Any]) -> list[Any]:
    """Return each measurement's median over `run_interleaved`, elementwise for tuples."""
    return [np.median(samples, axis=0) for samples in run_interleaved(round_count, *measurements)]


def run_process(*command: object) -> ProcessResult:
    """Run `command` to completion. Raise RuntimeError if its exit status is not 0."""
    with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
        start_time, peak_bytes = time.perf_counter(), 0
        process = psutil.Popen(list(map(str, command)), stdout=stdout, stderr=stderr)
        while process.poll() is None:  # not getrusage: a child inherits its parent's peak
            with suppress(psutil.NoSuchProcess):
                processes = [process, *process.children()]
                peak_bytes = max(peak_bytes, sum(p.memory_info().rss for p in processes))
            time.sleep(MEMORY_POLL_SECONDS)
        seconds = time.perf_counter() - start_time
        stdout.seek(0)
        stderr.seek(0)
        if process.returncode:
            raise RuntimeError(
                f"{command} exited with status {process.returncode}:\n{stderr.read()[-2000:]}"
            )
        return ProcessResult(seconds, peak_bytes / 1e6, stdout.read())


class BaselineProcess:
    """A script in the baseline's environment. Each request and response is one line of JSON."""

    def __init__(self, python: Path, script_name: str, *arguments: object) -> None:
        self.command = list(map(str, [python, BENCHMARKS_DIRECTORY / script_name, *arguments]))
        self.process = self._start_process()

    def close(self) -> None:
        self.process.kill()
        self.process.wait()

    def send_request(self, **request: Any) -> dict[str, Any]:
        """Return the response to `request`.

        Raises:
            RuntimeError: The response is an error, or the process exited and was restarted.
        """
        assert self.process.stdout is not None
        print(json.dumps(request), file=self.process.stdin, flush=True)
        line = self.process.stdout.readline()
        if not line:
            exit_status = self.process.wait()
            self.process = self._start_process()
            raise RuntimeError(f"the baseline process exited with status {exit_status}")
        response = json.loads(line)
        if "error" in response:
            raise RuntimeError(response["error"])
        return response

    def _start_process(self) -> subprocess.Popen[str]:
        pipe = subprocess.PIPE
        return subprocess.Popen(
            self.command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, text=True
        )


def compute_correlation(first: ArrayLike, second: ArrayLike) -> float:
    """Return the Pearson correlation of two [pairs, classes] arrays.

    Each class is centered on its mean, so that equal class priors do not raise the result.
    """
    centered = (array - array.mean(axis=0) for array in map(np.asarray, (first, second)))
    return statistics.correlation(*(array.ravel().tolist() for array in centered))


def print_table_header() -> None:
    """Print the hardware, and the header of the table that `print_comparison` adds rows to."""
    capabilities = torch.cpu.get_capabilities()
    features = ", ".join(name for name in REPORTED_CPU_FEATURES if capabilities.get(name))
    gpu = f"; {torch.cuda.get_device_name()}" if torch.cuda.is_available() else ""
    print(f"{capabilities['cpu_name']}, {count_usable_cores()} cores ({features}){gpu}\n")
    print("| Benchmark | Shelfrank | Baseline | Unit | Ratio | Notes |\n" + "|---" * 6 + "|")


def print_comparison(
    name: str,
    value: float,
    baseline_value: float,
    unit: str,
    note: str = "",
    *,
    higher_is_better: bool = True,
) -> None:
    """Print one table row. A ratio above 1 means that Shelfrank's `value` is the better one."""
    ratio = value / baseline_value if higher_is_better else baseline_value / value
    cells = (name, f"{value:.4g}", f"{baseline_value:.4g}", unit, f"{ratio:.2f}x", note)
    print(f"| {' | '.join(cells)} |", flush=True)
