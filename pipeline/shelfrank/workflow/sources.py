"""A run's input data: files, directories and in-memory tables."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import pandas as pd

from shelfrank.config.base import BUNDLED_DIRECTORY
from shelfrank.config.settings import Settings
from shelfrank.core.errors import InputError
from shelfrank.datasets.feature_function import FeatureFunction
from shelfrank.datasets.layouts import list_source_files
from shelfrank.datasets.pairs import hash_columns
from shelfrank.storage.files import hash_file
from shelfrank.tables.cells import convert_to_text
from shelfrank.tables.conversion import convert_to_frame

type Source = Path | pd.DataFrame


@dataclass(frozen=True)
class DataSources:
    judgments: list[Source]
    catalog: Source | None = None
    queries: Path | None = None
    corrections: Path | None = None
    feature_function: FeatureFunction | None = None

    @classmethod
    def resolve(
        cls,
        data: Any,
        products: Any,
        settings: Settings,
        feature_function: FeatureFunction | None = None,
    ) -> Self:
        """Convert the arguments of `shelfrank.train`. Without `data`, use `data.source`."""
        if data is None:
            data = _get_default_data(settings)
        is_list = isinstance(data, list | tuple) and all(map(_is_path_or_table, data))
        judgments = [_convert_source(item, "data") for item in (data if is_list else [data])]
        if not judgments:
            raise InputError("data is an empty list; expected a path, a table or a list of them")
        if feature_function is not None and not callable(feature_function):
            raise InputError(
                f"feature_function must be callable or None, got {type(feature_function).__name__}"
            )
        catalog = None if products is None else _convert_source(products, "products")
        queries = _resolve_file(settings.data.queries, "data.queries")
        corrections = _resolve_file(settings.data.corrections, "data.corrections")
        return cls(judgments, catalog, queries, corrections, feature_function)

    def list_files(self) -> list[Path]:
        """Return the input files. `corrections` is omitted: it may be in the run directory."""
        sources = (*self.judgments, self.catalog, self.queries)
        paths = [source for source in sources if isinstance(source, Path)]
        return [file for path in paths for file in list_source_files(path)]

    def hash_content(self) -> list[Any]:
        """Return digests for a cache key. `list_source_files` refuses an oversized file first."""
        sources = (*self.judgments, self.catalog, self.queries, self.corrections)
        return [hash_source(source) for source in sources]


def _resolve_file(value: str | None, setting: str) -> Path | None:
    if value and not Path(value).is_file():
        raise InputError(f"{setting}: {value}: no such file")
    return Path(value) if value else None


def _is_path_or_table(value: Any) -> bool:
    return isinstance(value, str | os.PathLike) or hasattr(value, "columns")


def _convert_source(value: Any, name: str) -> Source:
    return Path(value) if isinstance(value, str | os.PathLike) else convert_to_frame(value, name)


def hash_source(source: Source | None) -> Any:
    """Return JSON-serializable digests of the content of `source`."""
    if source is None:
        return None
    if isinstance(source, Path):
        root = source if source.is_dir() else source.parent
        return [(f.relative_to(root).as_posix(), hash_file(f)) for f in list_source_files(source)]
    return [(str(name), str(column.dtype), _hash_column(column)) for name, column in source.items()]


def _hash_column(column: pd.Series) -> str:
    # A column that training does not read may hold any object, such as a dict of attributes.
    return hash_columns(convert_to_text(column, repr).to_frame("text"), ("text",))


def _get_default_data(settings: Settings) -> Path:
    if settings.data.source == "demo":
        return BUNDLED_DIRECTORY / "inputs" / "demo" / "pairs.csv"
    if settings.data.source == "esci":
        from shelfrank.datasets.download import download_esci

        return download_esci()
    raise InputError("no data was given, and data.source is not set")
