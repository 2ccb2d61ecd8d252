"""Title classifiers against baselines, as a Markdown table. See docs/titles-results.md."""

import argparse
import copy
import json
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import nn

from harness import (
    BENCHMARKS_DIRECTORY,
    measure_medians,
    print_comparison,
    print_table_header,
    run_process,
    time_call,
)
from shelfrank.titles.cnn.classifier import CnnClassifier
from shelfrank.titles.cnn.embedder import CnnEmbedder
from shelfrank.titles.cnn.graph import export_cnn
from shelfrank.titles.cnn.network import TextCNN
from shelfrank.titles.cnn.objectives import Byol
from shelfrank.titles.cnn.word_pieces import WordPieceTokenizer
from shelfrank.titles.inputs import open_table
from shelfrank.titles.normalization import segment_titles
from shelfrank.titles.settings import TitleSettings
from shelfrank.titles.task import build_task
from shelfrank.training.devices import create_accelerator
from shelfrank.training.loop import TrainingTask, train_epochs

sys.path.append(str(BENCHMARKS_DIRECTORY.parent / "tests/titles"))
from reference_cnn import ReferenceCNN

# task -> (dataset, label column)
TASKS = {
    "product": ("pricerunner_offers", "product"),
    "aisle": ("instacart_products", "category"),
    "category": ("meli_listings", "category"),
    "oversize": ("package_sizes", "oversize"),
    "used": ("meli_listings", "used"),
    "paid_shipping": ("meli_listings", "paid_shipping"),
}
TITLES_COMMAND = (sys.executable, "-m", "shelfrank", "titles")
SETTINGS = TitleSettings()
PAPER_SETTINGS = TitleSettings.load("paper")
TRAINING_TITLE_COUNT, INFERENCE_TITLE_COUNT, EAGER_BATCH_SIZE = 1024, 4096, 128
STREAMING_ROW_COUNTS = (100_000, 1_000_000)


@dataclass
class TrainingBenchmark:
    """One network as a `TrainingTask`, and as a reference module for a plain torch loop."""

    training_task: TrainingTask
    reference: nn.Module
    compute_reference_loss: Callable
    batch_size: int
    on_reference_step_end: Callable = lambda: None


def resolve_task(options, task_name):
    dataset, label_column = TASKS[task_name]
    return options.data_directory / f"{dataset}.csv.gz", label_column


def measure_quality(options):
    """Run whole processes, from the file to the test score, on training and validation rows."""
    for task_name in options.tasks:
        path, label_column = resolve_task(options, task_name)
        baselines = {}
        for name in options.baselines:
            command = (
                sys.executable,
                BENCHMARKS_DIRECTORY / "titles_baselines.py",
                name,
                path,
                label_column,
            )
            elapsed, _, output = run_process(*command)
            baselines[name] = json.loads(output) | {"elapsed": elapsed}
        for model_name in options.models:
            directory = options.work_directory / f"{task_name}-{model_name}"
            arguments = ("--label", label_column, "--model", model_name, "--out", directory)
            elapsed, peak_megabytes, _ = run_process(*TITLES_COMMAND, "train", path, *arguments)
            metrics = json.loads((directory / "metrics.json").read_text())
            megabytes = sum(file.stat().st_size for file in directory.iterdir()) / 1e6
            for name, baseline in baselines.items():
                note = (
                    f"{metrics['metric']} {metrics['test']:.1%} against {baseline['test']:.1%}; "
                    f"processes {elapsed:.1f} s against {baseline['elapsed']:.1f}; "
                    f"peak {peak_megabytes:.0f} MB; {metrics['titles_per_second']}/s; "
                    f"model {megabytes:.0f} MB"
                )
                durations = metrics["train_seconds"], baseline["seconds"]
                row_name = f"{task_name}: {model_name}, baseline {name}"
                print_comparison(row_name, *durations, "s", note, higher_is_better=False)


def measure_networks(options):
    """Compare the paper's network with `ReferenceCNN` on the same weights and batches."""
    for task_name in ("aisle", "category"):
        (path, label_column), dataset = resolve_task(options, task_name), TASKS[task_name][0]
        table = open_table(path, "titles", SETTINGS, [label_column])
        task = build_task(table, label_column, None, SETTINGS, needs_test=False)
        tokenizer = WordPieceTokenizer.fit(
            segment_titles(task.train), PAPER_SETTINGS.cnn.vocabulary
        )
        encoder = TextCNN.from_settings(tokenizer.vocabulary_size, PAPER_SETTINGS.cnn)
        titles = task.train.head(TRAINING_TITLE_COUNT)
        sequences, accelerator = tokenizer.encode_titles(titles), create_accelerator("cpu", "auto")
        labels = torch.tensor(titles["label"].to_numpy())
        classifier = CnnClassifier(
            encoder, sequences, labels, len(task.classes), PAPER_SETTINGS.cnn
        )
        benchmarks = {
            "Text CNN": _build_classifier_benchmark(classifier, labels, accelerator),
            "BYOL": _build_byol_benchmark(encoder, sequences, accelerator),
        }
        for name, benchmark in benchmarks.items():
            durations = _time_training(benchmark, len(titles), accelerator, options.round_count)
            rate, baseline_rate = (len(titles) / duration for duration in durations)
            print_comparison(f"{name} training, {dataset}", rate, baseline_rate, "titles/s")
        titles = task.validation.head(INFERENCE_TITLE_COUNT)
        _measure_inference(encoder.eval(), tokenizer, titles, dataset, options.round_count)


