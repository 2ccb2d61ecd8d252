"""Selecting and timing the fastest accurate backend of the baseline, sentence-transformers.

A backend is *accurate* if its probabilities have a correlation of at least MIN_CORRELATION with
its own fp32 ones. Shelfrank's are no reference, because it truncates long fields differently.
"""

import sys
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch

from checkpoints import read_separator_token
from harness import BENCHMARKS_DIRECTORY, BaselineProcess, compute_correlation
from shelfrank.training.devices import has_bf16
from workloads import convert_to_text_pairs

SCORING_SCRIPT = "baseline_scoring.py"
MIN_CORRELATION = 0.995
HAS_GPU = torch.cuda.is_available()
BATCH_SIZES = (32, 128, 512) if HAS_GPU else (4, 8, 32)
CANDIDATE_COUNT = 2


class BaselineConfiguration(NamedTuple):
    backend: str
    batch_size: int

    def __str__(self) -> str:
        return f"{self.backend}, batch {self.batch_size}"


def list_backends() -> list[str]:
    if HAS_GPU:
        return ["torch fp32", "torch fp16"]
    names = ["torch fp32", "ONNX fp32", "ONNX O3", "ONNX int8", "OpenVINO fp32", "OpenVINO int8"]
    return names + ["torch bf16", "OpenVINO bf16"] * has_bf16(cuda=False)


class BaselineScorer:
    """sentence-transformers on `checkpoint`, in subprocesses of the interpreter `python`."""

    def __init__(self, python: Path, checkpoint: Path) -> None:
        self.python, self.checkpoint = python, checkpoint
        self.separator = read_separator_token(checkpoint)
        # One process per timed backend, because backends in one process can slow each other.
        self._processes: dict[str, BaselineProcess] = {}

    def close(self) -> None:
        while self._processes:
            self._processes.popitem()[1].close()

    def convert_rows(self, rows: pd.DataFrame) -> list[list[str]]:
        return convert_to_text_pairs(rows, self.separator)

    def build_command(self, configuration: BaselineConfiguration, pairs_path: Path) -> list[object]:
        """Return the command that scores the JSON file `pairs_path` in a new process."""
        script = BENCHMARKS_DIRECTORY / SCORING_SCRIPT
        return [self.python, script, self.checkpoint, *configuration, pairs_path]

    def time_scoring(self, rows: pd.DataFrame, configuration: BaselineConfiguration) -> float:
        """Return the seconds from text to probabilities, as measured inside the subprocess."""
        backend, batch_size = configuration
        if backend not in self._processes:
            self._processes[backend] = self._start_process()
        response = self._processes[backend].send_request(
            backend=backend, batch_size=batch_size, pairs=self.convert_rows(rows)
        )
        return response["seconds"]

    def find_candidates(self, samples: dict[str, pd.DataFrame]) -> dict[str, dict[str, float]]:
        """Run a short trial of every backend on each workload.

        Args:
            samples: The rows of each workload.

        Returns:
            For each workload, the pairs per second of its CANDIDATE_COUNT fastest accurate
            backends, fastest first.
        """
        with closing(self._start_process()) as process:
            return {name: self._run_trials(process, rows) for name, rows in samples.items()}

    def select_configuration(
        self, backends: list[str], rows: pd.DataFrame
    ) -> BaselineConfiguration:
        """Return the backend and batch size that score `rows` fastest."""
        configurations = [BaselineConfiguration(b, size) for b in backends for size in BATCH_SIZES]
        # The minimum of two runs, because OpenVINO compiles each input shape on first use.
        durations = {c: min(self.time_scoring(rows, c) for _ in range(2)) for c in configurations}
        rates = {str(c): round(len(rows) / seconds) for c, seconds in durations.items()}
        print(" ", rates, file=sys.stderr)
        return min(durations, key=lambda configuration: durations[configuration])

    def list_failed_backends(self) -> list[str]:
        return sorted(path.stem for path in self.checkpoint.glob("*.failed"))

    def _start_process(self) -> BaselineProcess:
        return BaselineProcess(self.python, SCORING_SCRIPT, self.checkpoint)

    def _run_trials(self, process: BaselineProcess, rows: pd.DataFrame) -> dict[str, float]:
        pairs, rates = self.convert_rows(rows), {}
        trial_pairs = pairs[: len(pairs) // 5]
        reference = process.send_request(
            backend="torch fp32", batch_size=BATCH_SIZES[1], pairs=pairs
        )
        expected = np.array(reference["probabilities"])
        for backend in list_backends():
            score_pairs = partial(process.send_request, backend=backend, batch_size=BATCH_SIZES[1])
            # Failures are cached, because a failing export can take minutes.
            failure_path = self.checkpoint / f"{backend}.failed"
            try:
                if failure_path.exists():
                    raise RuntimeError(failure_path.read_text())
                # The first request exports and warms up. Only int8 comes near MIN_CORRELATION, so
                # it is evaluated on all rows.
                response = score_pairs(pairs=pairs if "int8" in backend else trial_pairs)
                rate = len(trial_pairs) / score_pairs(pairs=trial_pairs)["seconds"]
            except RuntimeError as error:
                failure_path.write_text(str(error))
                print(f"  {backend}: failed: {str(error)[:150]!r}", file=sys.stderr)
                continue
            actual = response["probabilities"]
            correlation = compute_correlation(expected[: len(actual)], actual)
            print(
                f"  {backend}: {rate:.1f} pairs/s, correlation {correlation:.4f}", file=sys.stderr
            )
            if correlation >= MIN_CORRELATION:
                rates[backend] = rate
        if not rates:
            raise RuntimeError(
                f"no baseline backend ran with a correlation of at least {MIN_CORRELATION}; "
                f"delete {self.checkpoint}/*.failed to retry those that failed"
            )
        return dict(sorted(rates.items(), key=lambda item: -item[1])[:CANDIDATE_COUNT])
