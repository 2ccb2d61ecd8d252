"""What a run derives from its prepared data: the targets and external models."""

from dataclasses import replace
from pathlib import Path

from shelfrank.config.settings import Settings
from shelfrank.core.errors import SettingsError
from shelfrank.datasets.external import align_external_probabilities
from shelfrank.datasets.preparation import PreparedDataset
from shelfrank.stacking.external import list_external_columns
from shelfrank.tables.reading import read_table
from shelfrank.training.teacher import apply_teacher
from shelfrank.workflow.paths import OOF_FILE, PREDICTIONS_FILE


def resolve_dataset(settings: Settings, dataset: PreparedDataset) -> PreparedDataset:
    """Return `dataset` with a teacher's targets, and the columns of `stack.external`."""
    train, test = apply_teacher(dataset.train), dataset.test
    for name, path in settings.stack.get_external_paths().items():
        columns = list_external_columns(name)
        if name in settings.encoders or any(column in train for column in columns):
            raise SettingsError(
                f"stack.external: '{name}' is an encoder or a feature; rename {path}"
            )
        # A run's predictions have the user's headers, and its out-of-fold file the standard ones.
        tables = [
            read_table(file).with_header_preferences(settings.columns.model_dump())
            for file in list_external_files(path)
        ]
        train, test = (
            pairs.assign(**dict(zip(columns, probabilities.T, strict=True)))
            for pairs, probabilities in zip(
                (train, test), align_external_probabilities(tables, path, train, test), strict=True
            )
        )
    return replace(dataset, train=train, test=test)


def list_external_files(path: Path) -> list[Path]:
    """Return the files of an entry of `stack.external`: a table, or a run directory."""
    if not path.is_dir():
        return [path]
    return [path / OOF_FILE, *filter(Path.exists, [path / PREDICTIONS_FILE])]
