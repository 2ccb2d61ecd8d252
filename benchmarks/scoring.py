"""Scoring from raw text to probabilities, against the baseline's fastest accurate backend."""

import json
import sys
from argparse import Namespace
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from backend_selection import HAS_GPU, BaselineConfiguration, BaselineScorer
from checkpoints import build_checkpoint, build_shelfrank_model
from harness import (
    compute_correlation,
    measure_medians,
    print_comparison,
    run_interleaved,
    run_process,
    time_call,
)
from matmul_throughput import count_matmul_operations, measure_peak_throughput
from shelfrank import RelevanceModel
from shelfrank.datasets.labels import PROBABILITY_COLUMNS
from shelfrank.datasets.pairs import build_pairs
from shelfrank.tables.columns import Table
from workloads import WORKLOADS, repeat_rows

ROW_MULTIPLIER = 16 if HAS_GPU else 1  # a GPU needs more rows to be saturated
RANK_CALL_COUNTS = {20: 40, 100: 12}  # by products per call
BULK_ROW_COUNTS = {"minilm": 512, "xlm-roberta-base": 160, "deberta-v3-base": 96}


class ScoringBenchmark:
    """One checkpoint, loaded by Shelfrank and by the baseline."""

    def __init__(self, name: str, options: Namespace) -> None:
        self.name, self.options = name, options
        directories = options.data_directory, options.work_directory
        self.checkpoint = build_checkpoint(name, *directories)
        self.baseline = BaselineScorer(options.baseline_python, self.checkpoint)
        self.model_directory = build_shelfrank_model(name, "auto", "auto", *directories)
        fp32_directory = build_shelfrank_model(name, "fp32", "auto", *directories)
        self.model = RelevanceModel.load(self.model_directory)
        self.fp32_model = RelevanceModel.load(fp32_directory)
        self.bulk_row_count = BULK_ROW_COUNTS[name] * ROW_MULTIPLIER

    def close(self) -> None:
        self.baseline.close()

    def load_rows(self, workload: str, row_count: int) -> pd.DataFrame:
        rows = WORKLOADS[workload](self.options.data_directory)
        return repeat_rows(rows, row_count) if HAS_GPU else rows.head(row_count)

    def find_candidates(self) -> dict[str, dict[str, float]]:
        """Return each workload's fastest accurate backends, with their trial rates."""
        samples = {name: self.load_rows(name, self.bulk_row_count) for name in WORKLOADS}
        return self.baseline.find_candidates(samples)

    def measure_bulk_scoring(
        self, workload: str, configuration: BaselineConfiguration, best_trial_rate: float
    ) -> None:
        """`best_trial_rate` is also printed, because a backend's rate varies between loads."""
        rows = self.load_rows(workload, self.bulk_row_count)
        actual, expected = (predict_probabilities(m, rows) for m in (self.model, self.fp32_model))
        rate, baseline_rate = self.measure_rates(self.model, rows, configuration)
        f1, fp32_f1 = (np.mean(p.argmax(axis=1) == rows["label"]) for p in (actual, expected))
        [encoder] = self.model.engine.encoders
        precision = encoder.graphs.precision
        note = (
            f"{precision}: correlation {compute_correlation(actual, expected):.4f}, micro-F1 "
            f"{f1 - fp32_f1:+.4f}; baseline {configuration}, best trial {best_trial_rate:.0f}"
        )
        if failed_backends := self.baseline.list_failed_backends():
            note += f"; failed baseline backends: {', '.join(failed_backends)}"
        if not HAS_GPU:
            tokens = encoder.pair_tokenizer.tokenize_pairs(build_pairs(Table(rows, workload)))
            throughput = (
                count_matmul_operations(self.checkpoint, len(tokens.ids)) * rate / len(rows)
            )
            peak = measure_peak_throughput(self.checkpoint, precision)
            note += f"; {throughput / peak:.0%} of the matmul peak of {peak / 1e9:.0f} GOP/s"
        print_comparison(f"{self.name}, {workload}, Python", rate, baseline_rate, "pairs/s", note)

    def measure_rates(
        self, model: RelevanceModel, rows: pd.DataFrame, configuration: BaselineConfiguration
    ) -> tuple[float, float]:
        """Return the median pairs per second of `model` and of the baseline."""
        seconds, baseline_seconds = measure_medians(
            self.options.round_count,
            # The `titles` workload lacks fields that `model` may have been trained with.
            partial(time_call, model.predict, rows, allow_missing_fields=True),
            partial(self.baseline.time_scoring, rows, configuration),
        )
        return len(rows) / seconds, len(rows) / baseline_seconds

    def measure_command(
        self, name: str, model_directory: Path, workload: str, configuration: BaselineConfiguration
    ) -> None:
        rows = self.load_rows(workload, 2 * self.bulk_row_count)
        usage = self._measure_processes(model_directory, rows, configuration, round_count=1)
        (seconds, megabytes), (baseline_seconds, baseline_megabytes) = usage
        note = (
            f"{len(rows)} pairs with startup; "
            f"peak {megabytes:.0f} MB against {baseline_megabytes:.0f}"
        )
        rates = len(rows) / seconds, len(rows) / baseline_seconds
        print_comparison(f"{name}, {workload}, command", *rates, "pairs/s", note)

    def measure_rank_latency(self, workload: str, backends: list[str], product_count: int) -> None:
        rows = WORKLOADS[workload](self.options.data_directory)
        requests = [
            rows.sample(product_count, random_state=index).assign(query=rows["query"].iloc[index])
            for index in range(RANK_CALL_COUNTS[product_count])
        ]
        configuration = self.baseline.select_configuration(backends, requests[0])
        self.model.rank("warm-up", requests[0])  # `select_configuration` warms up the baseline
        shelfrank_requests, baseline_requests = iter(requests), iter(requests)

        def time_next_request() -> float:
            products = next(shelfrank_requests)
            return time_call(self.model.rank, products["query"].iloc[0], products)

        durations = run_interleaved(
            len(requests),
            time_next_request,
            lambda: self.baseline.time_scoring(next(baseline_requests), configuration),
        )
        note = f"{len(requests)} calls; baseline {configuration}"
        for statistic, percentile in (("median", 50), ("p99", 99)):
            latency, baseline_latency = 1000 * np.percentile(durations, percentile, axis=1)
            name = f"rank {product_count}, {workload}, {statistic}"
            print_comparison(name, latency, baseline_latency, "ms", note, higher_is_better=False)

    def measure_startup(self, name: str, model_directory: Path, fastest_backend: str) -> None:
        """Score one pair. The baseline is the better of torch fp32 and `fastest_backend`."""
        rows = self.load_rows("titles", 1)
        backends = list(dict.fromkeys(["torch fp32", fastest_backend]))
        # [backends, Shelfrank or baseline, seconds or MB]
        usage = np.array(
            [
                self._measure_processes(model_directory, rows, BaselineConfiguration(backend, 1), 2)
                for backend in backends
            ]
        )
        for index, unit in enumerate(("s", "MB")):
            values, baseline_values = usage[:, :, index].T
            print_comparison(
                f"{name}, start to first score",
                np.median(values),
                baseline_values.min(),
                unit,
                backends[baseline_values.argmin()],
                higher_is_better=False,
            )

    def _measure_processes(
        self,
        model_directory: Path,
        rows: pd.DataFrame,
        configuration: BaselineConfiguration,
        round_count: int,
    ) -> list[np.ndarray]:
        """Return the median (seconds, peak MB) of `shelfrank predict` and of the baseline."""
        csv_path, json_path, output_path = (
            self.options.work_directory / name for name in ("pairs.csv", "pairs.json", "scored.csv")
        )
        rows.to_csv(csv_path, index=False)
        json_path.write_text(json.dumps(self.baseline.convert_rows(rows)))
        command = [sys.executable, "-m", "shelfrank", "predict", model_directory, csv_path]
        command += ["--allow-missing-fields", "--out", output_path]
        baseline_command = self.baseline.build_command(configuration, json_path)
        return measure_medians(
            round_count,
            lambda: run_process(*command)[:2],
            lambda: run_process(*baseline_command)[:2],
        )


