"""The default title model with many classes, on another shop's titles, and with sessions.

Prints one line per measurement. See docs/titles-results.md.
"""

import argparse
import json
import resource
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from shelfrank import TitleModel
from shelfrank.evaluation.metrics import compute_macro_f1
from shelfrank.storage.run_directory import open_work_directory
from shelfrank.titles.browsing_sessions import build_browsing_sessions
from shelfrank.titles.context import TrainingContext
from shelfrank.titles.inputs import open_table
from shelfrank.titles.models import blend
from shelfrank.titles.settings import TitleSettings
from shelfrank.titles.task import build_task

TITLES_PER_CLASS = 4
SHOP_DATASETS = ("instacart_products", "wands_products", "package_sizes")
SESSION_FILES = {
    "wands_products": "wands_sessions.parquet",
    "instacart_products": "instacart_baskets.parquet",
}
SETTINGS = TitleSettings.load(None, ["data.language=en"])


def measure_classes(options, directory):
    """Each class is a run of alphabetically adjacent Mercado Libre titles."""
    path = options.data_directory / "meli_listings.csv.gz"
    titles = pd.read_csv(path, usecols=["title"])["title"].drop_duplicates().sort_values()
    labels = np.random.default_rng(0).permutation(len(titles) // TITLES_PER_CLASS)
    labels = labels[: options.class_count, None]
    indices = (labels * TITLES_PER_CLASS + np.arange(TITLES_PER_CLASS)).ravel()
    frame = pd.DataFrame({"title": titles.iloc[indices], "label": indices // TITLES_PER_CLASS})
    start_time = time.process_time()
    TitleModel.train(frame, "label", directory, overrides=["data.language=es"])
    seconds = time.process_time() - start_time
    peak_megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
    score = json.loads((directory / "metrics.json").read_text())["validation"]
    print(f"{len(frame)} rows: {seconds:.0f} CPU s, {peak_megabytes:.0f} MB, macro-F1 {score:.1%}")


def measure_shops(options, directory):
    """Compare `accepted` with a threshold on `score` that accepts as many of the shop's titles."""
    tables = {
        name: pd.read_csv(options.data_directory / f"{name}.csv.gz") for name in SHOP_DATASETS
    }
    for dataset in options.datasets:
        model_directory = (options.work_directory or directory) / dataset
        if not model_directory.exists():
            TitleModel.train(
                options.data_directory / f"{dataset}.csv.gz", "category", model_directory
            )
        metrics = json.loads((model_directory / "metrics.json").read_text())
        print(f"{dataset}: macro-F1 {metrics['test']:.2%}; {metrics['acceptance']}")
        model = TitleModel.load(model_directory)
        predictions = {
            name: model.predict(table.loc[table["split"] == "test", ["title"]])
            for name, table in tables.items()
        }
        own_rows = predictions.pop(dataset)
        threshold = own_rows["score"].quantile(1 - own_rows["accepted"].mean())
        for name, rows in predictions.items():
            accepted, baseline = rows["accepted"].mean(), (rows["score"] >= threshold).mean()
            print(f"  {name}: {accepted:.2%} accepted, {baseline:.2%} by score")


def measure_sessions(options, directory):
    """Train on 1,000 rows as a study does, with and without the held-out products' events."""
    for dataset in options.datasets:
        path = options.data_directory / f"{dataset}.csv.gz"
        table = open_table(path, "titles", SETTINGS, ["category"])
        events = open_table(options.data_directory / SESSION_FILES[dataset], "sessions", SETTINGS)
        task = build_task(table, "category", None, SETTINGS, needs_test=True)
        catalogs = {
            "no sessions": None,
            "all sessions": table,
            "no test products": table.filter_rows(table.get_keywords("split") != "test"),
        }
        with open_work_directory(directory / dataset) as run_directory:
            contexts = {
                name: TrainingContext(
                    SETTINGS,
                    task,
                    None if catalog is None else build_browsing_sessions(events, catalog, SETTINGS),
                    None,
                    run_directory,
                )
                for name, catalog in catalogs.items()
            }
            for seed in range(options.seed_count):
                sample = task.sample_training_rows(1000, seed)
                model_directory = directory / f"{dataset}-{seed}"
                model_directory.mkdir()
                blend.fit(sample, contexts["no sessions"], seed, model_directory)
                for name, context in contexts.items():
                    score = _score_with_sessions(sample, context, model_directory)
                    print(f"{dataset}, seed {seed}, {name}: macro-F1 {score:.2%}", flush=True)


def _score_with_sessions(task, context, directory):
    is_selected = context.browsing_sessions and blend.fit_session_member(task, context, directory)
    classifier = blend.load(directory) if is_selected else blend.NgramClassifier.load(directory)
    predicted = classifier.predict_probabilities(task.test).argmax(axis=1)
    return compute_macro_f1(task.test["label"].to_numpy(), predicted)


BENCHMARKS = {"classes": measure_classes, "shops": measure_shops, "sessions": measure_sessions}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark", choices=BENCHMARKS)
    parser.add_argument(
        "--data", dest="data_directory", type=Path, required=True, help="contains the datasets"
    )
    parser.add_argument("--datasets", nargs="+", choices=SESSION_FILES, default=list(SESSION_FILES))
    parser.add_argument("--classes", dest="class_count", type=int, default=5000)
    parser.add_argument("--seeds", dest="seed_count", type=int, default=3)
    parser.add_argument("--work", dest="work_directory", type=Path, help="caches the shops' models")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        BENCHMARKS[options.benchmark](options, Path(directory))


if __name__ == "__main__":
    main()