def _time_training(benchmark, row_count, accelerator, round_count):
    indices = np.arange(row_count)
    settings = SETTINGS.to_train_settings(epochs=1, batch_size=benchmark.batch_size)
    optimizer = torch.optim.AdamW(p for p in benchmark.reference.parameters() if p.requires_grad)

    def train_epoch():
        list(train_epochs(benchmark.training_task, indices, settings, accelerator, 0, "benchmark"))

    def train_reference_epoch():
        for batch in np.split(indices, row_count // benchmark.batch_size):
            with accelerator.autocast():
                loss = benchmark.compute_reference_loss(batch)
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            benchmark.on_reference_step_end()

    return measure_medians(
        round_count, partial(time_call, train_epoch), partial(time_call, train_reference_epoch)
    )


def _build_classifier_benchmark(classifier, labels, accelerator):
    encoder, head = ReferenceCNN(classifier.encoder), copy.deepcopy(classifier.head)

    def compute_reference_loss(indices):
        sequences = [classifier.sequences[index] for index in indices]
        logits = head(nn.functional.normalize(encoder(sequences, classifier.settings.dropout)))
        return nn.functional.cross_entropy(logits, labels[indices])

    return TrainingBenchmark(
        classifier.build_training_task(accelerator),
        nn.ModuleList([encoder, head]),
        compute_reference_loss,
        PAPER_SETTINGS.cnn.batch_size,
    )


def _build_byol_benchmark(encoder, sequences, accelerator):
    """Both networks have the same projector, predictor and target; only the encoder differs."""
    network = Byol(encoder, PAPER_SETTINGS.byol.hidden, whiten_targets=False)
    reference = copy.deepcopy(network)
    reference.online[0] = ReferenceCNN(encoder)
    reference.target[0] = ReferenceCNN(encoder).requires_grad_(False)

    def accumulate_gradients(indices):
        with accelerator.autocast():
            loss = network(encoder.build_batch([sequences[index] for index in indices]))
        loss.backward()
        return loss.item()

    training_task = TrainingTask(
        network,
        [parameter for parameter in network.parameters() if parameter.requires_grad],
        accumulate_gradients,
        on_step_end=lambda _: network.update_target(0.99),
    )
    return TrainingBenchmark(
        training_task,
        reference,
        lambda indices: reference([sequences[index] for index in indices]),
        2 * SETTINGS.byol.batch_size,
        lambda: reference.update_target(0.99),
    )


@torch.inference_mode()
def _measure_inference(encoder, tokenizer, titles, dataset, round_count):
    reference = ReferenceCNN(encoder)

    def embed_eagerly(embed_batch):
        sequences = sorted(tokenizer.encode_titles(titles), key=len)  # minimizes padding
        for start in range(0, len(sequences), EAGER_BATCH_SIZE):
            embed_batch(sequences[start : start + EAGER_BATCH_SIZE])

    with tempfile.TemporaryDirectory() as directory:
        export_cnn(encoder, tokenizer, titles, SETTINGS.export, Path(directory))
        embedder = CnnEmbedder.load(Path(directory))
        durations = measure_medians(
            round_count,
            partial(time_call, embedder.embed_titles, titles),
            partial(time_call, embed_eagerly, reference),
            partial(time_call, embed_eagerly, lambda batch: encoder(encoder.build_batch(batch))),
        )
    onnx_rate, *eager_rates = (len(titles) / duration for duration in durations)
    for name, rate in zip(("ReferenceCNN", "TextCNN"), eager_rates, strict=True):
        row_name = f"Text CNN through ONNX, {dataset}"
        print_comparison(row_name, onnx_rate, rate, "titles/s", f"eager {name}")


def measure_streaming(options):
    """Score large files with the models that `measure_quality` saved in --work."""
    input_path, output_path = (
        options.work_directory / "titles.csv",
        options.work_directory / "predictions.csv",
    )
    for task_name in options.tasks:
        titles = pd.read_csv(resolve_task(options, task_name)[0], usecols=["title"])["title"]
        for model_name in options.models:
            results, directory = [], options.work_directory / f"{task_name}-{model_name}"
            for row_count in STREAMING_ROW_COUNTS:
                sample = titles.sample(row_count, replace=True, random_state=0, ignore_index=True)
                (sample + " " + sample.index.astype(str)).to_csv(input_path, header=["title"])
                elapsed, peak_megabytes, _ = run_process(
                    *TITLES_COMMAND, "predict", directory, input_path, "--out", output_path
                )
                results.append(f"{row_count:,} titles in {elapsed:.0f} s, {peak_megabytes:.0f} MB")
            print(f"{task_name}, {model_name}: {'; '.join(results)}", flush=True)


BENCHMARKS = {
    "quality": measure_quality,
    "networks": measure_networks,
    "million": measure_streaming,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmarks", nargs="+", choices=BENCHMARKS)
    parser.add_argument(
        "--data", dest="data_directory", type=Path, required=True, help="contains the datasets"
    )
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--models", nargs="+", default=["blend", "svm"])
    parser.add_argument("--baselines", nargs="+", default=["svm", "fasttext"])
    parser.add_argument("--rounds", dest="round_count", type=int, default=3)
    parser.add_argument("--work", dest="work_directory", type=Path, default="outputs/benchmarks")
    options = parser.parse_args()
    print_table_header()
    for name in options.benchmarks:
        BENCHMARKS[name](options)


if __name__ == "__main__":
    main()
