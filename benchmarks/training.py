"""Training speed: cross-entropy, the paper's recipe, and the `quick` preset end to end."""

import copy
import json
import math
import sys
from argparse import Namespace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from accelerate import Accelerator
from torch.nn.functional import cross_entropy, kl_div

from harness import (
    BENCHMARKS_DIRECTORY,
    MINILM,
    measure_medians,
    print_comparison,
    run_process,
    time_call,
)
from shelfrank.config.training import EncoderSettings, TrainSettings
from shelfrank.datasets.predictions import Predictions
from shelfrank.evaluation.metrics import compute_metrics
from shelfrank.storage.files import read_json, remove_path
from shelfrank.training.checkpoints import load_pair_tokenizer, load_pretrained
from shelfrank.training.devices import create_accelerator, has_bf16
from shelfrank.training.trainer import Trainer
from shelfrank.training.training_checkpoint import TrainingCheckpoint
from shelfrank.training.training_set import TrainingSet
from workloads import DATASET_PATHS, convert_to_text_pairs, load_dataset

BATCH_SIZE = 32
CROSS_ENTROPY_ROW_COUNT, RECIPE_ROW_COUNT, GRADIENT_ROW_COUNT = 12 * BATCH_SIZE, 2 * BATCH_SIZE, 8
CROSS_ENTROPY_SETTINGS = TrainSettings(epochs=1, batch_size=BATCH_SIZE)
RECIPE_SETTINGS = TrainSettings(
    epochs=1, batch_size=BATCH_SIZE, fgm=True, rdrop=True, hard_samples=True
)
END_TO_END_BASELINE_EPOCHS = 2
REPORTED_METRICS = ("micro_f1", "macro_f1", "ndcg_mixed")


class TrainingBenchmark:
    """The MiniLM with every layer trainable, and the pairs that it is trained on."""

    def __init__(self, pairs: pd.DataFrame) -> None:
        self.pairs, self.rows = pairs, np.arange(len(pairs))
        self.accelerator = create_accelerator("auto", "auto")
        self.labels = torch.tensor(pairs["label"].to_numpy(), device=self.accelerator.device)
        self.pair_tokenizer = load_pair_tokenizer(EncoderSettings(checkpoint=MINILM), use_ids=False)
        self.adapter = load_pretrained(MINILM, seed=0)
        self.adapter.classifier.weight.data.normal_(std=0.02)
        self.adapter.model.to(self.accelerator.device)

    def create_trainer(self, settings: TrainSettings) -> Trainer:
        labels = self.pairs["label"].to_numpy()
        training_set = TrainingSet.from_pairs(self.pairs, self.pair_tokenizer, labels)
        return Trainer(self.adapter, training_set, settings, frozen_layers=0, device="auto")

    def train_model(self, settings: TrainSettings) -> None:
        """Tokenize and train. Unlike `Trainer.fit`, and like the baselines, fit no head first."""
        self.create_trainer(settings).run_epochs(self.rows, 0, "benchmark", TrainingCheckpoint())

    def accumulate_reference_gradients(
        self, model: Any, rows: np.ndarray, accelerator: Accelerator
    ) -> None:
        """Backpropagate the recipe's loss through the transformers `model`, on padded rows.

        R-Drop takes two forward passes, and FGM repeats both with perturbed word embeddings.
        """
        sequences = self.pair_tokenizer.tokenize_pairs(self.pairs.iloc[rows]).to_lists()
        padding_id, max_length = model.config.pad_token_id, self.pair_tokenizer.max_length
        padded = [ids + [padding_id] * (max_length - len(ids)) for ids in sequences]
        token_ids, labels = torch.tensor(padded, device=model.device), self.labels[rows]
        hard_sample_count = math.ceil(RECIPE_SETTINGS.hard_share * len(rows))

        def backpropagate_loss() -> None:
            with accelerator.autocast():
                log_p, log_q = (
                    model(token_ids, token_ids != padding_id).logits.float().log_softmax(-1)
                    for _ in range(2)
                )
            p_losses, q_losses = (
                cross_entropy(first, labels, reduction="none")
                + kl_div(first, second, reduction="none", log_target=True).sum(-1)
                for first, second in ((log_p, log_q), (log_q, log_p))
            )
            ((p_losses + q_losses) / 2).topk(hard_sample_count).values.mean().backward()

        backpropagate_loss()
        embeddings = model.get_input_embeddings().weight
        unperturbed = embeddings.data.clone()
        embeddings.data += embeddings.grad / embeddings.grad.norm()
        backpropagate_loss()
        embeddings.data = unperturbed

    def compute_gradient_error(self, reference_model: Any) -> float:
        """Return the relative L2 error of one batch's gradient, in fp32 and without dropout."""
        settings = RECIPE_SETTINGS.model_copy(update={"mixed_precision": "fp32"})
        trainer, rows = self.create_trainer(settings), self.rows[:GRADIENT_ROW_COUNT]
        network, task = trainer.network.eval(), trainer.create_task()
        assert task.prepare_step is not None
        task.accumulate_gradients(task.prepare_step(rows))
        self.accumulate_reference_gradients(reference_model.eval(), rows, trainer.accelerator)

        # The network trains only the embeddings of the tokens in the training set.
        embeddings = self.adapter.word_embeddings.weight
        token_ids = torch.tensor(network.used_token_ids, device=embeddings.device)
        assert network.used_embeddings.grad is not None
        embeddings.grad = torch.zeros_like(embeddings).index_copy(
            0, token_ids, network.used_embeddings.grad
        )
        actual = [parameter.grad for parameter in self.adapter.model.parameters()]
        expected = [parameter.grad for parameter in reference_model.parameters()]
        errors = [first - second for first, second in zip(actual, expected, strict=True)]
        network.zero_grad()
        reference_model.zero_grad()
        compute_norm = torch.nn.utils.get_total_norm
        return float(compute_norm(errors) / compute_norm(expected))


