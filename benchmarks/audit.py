"""Flip a fraction of the training labels, train a preset, and measure how many `audit` finds."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

import shelfrank
from shelfrank.config.base import parse_overrides
from shelfrank.tables.reading import read_table
from shelfrank.workflow.audit import write_audit


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a flat table with esci_label and split")
    parser.add_argument("--preset", default="quick")
    parser.add_argument("--set", dest="overrides", action="append", default=[], help="key=value")
    parser.add_argument("--fraction", type=float, default=0.05, help="of the labels to flip")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--work", dest="work_directory", type=Path, default="outputs/audit")
    return parser.parse_args()


def flip_labels(labels: pd.Series, count: int, seed: int) -> np.ndarray:
    """Replace `count` random labels, each by one of the other classes that occur, uniformly."""
    generator = np.random.default_rng(seed)
    class_indices, classes = labels.factorize(sort=True)
    rows = generator.choice(len(labels), count, replace=False)
    class_indices[rows] += generator.integers(1, len(classes), count)
    return classes.to_numpy()[class_indices % len(classes)]


def main() -> None:
    options = parse_options()
    table = read_table(options.data).frame.query("split == 'train'").reset_index(drop=True)
    flip_count = round(options.fraction * len(table))
    labels = flip_labels(table["esci_label"], flip_count, options.seed)
    is_flipped = labels != table["esci_label"].to_numpy()
    run = shelfrank.train(
        options.preset,
        table.assign(esci_label=labels, example_id=table.index),
        options.work_directory / "run",
        dict(parse_overrides(options.overrides)),
    )
    audit_path = options.work_directory / "audit.parquet"
    write_audit(run.directory, audit_path)
    is_hit = is_flipped[pd.read_parquet(audit_path)["example_id"].astype(int)]

    print(f"{flip_count:,} of {len(table):,} labels flipped; the audit lists {len(is_hit):,}\n")
    print("| First rows | Fraction of the labels | Precision | Recall |\n|---|---|---|---|")
    for row_count in (max(1, flip_count // 5), flip_count, 2 * flip_count):
        hit_count = is_hit[:row_count].sum()
        print(
            f"| {row_count:,} | {row_count / len(table):.0%} | {hit_count / row_count:.3f} "
            f"| {hit_count / flip_count:.3f} |"
        )


if __name__ == "__main__":
    main()
