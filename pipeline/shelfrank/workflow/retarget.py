"""Exporting a finished run's model for another device or server, without retraining."""

from pathlib import Path
from typing import Literal

from shelfrank.config.settings import Settings
from shelfrank.core.errors import EXPORT_MODULES, InputError, SettingsError, require_extra
from shelfrank.core.logging import logger
from shelfrank.datasets.preparation import PreparedDataset
from shelfrank.inference.saving import MODEL_KIND, InputSchema, save_model
from shelfrank.stacking.model import UNTUNED_ENCODER, Stacker
from shelfrank.storage.files import create_scratch_directory, read_json, write_atomically
from shelfrank.storage.manifest import check_replaceable, open_model_directory
from shelfrank.storage.run_directory import RunDirectory, open_run_directory
from shelfrank.storage.schemas.text_layout import TRANSFORMERS_KIND
from shelfrank.workflow import paths
from shelfrank.workflow.run import Run

type ExportTarget = Literal["cpu", "cuda", "transformers"]
RESERVED_DIRECTORIES = (
    "work",
    paths.MODEL_DIRECTORY,
    paths.STUDENT_DIRECTORY,
    paths.SUBMISSION_DIRECTORY,
)


def export_run(
    run_path: Path, target: ExportTarget, output_directory: Path, encoder_name: str | None = None
) -> None:
    """Write the run's model with int8 graphs for `cpu` or fp16 graphs for `cuda`, or one of its
    encoders for `transformers`.

    Graphs that fail the parity gate fall back to fp32. No GPU is needed for any target.
    """
    if encoder_name and target != "transformers":
        raise SettingsError(f"encoder applies only to the target transformers, got target {target}")
    require_extra("train", *EXPORT_MODULES)
    for name in RESERVED_DIRECTORIES:
        if output_directory.resolve().is_relative_to((run_path / name).resolve()):
            raise InputError(f"{output_directory}: belongs to the run; choose another directory")
    check_replaceable(
        output_directory, TRANSFORMERS_KIND if target == "transformers" else MODEL_KIND
    )
    if not (run_path / paths.MODEL_FOLDS_FILE).exists():
        raise InputError(
            f"{run_path}: has no {paths.MODEL_FOLDS_FILE}; expected the directory of a run that "
            "this release of Shelfrank finished, with its work/"
        )
    # The lock precedes every read, so that no run replaces the folds after they are checked.
    with open_run_directory(run_path, []) as directory:
        _check_folds(directory)
        run = Run.load(run_path)
        if target == "transformers":
            from shelfrank.workflow.transformers_export import export_for_transformers

            export_for_transformers(run, encoder_name, output_directory)
        else:
            _export_graphs(run_path, _select_target(run.settings, target), output_directory)
    if (student := run_path / paths.STUDENT_DIRECTORY).is_dir():
        logger.warning(
            "%s is not exported, because a run retains only a student's graphs; for other graphs, "
            "repeat the run with export.precision set",
            student,
        )


def _export_graphs(run_path: Path, settings: Settings, output_directory: Path) -> None:
    from shelfrank.workflow.stages.export import write_graphs
    from shelfrank.workflow.stages.untuned import (
        UNTUNED_STEP,
        UntunedReranker,
        write_untuned_graphs,
    )

    model_directory = run_path / paths.MODEL_DIRECTORY
    with open_model_directory(model_directory, MODEL_KIND) as (manifest, version):
        stacker = Stacker.load(model_directory / "stacker", None, version)
    dataset = PreparedDataset.load(run_path / paths.PREPARE_STEP)
    train = dataset.train
    with create_scratch_directory(output_directory, "graphs") as scratch:
        for name, encoder in settings.encoders.items():
            initial_model = run_path / paths.get_initial_model_step(name)
            folds = [run_path / paths.get_fold_step(name, n) for n in range(dataset.fold_count)]
            (scratch / name).mkdir()
            write_graphs(
                settings, name, train, initial_model, folds, encoder.average_folds, scratch / name
            )
        if stacker.untuned_gains:
            name = UntunedReranker(run_path / UNTUNED_STEP).record.encoder
            initial_model = run_path / paths.get_initial_model_step(name)
            write_untuned_graphs(settings, initial_model, train, scratch / UNTUNED_ENCODER)
        with write_atomically(output_directory) as temporary_path:
            graphs = [scratch / name for name in manifest.encoders]
            save_model(temporary_path, graphs, stacker, InputSchema.from_manifest(manifest))


def _select_target(settings: Settings, target: ExportTarget) -> Settings:
    device, precision = ("cpu", "int8") if target == "cpu" else ("auto", "fp16")
    export = settings.export.model_copy(update={"precision": precision})
    return settings.model_copy(update={"device": device, "export": export})


def _check_folds(directory: RunDirectory) -> None:
    """Refuse folds that a later, unfinished run has replaced: the stacker would not match them."""
    expected_keys = read_json(directory.path / paths.MODEL_FOLDS_FILE)
    if any(
        directory.read_step_record(step).artifact_key != key for step, key in expected_keys.items()
    ):
        raise InputError(
            f"{directory.path}: work/ does not hold the weights behind model/; "
            "run the training command to its end, then export"
        )
