"""What limits pretraining on WANDS with 1,000 labels: `byol-linear` on the validation rows.

Prints one line per measurement. See docs/titles-results.md.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from shelfrank.evaluation.metrics import compute_macro_f1
from shelfrank.storage.run_directory import open_work_directory
from shelfrank.titles.browsing_sessions import build_browsing_sessions
from shelfrank.titles.context import TrainingContext
from shelfrank.titles.inputs import open_table
from shelfrank.titles.models import byol_linear
from shelfrank.titles.settings import TitleSettings
from shelfrank.titles.task import build_task

ROW_COUNT, SEEDS = 1000, range(3)
VARIANT_OVERRIDES = {
    "untrained": ["byol.pairs=32", "byol.learning_rate=1.0e-9"],
    "original": ["byol.objective=original", "byol.self_pair_fraction=0", "byol.token_dropout=0"],
    "whitened": [],
    "contrastive": ["byol.objective=contrastive"],
    "same-class": [],  # a session is the training rows of one class, so this uses all their labels
}


def compute_coverage_bound(task):
    """Return the macro-F1 of a classifier that only fails on classes without a training row."""
    labels, train_labels = task.validation["label"].to_numpy(), task.train["label"].to_numpy()
    fallback_label = np.bincount(train_labels).argmax()
    return compute_macro_f1(labels, np.where(np.isin(labels, train_labels), labels, fallback_label))


def score_linear_head(task, context, seed):
    with tempfile.TemporaryDirectory() as directory:
        byol_linear.fit(task, context, seed, Path(directory))
        probabilities = byol_linear.load(Path(directory)).predict_probabilities(task.validation)
    return compute_macro_f1(task.validation["label"].to_numpy(), probabilities.argmax(axis=1))


def print_scores(name, scores):
    print(f"{name}: macro-F1 {np.mean(scores):.1%} ± {np.std(scores, ddof=1):.1%}", flush=True)


def measure_variants(options, run_directory):
    settings = TitleSettings.load(None, ["data.language=en"])
    table = open_table(options.data_directory / "wands_products.csv.gz", "titles", settings)
    task = build_task(table, "category", None, settings, needs_test=False)
    samples = [task.sample_training_rows(ROW_COUNT, seed) for seed in SEEDS]
    print_scores("coverage bound", [compute_coverage_bound(sample) for sample in samples])
    for variant in options.variants:
        pair_overrides = [f"byol.pairs={options.pair_count}"] if options.pair_count else []
        settings = TitleSettings.load(None, [*pair_overrides, *VARIANT_OVERRIDES[variant]])
        source = options.data_directory / "wands_sessions.parquet"
        if variant == "same-class":
            source = task.train[["product_id"]].assign(session_id=task.train["label"])
        sessions = build_browsing_sessions(open_table(source, "events", settings), table, settings)
        context = TrainingContext(settings, task, sessions, None, run_directory)
        print_scores(variant, [score_linear_head(samples[seed], context, seed) for seed in SEEDS])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data", dest="data_directory", type=Path, required=True, help="contains the datasets"
    )
    parser.add_argument(
        "--variants", nargs="+", choices=VARIANT_OVERRIDES, default=list(VARIANT_OVERRIDES)
    )
    parser.add_argument("--pairs", dest="pair_count", type=int, help="sets byol.pairs")
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as directory,
        open_work_directory(Path(directory, "work")) as run_directory,
    ):
        measure_variants(options, run_directory)


if __name__ == "__main__":
    main()
