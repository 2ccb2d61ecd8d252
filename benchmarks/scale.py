"""Time and memory at the full ESCI set's size, and on extreme inputs. See docs/scale.md."""

import argparse
import gzip
import sys
from argparse import Namespace
from contextlib import suppress
from pathlib import Path

import pandas as pd

from checkpoints import build_tiny_checkpoint
from harness import MINILM, run_process, time_call
from shelfrank import RelevanceModel
from shelfrank.core.errors import InputError
from shelfrank.datasets.layouts import RELEASED_EXAMPLES, RELEASED_PRODUCTS
from shelfrank.storage.files import remove_path
from shelfrank.storage.records import read_record
from shelfrank.storage.run_directory import RECORDS_DIRECTORY
from shelfrank.storage.schemas.step import StepRecord
from shelfrank.tables.reading import read_table
from synthetic_esci import write_dataset

SHELFRANK_COMMAND = (sys.executable, "-m", "shelfrank")
ENCODER_STEP_PREFIXES = ("work.train.", "work.export.", "work.average.", "work.oof.")
SMALL_FRACTION = 0.1  # the size whose model and products the scoring benchmarks use
LONG_ROW_COUNT, LONG_ROWS_PER_CHUNK, LONG_TEXT_CHARACTERS = 150_000, 5000, 40_000
CANDIDATE_COUNTS = (10_000, 100_000)
TEXT_PATTERNS = {"words": "cable <br>", "unclosed tags": "<a b &#", "one word": "電"}
TEXT_BYTE_COUNTS = (10**6, 10**7)


def build_dataset(options: Namespace, fraction: float) -> Path:
    """Return the directory of a synthetic dataset of that size, generating it on first use."""
    directory = options.work_directory / f"data-{fraction}"
    if not (directory / RELEASED_EXAMPLES).exists():
        remove_path(directory)
        write_dataset(options.data_directory / "esci_sample", fraction, directory)
    return directory


def measure_pipeline(options: Namespace) -> None:
    """Run the `quick` preset with a tiny encoder."""
    checkpoint = build_tiny_checkpoint(MINILM, options.work_directory / "tiny")
    encoder = f"{{checkpoint: '{checkpoint}', layers: 1, max_length: 32, average_folds: true}}"
    overrides = [f"encoders.minilm={encoder}", "train.batch_size=2048", "train.learning_rate=0.01"]
    for fraction in options.fractions:
        remove_path(run_directory := _get_run_directory(options, fraction))
        arguments = ["run", "quick", "--data", build_dataset(options, fraction)]
        arguments += ["--out", run_directory, *(f"--set={override}" for override in overrides)]
        seconds, megabytes, _ = run_process(*SHELFRANK_COMMAND, *arguments)
        step_seconds = {
            path.stem: read_record(path, StepRecord).seconds
            for path in sorted((run_directory / RECORDS_DIRECTORY).glob("*.json"))
        }
        other_seconds = seconds - sum(
            value for name, value in step_seconds.items() if name.startswith(ENCODER_STEP_PREFIXES)
        )
        print(
            f"{fraction}: {seconds:.0f} s, {other_seconds:.0f} outside encoders; {megabytes:.0f} MB"
        )
        print(" ", step_seconds, flush=True)


def measure_streaming(options: Namespace) -> None:
    """Run `predict` on one shuffled table, in which a query's rows are not contiguous."""
    for fraction in options.fractions:
        directory, path = build_dataset(options, fraction), options.work_directory / "flat.parquet"
        pairs = pd.read_parquet(directory / RELEASED_EXAMPLES)
        products = pd.read_parquet(directory / RELEASED_PRODUCTS)
        pairs.sample(frac=1, random_state=0).merge(products).to_parquet(path, index=False)
        _measure_predict_command(options, path, f"{len(pairs)} pairs")