def predict_probabilities(model: RelevanceModel, rows: pd.DataFrame) -> np.ndarray:
    return model.predict(rows)[list(PROBABILITY_COLUMNS)].to_numpy()


def measure_scoring(options: Namespace) -> None:
    for name in options.models:
        with closing(ScoringBenchmark(name, options)) as benchmark:
            for workload, trial_rates in benchmark.find_candidates().items():
                backends = list(trial_rates)
                row_count = max(32, BULK_ROW_COUNTS[name] // 4) * ROW_MULTIPLIER
                rows = benchmark.load_rows(workload, row_count)
                configuration = benchmark.baseline.select_configuration(backends, rows)
                benchmark.measure_bulk_scoring(workload, configuration, max(trial_rates.values()))
                benchmark.measure_command(name, benchmark.model_directory, workload, configuration)
                if name == "minilm":
                    _measure_minilm_cases(benchmark, workload, backends, configuration)


def _measure_minilm_cases(
    benchmark: ScoringBenchmark,
    workload: str,
    backends: list[str],
    configuration: BaselineConfiguration,
) -> None:
    """Measure `rank`, startup, and each `--quick-model` against the baseline's MiniLM."""
    for product_count in RANK_CALL_COUNTS:
        benchmark.measure_rank_latency(workload, backends, product_count)
    quick_models = {str(directory): directory for directory in benchmark.options.quick_models}
    for quick_name, quick_directory in quick_models.items():
        rows = benchmark.load_rows(workload, benchmark.bulk_row_count)
        rates = benchmark.measure_rates(RelevanceModel.load(quick_directory), rows, configuration)
        note = "baseline: one encoder"
        print_comparison(f"{quick_name}, {workload}, Python", *rates, "pairs/s", note)
        benchmark.measure_command(quick_name, quick_directory, workload, configuration)
    if workload == "titles":
        benchmark.measure_startup("minilm", benchmark.model_directory, backends[0])
        for quick_name, quick_directory in quick_models.items():
            benchmark.measure_startup(quick_name, quick_directory, backends[0])
