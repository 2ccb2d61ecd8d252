"""Kill a run at random times, resume it, and compare its predictions with an uninterrupted run."""

import argparse
import multiprocessing
import os
import random
import signal
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

from shelfrank.cli import app as cli
from shelfrank.datasets.labels import PROBABILITY_COLUMNS
from shelfrank.workflow.paths import PREDICTIONS_FILE

TOKENIZER_NAME = "cross-encoder/ms-marco-MiniLM-L6-v2"
# Imported once by the fork server, so that signals arrive during the stages and not during imports.
PRELOADED_MODULES = [
    "shelfrank.workflow.runner",
    "shelfrank.workflow.stages.evaluate",  # imports every other stage
    "transformers.models.bert.modeling_bert",
]
STEP_START_SUFFIX, RESUME_MESSAGE = "...", "resuming from step"  # in the log


def get_log_path(run_directory: Path) -> Path:
    return Path(f"{run_directory}.log")


def run_demo_command(checkpoint: Path, run_directory: Path) -> None:
    """Run `shelfrank run demo` in this process, appending its output to the run's log."""
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores SIGINT
    overrides = [f"encoders.minilm={{checkpoint: '{checkpoint}'}}", "save_every=0.05"]
    overrides += ["train.epochs=1", "train.fgm=true", "train.learning_rate=0.01"]
    sys.argv = ["shelfrank", "run", "demo", "--out", str(run_directory)]
    sys.argv += [f"--set={override}" for override in overrides]
    with get_log_path(run_directory).open("a", buffering=1) as sys.stdout:
        sys.stderr = sys.stdout
        cli.main()


def run_demo_process(
    checkpoint: Path,
    run_directory: Path,
    timeout: float | None = None,
    stop_signal: signal.Signals = signal.SIGKILL,
) -> int | None:
    """Return the exit status, or None if `stop_signal` ended the run after `timeout` seconds."""
    context = multiprocessing.get_context("forkserver")
    process = context.Process(target=run_demo_command, args=(checkpoint, run_directory))
    process.start()
    process.join(timeout)
    if process.is_alive():
        assert process.pid is not None
        os.kill(process.pid, stop_signal)
        process.join()
        return None if process.exitcode else 0
    return process.exitcode


def complete_run(checkpoint: Path, run_directory: Path) -> None:
    exit_status = run_demo_process(checkpoint, run_directory)
    assert exit_status == 0, get_log_path(run_directory).read_text()


def read_probabilities(run_directory: Path) -> pd.DataFrame:
    return pd.read_parquet(run_directory / PREDICTIONS_FILE)[[*PROBABILITY_COLUMNS]]


def measure_interruptions(checkpoint: Path, work_directory: Path, kill_count: int) -> None:
    complete_run(checkpoint, work_directory / "warm-up")
    start_time = time.perf_counter()
    complete_run(checkpoint, work_directory / "uninterrupted")
    run_seconds = time.perf_counter() - start_time
    expected, rng = read_probabilities(work_directory / "uninterrupted"), random.Random(0)
    stop_signals = [signal.SIGKILL] * kill_count + [signal.SIGINT] * (kill_count // 4)
    for index, stop_signal in enumerate(stop_signals):
        while True:  # retry if the run exits before its timeout
            run_directory = Path(tempfile.mkdtemp(dir=work_directory))
            timeout = rng.uniform(0, run_seconds)
            if run_demo_process(checkpoint, run_directory, timeout, stop_signal) is None:
                break
        (log_path := get_log_path(run_directory)).touch()  # absent after a very early signal
        lines = log_path.read_text().splitlines()
        started_steps = [line for line in lines if line.endswith(STEP_START_SUFFIX)]
        complete_run(checkpoint, run_directory)
        max_error = (read_probabilities(run_directory) - expected).abs().max(axis=None)
        note = ", resumed mid-fold" * (RESUME_MESSAGE in log_path.read_text())
        print(
            f"{index} {stop_signal.name} in {started_steps[-1:]}{note}: max error {max_error}",
            flush=True,
        )


def main() -> None:
    from checkpoints import build_tiny_checkpoint  # not in the children, which import this module

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--kills",
        dest="kill_count",
        type=int,
        default=20,
        help="the number of runs that get SIGKILL; a quarter as many get SIGINT",
    )
    options = parser.parse_args()
    multiprocessing.set_forkserver_preload(PRELOADED_MODULES)
    with tempfile.TemporaryDirectory() as directory:
        checkpoint = build_tiny_checkpoint(TOKENIZER_NAME, Path(directory, "tiny"))
        measure_interruptions(checkpoint, Path(directory), options.kill_count)


if __name__ == "__main__":
    main()
