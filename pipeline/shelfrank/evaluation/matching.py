"""Joining a system's predictions to judged rows."""

import numpy as np
import pandas as pd

from shelfrank.core.errors import InputError, format_sample_values
from shelfrank.datasets.labels import UNLABELED
from shelfrank.datasets.queries import has_reused_id, read_normalized_queries, read_query_ids
from shelfrank.evaluation.engine_scores import orient_engine_scores
from shelfrank.evaluation.judgments import JudgmentSet
from shelfrank.evaluation.metrics import NOT_RETRIEVED, TASK_OUTPUTS
from shelfrank.evaluation.systems import PredictionFile
from shelfrank.evaluation.trec import PAIR_COLUMNS
from shelfrank.tables.columns import PRODUCT_TEXT_COLUMNS, Table
from shelfrank.text.arrays import clean_column, convert_to_series

QUERY_COLUMNS = ("query", "query_id", "locale")


def match_predictions(file: PredictionFile, test: JudgmentSet, other: JudgmentSet) -> pd.DataFrame:
    """Return `file.outputs` under the index of their rows in `test.rows`.

    Predictions for rows of `other` are ignored.

    Raises:
        InputError: A judged row has no prediction, or a prediction is repeated or unknown.
    """
    columns, test_keys = _build_test_keys(file, test)
    rows = test.rows[test.rows[file.task]] if file.task else test.rows
    judgments = rows[["label", "query"]].assign(key=test_keys[rows.index], row=rows.index)
    predictions = file.outputs.assign(
        key=_build_keys([file.table], columns),
        query=clean_column(file.table.get_text("query")),
        position=np.arange(len(file.table)),
    )
    if file.task == "task1":
        predictions = _repeat_ranked_pairs(predictions, judgments["key"])
    if "query" not in columns:
        judgments["query"] = predictions["query"] = ""
    judgments = _drop_unpredicted_copies(judgments, predictions["key"])
    # Sorting makes the assignment among copies of a pair independent of either file's row order.
    predictions = predictions.sort_values(["query", *file.outputs], ascending=False)
    judgments = judgments.sort_values(["query", "label"], ascending=False)
    judgments, predictions = (
        frame.assign(copy=frame.groupby("key").cumcount()) for frame in (judgments, predictions)
    )
    joined = judgments.merge(predictions, on=["key", "copy"], how="outer", indicator="side")
    missing = joined[(joined["side"] == "left_only") & (joined["label"] != UNLABELED)]
    extra = joined[joined["side"] == "right_only"]
    if len(extra):
        is_ignored = extra["key"].isin(_build_other_keys(file, other, columns))
        extra = extra[extra["key"].isin(test_keys) | ~is_ignored]
    if len(missing) or len(extra):
        keys = pd.concat([missing["key"], extra["key"]]).str.replace("\t", " | ")
        extra_rows = f" ({file.table.format_rows(np.unique(extra['position']))})" * bool(len(extra))
        raise InputError(
            f"{file.table.origin}: {len(missing)} judged rows have no prediction, and {len(extra)} "
            f"predictions are repeated or not in {test.origin}{extra_rows} (by "
            f"{', '.join(map(file.table.describe_column, columns))}: {format_sample_values(keys)})"
        )
    matched = joined[joined["side"] == "both"]
    outputs = matched[file.outputs.columns].astype(file.outputs.dtypes)
    return outputs.set_axis(matched["row"].to_numpy(np.int64))


def _drop_unpredicted_copies(judgments: pd.DataFrame, predicted_keys: pd.Series) -> pd.DataFrame:
    """Drop the UNLABELED rows that would take the prediction of a pair's labeled row."""
    judgments = judgments.sort_values("label", ascending=False, kind="stable")
    prediction_counts = judgments["key"].map(predicted_keys.value_counts()).fillna(0)
    has_prediction = judgments.groupby("key").cumcount() < prediction_counts
    return judgments[has_prediction | (judgments["label"] != UNLABELED)]


