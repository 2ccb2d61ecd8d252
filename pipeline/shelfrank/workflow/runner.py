"""The pipeline: the stages in order, and the entry point that runs them."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from shelfrank.config.settings import Settings
from shelfrank.core.types import STAGES
from shelfrank.datasets.feature_function import FeatureFunction
from shelfrank.storage.run_directory import open_run_directory
from shelfrank.workflow.checks import check_machine, resolve_last_stage
from shelfrank.workflow.context import FoldAssignment, RunContext, StageResult
from shelfrank.workflow.encoder_choice import resolve_encoders
from shelfrank.workflow.launch import run_on_main_process
from shelfrank.workflow.resolution import list_external_files, resolve_dataset
from shelfrank.workflow.sources import DataSources
from shelfrank.workflow.stages.prepare import PrepareResult, prepare_data


def iterate_stages(context: RunContext, prepared: PrepareResult) -> Iterator[StageResult]:
    """Yield `prepared`, then run each later stage of `STAGES` and yield its result."""
    yield prepared
    # These import torch, which `prepare` does not require.
    from shelfrank.workflow.operating_points import select_operating_point
    from shelfrank.workflow.stages import distil, evaluate, export, oof, stack, submit, train

    context = replace(context, settings=resolve_encoders(context.settings, prepared.dataset.train))
    prepared = replace(prepared, dataset=resolve_dataset(context.settings, prepared.dataset))
    yield (trained := train.train_encoders(context, prepared))
    selection = select_operating_point(context, prepared, trained)
    context = replace(context, settings=selection.settings)
    exported = export.export_graphs(context, prepared, trained)
    yield (exported := replace(exported, measurements=selection.measurements))
    yield (scored := oof.score_out_of_fold(context, prepared, trained, exported))
    yield (stacked := stack.stack_encoders(context, prepared, exported, scored, selection.points))
    yield (distilled := distil.distil_students(context, prepared, stacked))
    yield (submitted := submit.predict_test_rows(context, prepared, scored, stacked))
    results = (prepared, trained, exported, scored, stacked, distilled, submitted)
    seconds = {name: r.seconds for name, r in zip(STAGES, results, strict=False) if r.seconds}
    yield evaluate.evaluate_run(
        context, prepared, trained, scored, stacked, distilled, submitted, seconds
    )


def run_stages(context: RunContext, prepared: PrepareResult, until: str) -> list[StageResult]:
    return list(islice(iterate_stages(context, prepared), STAGES.index(until) + 1))


def run_pipeline(
    settings: Settings,
    data: Any,
    output_directory: Path,
    until: str = STAGES[-1],
    fold_assignment: FoldAssignment | None = None,
    products: Any = None,
    feature_function: FeatureFunction | None = None,
) -> list[StageResult]:
    """Run the stages up to `until`, reusing cached steps. Ranks other than 0 return []."""
    fold_assignment = fold_assignment or FoldAssignment()
    last_stage = resolve_last_stage(until, fold_assignment, settings)
    with run_on_main_process(settings.device) as is_main_process:
        if not is_main_process:
            return []
        if last_stage != "prepare":
            check_machine(settings)
        sources = DataSources.resolve(data, products, settings, feature_function)
        input_files = sources.list_files()
        input_files += [Path(settings.distil.unjudged)] if settings.distil.unjudged else []
        for path in settings.stack.get_external_paths().values():
            input_files += list_external_files(path)
        with open_run_directory(output_directory, input_files) as directory:
            context = RunContext(settings, sources, directory, fold_assignment)
            return run_stages(context, prepare_data(context), last_stage)