def get_quick_run_directory(dataset_name: str, options: Namespace) -> Path:
    return options.work_directory / f"quick-{dataset_name}"


def train_baseline(
    options: Namespace, train: pd.DataFrame, epochs: int, test: pd.DataFrame | None = None
) -> tuple[float, dict[str, Any]]:
    """Run baseline_training.py, and return the process's seconds and the script's result."""
    queries, products = zip(*convert_to_text_pairs(train), strict=True)
    job = {
        "checkpoint": MINILM,
        "max_length": 128,
        "epochs": epochs,
        "batch_size": BATCH_SIZE,
        "bf16": has_bf16(torch.cuda.is_available()),
        "train": {"query": queries, "product": products, "label": train["label"].tolist()},
        "test": None if test is None else convert_to_text_pairs(test),
    }
    (job_path := options.work_directory / "job.json").write_text(json.dumps(job))
    script = BENCHMARKS_DIRECTORY / "baseline_training.py"
    process = run_process(options.baseline_python, script, job_path)
    return process.seconds, json.loads(process.stdout.splitlines()[-1])


def measure_cross_entropy_training(options: Namespace) -> None:
    def time_baseline(pairs: pd.DataFrame) -> float:
        return train_baseline(options, pairs, epochs=1)[1]["train_seconds"]

    for name in options.datasets:
        pairs = load_dataset(options.data_directory, name).train.head(CROSS_ENTROPY_ROW_COUNT)
        seconds, baseline_seconds = measure_medians(
            options.round_count,
            partial(time_call, TrainingBenchmark(pairs).train_model, CROSS_ENTROPY_SETTINGS),
            partial(time_baseline, pairs),
        )
        rates = len(pairs) / seconds, len(pairs) / baseline_seconds
        print_comparison(f"all layers, cross-entropy, {name}", *rates, "pairs/s")


def measure_recipe_training(options: Namespace) -> None:
    benchmark = TrainingBenchmark(load_dataset(options.data_directory).train.head(RECIPE_ROW_COUNT))
    reference_model = copy.deepcopy(benchmark.adapter.model)
    gradient_error = benchmark.compute_gradient_error(reference_model)
    optimizer = torch.optim.AdamW(reference_model.parameters(), 5e-5)

    def train_reference_model() -> None:
        reference_model.train()
        for rows in np.split(benchmark.rows, RECIPE_ROW_COUNT // BATCH_SIZE):
            benchmark.accumulate_reference_gradients(reference_model, rows, benchmark.accelerator)
            torch.nn.utils.clip_grad_norm_(reference_model.parameters(), 1.0)
            optimizer.step()
            optimizer.zero_grad()

    seconds, baseline_seconds = measure_medians(
        options.round_count,
        partial(time_call, benchmark.train_model, RECIPE_SETTINGS),
        partial(time_call, train_reference_model),
    )
    note = (
        "baseline: a padded transformers loop; "
        f"relative gradient error {gradient_error:.1e} in fp32 without dropout"
    )
    rates = RECIPE_ROW_COUNT / seconds, RECIPE_ROW_COUNT / baseline_seconds
    print_comparison("FGM, R-Drop and hard samples", *rates, "pairs/s", note)


def measure_end_to_end(options: Namespace) -> None:
    for name in options.datasets:
        dataset = load_dataset(options.data_directory, name)
        remove_path(run_directory := get_quick_run_directory(name, options))
        data_path = options.data_directory / DATASET_PATHS[name]
        arguments = ("run", "quick", "--data", data_path, "--out", run_directory)
        process = run_process(sys.executable, "-m", "shelfrank", *arguments)
        metrics = read_json(run_directory / "metrics.json")

        epochs = END_TO_END_BASELINE_EPOCHS
        baseline_seconds, result = train_baseline(options, dataset.train, epochs, dataset.test)
        predictions = Predictions.from_probabilities(np.array(result["probabilities"]))
        baseline_metrics = compute_metrics(predictions.to_evaluation_frame(dataset.test))
        baseline_rate = epochs * len(dataset.train) / result["train_seconds"]
        note = "; ".join(
            [
                *(
                    f"{k} {metrics[k]:.4f} against {baseline_metrics[k]:.4f}"
                    for k in REPORTED_METRICS
                ),
                f"peak {process.peak_megabytes:.0f} MB",
                f"the baseline trains at {baseline_rate:.1f} pairs/s",
            ]
        )
        durations = process.seconds, baseline_seconds
        print_comparison(f"quick on {name}", *durations, "s", note, higher_is_better=False)
