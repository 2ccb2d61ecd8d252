"""The paper's Table 1: a sequence of runs, each adding one technique to the previous one."""

import sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, cast

import pandas as pd

from shelfrank.config.settings import Settings
from shelfrank.core.logging import logger
from shelfrank.evaluation.metrics import compute_summary_metrics, fill_task_flags
from shelfrank.evaluation.printing import format_interval
from shelfrank.evaluation.uncertainty import compare_systems
from shelfrank.storage.files import read_json, write_atomically, write_json
from shelfrank.storage.run_directory import RunDirectory, open_run_directory
from shelfrank.tables.writing import write_table
from shelfrank.workflow.checks import check_machine
from shelfrank.workflow.context import RunContext
from shelfrank.workflow.launch import run_on_main_process
from shelfrank.workflow.runner import run_stages
from shelfrank.workflow.sources import DataSources
from shelfrank.workflow.stages.prepare import PREPARE_VERSION, prepare_data

BASELINE = "plain encoders"
# (name, settings section, switch), in the order in which they are enabled.
TECHNIQUES = (
    ("id rules", "data", "id_rules"),
    ("FGM", "train", "fgm"),
    ("R-Drop", "train", "rdrop"),
    ("hard samples", "train", "hard_samples"),
    ("stacking", "stack", "enabled"),
    ("per-query features", "stack", "per_query"),
)
METRICS = ("micro_f1", "macro_f1", "ndcg_mixed")
# The settings that every variant overrides.
FIXED_SETTINGS = (
    "distil",
    "select.lengths",
    "stack.external",
    "stack.rare_class_budget",
    "stack.untuned_fallback",
    *(f"{section}.{switch}" for _, section, switch in TECHNIQUES),
)


def build_variants(settings: Settings) -> dict[str, Settings]:
    values, variants = settings.model_dump(exclude={"distil", "select"}), {}
    values["stack"]["rare_class_budget"] = 0  # its gain would be attributed to stacking
    values["stack"]["untuned_fallback"] = False
    values["stack"]["external"] = []  # it would be part of every variant's encoder mean
    for encoder in values["encoders"].values():
        encoder["average_folds"] = False  # out-of-fold rows do not use the averaged model
    names = [BASELINE, *(f"with {name}" for name, _, _ in TECHNIQUES)]
    for enabled_count, name in enumerate(names):
        for index, (_, section, switch) in enumerate(TECHNIQUES):
            values[section][switch] = index < enabled_count
        variants[name] = Settings.from_values(values)
    return variants


def run_ablation(
    settings: Settings, data: Any, output_directory: Path, products: Any = None
) -> str:
    """Write `ablation.csv` and `ablation.md` from out-of-fold rows, and return the Markdown."""
    with run_on_main_process(settings.device) as is_main_process:
        if not is_main_process:
            return ""
        check_machine(settings)
        sources = DataSources.resolve(data, products, settings)
        with open_run_directory(output_directory, sources.list_files()) as directory:
            table = _build_table(_run_variants(settings, sources, directory))
            write_table(pd.DataFrame(table), output_directory / "ablation.csv")
            markdown = _format_markdown(table)
            with write_atomically(output_directory / "ablation.md") as temporary_path:
                temporary_path.write_text(markdown + "\n", encoding="utf-8")
    return markdown


def _run_variants(
    settings: Settings, sources: DataSources, directory: RunDirectory
) -> dict[str, Path]:
    """Cache each variant's result, since the next variant overwrites the steps that it changes."""
    from shelfrank.training.trainer import TRAINING_VERSION
    from shelfrank.workflow.stages import export, oof, stack, train

    # A separate directory leaves the folds of a run in the output directory intact.
    variant_directory = RunDirectory(directory.path / "work/ablation/run")
    shared_inputs = [
        sources.hash_content(),
        settings.get_cache_fields(),
        settings.seed,
        [
            (
                name,
                encoder.locales,
                train.get_checkpoint_inputs(encoder),
                *encoder.model_dump(
                    include={"data_language", "scoring_length"}, exclude_defaults=True
                ).items(),
            )
            for name, encoder in settings.encoders.items()
        ],
        export.get_export_inputs(settings),
        [PREPARE_VERSION, train.INITIAL_MODEL_VERSION, TRAINING_VERSION],
        [export.EXPORT_VERSION, oof.SCORING_VERSION, stack.STACKER_VERSION],
    ]
    results = {}
    for index, (name, variant) in enumerate(build_variants(settings).items()):
        logger.info("== %s", name)
        inputs = [variant.train.get_cache_fields(), variant.stack.get_cache_fields(sys.maxsize)]
        results[name] = directory.run_step(
            f"work/ablation/{index}",
            [shared_inputs, inputs],
            partial(_run_variant, RunContext(variant, sources, variant_directory)),
        ).path
    return results


def _run_variant(context: RunContext, directory: Path) -> None:
    from shelfrank.workflow.stages.stack import StackResult

    prepared = prepare_data(context)
    dataset = replace(prepared.dataset, test=prepared.dataset.test.head(0))
    results = run_stages(context, replace(prepared, dataset=dataset), until="stack")
    stacked = cast(StackResult, results[-1])
    rows = stacked.load_oof_predictions().to_evaluation_frame(dataset.train)
    columns = ["query_key", "label", "gain", "has_label", "predicted", "score", "is_substitute"]
    write_table(rows.filter(columns), directory / "rows.parquet")
    write_json(directory / "seconds.json", sum(result.seconds for result in results))


def _build_table(results: dict[str, Path]) -> list[dict[str, Any]]:
    table: list[dict[str, Any]] = []
    previous_rows: pd.DataFrame | None = None
    for name, directory in results.items():
        rows = pd.read_parquet(directory / "rows.parquet")
        scores = compute_summary_metrics(fill_task_flags(rows))
        gains = {} if previous_rows is None else compare_systems(rows, previous_rows)
        record = {"step": name, "seconds": read_json(directory / "seconds.json")}
        for metric in METRICS:
            gain = gains.get(metric, {})
            record[metric], record[f"{metric}_gain"] = scores[metric], gain.get("difference")
            record[f"{metric}_low"], record[f"{metric}_high"] = gain.get("interval") or (None, None)
        table.append(record)
        previous_rows = rows
    return table


def _format_markdown(table: list[dict[str, Any]]) -> str:
    lines = [f"| Step | {' | '.join(METRICS)} | Seconds |", "|---" * (len(METRICS) + 2) + "|"]
    for previous, record in zip([None, *table], table, strict=False):
        cells = " | ".join(_format_cell(record, metric) for metric in METRICS)
        change = f" ({record['seconds'] - previous['seconds']:+.0f})" if previous else ""
        lines.append(f"| {record['step']} | {cells} | {record['seconds']:.0f}{change} |")
    return "\n".join(lines)


def _format_cell(record: dict[str, Any], metric: str) -> str:
    if record[metric] is None:
        return "-"
    if record[f"{metric}_low"] is None:
        return f"{record[metric]:.4f}"
    interval = format_interval([record[f"{metric}_low"], record[f"{metric}_high"]], "+.3f")
    return f"{record[metric]:.4f}, {record[f'{metric}_gain']:+.3f} ({interval})"
