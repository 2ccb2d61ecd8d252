"""Reading a dataset from flat tables, other tools' exports, or directories in a known layout."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from shelfrank.config.data import TableSettings
from shelfrank.core.errors import InputError, SettingsError
from shelfrank.core.logging import logger
from shelfrank.datasets.catalog import Catalog
from shelfrank.datasets.competition import list_competition_files, read_competition_layout
from shelfrank.datasets.feature_function import FeatureFunction, apply_feature_function
from shelfrank.datasets.formats.collections import (
    find_collection_files,
    join_queries,
    read_query_file,
)
from shelfrank.datasets.formats.reading import Source, read_judgment_source, read_product_source
from shelfrank.datasets.formats.scales import assign_default_grades, format_grades
from shelfrank.datasets.parts import DatasetLayout, DatasetPart
from shelfrank.datasets.splits import read_split
from shelfrank.datasets.targets import has_teacher_columns
from shelfrank.tables.columns import Table
from shelfrank.tables.names import normalize_header
from shelfrank.tables.reading import check_file_size, read_table

RELEASED_EXAMPLES = "shopping_queries_dataset_examples.parquet"
RELEASED_PRODUCTS = "shopping_queries_dataset_products.parquet"

type Sources = Source | Sequence[Source]


def list_sources(sources: Sources) -> list[Source]:
    """Return one source or a sequence of them as a list, with strings converted to paths."""
    items = sources if isinstance(sources, list | tuple) else [sources]
    if not items:
        raise InputError("`data` is empty; expected at least one path or DataFrame")
    source_list = [Path(item) if isinstance(item, str) else item for item in items]
    paths = [source.resolve() for source in source_list if isinstance(source, Path)]
    if repeated := [path for path in paths if paths.count(path) > 1]:
        raise InputError(f"{repeated[0]}: is given more than once in `data`")
    return source_list


def list_source_files(path: Path) -> list[Path]:
    """Return the files that `read_layout` may read for `path`.

    Raises:
        InputError: `path` is missing or has no known layout, or a file exceeds the size limit.
    """
    if path.is_file():
        files = [path]
    elif not path.is_dir():
        raise InputError(f"{path}: no such file or directory")
    elif collection := find_collection_files(path):
        files = collection.list_existing()
    elif (path / RELEASED_EXAMPLES).exists():
        if not (path / RELEASED_PRODUCTS).exists():
            raise InputError(f"{path}: has {RELEASED_EXAMPLES} but not {RELEASED_PRODUCTS}")
        files = [path / RELEASED_EXAMPLES, path / RELEASED_PRODUCTS]
    elif not (files := list_competition_files(path)):
        raise InputError(
            f"{path}: has neither {RELEASED_EXAMPLES} nor the competition's train-v0.3.csv, "
            "WANDS' label.csv or BEIR's qrels/; for a flat table, give the path of the file"
        )
    for file in files:
        check_file_size(file)
    return files


def read_layout(
    sources: Sources,
    settings: TableSettings,
    products: Source | None = None,
    *,
    require_query_text: bool = True,
    other_tables: Sequence[Table] = (),
    feature_function: FeatureFunction | None = None,
) -> DatasetLayout:
    """Read every source, and group the rows by their declared split.

    Args:
        sources: Flat tables, exports, or directories in the layout of ESCI, WANDS or BEIR.
        settings: The headers and file options. A table may have the standard name of a column
            instead of its configured header.
        products: The catalog of every source but an ESCI directory.
        require_query_text: If false, as for evaluation, a table may have `query_id` instead of
            `query`, and the corpus of a WANDS or BEIR directory is not read.
        other_tables: Further inputs of the command, in which a configured header may occur.
        feature_function: Computes further columns from all rows.

    Raises:
        InputError: A source cannot be read or lacks a column.
        SettingsError: `columns.*` or `products` is given with only ESCI directories.
    """
    source_list = list_sources(sources)
    reader = _FlatSourceReader(settings, products, require_query_text)
    layouts = []
    for index, source in enumerate(source_list):
        if not isinstance(source, Path) or list_source_files(source) == [source]:
            name = f"data[{index}]" if len(source_list) > 1 else "data"
            layouts.append(DatasetLayout(unsplit=[reader.read_part(source, name)]))
        elif find_collection_files(source):
            layouts.append(DatasetLayout(unsplit=reader.read_collection(source)))
        else:
            layouts.append(_read_esci_directory(source, settings))
    headers = settings.columns.model_dump(exclude_none=True)
    if reader.tables:
        _require_headers([*reader.tables, *other_tables], reader.lookup_headers, headers)
        assign_default_grades(reader.tables)
        if not require_query_text and not settings.data.labels:  # a run's summary has them
            for table in filter(lambda table: table.default_grades, reader.tables):
                logger.info(
                    "%s: default data.labels=%s",
                    table.origin,
                    format_grades(table.default_grades or {}),
                )
    elif headers or products is not None:
        raise SettingsError(
            f"{source_list[0]}: the `columns` settings and `products` apply to flat tables, not to "
            "a directory"
        )
    layout = _concatenate_layouts(layouts)
    if feature_function is not None:
        layout = apply_feature_function(layout, feature_function)
    grouped = [replace(layout, unsplit=[]), *map(_group_by_split, layout.unsplit)]
    return replace(_concatenate_layouts(grouped), computed_features=layout.computed_features)


class _FlatSourceReader:
    """Reads tables of judgments with their query files and catalogs, each of those once."""

    def __init__(self, settings: TableSettings, products: Source | None, needs_text: bool) -> None:
        self.settings, self.products, self.needs_text = settings, products, needs_text
        self.tables: list[Table] = []
        self.lookup_headers: list[object] = []  # of the catalogs and query files
        self._catalogs: dict[Path | None, Catalog] = {}
        self._query_tables: dict[Path, Table] = {}

    def read_collection(self, directory: Path) -> list[DatasetPart]:
        files = find_collection_files(directory)
        assert files is not None
        queries = files.queries if self.needs_text or files.queries.is_file() else None
        corpus = files.corpus if self.needs_text else None
        return [
            self.read_part(path, "data", queries, corpus, split)
            for path, split in files.judgments.items()
        ]

    def read_part(
        self,
        source: Source,
        name: str,
        queries: Path | None = None,
        corpus: Path | None = None,
        split: str | None = None,
    ) -> DatasetPart:
        """Read `source`. `data.queries` and `products` replace `queries` and `corpus`."""
        table, data = read_judgment_source(source, name, self.settings), self.settings.data
        queries = Path(data.queries) if data.queries else queries
        has_ids_only = "query" not in table and "query_id" in table
        if has_ids_only and queries is not None:
            table = join_queries(table, self._read_queries(queries))
        if split is not None:
            table = table.add_columns(pd.DataFrame({"split": split}, table.frame.index))
        self._require_columns(table)
        self.tables.append(table)
        if self.products is None and corpus is None:
            return DatasetPart(table)
        return DatasetPart(table, self._read_catalog(corpus, allow_headerless=has_ids_only))

    def _require_columns(self, table: Table) -> None:
        headers = self.settings.columns.model_dump()
        if "query" not in table and "query_id" not in table:
            _raise_missing_column(table, "query", headers["query"])
        if "query" not in table and self.needs_text:
            raise InputError(
                f"{table.format_missing_column(headers['query'] or 'query')}; set columns.query "
                "to its header, or data.queries to a file of query ids and texts"
            )
        has_teacher = has_teacher_columns(table, self.settings.data.soft_labels)
        if "esci_label" not in table and not has_teacher:
            _raise_missing_column(table, "esci_label", headers["esci_label"])

    def _read_queries(self, path: Path) -> Table:
        if path not in self._query_tables:
            headers, options = self.settings.columns.model_dump(), self.settings.files.to_options()
            self._query_tables[path] = read_query_file(path, headers, options)
            self.lookup_headers += self._query_tables[path].frame.columns.tolist()
        return self._query_tables[path]

    def _read_catalog(self, corpus: Path | None, allow_headerless: bool) -> Catalog:
        key = corpus if self.products is None else None
        if key not in self._catalogs:
            source = corpus if self.products is None else self.products
            assert source is not None
            table = read_product_source(source, self.settings, allow_headerless)
            self.lookup_headers += table.frame.columns.tolist()
            self._catalogs[key] = Catalog(table)
        return self._catalogs[key]


def _concatenate_layouts(layouts: list[DatasetLayout]) -> DatasetLayout:
    return DatasetLayout(
        train=[part for layout in layouts for part in layout.train],
        test=[part for layout in layouts for part in layout.test],
        unsplit=[part for layout in layouts for part in layout.unsplit],
    )


def _require_headers(
    tables: list[Table], lookup_headers: list[object], headers: dict[str, str]
) -> None:
    """Each of the configured `headers` must occur in one of `tables`, or in `lookup_headers`."""
    available = {normalize_header(header) for table in tables for header in table.frame.columns}
    available.update(map(normalize_header, lookup_headers))
    for name, header in headers.items():
        if normalize_header(header) not in available:
            _raise_missing_column(tables[0], name, header)


def _raise_missing_column(table: Table, name: str, header: str | None) -> None:
    Table(table.frame, table.origin, headers={name: header}).require(name)


def _read_esci_directory(directory: Path, settings: TableSettings) -> DatasetLayout:
    options = settings.files.to_options()
    if not (directory / RELEASED_EXAMPLES).exists():
        return read_competition_layout(directory, options)
    examples = read_table(directory / RELEASED_EXAMPLES, options=options)
    examples.require("query", "esci_label")
    catalog = Catalog(read_table(directory / RELEASED_PRODUCTS, options=options))
    return DatasetLayout(unsplit=[DatasetPart(examples, catalog)])


def _group_by_split(part: DatasetPart) -> DatasetLayout:
    if "split" not in part.table:
        return DatasetLayout(unsplit=[part])
    # Validation rows are training rows, because models are selected by cross-validation.
    is_test = (read_split(part.table) == "test").to_numpy()
    test_parts = [part.filter_rows(is_test)] if is_test.any() else []
    return DatasetLayout(train=[part.filter_rows(~is_test)], test=test_parts)
