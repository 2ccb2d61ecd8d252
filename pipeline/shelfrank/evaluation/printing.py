"""Formatting metrics as plain-text tables."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from shelfrank.evaluation.baselines import BASELINE_TITLES
from shelfrank.evaluation.metrics import SUMMARY_METRICS

INTERVAL_HEADER = "95% interval"


def format_table(
    rows: dict[str, dict[str, Any]],
    columns: Sequence[str] = (*SUMMARY_METRICS, "rows"),
    title: str | None = None,
) -> str:
    """Format `rows` by name under `title`, omitting the `columns` that have no values."""
    frame = (
        pd.DataFrame.from_dict(rows, "index").reindex(columns=columns).rename_axis(columns=title)
    )
    return frame.dropna(axis=1, how="all").to_string(float_format="{:.4f}".format, na_rep="-")


def format_interval(interval: list[float] | None, number_format: str = ".4f") -> str:
    return "-" if interval is None else " to ".join(format(end, number_format) for end in interval)


def format_run_summary(metrics: dict[str, Any]) -> str:
    """Format a run's `metrics.json`: the summary metrics, then the verdict and the baselines."""
    rows = {"out of fold": metrics["out_of_fold"], "test": metrics}
    rows["student, test"] = metrics.get("student", {}).get("test") or {}
    rows = {name: row for name, row in rows.items() if row.get("rows")}
    if not metrics["verdict"]:
        return "No pair has a judgment, so the run has no metrics."
    verdicts = {
        BASELINE_TITLES[name].removeprefix("the "): result["verdict"]
        for name, result in metrics["baselines"].items()
        if result
    }
    baselines = {
        title: {
            "verdict": verdict["outcome"],
            "model": verdict["score"],
            "baseline": verdict["baseline_score"],
            **format_difference(verdict),
            "queries": verdict["queries"],
        }
        for title, verdict in verdicts.items()
    }
    table = format_table(baselines, list(next(iter(baselines.values()))), "nDCG@10 against")
    return "\n\n".join([format_table(rows), metrics["verdict"]["sentence"], table])


def format_difference(comparison: dict[str, Any]) -> dict[str, str]:
    """Return the table cells of a comparison's difference and interval."""
    return {
        "difference": f"{comparison['difference']:+.4f}",
        INTERVAL_HEADER: format_interval(comparison["interval"], "+.4f"),
    }


def format_run_comparison(result: dict[str, Any]) -> str:
    """Format the result of `compare_runs`."""
    tests = {
        f"{test['run']} against {test['against']}": test | format_difference(test)
        for test in result["tests"]
    }
    columns = ("outcome", "difference", INTERVAL_HEADER, "p_value", "adjusted_p_value")
    return "\n\n".join(
        [
            f"{result['rows']:,} judged pairs of {result['queries']:,} queries are in every run.",
            format_table(result["runs"], SUMMARY_METRICS),
            format_table(tests, columns, result["metric"]),
            "Better or worse requires a p-value below 0.05 after Holm's adjustment for all rows.",
        ]
    )


def format_evaluation(metrics: dict[str, Any]) -> str:
    """Format the result of `evaluate_predictions`."""
    intervals = metrics["intervals"]
    overall = {
        name: {"score": metrics[name], INTERVAL_HEADER: format_interval(intervals[name])}
        for name in SUMMARY_METRICS
        if metrics[name] is not None
    }
    tables = [
        format_table(overall, ("score", INTERVAL_HEADER)),
        format_table({"all": metrics} | metrics["by_locale"]),
    ]
    if "by_class" in metrics:
        tables.append(format_table(metrics["by_class"], ("precision", "recall", "f1", "rows")))
    baseline = metrics.get("against", {})
    if baseline:
        comparison = {
            name: result | {"against": baseline[name]} | format_difference(result)
            for name, result in baseline["comparison"].items()
        }
        columns = ("against", "difference", INTERVAL_HEADER, "p_value")
        tables.append(format_table(comparison, columns))
    systems = {"run": metrics, "against": baseline}
    if coverage := {name: row["coverage"] for name, row in systems.items() if "coverage" in row}:
        tables.append(format_table(coverage, list(next(iter(coverage.values())))))
    if baseline:
        tables.append(metrics["verdict"]["sentence"])
    return "\n\n".join(tables)
