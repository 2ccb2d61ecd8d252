"""The paper's model comparison: every model, at every training size, over several seeds."""

import tempfile
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import pandas as pd

from shelfrank.core.errors import require_extra
from shelfrank.core.logging import logger
from shelfrank.storage.files import PARTIAL_PREFIX, hash_values
from shelfrank.storage.records import read_record, write_record
from shelfrank.storage.run_directory import open_run_directory
from shelfrank.storage.schemas.titles import MetricsRecord
from shelfrank.titles.context import TrainingContext
from shelfrank.titles.fitting import fit_and_evaluate
from shelfrank.titles.inputs import InputSources, TrainingInputs, check_request, read_inputs
from shelfrank.titles.labels import read_labels
from shelfrank.titles.registry import MODEL_SPECS, ModelSpec, get_model_spec
from shelfrank.titles.settings import TitleSettings
from shelfrank.titles.task import Task, build_task


def run_study(
    sources: InputSources,
    label_columns: Sequence[str],
    positive_label: str | None,
    settings: TitleSettings,
    output_directory: Path,
) -> str:
    """Execute the runs that `output_directory` has not cached, and return the report's text."""
    require_extra("titles", "matplotlib")
    from shelfrank.titles.study_report import write_report

    specs = _select_models(sources, settings)
    check_request(specs, sources, settings, ("study", "data.test_share"))
    inputs = read_inputs(sources, label_columns, settings)
    tasks = _build_tasks(inputs, label_columns, positive_label)
    with open_run_directory(output_directory, sources.list_paths()) as run_directory:
        contexts = [
            TrainingContext(
                settings, task, inputs.browsing_sessions, inputs.encoder_directory, run_directory
            )
            for task in tasks
        ]
        for spec in specs:
            contexts[0].check_model_inputs(spec)
        runs: list[dict[str, Any]] = []
        for seed in range(settings.seed, settings.seed + settings.study.seeds):
            for context in contexts:
                runs += _run_seed(context, specs, seed)
            # Written after each seed, so that an interrupted study leaves complete tables.
            report = write_report(pd.DataFrame(runs), output_directory)
    return report


def _select_models(sources: InputSources, settings: TitleSettings) -> list[ModelSpec]:
    if settings.study.models:
        return [get_model_spec(name) for name in dict.fromkeys(settings.study.models)]
    specs = []
    has_sessions, has_encoder = sources.sessions is not None, sources.encoder is not None
    for spec in MODEL_SPECS:
        if missing_input := spec.find_missing_input(has_sessions, has_encoder):
            logger.warning("skipping the model %s, which needs %s", spec.name, missing_input)
        else:
            specs.append(spec)
    return specs


def _build_tasks(
    inputs: TrainingInputs, label_columns: Sequence[str], positive_label: str | None
) -> list[Task]:
    """`positive_label` applies to the binary tasks. Without one, `build_task` refuses it."""
    table, settings = inputs.table, inputs.settings
    binary_columns = [
        column
        for column in label_columns
        if len(set(read_labels(table, column, settings.data.label_case)) - {""}) == 2
    ]
    positive_labels = dict.fromkeys(binary_columns or label_columns, positive_label)
    return [
        build_task(table, column, positive_labels.get(column), settings, needs_test=True)
        for column in label_columns
    ]


def _run_seed(
    context: TrainingContext, specs: list[ModelSpec], seed: int
) -> Iterator[dict[str, Any]]:
    task = context.task
    row_count, task_digest = len(task.train), task.compute_digest()
    cache_inputs = {spec: context.compute_cache_inputs(spec) for spec in specs}
    sizes = {row_count if size == "all" else size for size in context.settings.study.sizes}
    for size in sorted(size for size in sizes if size <= row_count) or [row_count]:
        for spec in specs:
            artifact = context.run_directory.run_step(
                f"work/runs/{hash_values(task.label_column)[:8]}/{spec.name}-{size}-seed{seed}.json",
                [task_digest, cache_inputs[spec]],
                partial(_run_model, spec, context, size, seed),
                resume=False,  # a resumed run would report too short a training time
                version=spec.version,
            )
            yield msgspec.to_builtins(read_record(artifact.path, MetricsRecord)) | {"seed": seed}


def _run_model(
    spec: ModelSpec, context: TrainingContext, row_count: int, seed: int, metrics_path: Path
) -> None:
    task = context.task.sample_training_rows(row_count, seed)
    with tempfile.TemporaryDirectory(prefix=PARTIAL_PREFIX, dir=metrics_path.parent) as directory:
        result = fit_and_evaluate(spec, task, context, seed, Path(directory), refit=False)
    write_record(metrics_path, result.metrics)
