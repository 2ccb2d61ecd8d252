"""The summary of a prepared dataset: counts, raters' agreement, columns and features."""

import numpy as np
import pandas as pd

from shelfrank.config.data import DataSettings
from shelfrank.datasets.agreement import compute_observed_agreement, compute_ordinal_alpha
from shelfrank.datasets.formats.quepid import RATER_COLUMN
from shelfrank.datasets.formats.scales import format_grades
from shelfrank.datasets.input_rows import STANDARD_COLUMNS
from shelfrank.datasets.labels import LABEL_CODES, UNLABELED
from shelfrank.datasets.leakage import find_leaking_features
from shelfrank.datasets.parts import TASK_FLAG_COLUMNS, DatasetPart
from shelfrank.datasets.user_features import FEATURE_PREFIX, get_feature_kinds
from shelfrank.storage.schemas.dataset import (
    AgreementRecord,
    DatasetSummary,
    FeatureRecord,
    SplitRecord,
    TableRecord,
)
from shelfrank.tables.columns import Table

MAX_LISTED_COLUMNS = 30


def summarize_split(pairs: pd.DataFrame) -> SplitRecord:
    labels = pairs["label"].to_numpy()
    labels = labels[pairs.get("has_label", labels != UNLABELED)]
    counts = np.bincount(labels, minlength=len(LABEL_CODES)).tolist()
    return SplitRecord(
        row_count=len(pairs),
        query_count=int(pairs["query_key"].nunique()),
        label_counts=dict(zip(LABEL_CODES, counts, strict=True)),
        unlabeled_count=len(pairs) - len(labels),
    )


def summarize_agreement(class_counts: np.ndarray) -> AgreementRecord | None:
    """Return the agreement of the ratings `class_counts` [pairs, 4], or None without any."""
    if not len(class_counts):
        return None
    return AgreementRecord(
        pair_count=len(class_counts),
        rating_count=int(class_counts.sum()),
        observed_agreement=compute_observed_agreement(class_counts),
        alpha=compute_ordinal_alpha(class_counts),
    )


def summarize_features(train: pd.DataFrame) -> dict[str, FeatureRecord]:
    leaks, records = find_leaking_features(train), {}
    for name, kind in get_feature_kinds(train).items():
        values = train[FEATURE_PREFIX + name]
        values = values.dropna() if kind == "numeric" else values[values != ""]
        missing_fraction = 1 - len(values) / len(train)
        records[name] = FeatureRecord(
            kind, int(values.nunique()), missing_fraction, leaks.get(name)
        )
    return records


def summarize_tables(
    parts: list[DatasetPart], features: list[str], settings: DataSettings
) -> list[TableRecord]:
    """Return a record for each distinct table of `parts`, then for each of their catalogs."""
    records, catalog_records = {}, {}
    for part in parts:
        table, catalog = part.table, part.catalog
        catalog_features = [name for name in features if catalog and catalog.has_column(name)]
        if catalog is not None:
            used = {*catalog.used_headers, *_find_headers(catalog.attributes, catalog_features)}
            catalog_records[catalog.origin] = _build_table_record(
                catalog.origin, catalog.headers, used, {}, []
            )
        if table.origin in records:
            continue
        names = [name for name in STANDARD_COLUMNS if not (catalog and name in catalog.texts)]
        used = {*map(table.get_header, [*names, *TASK_FLAG_COLUMNS.values()])}
        used |= _find_headers(table, [name for name in features if name not in catalog_features])
        used |= _find_headers(table, settings.list_headers(with_features=False))
        raters = _list_raters(
            [other.table for other in parts if other.table.origin == table.origin]
        )
        headers = [str(header) for header in table.frame.columns]
        grades = {} if settings.labels else dict(table.default_grades or {})
        if raters:
            used.add(table.get_header(RATER_COLUMN))
        records[table.origin] = _build_table_record(table.origin, headers, used, grades, raters)
    return [*records.values(), *catalog_records.values()]


def _find_headers(table: Table, names: list[str]) -> set[str | None]:
    columns = {name: table.select_column(name) for name in names}
    return {column.get_header(name) for name, column in columns.items() if column is not None}


def _list_raters(tables: list[Table]) -> list[str]:
    if not tables[0].export_format or RATER_COLUMN not in tables[0]:
        return []
    return sorted(
        {name for table in tables for name in table.get_text(RATER_COLUMN).unique()} - {""}
    )


def _build_table_record(
    origin: str,
    headers: list[str],
    used: set[str | None],
    grades: dict[str, str],
    raters: list[str],
) -> TableRecord:
    ignored = [header for header in headers if header not in used and header.strip()]
    return TableRecord(
        origin, [header for header in headers if header in used], ignored, grades, raters
    )


def format_summary(summary: DatasetSummary) -> list[str]:
    """Return the lines that the `prepare` stage prints."""
    lines = [
        f"training: {_format_split(summary.train, 'teacher only')}; {summary.fold_count} folds"
    ]
    lines.append(
        f"test: {_format_split(summary.test, 'unlabeled') if summary.test.row_count else 'no rows'}"
    )
    if summary.unrated_row_count or summary.empty_query_count:
        lines.append(
            f"skipped: {summary.unrated_row_count:,} unrated rows, "
            f"{summary.empty_query_count:,} queries without results"
        )
    if agreement := summary.agreement:
        alpha = "undefined" if agreement.alpha is None else f"{agreement.alpha:.3f}"
        lines.append(
            f"raters: {agreement.rating_count:,} ratings of {agreement.pair_count:,} pairs were "
            f"merged; agreement {agreement.observed_agreement:.1%}, Krippendorff's alpha {alpha}"
        )
    if summary.corrected_row_count:
        lines.append(f"corrections: {summary.corrected_row_count:,} training rows")
    for table in summary.tables:
        details = [f"used {_format_names(table.used_columns)}"]
        if table.ignored_columns:
            details.append(f"ignored {_format_names(table.ignored_columns)}")
        if table.raters:
            details.append(f"raters {_format_names(table.raters)}")
        if table.default_grades:
            details.append(f"default data.labels={format_grades(table.default_grades)}")
        lines.append(f"{table.origin}: {'; '.join(details)}")
    for name, feature in summary.features.items():
        lines.append(
            f"feature {name}: {feature.kind}, {feature.distinct_count:,} distinct values, "
            f"{feature.missing_fraction:.1%} missing"
        )
    if any(table.ignored_columns for table in summary.tables):
        lines.append("an ignored column that is known at search time can be added to data.features")
    return lines


def format_leak_warnings(summary: DatasetSummary) -> list[str]:
    """Return a message for each feature that determines the label."""
    return [
        f"feature '{name}' leaks the label: by itself it removes "
        f"{feature.leak_error_reduction:.0%} of the majority label's errors on other folds. If it "
        "is derived from the judgments, the metrics are too high; remove it from data.features"
        for name, feature in summary.features.items()
        if feature.leak_error_reduction is not None
    ]


def _format_split(split: SplitRecord, unlabeled_name: str) -> str:
    counts = split.label_counts | (
        {unlabeled_name: split.unlabeled_count} if split.unlabeled_count else {}
    )
    labels = ", ".join(f"{name} {count:,}" for name, count in counts.items())
    return f"{split.row_count:,} rows, {split.query_count:,} queries ({labels})"


def _format_names(names: list[str]) -> str:
    remainder = len(names) - MAX_LISTED_COLUMNS
    return ", ".join(names[:MAX_LISTED_COLUMNS]) + (
        f" and {remainder} more" if remainder > 0 else ""
    )
