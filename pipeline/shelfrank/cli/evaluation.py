"""The commands that evaluate predictions and judgments."""

import json
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from shelfrank.cli.options import DATA_HELP, TableOverrides, load_table_settings
from shelfrank.core.errors import InputError

EVALUATION_SETTINGS = (
    *("data.gains", "data.engine_score", "data.queries"),
    # These name the columns of a Quepid book that are not raters.
    *("data.features", "data.fold_column", "data.ratings", "data.soft_labels"),
)
SYSTEM_HELP = "A table of predictions or scores, a submission file or directory, or a TREC run."
JsonFlag = Annotated[bool, Option("--json", help="Print JSON instead of tables.")]
Metric = Literal["micro_f1", "macro_f1", "substitute_f1", "ndcg", "ndcg_at_10", "ndcg_mixed"]

app = typer.Typer()


@app.command("evaluate")
def evaluate_system(
    predictions: Annotated[Path, Argument(help=SYSTEM_HELP)],
    data: Annotated[list[Path], Option(help=DATA_HELP)],
    against: Annotated[Path | None, Option(help="Another system, for a paired test.")] = None,
    write_run: Annotated[Path | None, Option(help="Write the ranking as a TREC run.")] = None,
    write_qrels: Annotated[Path | None, Option(help="Write the judgments as TREC qrels.")] = None,
    as_json: JsonFlag = False,
    overrides: TableOverrides = None,
) -> None:
    """Score a system against judgments, with intervals, and by locale and class."""
    from shelfrank.datasets.layouts import list_source_files
    from shelfrank.evaluation.offline import evaluate_predictions
    from shelfrank.evaluation.printing import format_evaluation
    from shelfrank.tables.writing import check_output_path

    settings = load_table_settings(overrides, "evaluate", EVALUATION_SETTINGS)
    inputs = [file for path in data for file in list_source_files(path)]
    inputs += [Path(settings.data.queries)] if settings.data.queries else []
    for system in filter(None, (predictions, against)):
        inputs += [system, *system.glob("task*")]
    for path in filter(None, (write_run, write_qrels)):
        check_output_path(path, inputs)
    if write_run and write_qrels and write_run.resolve() == write_qrels.resolve():
        raise InputError("--write-run and --write-qrels name the same file")
    metrics = evaluate_predictions(predictions, data, against, write_run, write_qrels, settings)
    print(json.dumps(metrics, indent=2) if as_json else format_evaluation(metrics))


@app.command("compare")
def compare_run_directories(
    runs: Annotated[list[Path], Argument(help="Two or more finished run directories.")],
    metric: Annotated[Metric, Option(help="The metric of the paired tests.")] = "ndcg_at_10",
    as_json: JsonFlag = False,
) -> None:
    """Compare runs on the judged pairs that all of them have, with paired tests."""
    from shelfrank.evaluation.comparison import compare_runs
    from shelfrank.evaluation.printing import format_run_comparison
    from shelfrank.workflow.run_rows import load_rows_by_run

    result = compare_runs(load_rows_by_run(runs), metric)
    print(json.dumps(result, indent=2) if as_json else format_run_comparison(result))


@app.command("audit")
def audit_judgments(
    run: Annotated[Path, Argument(help="A finished run directory.")],
    out: Annotated[Path, Option(help="The output: .csv, .parquet or .jsonl.")],
    top: Annotated[int | None, Option(min=1, help="The maximum number of rows.")] = None,
) -> None:
    """Write the training judgments that are most likely to be wrong, for correction."""
    from shelfrank.workflow.audit import write_audit

    write_audit(run, out, top)
