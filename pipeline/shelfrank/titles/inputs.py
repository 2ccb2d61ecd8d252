"""Reading and checking the inputs of a `titles` command, before any training."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from shelfrank.core.errors import SettingsError, require_extra
from shelfrank.core.hardware import get_world_size
from shelfrank.storage.manifest import open_model_directory
from shelfrank.tables.columns import Table
from shelfrank.tables.conversion import convert_to_frame
from shelfrank.tables.reading import read_table
from shelfrank.titles.browsing_sessions import BrowsingSessions, build_browsing_sessions
from shelfrank.titles.encoder import ENCODER_KIND
from shelfrank.titles.preprocessing import TitlePreprocessor
from shelfrank.titles.registry import ModelSpec
from shelfrank.titles.settings import TitleSettings

# The settings that depend on the inputs and not on the model.
COMMON_SETTINGS = (
    "seed",
    "files",
    "columns.title",
    "columns.product_id",
    "columns.time",
    "data.language",
    "data.day_first",
)
LABEL_SETTINGS = ("columns.split", "data.label_case", "data.split_by_time", "data.validation_share")
SESSION_SETTINGS = (
    "columns.session_id",
    "columns.position",
    "columns.user_id",
    "data.session_gap_minutes",
)


@dataclass(frozen=True)
class InputSources:
    """`titles` and `sessions` are paths, or in-memory tables that `convert_to_frame` accepts."""

    titles: object
    sessions: object | None = None
    encoder: str | Path | None = None

    def list_paths(self) -> list[Path]:
        sources = (self.titles, self.sessions, self.encoder)
        return [Path(source) for source in sources if isinstance(source, str | PathLike)]


@dataclass(frozen=True)
class TrainingInputs:
    table: Table
    browsing_sessions: BrowsingSessions | None
    encoder_directory: Path | None
    settings: TitleSettings  # with the encoder's language, which its word pieces depend on


def check_request(
    specs: Sequence[ModelSpec],
    sources: InputSources,
    settings: TitleSettings,
    command_settings: Sequence[str] = (),
) -> None:
    """Raise SettingsError if `specs` lack an input, or ignore an input or an override."""
    has_sessions, has_encoder = sources.sessions is not None, sources.encoder is not None
    for spec in specs:
        if missing_input := spec.find_missing_input(has_sessions, has_encoder):
            raise SettingsError(f"the model {spec.name} needs {missing_input}")
    subject = f"training {', '.join(spec.name for spec in specs)}"
    if has_encoder and not any(spec.needs_encoder for spec in specs):
        raise SettingsError(f"{subject} does not use `encoder`; omit it, or select a BYOL model")
    if has_encoder:
        subject += " from a pretrained encoder"
    if has_sessions and not any(spec.reads_sessions(has_encoder) for spec in specs):
        raise SettingsError(f"{subject} does not use `sessions`; omit it, or select another model")
    supported_keys = [*COMMON_SETTINGS, *LABEL_SETTINGS, *command_settings]
    supported_keys += SESSION_SETTINGS if has_sessions else ()
    supported_keys += [key for spec in specs for key in spec.list_settings(has_encoder)]
    settings.check_overrides(supported_keys, subject)
    check_environment([library for spec in specs for library in spec.libraries])


def check_environment(libraries: Sequence[str]) -> None:
    """Raise SettingsError in a multi-process launch, or if one of `libraries` is missing."""
    if get_world_size() > 1:
        raise SettingsError("title models train in one process; run without `accelerate launch`")
    require_extra("titles", "sklearn", "jinja2", *sorted(set(libraries) - {"onnxruntime"}))
    require_extra("cpu", *set(libraries) & {"onnxruntime"})


def read_inputs(
    sources: InputSources, label_columns: Sequence[str], settings: TitleSettings
) -> TrainingInputs:
    encoder_directory = None if sources.encoder is None else Path(sources.encoder)
    if encoder_directory:
        settings = _apply_encoder_language(settings, encoder_directory)
    if not any(isinstance(source, str | PathLike) for source in (sources.titles, sources.sessions)):
        settings.refuse_overrides("files", reason="no table is read from a file")
    table = open_table(sources.titles, "titles", settings, label_columns)
    table.require("title")
    for label_column in label_columns:
        table.get_column(label_column)
    if sources.sessions is None:
        check_headers([table], settings, ("split", "time", "product_id"))
        return TrainingInputs(table, None, encoder_directory, settings)
    events = open_table(sources.sessions, "sessions", settings)
    check_headers([table], settings, ("split",))
    check_headers([events, table], settings, ("time", "product_id", "position", "user_id"))
    browsing_sessions = build_browsing_sessions(events, table, settings)
    return TrainingInputs(table, browsing_sessions, encoder_directory, settings)


def open_table(
    source: object, name: str, settings: TitleSettings, label_columns: Sequence[str] = ()
) -> Table:
    """Read the file `source`, or convert the in-memory table in the parameter `name`."""
    headers = settings.columns.model_dump()
    if isinstance(source, str | PathLike):
        return read_table(Path(source), headers, label_columns, options=settings.files.to_options())
    return Table(convert_to_frame(source, name), name, headers=headers)


def check_headers(tables: Sequence[Table], settings: TitleSettings, names: Sequence[str]) -> None:
    """Raise InputError if the settings map one of `names` to a header that no table has."""
    for name in names:
        if getattr(settings.columns, name) and not any(name in table for table in tables):
            tables[0].require(name)


def _apply_encoder_language(settings: TitleSettings, encoder_directory: Path) -> TitleSettings:
    with open_model_directory(encoder_directory, ENCODER_KIND) as (_, version):
        language = TitlePreprocessor.load(encoder_directory, version).language
    if settings.data.language not in ("auto", language):
        reason = f"the encoder {encoder_directory} was pretrained with '{language}'"
        settings.refuse_overrides("data.language", reason=reason)
    data_settings = settings.data.model_copy(update={"language": language})
    return settings.model_copy(update={"data": data_settings})