def match_result_list(file: PredictionFile, test: JudgmentSet, other: JudgmentSet) -> pd.DataFrame:
    """Return the evaluation frame of a result list, by the conventions of `trec_eval -c`.

    A judged product that is not in the list has the score NOT_RETRIEVED. An unjudged result of a
    judged query is an UNLABELED row. Other queries and the pairs of `other` are ignored.

    Raises:
        InputError: The list repeats a pair, or has no judged pair.
    """
    columns, test_keys = _build_test_keys(file, test)
    rows = test.rows.assign(key=test_keys, **test.ids[PAIR_COLUMNS])
    rows = rows[rows["label"] != UNLABELED]
    results = file.outputs.assign(key=_build_keys([file.table], columns))
    is_copy = results.duplicated() & (file.engine_column is not None)  # as with one row per rater
    judgment_counts = results["key"].map(test_keys.value_counts()).fillna(1)
    is_repeated = (~is_copy).groupby(results["key"]).cumsum() > judgment_counts
    is_ignored = ~results["key"].isin(rows["key"])
    if is_ignored.any():
        is_ignored &= results["key"].isin(_build_other_keys(file, other, columns))
    is_repeated &= ~is_ignored
    if is_repeated.any():
        raise InputError(
            f"{file.table.origin}: {is_repeated.sum()} results repeat a query and product "
            f"({file.table.format_rows(is_repeated)})"
        )
    results["product_id"] = file.table.get_identifiers("product_id")
    if not rows["key"][rows["task1"]].isin(results["key"]).any():
        raise InputError(
            f"{file.table.origin}: none of its results is judged in {test.origin}; its values of "
            f"{', '.join(map(file.table.describe_column, columns))} are "
            f"{_format_keys(results['key'])}, and the judged ones are {_format_keys(rows['key'])}"
        )
    results = results[~is_ignored].sort_values("score", ascending=False).drop_duplicates("key")
    unjudged = _select_unjudged_results(results, rows, columns)
    # They are appended under new index labels, so that a label still identifies a test row.
    unjudged = unjudged.set_axis(len(test.rows) + np.arange(len(unjudged)))
    rows = rows.assign(score=rows["key"].map(results.set_index("key")["score"]))
    rows = pd.concat([rows, unjudged], join="inner")
    if file.engine_column:
        rows["score"], _ = orient_engine_scores(rows, rows["score"].to_numpy(), file.engine_column)
        is_judged, is_retrieved = rows["label"] != UNLABELED, rows["score"].notna()
        if not (is_judged & is_retrieved & rows["task1"]).any():
            raise InputError(
                f"{file.table.origin}: every judged pair has a negative rank in column "
                f"'{file.engine_column}', which means that it was not retrieved"
            )
        rows = rows[is_judged | is_retrieved]
    return rows.fillna({"score": NOT_RETRIEVED})


def _select_unjudged_results(
    results: pd.DataFrame, rows: pd.DataFrame, columns: list[str]
) -> pd.DataFrame:
    """Return the `results` whose query is in `rows` and whose pair is not, as UNLABELED rows."""
    # The query's columns precede the product's in a key. An `example_id` identifies no query.
    query_column_count = sum(name in QUERY_COLUMNS for name in columns)

    def assign_key_prefix(frame: pd.DataFrame) -> pd.DataFrame:
        pattern = rf"(?s)^((?:[^\t]*\t){{{query_column_count}}}).*"
        return frame.assign(prefix=frame["key"].str.replace(pattern, r"\1", regex=True))

    queries = assign_key_prefix(rows.loc[rows["task1"], ["key", "query_id", "query_key", "locale"]])
    queries = queries[queries["prefix"] != ""].drop(columns="key").drop_duplicates("prefix")
    unjudged = assign_key_prefix(results[~results["key"].isin(rows["key"])]).merge(queries)
    generated_ids = "unjudged" + unjudged.index.astype("str")
    return unjudged.assign(
        label=UNLABELED,
        gain=np.nan,
        product_id=unjudged["product_id"].mask(unjudged["product_id"] == "", generated_ids),
        **dict.fromkeys(TASK_OUTPUTS, True),
    )


