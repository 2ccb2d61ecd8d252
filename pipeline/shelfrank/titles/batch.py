"""Streaming a table file through a title model or encoder."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import pandas as pd

from shelfrank.core.logging import create_progress_bar
from shelfrank.datasets.variants import TitleReader
from shelfrank.storage.schemas.titles import CLASSES_FILE
from shelfrank.tables.reading import read_chunks
from shelfrank.tables.writing import check_writable, write_chunks
from shelfrank.titles.encoder import TitleEncoder
from shelfrank.titles.model import TitleModel
from shelfrank.titles.preprocessing import INPUT_COLUMNS, TitlePreprocessor
from shelfrank.titles.settings import TitleSettings

CHUNK_ROWS = 20_000
SCORING_SETTINGS = ("columns.title", "columns.product_id", "files")


def predict_file(
    model_directory: Path,
    input_path: Path,
    output_path: Path,
    settings: TitleSettings,
    top_k: int | None = None,
    precision: float | None = None,
) -> None:
    """Write the rows of `input_path` with the output columns of `TitleModel.predict`."""
    settings.check_overrides(SCORING_SETTINGS, "titles predict")
    check_writable(output_path, [model_directory, input_path])
    model = TitleModel.load(model_directory)
    model.predictor.check_options(top_k, precision)
    append_columns = partial(model.predictor.append_predictions, top_k=top_k, precision=precision)
    _transform_file(input_path, output_path, model.preprocessor, append_columns, settings)


def embed_file(
    model_directory: Path, input_path: Path, output_path: Path, settings: TitleSettings
) -> None:
    """Write the rows of `input_path` with their embeddings, from a model or an encoder."""
    settings.check_overrides(SCORING_SETTINGS, "titles embed")
    check_writable(output_path, [model_directory, input_path])
    if (model_directory / CLASSES_FILE).exists():
        encoder = TitleModel.load(model_directory).get_encoder()
    else:
        encoder = TitleEncoder.load(model_directory)
    append_columns = encoder.append_embeddings
    _transform_file(input_path, output_path, encoder.preprocessor, append_columns, settings)


def _transform_file(
    input_path: Path,
    output_path: Path,
    preprocessor: TitlePreprocessor,
    append_columns: Callable[[pd.DataFrame, pd.DataFrame], pd.DataFrame],
    settings: TitleSettings,
) -> None:
    headers = settings.columns.model_dump(include=set(INPUT_COLUMNS))
    training_headers = [header for header in preprocessor.headers.values() if header]
    options = settings.files.to_options()

    def transform_chunks() -> Iterator[pd.DataFrame]:
        reader = TitleReader()
        for table in read_chunks(
            input_path, CHUNK_ROWS, headers, training_headers, options=options
        ):
            table.require(*(name for name, header in headers.items() if header))
            yield append_columns(table.frame, preprocessor.preprocess_table(table, reader))
            progress_bar.update(len(table))

    with create_progress_bar(input_path.name, None, "title") as progress_bar:
        write_chunks(transform_chunks(), output_path)
