"""Selecting the judged rows on which systems are evaluated."""

from dataclasses import dataclass, replace
from functools import cached_property

import pandas as pd

from shelfrank.config.data import DataSettings, TableSettings
from shelfrank.core.errors import InputError
from shelfrank.core.logging import logger
from shelfrank.datasets.ids import generate_ids
from shelfrank.datasets.input_rows import HELD_OUT_COUNT_COLUMN, MERGED_LABEL_COLUMN
from shelfrank.datasets.judgments import add_judgments
from shelfrank.datasets.labels import LABEL_CODES, LABEL_NAMES, UNLABELED, read_labels
from shelfrank.datasets.layouts import Sources, read_layout
from shelfrank.datasets.parts import DatasetLayout, DatasetPart, format_origins
from shelfrank.datasets.queries import build_query_keys, read_normalized_queries, read_query_ids
from shelfrank.datasets.raters import merge_evaluation_rows
from shelfrank.evaluation.metrics import fill_task_flags
from shelfrank.tables.columns import PRODUCT_TEXT_COLUMNS, Table
from shelfrank.text.arrays import clean_column, convert_to_array, convert_to_series, get_empty_mask


@dataclass(frozen=True)
class JudgmentSet:
    """The rows of `parts`, concatenated."""

    parts: list[DatasetPart]
    settings: DataSettings

    @property
    def origin(self) -> str:
        return format_origins(self.parts)

    @cached_property
    def _unmerged_rows(self) -> pd.DataFrame:
        grades, gains = self.settings.labels, self.settings.gains
        frames = [add_judgments(_read_keys(part.table), part, grades, gains) for part in self.parts]
        return pd.concat(frames, ignore_index=True)

    @cached_property
    def rows(self) -> pd.DataFrame:
        """An evaluation frame without outputs. Copies of a pair are UNLABELED, except for one."""
        rows = merge_evaluation_rows(self._unmerged_rows, self.parts, self.settings)
        return fill_task_flags(rows)

    @cached_property
    def ids(self) -> pd.DataFrame:
        """The ids that a run's submissions have for these rows."""
        rows = self._unmerged_rows
        if (rows["product_id"] == "").any():
            for name in PRODUCT_TEXT_COLUMNS:
                texts = [clean_column(part.table.get_text(name)) for part in self.parts]
                rows = rows.assign(**{name: pd.concat(texts, ignore_index=True)})
        return generate_ids(rows, self.parts)


def _read_keys(table: Table) -> pd.DataFrame:
    """Return the columns of pairs that need no product text."""
    query_ids, locales = read_query_ids(table), table.get_keywords("locale")
    if "query" not in table:
        table.require_values("query_id", get_empty_mask(query_ids))
    queries = clean_column(table.get_text("query"))
    query_keys = build_query_keys(query_ids, convert_to_array(locales), convert_to_array(queries))
    return pd.DataFrame(
        {
            "query": queries,
            "query_key": convert_to_series(query_keys),
            "locale": locales,
            "product_id": table.get_identifiers("product_id"),
        }
    )


def read_judgments(
    sources: Sources, settings: TableSettings, prediction_tables: list[Table]
) -> tuple[JudgmentSet, JudgmentSet]:
    """Return the test rows, and the other rows, whose predictions are ignored.

    A table without a split consists of test rows, unless one of `prediction_tables` is a run's
    `predictions.parquet`: then its test rows are those that the run held out.
    """
    grades = settings.data.labels
    layout = read_layout(
        sources, settings, require_query_text=False, other_tables=prediction_tables
    )
    held_out = [t for t in prediction_tables if HELD_OUT_COUNT_COLUMN in t and len(t)]
    if held_out and layout.unsplit:
        layout = _select_held_out_rows(layout, held_out, grades)
    test = JudgmentSet([*map(_use_merged_labels, (*layout.test, *layout.unsplit))], settings.data)
    if not test.parts:
        raise InputError(f"{format_origins(layout.parts)}: has no test rows")
    if (test.rows["label"] == UNLABELED).all():
        header = test.parts[0].table.describe_column("esci_label")
        raise InputError(f"{test.origin}: the rows to score have no {header}")
    return test, JudgmentSet(layout.train, settings.data)


def _use_merged_labels(part: DatasetPart) -> DatasetPart:
    """In a run's `predictions.parquet`, the user's label column has only one rater's value."""
    table, header = part.table, part.table.get_header("esci_label")
    if not header or MERGED_LABEL_COLUMN not in table:
        return part
    # `data.labels` may give a letter grade such as "E" another meaning.
    names = dict(zip(LABEL_CODES, LABEL_NAMES, strict=True))
    labels = table.get_text(MERGED_LABEL_COLUMN).replace(names).to_frame(header)
    return replace(part, table=table.drop_column(header).add_columns(labels))


def _select_held_out_rows(
    layout: DatasetLayout, prediction_tables: list[Table], grades: dict[str, str]
) -> DatasetLayout:
    """Split `layout.unsplit` by the queries that every one of `prediction_tables` has."""
    for table in prediction_tables:
        if counts := {*table.get_identifiers(HELD_OUT_COUNT_COLUMN)} - {str(len(table))}:
            raise InputError(
                f"{table.origin}: has {len(table)} of the {min(counts)} rows that its run held out"
            )
    train, test = list(layout.train), list(layout.test)
    for part in layout.unsplit:
        read_queries = read_normalized_queries if "query" in part.table else _read_query_ids
        test_queries = set.intersection(*(set(read_queries(t)) for t in prediction_tables))
        queries = read_queries(part.table)
        is_rated = read_labels(part.table, "esci_label", grades) != UNLABELED
        is_test = queries.isin(test_queries).to_numpy() & is_rated
        logger.warning(
            "%s has no split: scoring the %d of its %d queries that the run held out",
            *(part.table.origin, queries[is_test].nunique(), queries.nunique()),
        )
        train.append(part.filter_rows(~is_test))
        if is_test.any():
            test.append(part.filter_rows(is_test))
    return DatasetLayout(train, test)


def _read_query_ids(table: Table) -> pd.Series:
    return convert_to_series(read_query_ids(table))