def _format_keys(keys: pd.Series) -> str:
    return format_sample_values(keys.str.replace("\t", " | "))


def _repeat_ranked_pairs(predictions: pd.DataFrame, judged_keys: pd.Series) -> pd.DataFrame:
    """Give every judgment of a pair the pair's highest score: a ranking may list it only once."""
    predictions = predictions.assign(score=predictions.groupby("key")["score"].transform("max"))
    copy_counts = predictions["key"].map(judged_keys.value_counts()).fillna(1).astype(int)
    copy_counts = copy_counts.mask(predictions["key"].duplicated(keep=False), 1)
    return predictions.loc[predictions.index.repeat(copy_counts)]


def _build_test_keys(file: PredictionFile, test: JudgmentSet) -> tuple[list[str], pd.Series]:
    """Return the columns that identify a pair in `file`, and the key of each test row."""
    if not file.task:
        tables = [part.table for part in test.parts]
        columns = _select_key_columns(file.table, tables)
        return columns, _build_keys(tables, columns)
    columns = PAIR_COLUMNS if file.task == "task1" else ["example_id"]
    file.table.require(*columns)
    if file.task == "task1":
        rows = test.rows[test.rows["task1"]]
        reused_ids = rows["query_id"][has_reused_id(rows)]
        is_ambiguous = file.table.get_identifiers("query_id").isin(reused_ids.unique())
        if is_ambiguous.any():
            ids = file.table.get_identifiers("query_id")[is_ambiguous].unique()
            raise InputError(
                f"{file.table.origin}: query id {format_sample_values(ids)} "
                f"({file.table.format_rows(is_ambiguous)}) has more than one query text in "
                f"{test.origin}; give each query its own id"
            )
    return columns, _build_keys([Table(test.ids, test.origin)], columns)


def _build_other_keys(file: PredictionFile, other: JudgmentSet, columns: list[str]) -> pd.Series:
    if not other.parts:
        return pd.Series(dtype="str")
    keys = _build_keys([part.table for part in other.parts], columns)
    if file.task == "task1":  # generated ids depend on content, so they apply to these rows too
        return pd.concat([keys, _build_keys([Table(other.ids, other.origin)], columns)])
    return keys


def _select_key_columns(predictions: Table, tables: list[Table]) -> list[str]:
    """Prefer the query and product to `example_id`, which may have been renumbered."""

    def select_common(*names: str) -> list[str]:
        return [name for name in names if all(name in table for table in (predictions, *tables))]

    query_columns = select_common("query", "query_id")
    product_columns = select_common("product_id", "product_title")[:1]
    has_all_ids = (predictions.get_identifiers("product_id") != "").all()
    if product_columns and (product_columns == ["product_title"] or not has_all_ids):
        product_columns = select_common("product_id", *PRODUCT_TEXT_COLUMNS)
    if query_columns and product_columns:
        columns = query_columns + select_common("locale") + product_columns
        if _build_keys(tables, columns).duplicated().any():  # variants may have the same id
            return list(dict.fromkeys(columns + select_common(*PRODUCT_TEXT_COLUMNS)))
        return columns
    if select_common("example_id"):
        return ["example_id"]
    raise InputError(
        f"{predictions.origin}: cannot be matched with the data; both need example_id, or a query "
        "(query or query_id) and a product (product_id or product_title)"
    )


def _build_keys(tables: list[Table], columns: list[str]) -> pd.Series:
    """Return the tab-separated values of `columns`, for the concatenated `tables`."""
    first_column, *other_columns = (
        pd.concat([_read_key_column(table, name) for table in tables], ignore_index=True)
        for name in columns
    )
    return first_column.str.cat(other_columns, sep="\t") if other_columns else first_column


def _read_key_column(table: Table, name: str) -> pd.Series:
    if name == "query":
        return read_normalized_queries(table)
    if name == "query_id":
        return convert_to_series(read_query_ids(table))
    return table.get_keywords(name) if name == "locale" else clean_column(table.get_text(name))
