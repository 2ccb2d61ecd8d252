"""Training a title model, or pretraining an encoder, into a self-contained directory."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from shelfrank.core.errors import InputError
from shelfrank.storage.files import write_atomically
from shelfrank.storage.manifest import check_replaceable, write_manifest
from shelfrank.storage.records import write_record
from shelfrank.storage.run_directory import RunDirectory, open_work_directory
from shelfrank.storage.schemas.titles import METRICS_FILE, MetricsRecord
from shelfrank.titles.acceptance import check_precision
from shelfrank.titles.browsing_sessions import build_browsing_sessions
from shelfrank.titles.calibration import calibrate_model
from shelfrank.titles.context import TrainingContext
from shelfrank.titles.encoder import ENCODER_KIND
from shelfrank.titles.fitting import fit_and_evaluate
from shelfrank.titles.inputs import (
    COMMON_SETTINGS,
    SESSION_SETTINGS,
    InputSources,
    check_environment,
    check_headers,
    check_request,
    open_table,
    read_inputs,
)
from shelfrank.titles.normalization import resolve_language
from shelfrank.titles.predictor import MODEL_KIND
from shelfrank.titles.preprocessing import TitlePreprocessor
from shelfrank.titles.registry import (
    DEFAULT_PRECISION,
    NETWORK_LIBRARIES,
    PRETRAINING_SETTINGS,
    get_model_spec,
)
from shelfrank.titles.settings import TitleSettings
from shelfrank.titles.task import build_task


def train_model(
    sources: InputSources,
    label_column: str,
    positive_label: str | None,
    model_name: str,
    settings: TitleSettings,
    output_directory: Path,
    precision: float = DEFAULT_PRECISION,
) -> MetricsRecord:
    """Train and save a model, and return the metrics that are saved with it."""
    check_precision(precision)
    spec = get_model_spec(model_name)
    check_request([spec], sources, settings)
    check_replaceable(output_directory, MODEL_KIND)
    inputs = read_inputs(sources, [label_column], settings)
    task = build_task(inputs.table, label_column, positive_label, inputs.settings, needs_test=False)
    with _write_model(output_directory, MODEL_KIND, settings) as (directory, work_directory):
        context = TrainingContext(
            settings, task, inputs.browsing_sessions, inputs.encoder_directory, work_directory
        )
        context.check_model_inputs(spec)
        key = [spec.name, spec.version, task.compute_digest(), context.compute_cache_inputs(spec)]
        with work_directory.open_checkpoint_directory("model", key):
            result = fit_and_evaluate(spec, task, context, settings.seed, directory, refit=True)
            metrics = calibrate_model(task, result, precision, directory)
        write_record(directory / METRICS_FILE, metrics)
    return metrics


def pretrain_encoder(
    sessions_path: Path, titles_path: Path | None, settings: TitleSettings, output_directory: Path
) -> None:
    """Pretrain and save a BYOL encoder. `titles_path` has the titles if the sessions lack them."""
    supported_keys = [*COMMON_SETTINGS, *SESSION_SETTINGS, *PRETRAINING_SETTINGS]
    settings.check_overrides(supported_keys, "titles pretrain")
    check_environment(NETWORK_LIBRARIES)
    check_replaceable(output_directory, ENCODER_KIND)
    events = open_table(sessions_path, "sessions", settings)
    catalog = open_table(titles_path, "titles", settings) if titles_path else None
    if catalog is not None and "title" in events:
        raise InputError(f"{events.origin}: has its own title column, so `titles` would be unused")
    tables = [events] if catalog is None else [events, catalog]
    check_headers(tables, settings, ("title", "time", "product_id", "position", "user_id"))
    browsing_sessions = build_browsing_sessions(events, catalog, settings)
    products = browsing_sessions.products
    language = resolve_language(products.get_text("title"), settings.data.language)
    from shelfrank.titles.cnn import byol

    key = [byol.STEP_VERSION, byol.compute_cache_inputs(browsing_sessions, language, settings)]
    with (
        _write_model(output_directory, ENCODER_KIND, settings) as (directory, work_directory),
        work_directory.open_checkpoint_directory("encoder", key) as checkpoint_directory,
    ):
        byol.train_encoder(browsing_sessions, language, settings, checkpoint_directory, directory)
        TitlePreprocessor.from_table(products, language).save(directory)


@contextmanager
def _write_model(
    output_directory: Path, kind: str, settings: TitleSettings
) -> Iterator[tuple[Path, RunDirectory]]:
    """Yield a directory that replaces `output_directory` on success, and a work directory."""
    with (
        write_atomically(output_directory) as directory,
        open_work_directory(output_directory) as work_directory,
    ):
        directory.mkdir()
        yield directory, work_directory
        (directory / "config.yaml").write_text(settings.to_yaml(), encoding="utf-8")
        write_manifest(directory, kind)
        check_replaceable(output_directory, kind)  # files may have been added during training