def measure_long_rows(options: Namespace) -> None:
    """Run `predict` on a CSV file that is several times the size of its memory budget."""
    products = _load_products(options).head(LONG_ROW_COUNT)
    path = options.work_directory / "long.csv"
    for start in range(0, len(products), LONG_ROWS_PER_CHUNK):
        rows = products[start : start + LONG_ROWS_PER_CHUNK]
        descriptions = (rows["product_title"] + " ").map(
            lambda title: title * (LONG_TEXT_CHARACTERS // len(title))
        )
        queries = [f"cable {index % LONG_ROWS_PER_CHUNK}" for index in rows.index]
        rows = rows.assign(query=queries, product_description=descriptions)
        rows.to_csv(path, mode="a" if start else "w", header=not start, index=False)
    _measure_predict_command(options, path, f"{path.stat().st_size / 1e9:.1f} GB of CSV")
    remove_path(path)


def measure_extreme_inputs(options: Namespace) -> None:
    model, products = RelevanceModel.load(_get_model_directory(options)), _load_products(options)
    model.rank("usb cable", products.head(10))  # warm-up
    for candidate_count in CANDIDATE_COUNTS:
        seconds = time_call(model.rank, "usb cable", products.head(candidate_count))
        print(f"one query, {candidate_count} candidates: {seconds:.1f} s")
    for name, pattern in TEXT_PATTERNS.items():
        for byte_count in TEXT_BYTE_COUNTS:
            text = pattern * (byte_count // len(pattern.encode()))
            product = {"product_title": text, "product_description": text}
            seconds = time_call(model.rank, "usb cable", [product], allow_missing_fields=True)
            print(f"{name}, {byte_count // 10**6} MB: {seconds:.2f} s")
    path = options.work_directory / "decompression_bomb.csv.gz"
    path.write_bytes(gzip.compress(b"a,b\n" * 10**7) * 125)
    seconds = time_call(_assert_table_is_rejected, path)
    print(f"rejecting {path.stat().st_size} bytes that decompress to 5 GB: {seconds:.1f} s")


def _measure_predict_command(options: Namespace, input_path: Path, description: str) -> None:
    output_path = options.work_directory / "scored.parquet"
    arguments = ("predict", _get_model_directory(options), input_path, "--out", output_path)
    seconds, megabytes, _ = run_process(*SHELFRANK_COMMAND, *arguments)
    print(f"predict, {description}: {seconds:.0f} s, {megabytes:.0f} MB", flush=True)


def _assert_table_is_rejected(path: Path) -> None:
    with suppress(InputError):
        read_table(path)
        raise AssertionError(f"{path}: expected read_table to raise InputError")


def _load_products(options: Namespace) -> pd.DataFrame:
    return pd.read_parquet(build_dataset(options, SMALL_FRACTION) / RELEASED_PRODUCTS)


def _get_run_directory(options: Namespace, fraction: float) -> Path:
    return options.work_directory / f"run-{fraction}"


def _get_model_directory(options: Namespace) -> Path:
    return _get_run_directory(options, SMALL_FRACTION) / "model"


BENCHMARKS = {
    "pipeline": measure_pipeline,
    "streaming": measure_streaming,
    "long_rows": measure_long_rows,
    "extremes": measure_extreme_inputs,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "benchmarks",
        nargs="+",
        choices=BENCHMARKS,
        help=f"`pipeline` at size {SMALL_FRACTION} trains the model that the others load",
    )
    parser.add_argument(
        "--data", dest="data_directory", type=Path, required=True, help="contains esci_sample"
    )
    parser.add_argument(
        "--shares",
        dest="fractions",
        nargs="+",
        type=float,
        default=[SMALL_FRACTION, 1.0],
        help="dataset sizes, as fractions of the full ESCI set",
    )
    parser.add_argument("--work", dest="work_directory", type=Path, default="outputs/scale")
    options = parser.parse_args()
    options.work_directory = options.work_directory.resolve()
    for name in options.benchmarks:
        BENCHMARKS[name](options)


if __name__ == "__main__":
    main()
