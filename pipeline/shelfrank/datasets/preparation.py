"""The prepare stage: validated, cleaned pairs with labels, ids and folds."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from shelfrank.config.data import DataSettings
from shelfrank.config.settings import Settings
from shelfrank.config.training import EncoderSettings
from shelfrank.core.errors import InputError, SettingsError, format_sample_values
from shelfrank.core.logging import logger
from shelfrank.core.read_options import ReadOptions
from shelfrank.datasets import summary
from shelfrank.datasets.corrections import apply_corrections
from shelfrank.datasets.formats.reading import Source
from shelfrank.datasets.holdout import split_layout
from shelfrank.datasets.ids import check_example_ids, generate_ids
from shelfrank.datasets.input_rows import MERGED_LABEL_COLUMN, build_test_input
from shelfrank.datasets.judgments import (
    build_test_pairs,
    build_training_pairs,
    find_unrated_rows,
)
from shelfrank.datasets.labels import LABEL_CODES, UNLABELED
from shelfrank.datasets.layouts import Sources, read_layout
from shelfrank.datasets.pairs import (
    CONTENT_COLUMNS,
    build_pairs,
    get_locale_mask,
    hash_rows,
    list_product_fields,
    require_locale_coverage,
)
from shelfrank.datasets.parts import DatasetLayout, DatasetPart, format_origins
from shelfrank.datasets.placeholders import count_queries
from shelfrank.datasets.prepared import PreparedDataset
from shelfrank.datasets.queries import normalize_queries
from shelfrank.datasets.raters import merge_judgments
from shelfrank.datasets.splits import assign_folds, index_user_folds
from shelfrank.datasets.targets import (
    TARGET_COLUMNS,
    assign_targets,
    finalize_targets,
    get_targets,
    interpolate_ratings,
)
from shelfrank.datasets.user_columns import (
    RATING_COLUMN,
    require_configured_columns,
    resolve_feature_kinds,
)
from shelfrank.datasets.user_features import FeatureKinds
from shelfrank.storage.schemas.dataset import DatasetSummary
from shelfrank.tables.names import Headers, normalize_header
from shelfrank.tables.reading import read_table


def prepare_dataset(
    sources: Sources, settings: Settings, products: Source | None = None
) -> PreparedDataset:
    """Read, validate, clean and split judgments.

    Args:
        sources: A file, a directory in a known layout or a DataFrame, or a list or tuple of them.
        settings: `get_cache_fields()` and `seed` determine the result.
        products: A catalog in which to look up `product_id`.

    Returns:
        The training pairs, in an order that depends only on their content, and the test pairs.

    Raises:
        InputError: The data is invalid or too small for `data.folds`.
        SettingsError: A setting does not apply to the data.
    """
    return prepare_layout(read_layout(sources, settings, products), settings)


def prepare_layout(layout: DatasetLayout, settings: Settings) -> PreparedDataset:
    """Return `prepare_dataset` of the tables that `read_layout` returned."""
    data = settings.data
    if not data.soft_labels:
        for part in layout.train:
            part.table.require("esci_label")
    train_parts, test_parts = split_layout(layout, data, settings.seed)
    require_configured_columns(train_parts, test_parts, data)
    configured_keys = {*map(normalize_header, data.features)}
    computed = [n for n in layout.computed_features if normalize_header(n) not in configured_keys]
    features = resolve_feature_kinds([*data.features, *computed], train_parts, test_parts, data)
    train, train_counts = _build_training_rows(train_parts, data, features)
    test, test_input, test_counts = None, None, train_counts[:0]
    if test_parts:
        test, test_input, test_counts = _build_test_rows(
            test_parts, data, features, is_held_out=bool(layout.unsplit)
        )
        _warn_query_overlap(train, test)
    corrected_count = 0
    if data.corrections:
        grades = data.labels or dict(train_parts[0].table.default_grades or {})
        train, corrected_count = apply_corrections(train, test, settings, grades)
    train = finalize_targets(train, data.gains)
    _require_two_classes(train, train_parts)
    # Sorting by content makes batches and trees independent of the input's row order.
    order = np.argsort(hash_rows(train, (*CONTENT_COLUMNS, "query_key", "label")), kind="stable")
    # Each column is freed once it is reordered: the full ESCI set has gigabytes of text.
    columns = {name: train.pop(name).array.take(order) for name in list(train)}
    train = pd.DataFrame(columns, copy=False)
    if not data.fold_column:
        train["fold"] = assign_folds(train["query"], data.folds, settings.seed)
    if test is None or test_input is None:
        test, test_input = train.head(0).drop(columns="fold"), train.head(0)

    dataset = PreparedDataset(train, test, test_input)
    unrated_count, empty_query_count = _count_skipped_rows(layout, data)
    return replace(
        dataset,
        summary=DatasetSummary(
            train=summary.summarize_split(train),
            test=summary.summarize_split(test),
            fold_count=dataset.fold_count,
            unrated_row_count=unrated_count,
            empty_query_count=empty_query_count,
            corrected_row_count=corrected_count,
            agreement=summary.summarize_agreement(np.concatenate([train_counts, test_counts])),
            tables=summary.summarize_tables(layout.parts, list(features), data),
            features=summary.summarize_features(train),
        ),
    )


def _build_training_rows(
    parts: list[DatasetPart], settings: DataSettings, features: FeatureKinds
) -> tuple[pd.DataFrame, np.ndarray]:
    """Return one row per pair with its targets, and `MergedJudgments.class_counts`."""
    pairs = pd.concat(
        [build_training_pairs(part, settings, features) for part in parts], ignore_index=True
    )
    if pairs.empty:
        raise InputError(f"{format_origins(parts)}: no training rows with a label and product text")
    if settings.fold_column:
        pairs["fold"] = index_user_folds(pairs, settings.fold_column)
    merged = merge_judgments(pairs, settings.gains)
    merged.log_counts("training", format_origins(parts))
    pairs = _drop_rows(merged.rows, merged.is_copy)
    if settings.ratings:
        ratings = pairs.pop(RATING_COLUMN).to_numpy()
        targets = interpolate_ratings(ratings, pairs["label"].to_numpy(), settings.ratings)
        pairs = assign_targets(pairs, np.where(np.isnan(targets), get_targets(pairs), targets))
    return pairs, merged.class_counts


def _build_test_rows(
    parts: list[DatasetPart], settings: DataSettings, features: FeatureKinds, is_held_out: bool
) -> tuple[pd.DataFrame, pd.DataFrame, np.ndarray]:
    """Return the test pairs, their input rows, and `MergedJudgments.class_counts`.

    A submission needs every declared test row, so only held-out copies of a pair are dropped.
    """
    frames = [build_test_pairs(part, settings, features) for part in parts]
    for frame, part in zip(frames, parts, strict=True):
        check_example_ids(frame, part.table)
    merged = merge_judgments(pd.concat(frames, ignore_index=True), settings.gains)
    merged.log_counts("test", format_origins(parts))
    pairs = merged.rows.drop(columns=list(TARGET_COLUMNS))
    pairs = pairs.join(generate_ids(pairs, parts).add_prefix("submitted_"))
    row_counts = [len(part.table) for part in parts]
    is_dropped = merged.is_copy & np.repeat([part.is_held_out for part in parts], row_counts)
    masks = np.split(~is_dropped, np.cumsum(row_counts)[:-1])
    tables = [part.filter_rows(mask).table for part, mask in zip(parts, masks, strict=True)]
    pairs = _drop_rows(pairs, is_dropped)
    test_input = build_test_input(tables, pairs, is_held_out)
    if len(merged.class_counts):  # the user's label column has only one rater's value
        codes = pd.Series([*LABEL_CODES, ""], [*range(len(LABEL_CODES)), UNLABELED])
        test_input[MERGED_LABEL_COLUMN] = pairs["label"].map(codes)
    return pairs, test_input, merged.class_counts


def _drop_rows(pairs: pd.DataFrame, mask: np.ndarray) -> pd.DataFrame:
    return pairs[~mask].reset_index(drop=True) if mask.any() else pairs


def _require_two_classes(train: pd.DataFrame, parts: list[DatasetPart]) -> None:
    if train["label"].nunique() < 2:
        raise InputError(
            f"{format_origins(parts)}: every training row is {LABEL_CODES[train['label'].iloc[0]]}"
            "; expected at least two classes in column "
            f"'{parts[0].table.describe_column('esci_label')}'"
        )


def _count_skipped_rows(layout: DatasetLayout, settings: DataSettings) -> tuple[int, int]:
    """Return the numbers of unrated rows and of queries without results."""
    row_count = query_count = 0
    for part in layout.parts if settings.test_share == 0 else [*layout.train, *layout.unsplit]:
        is_unrated, is_placeholder = find_unrated_rows(part.table, settings)
        row_count += int(is_unrated.sum())
        query_count += count_queries(part.table, is_placeholder)
    return row_count, query_count


def _warn_query_overlap(train: pd.DataFrame, test: pd.DataFrame) -> None:
    test_queries = normalize_queries(test["query"]).drop_duplicates()
    if overlap_count := test_queries.isin(normalize_queries(train["query"]).unique()).sum():
        logger.warning(
            "%d of the %d test queries are training queries too", overlap_count, len(test_queries)
        )


def read_unjudged_pairs(
    path: Path,
    dataset: PreparedDataset,
    features: FeatureKinds,
    headers: Headers,
    options: ReadOptions | None = None,
) -> pd.DataFrame:
    """Return the pairs in `path` with `features`, without the test queries, sorted by content."""
    table = read_table(
        path, dict.fromkeys(headers), [*filter(None, headers.values())], options=options
    )
    table = table.with_header_preferences(headers)
    table.require(*list_product_fields(dataset.train))  # the teacher was trained with these
    for name in features:
        table.require_column(name, "distil.unjudged")
    pairs = build_pairs(table, features=features)
    held_out = normalize_queries(dataset.test["query"])
    is_held_out = normalize_queries(pairs["query"]).isin(held_out.unique())
    if is_held_out.all():
        raise InputError(f"{path}: has no pairs outside the test queries")
    if is_held_out.any():
        logger.info("%s: skipping %d pairs of test queries", path, is_held_out.sum())
    pairs = pairs[~is_held_out]
    return pairs.iloc[np.argsort(hash_rows(pairs))]


def check_encoders(dataset: PreparedDataset, encoders: dict[str, EncoderSettings]) -> None:
    """Require an encoder for every pair, and training rows for every fold of every encoder."""
    for pairs in (dataset.train, dataset.test):
        require_locale_coverage([encoder.locales for encoder in encoders.values()], pairs)
    for name, encoder in encoders.items():
        if dataset.train["fold"][get_locale_mask(encoder.locales, dataset.train)].nunique() < 2:
            raise SettingsError(
                f"encoder '{name}' has too few training queries in locales {encoder.locales}; "
                f"the data has {format_sample_values(dataset.train['locale'].unique(), limit=10)}"
            )
