"""Checks of a run's arguments and machine, made before any download or training."""

from shelfrank.config.settings import Settings
from shelfrank.core.errors import EXPORT_MODULES, InputError, require_extra
from shelfrank.core.types import STAGES
from shelfrank.workflow.context import FoldAssignment


def resolve_last_stage(until: str, assignment: FoldAssignment, settings: Settings) -> str:
    """Validate `until` and `assignment`. A run that trains a subset of the folds ends there."""
    if until not in STAGES:
        raise InputError(f"unknown stage '{until}'; expected one of {', '.join(STAGES)}")
    if not settings.data.fold_column:  # otherwise only `prepare` can count the folds
        assignment.check_folds(settings.data.folds)
    for path in assignment.gather_from:
        if not (path / "work/train").is_dir():
            raise InputError(f"{path}: is not a run directory with trained folds")
    return "train" if assignment.folds and until != "prepare" else until


def check_machine(settings: Settings) -> None:
    """Raise SettingsError if a package, the device or a precision is unavailable."""
    require_extra("train", *EXPORT_MODULES, "jinja2", "joblib", "lightgbm")
    from shelfrank.export.exporter import list_export_targets
    from shelfrank.training.devices import resolve_mixed_precision, should_train_on_cuda

    for training in (settings.train, settings.distil.train):
        resolve_mixed_precision(training.mixed_precision, should_train_on_cuda(settings.device))
    list_export_targets(settings.export, settings.device)
