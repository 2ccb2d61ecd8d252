"""A study's runs as a Markdown table and as learning curves."""

import json
import re
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from shelfrank.storage.files import write_atomically
from shelfrank.tables.writing import write_table

METRIC_TITLES = {"macro_f1": "macro-F1", "average_precision": "average precision"}


def write_report(runs: pd.DataFrame, directory: Path) -> str:
    """Write `runs.csv`, `report.md` and `curves.png`, and return the report's text."""
    write_table(runs.assign(chosen=runs["chosen"].map(json.dumps)), directory / "runs.csv")
    text = "\n".join(_format_task(task_runs) for _, task_runs in runs.groupby("label", sort=False))
    with write_atomically(directory / "report.md") as temporary_path:
        temporary_path.write_text(text, encoding="utf-8")
    with write_atomically(directory / "curves.png") as temporary_path:
        plot_learning_curves(runs).savefig(temporary_path, dpi=110)
    return text


def summarize_runs(runs: pd.DataFrame) -> pd.DataFrame:
    """Aggregate over seeds, by model and training size. Scores are in percent."""
    scores = runs[["test", "validation"]].astype(float) * 100
    return (
        runs.assign(**scores)
        .groupby(["model", "train_rows"], sort=False)
        .agg(
            test_mean=("test", "mean"),
            test_std=("test", "std"),
            validation_mean=("validation", "mean"),
            train_seconds=("train_seconds", "median"),
            titles_per_second=("titles_per_second", "median"),
        )
    )


def _format_task(runs: pd.DataFrame) -> str:
    summary, first_run = summarize_runs(runs), runs.iloc[0]
    sizes = sorted(runs["train_rows"].unique())
    seed_count = runs["seed"].nunique()
    lines = [
        f"## {_escape_markdown(first_run['label'])}",
        "",
        f"Test {METRIC_TITLES[first_run['metric']]} in percent, mean ± standard deviation over "
        f"{seed_count} seed{'s' * (seed_count > 1)} (training seconds, titles scored per second).",
        "",
        "| Model | " + " | ".join(f"{size:,} rows" for size in sizes) + " |",
        "|---" * (1 + len(sizes)) + "|",
    ]
    for model_name in runs["model"].unique():
        cells = (_format_cell(summary.loc[(model_name, size)]) for size in sizes)
        lines.append(f"| {model_name} | {' | '.join(cells)} |")
    validation_scores = summary["validation_mean"].xs(sizes[-1], level="train_rows").dropna()
    if len(validation_scores):
        best_model = validation_scores.idxmax()
        lines += [
            "",
            f"Best validation score at {sizes[-1]:,} training rows: {best_model} "
            f"({validation_scores.max():.1f}). Train it with `shelfrank titles train --model "
            f"{best_model}`. The validation rows also selected each model's hyperparameters, so a "
            "small difference is not significant.",
        ]
    return "\n".join(lines) + "\n"


def _format_cell(row: pd.Series) -> str:
    deviation = "" if pd.isna(row["test_std"]) else f" ± {row['test_std']:.1f}"
    timing = f"{row['train_seconds']:.1f} s, {row['titles_per_second']:,.0f}/s"
    return f"{row['test_mean']:.1f}{deviation} ({timing})"


def _escape_markdown(text: str) -> str:
    return re.sub(r"([\\`*\[\]<>|&#!])", r"\\\1", " ".join(text.split()))


def plot_learning_curves(runs: pd.DataFrame) -> Figure:
    """Plot the test score against the training size, with one panel for each label column."""
    tasks = list(runs.groupby("label", sort=False))
    figure = Figure(figsize=(7.5, 4.2 * len(tasks)), layout="constrained")
    panels = figure.subplots(len(tasks), squeeze=False)[:, 0]
    for axes, (label_column, task_runs) in zip(panels, tasks, strict=True):
        summary = summarize_runs(task_runs)
        for model_name in task_runs["model"].unique():
            curve = summary.xs(model_name).sort_index()
            means, deviations = curve["test_mean"], curve["test_std"].fillna(0)
            axes.errorbar(curve.index, means, deviations, marker="o", capsize=3, label=model_name)
        sizes = sorted(task_runs["train_rows"].unique())
        metric_title = METRIC_TITLES[task_runs["metric"].iloc[0]]
        axes.set(xscale="log", xlabel="training rows", ylabel=metric_title)
        axes.set_xticks(sizes, [f"{size:,}" for size in sizes])
        axes.minorticks_off()
        axes.set_title(str(label_column), parse_math=False)
        axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    return figure
