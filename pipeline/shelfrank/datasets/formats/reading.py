"""Reading one source of judgments or products, in any flat or export format."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from shelfrank.config.data import TableSettings
from shelfrank.core.errors import InputError
from shelfrank.datasets.formats import opensearch, quepid
from shelfrank.datasets.formats.collections import read_id_text_lines
from shelfrank.datasets.formats.scales import map_scale
from shelfrank.datasets.input_rows import STANDARD_COLUMNS
from shelfrank.tables.columns import Table
from shelfrank.tables.compression import READ_ERRORS
from shelfrank.tables.conversion import convert_to_frame
from shelfrank.tables.export_headers import rename_repeated_fields
from shelfrank.tables.names import Headers, normalize_header
from shelfrank.tables.reading import read_json_document, read_table
from shelfrank.tables.trec import is_qrels_file, read_qrels

type Source = Path | pd.DataFrame | Table


def read_source(
    source: Source, name: str, settings: TableSettings, extra_names: Sequence[str] = ()
) -> Table:
    """Return a file or an in-memory table under `settings`.

    `name` identifies an in-memory table, and `extra_names` help to identify a file's header row.
    """
    headers = settings.columns.model_dump()
    default_headers: Headers = dict.fromkeys(headers)
    if isinstance(source, str | Path):
        known_headers = [*filter(None, headers.values()), *extra_names]
        options = settings.files.to_options()
        table = read_table(Path(source), default_headers, known_headers, options=options)
    elif isinstance(source, Table):
        table = source
    else:
        frame = rename_repeated_fields(convert_to_frame(source, name))
        table = Table(frame, name, headers=default_headers)
    return table.with_header_preferences(headers)


def read_judgment_source(source: Source, name: str, settings: TableSettings) -> Table:
    """Return `read_source`, with qrels, books and judgment lists as one row per rating."""
    if isinstance(source, Path):
        if is_qrels_file(source):
            source = read_qrels(source, settings.files.to_options())
        elif (export := _read_json_export(source, settings)) is not None:
            source = export
    table = read_source(source, name, settings)
    if not quepid.is_book_table(table) or settings.columns.esci_label:
        return table
    other_headers = [*map(table.get_header, STANDARD_COLUMNS), *settings.data.list_headers()]
    other_keys = {"docid", *map(normalize_header, filter(None, other_headers))}
    return quepid.stack_rater_columns(table, other_keys)


def _read_json_export(path: Path, settings: TableSettings) -> Table | None:
    keys = (quepid.BOOK_KEY, opensearch.RATINGS_KEY)
    if not (match := read_json_document(path, keys, settings.files.to_options())):
        return None
    key, document = match
    try:
        if key == opensearch.RATINGS_KEY:
            table, scale = opensearch.parse_judgment_list(document, str(path)), None
        else:
            table, scale = quepid.parse_book_json(document, str(path))
    except READ_ERRORS as error:
        raise InputError(f"{path}: cannot be read: {error}") from None
    table.configurable_names = frozenset(settings.columns.model_dump())
    table.default_grades = map_scale(scale) if scale else None
    return table


def read_product_source(source: Source, settings: TableSettings, allow_headerless: bool) -> Table:
    """Return `read_source` of a catalog, which may be a TREC corpus of `id<TAB>text` lines."""
    if allow_headerless and isinstance(source, Path):
        headers = settings.columns.model_dump(exclude_none=True).values()
        columns, options = ("product_id", "product_title"), settings.files.to_options()
        if (corpus := read_id_text_lines(source, columns, headers, options)) is not None:
            return corpus
    return read_source(source, "products", settings)
