"""The test metrics and scoring rate of a student of each `end-to-end` run in `--work`."""

from argparse import Namespace
from contextlib import closing

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer

from backend_selection import BATCH_SIZES
from harness import MINILM, print_comparison
from scoring import BULK_ROW_COUNTS, ScoringBenchmark
from shelfrank import RelevanceModel
from shelfrank.config.settings import Settings
from shelfrank.config.training import StudentSettings
from shelfrank.datasets.pairs import build_pairs
from shelfrank.datasets.targets import get_targets
from shelfrank.inference.saving import save_model
from shelfrank.stacking.model import Stacker
from shelfrank.storage.files import remove_path
from shelfrank.tables.columns import PRODUCT_TEXT_COLUMNS, Table
from shelfrank.workflow.distillation import fit_student_stacker, mix_soft_targets, train_student
from shelfrank.workflow.runner import run_pipeline
from shelfrank.workflow.stages.distil import StudentSplit, compute_teacher_probabilities
from shelfrank.workflow.stages.prepare import PrepareResult
from shelfrank.workflow.stages.stack import StackResult, summarize_predictions
from training import REPORTED_METRICS, get_quick_run_directory
from workloads import DATASET_PATHS

STUDENTS = {
    "esci_sample": StudentSettings(
        checkpoint=MINILM, layers=[0, 1, 2, 4, 5, 8, 10, 11], max_length=32
    ),
    "home_depot": StudentSettings(checkpoint="cross-encoder/ms-marco-MiniLM-L6-v2", max_length=64),
}
SETTINGS = Settings.load("quick", {"distil.stack": True, "distil.train.epochs": 1})
SYNTHETIC_QUERY_COUNT = 2000
RETRIEVED_RANKS = [0, 1, 3, 7]  # zero-based, by descending TF-IDF similarity to the query


def generate_unjudged_pairs(train: pd.DataFrame) -> pd.DataFrame:
    """Simulate a search log from `train` alone, with its queries and word spans of its titles."""
    generator, frames = np.random.default_rng(0), []
    for _, rows in train.groupby("locale"):
        columns = ["locale", "product_id", *PRODUCT_TEXT_COLUMNS]
        products = rows.drop_duplicates("product_title")[columns]
        titles, query_texts = products["product_title"], rows["query"].tolist()
        for title in generator.choice(titles, SYNTHETIC_QUERY_COUNT * len(rows) // len(train)):
            words, word_count = title.lower().split()[:12], int(generator.integers(2, 5))
            start = generator.integers(max(1, len(words) - word_count + 1))
            query_texts.append(" ".join(words[start : start + word_count]))
        queries = list(filter(None, dict.fromkeys(query_texts)))
        vectorizer = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 4), sublinear_tf=True)
        title_vectors = vectorizer.fit_transform(titles)
        similarities = (vectorizer.transform(queries) @ title_vectors.T).toarray()
        retrieved = products.iloc[np.argsort(-similarities)[:, RETRIEVED_RANKS].ravel()]
        frames.append(retrieved.assign(query=np.repeat(queries, len(RETRIEVED_RANKS))))
    return build_pairs(Table(pd.concat(frames), "search log"))


def load_teacher_run(dataset_name: str, options: Namespace) -> tuple[PrepareResult, StackResult]:
    """Return the stage results of the `end-to-end` run. Steps that are not cached are run."""
    prepared, *_, stacked = run_pipeline(
        Settings.load("quick"),
        options.data_directory / DATASET_PATHS[dataset_name],
        get_quick_run_directory(dataset_name, options),
        until="stack",
    )
    assert isinstance(prepared, PrepareResult) and isinstance(stacked, StackResult)
    return prepared, stacked


def build_students(dataset_name: str, options: Namespace) -> dict[str, RelevanceModel]:
    """Train one student, and print its test metrics without and with a stacker."""
    prepared, stacked = load_teacher_run(dataset_name, options)
    train, test = prepared.dataset.train, prepared.dataset.test
    unjudged = generate_unjudged_pairs(train)
    # There is one student, so no validation rows are withheld to select it.
    split = StudentSplit(np.zeros(len(train), bool), train, unjudged, validation=train.head(0))
    targets = mix_soft_targets(
        compute_teacher_probabilities(SETTINGS, split, stacked),
        get_targets(train),
        SETTINGS.distil.label_weight,
    )
    remove_path(directory := options.work_directory / f"student-{dataset_name}")
    (encoder_directory := directory / "student").mkdir(parents=True)
    pairs, student = pd.concat([train, unjudged], join="inner"), STUDENTS[dataset_name]
    train_student(pairs, targets, student, prepared.use_ids, SETTINGS, None, encoder_directory)

    stackers = {
        "unstacked": Stacker(),
        "stacked": fit_student_stacker(encoder_directory, train, SETTINGS),
    }
    models = {}
    for variant, stacker in stackers.items():
        save_model(directory / variant, [encoder_directory], stacker, stacked.input_schema)
        name = f"{dataset_name}, {variant}"
        models[name] = model = RelevanceModel.load(directory / variant)
        metrics = summarize_predictions(model.predict_pairs(test), test)
        summary = ", ".join(f"{key} {metrics[key]:.4f}" for key in REPORTED_METRICS)
        print(f"{name}: {len(unjudged)} unjudged pairs; {summary}", flush=True)
    return models


def measure_students(options: Namespace) -> None:
    models = {}
    for dataset_name in options.datasets:
        models.update(build_students(dataset_name, options))
    with closing(ScoringBenchmark("minilm", options)) as benchmark:
        for workload, trial_rates in benchmark.find_candidates().items():
            rows = benchmark.load_rows(workload, BULK_ROW_COUNTS["minilm"])
            sample = rows.head(4 * max(BATCH_SIZES))
            configuration = benchmark.baseline.select_configuration(list(trial_rates), sample)
            note = f"baseline {configuration}"
            for name, model in models.items():
                rates = benchmark.measure_rates(model, rows, configuration)
                print_comparison(f"{name}, {workload}", *rates, "pairs/s", note)
