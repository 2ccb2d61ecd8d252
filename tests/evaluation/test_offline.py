import gzip
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import pytrec_eval

import layouts
import tiny
from shelfrank.config.data import TableSettings
from shelfrank.config.settings import Settings
from shelfrank.core.errors import ShelfrankError
from shelfrank.datasets.labels import LABEL_CODES
from shelfrank.datasets.predictions import Predictions
from shelfrank.datasets.preparation import prepare_dataset
from shelfrank.evaluation.metrics import SUMMARY_METRICS
from shelfrank.evaluation.offline import evaluate_predictions
from shelfrank.tables.writing import write_table

DATA = Path(__file__).with_name("data")


def predict_true_labels(table):
    return Predictions.from_probabilities(
        np.eye(4)[table["esci_label"].map(LABEL_CODES.index)]
    ).append_columns(table)


def evaluate_frame(tmp_path, predictions, data=tiny.DEMO):
    write_table(predictions, tmp_path / "predictions.csv")
    return evaluate_predictions(tmp_path / "predictions.csv", data)


def test_command_reproduces_run_metrics(run_cli, finished_run):
    arguments = ("evaluate", finished_run / "predictions.parquet", "--data", tiny.DEMO)
    expected = json.loads((finished_run / "metrics.json").read_text())
    actual = json.loads(run_cli(*arguments, "--json")[1])
    assert [actual[name] for name in SUMMARY_METRICS] == pytest.approx(
        [expected[name] for name in SUMMARY_METRICS]
    )
    assert actual["by_class"] == expected["by_class"] and set(actual["by_locale"]) == {
        "us",
        "es",
        "jp",
    }
    assert f"{expected['by_locale']['jp']['ndcg']:.4f}" in run_cli(*arguments)[1]


def test_row_order_training_rows_and_labels_in_predictions_are_ignored(tmp_path):
    predictions = (
        predict_true_labels(tiny.read_demo_table())
        .sample(frac=1, random_state=0)
        .assign(esci_label="I")
    )
    metrics = evaluate_frame(tmp_path, predictions)
    assert [metrics[name] for name in SUMMARY_METRICS] == pytest.approx([1] * 6)
    assert metrics["rows"] == (predictions["split"] == "test").sum()


def test_every_row_is_scored_without_split_column(tmp_path):
    table = (
        tiny.read_demo_table()
        .drop(columns="split")
        .assign(query=lambda table: "-" + table["query"])
    )
    table = pd.concat([table, table.head(1)])
    table.to_csv(tmp_path / "data.csv", index=False)
    assert evaluate_frame(tmp_path, predict_true_labels(table), tmp_path / "data.csv")[
        "rows"
    ] == len(table.drop_duplicates())
    with pytest.raises(ShelfrankError, match="6 judged rows have no prediction"):
        evaluate_frame(
            tmp_path, predict_true_labels(table.drop(range(6, 12))), tmp_path / "data.csv"
        )


@pytest.mark.parametrize(
    ("transform", "message"),
    [
        (lambda table: table.iloc[2:], "2 judged rows have no prediction"),
        (lambda table: pd.concat([table, table.head(3)]), "3 predictions are repeated"),
        (
            lambda table: pd.concat([table, table.head(1).assign(query="new")]),
            "1 predictions are repeated or",
        ),
        (lambda table: table.assign(score="high"), "column 'score': expected a finite number"),
        (lambda table: table.assign(predicted_label=""), "cannot read predicted_label"),
        (lambda table: table.assign(p_irrelevant=""), "cannot read p_irrelevant"),
        (
            lambda table: table.assign(p_exact=table["p_exact"] * 100),
            "p_exact as a number from 0 to 1",
        ),
        (lambda table: table.drop(columns="query"), "cannot be matched"),
    ],
)
def test_invalid_predictions_are_rejected(tmp_path, transform, message):
    with pytest.raises(ShelfrankError, match=message):
        evaluate_frame(
            tmp_path,
            transform(predict_true_labels(tiny.read_demo_table().query("split == 'test'"))),
        )


def test_submission_metrics_match_prediction_metrics(finished_run):
    expected = evaluate_predictions(finished_run / "predictions.parquet", tiny.DEMO)
    combined = evaluate_predictions(finished_run / "submission", tiny.DEMO)
    assert [combined[name] for name in SUMMARY_METRICS] == pytest.approx(
        [expected[n] for n in SUMMARY_METRICS]
    )
    for task, name in ((1, "ndcg"), (2, "micro_f1"), (3, "substitute_f1")):
        single_task = evaluate_predictions(
            finished_run / "submission" / f"task{task}.csv", tiny.DEMO
        )
        assert single_task[name] == pytest.approx(expected[name])
        assert (
            sum(single_task[key] is not None for key in ("ndcg", "micro_f1", "substitute_f1")) == 1
        )


def test_task_1_uses_only_small_version_rows(tmp_path):
    rows = layouts.write_released(tmp_path / "data").query("split == 'test' and small_version == 1")
    ranking = rows.sort_values("esci_label", key=lambda labels: labels.map(LABEL_CODES.index))
    write_table(ranking[["query_id", "product_id"]], tmp_path / "task1.csv")
    assert evaluate_predictions(tmp_path / "task1.csv", tmp_path / "data")["ndcg"] == pytest.approx(
        1
    )


@pytest.fixture
def trec_files(run_cli, finished_run, tmp_path):
    run, qrels = tmp_path / "system.run", tmp_path / "qrels"
    arguments = ("--data", tiny.DEMO, "--write-run", run, "--write-qrels", qrels, "--json")
    return (
        run,
        qrels,
        json.loads(run_cli("evaluate", finished_run / "predictions.parquet", *arguments)[1]),
    )


def test_trec_eval_reproduces_ndcg_from_written_files(trec_files):
    run, qrels, actual = trec_files
    judgments = pytrec_eval.parse_qrel(qrels.read_text().splitlines())
    evaluator = pytrec_eval.RelevanceEvaluator(judgments, {"ndcg"})
    expected = evaluator.evaluate(pytrec_eval.parse_run(run.read_text().splitlines()))
    assert actual["ndcg"] == pytest.approx(np.mean([query["ndcg"] for query in expected.values()]))
    assert evaluate_predictions(run, tiny.DEMO)["ndcg_at_10"] == pytest.approx(actual["ndcg_at_10"])


def test_compressed_run_round_trips(trec_files, tmp_path):
    run, compressed = trec_files[0], tmp_path / "system.run.gz"
    expected = evaluate_predictions(run, tiny.DEMO, run=compressed)
    assert gzip.decompress(compressed.read_bytes()) == run.read_bytes()
    assert evaluate_predictions(compressed, tiny.DEMO) == expected
    compressed.write_bytes(compressed.read_bytes()[:-12])
    with pytest.raises(ShelfrankError, match="cannot be read"):
        evaluate_predictions(compressed, tiny.DEMO)


def test_comparison_with_tied_run_ignores_line_order(run_cli, trec_files, tmp_path):
    run, qrels, _ = trec_files
    judgments = sorted(
        (line.split() for line in qrels.read_text().splitlines()),
        key=lambda fields: -int(fields[3]),
    )
    tied = [f"{query}\tQ0\t{product}\t1\t0.5\tother\n" for query, _, product, _ in judgments]
    (tmp_path / "tied.txt").write_text("".join(tied))
    metrics = evaluate_predictions(run, tiny.DEMO, against=tmp_path / "tied.txt")
    assert metrics["against"]["ndcg"] < 0.8
    difference = metrics["against"]["comparison"]["ndcg"]["difference"]
    assert difference == pytest.approx(metrics["ndcg"] - metrics["against"]["ndcg"])
    assert "p_value" in run_cli("evaluate", run, "--data", tiny.DEMO, "--against", run)[1]
    assert "also an input" in run_cli("evaluate", run, "--data", tiny.DEMO, "--write-run", run)[2]

    for lines, message in (
        ([*tied, tied[0]], f"1 results repeat a query and product .row {len(tied) + 1}"),
        (["q Q0 p 1 1 other"], "none of its results is judged"),
        ([*tied, "q Q0 p"], "1 lines are not"),
    ):
        (tmp_path / "bad.txt").write_text("".join(lines))
        with pytest.raises(ShelfrankError, match=message):
            evaluate_predictions(tmp_path / "bad.txt", tiny.DEMO)


def test_missing_held_out_queries_are_rejected(run_cli, tiny_preset, tmp_path):
    tiny.read_demo_table().drop(columns="split").to_csv(tmp_path / "data.csv", index=False)
    rows = prepare_dataset(tmp_path / "data.csv", Settings.load(tiny_preset)).test_input
    assert evaluate_frame(tmp_path, predict_true_labels(rows), tmp_path / "data.csv")[
        "rows"
    ] == len(rows)
    write_table(rows[["example_id", "esci_label"]], tmp_path / "task2.csv")
    metrics = evaluate_predictions(
        tmp_path / "predictions.csv", tmp_path / "data.csv", tmp_path / "task2.csv"
    )
    assert metrics["against"]["micro_f1"] == 1
    subset = rows[rows["query"] != rows["query"][0]]
    with pytest.raises(ShelfrankError, match=f"of the {len(rows)} rows that its run held out"):
        evaluate_frame(tmp_path, predict_true_labels(subset), tmp_path / "data.csv")


def test_held_out_predictions_as_data_have_merged_labels(tiny_preset, tmp_path):
    table = tiny.read_demo_table().drop(columns="split")
    ratings = pd.concat([table.assign(esci_label="I"), table, table.assign(esci_label="E")])
    ratings.to_csv(tmp_path / "data.csv", index=False)
    rows = prepare_dataset(tmp_path / "data.csv", Settings.load(tiny_preset)).test_input
    assert (rows["esci_label"] != rows["merged_label"]).any()
    classes = np.eye(4)[rows["merged_label"].map(LABEL_CODES.index)]
    predictions = Predictions.from_probabilities(classes).append_columns(rows)
    for data in ("data.csv", "predictions.csv"):
        metrics = evaluate_frame(tmp_path, predictions, tmp_path / data)
        assert (metrics["rows"], metrics["micro_f1"]) == (len(rows), 1)


def test_products_without_ids_are_matched_by_text(tmp_path):
    table = tiny.read_demo_table().assign(product_id="")
    table.to_csv(tmp_path / "data.csv", index=False)
    assert (
        evaluate_frame(tmp_path, predict_true_labels(table)[::-1], tmp_path / "data.csv")[
            "micro_f1"
        ]
        == 1
    )


def test_trec_files_list_repeated_pair_once(tmp_path):
    table = pd.DataFrame({"query": "mug", "product_id": [*"aab"], "esci_label": [*"EEI"]})
    data, run, qrels = (tmp_path / name for name in ("data.csv", "run", "qrels"))
    table.to_csv(data, index=False)
    write_table(predict_true_labels(table), tmp_path / "predictions.csv")
    evaluate_predictions(tmp_path / "predictions.csv", data, run=run, qrels=qrels)
    assert [len(line.split()) for line in qrels.read_text().splitlines()] == [4, 4]
    assert evaluate_predictions(run, data)["ndcg"] == 1


def write_judgments(tmp_path, **columns):
    table = pd.DataFrame(
        {"query": "mug", "product_id": [*"abcd"], "esci_label": [*"EISI"]} | columns
    )
    table.to_csv(tmp_path / "data.csv", index=False)
    return table, tmp_path / "data.csv"


def test_variants_with_same_id_are_matched_by_text(tmp_path):
    table, data = write_judgments(tmp_path, product_id=[*"aabb"], product_title=[*"wxyz"])
    assert evaluate_frame(tmp_path, predict_true_labels(table)[::-1], data)["micro_f1"] == 1
    with pytest.raises(ShelfrankError, match="1 judged rows have no prediction"):
        evaluate_frame(tmp_path, predict_true_labels(table).iloc[[0, 0, 2, 3]], data)


def test_order_of_predictions_for_repeated_pair_has_no_effect(tmp_path):
    table, data = write_judgments(tmp_path, product_id=[*"aabb"])
    assert evaluate_frame(tmp_path, predict_true_labels(table), data) == evaluate_frame(
        tmp_path, predict_true_labels(table)[::-1], data
    )


@pytest.mark.parametrize("ranking", ["ab", "aab", "aba"])
@pytest.mark.parametrize("labels", ["EIS", "IES"])
def test_pair_judged_twice_takes_one_rank(tmp_path, ranking, labels):
    _, data = write_judgments(tmp_path, query_id="1", product_id=[*"aab"], esci_label=[*labels])
    write_table(pd.DataFrame({"query_id": "1", "product_id": [*ranking]}), tmp_path / "task1.csv")
    expected = 1 / np.log2(3)  # a has the less relevant of two medians, I; b has the only gain
    assert evaluate_predictions(tmp_path / "task1.csv", data)["ndcg"] == pytest.approx(expected)


@pytest.mark.parametrize("has_ids", [False, True])
def test_baseline_predictions_for_training_queries_are_ignored(tiny_preset, tmp_path, has_ids):
    table, data = tiny.read_demo_table().drop(columns="split"), tmp_path / "data.csv"
    if has_ids:
        table = table.assign(query_id=table["query"].factorize()[0], product_id=table.index)
    table.to_csv(data, index=False)
    write_table(predict_true_labels(table), tmp_path / "all.csv")
    evaluate_predictions(tmp_path / "all.csv", data, run=tmp_path / "all.run")
    rows = prepare_dataset(data, Settings.load(tiny_preset)).test_input
    write_table(predict_true_labels(rows), tmp_path / "held_out.csv")
    for other in ("all.csv", "all.run"):
        against = evaluate_predictions(tmp_path / "held_out.csv", data, tmp_path / other)["against"]
        assert against["rows"] == len(rows) and against["ndcg_mixed"] > 0.99


def test_grade_column_named_score_is_read_from_prediction_file(tmp_path):
    table, _ = write_judgments(tmp_path)
    predictions = Predictions.from_probabilities(np.eye(4)[[0, 3, 1, 0]])
    write_table(
        predictions.append_columns(table.rename(columns={"esci_label": "Score"})),
        tmp_path / "a.csv",
    )
    settings = TableSettings.load(None, ["columns.esci_label=Score"])
    assert (
        evaluate_predictions(tmp_path / "a.csv", tmp_path / "a.csv", settings=settings)["micro_f1"]
        == 0.75
    )


def test_split_column_in_predictions_does_not_select_test_rows(tmp_path):
    table, data = write_judgments(tmp_path, query=["mug", "mug", "cup", "cup"])
    with pytest.raises(ShelfrankError, match="2 judged rows have no prediction"):
        evaluate_frame(tmp_path, predict_true_labels(table[:2]).assign(split="test"), data)


def test_small_version_applies_without_split_column(tmp_path):
    table, data = write_judgments(tmp_path, small_version=[1, 1, 0, 0])
    assert (
        evaluate_frame(tmp_path, predict_true_labels(table).assign(score=[1, 0, 2, 3]), data)[
            "ndcg"
        ]
        == 1
    )


def test_leading_apostrophe_distinguishes_queries(tmp_path):
    table, data = write_judgments(tmp_path, query=["'90s toy", "'90s toy", "90s toy", "90s toy"])
    assert (
        evaluate_frame(tmp_path, predict_true_labels(table).assign(score=[1, 0, 3, 2]), data)[
            "ndcg"
        ]
        == 1
    )


def test_submission_directory_needs_judged_task_and_one_file_per_task(tmp_path):
    table, data = write_judgments(
        tmp_path, query_id="q", small_version=[1, 0, 0, 0], esci_label=["", *"ESI"]
    )
    write_table(table[["query_id", "product_id"]], tmp_path / "submission/task1.csv")
    with pytest.raises(ShelfrankError, match="none of its rows is judged"):
        evaluate_predictions(tmp_path / "submission", data)
    write_table(table[["query_id", "product_id"]], tmp_path / "submission/task1.csv.gz")
    with pytest.raises(ShelfrankError, match="two files for one task"):
        evaluate_predictions(tmp_path / "submission", data)


def test_query_case_in_predictions_does_not_affect_matching(tmp_path):
    table, data = write_judgments(tmp_path)
    assert (
        evaluate_frame(tmp_path, predict_true_labels(table).assign(query="MUG"), data)["ndcg"] == 1
    )


@pytest.mark.parametrize(
    ("case", "name", "expected_ndcg"),
    [
        ("query-id-reused", "scored.csv", 1),
        ("query-identity", "query_id_null.csv", 1),
        ("query-identity", "case_lists.csv", 1 / np.log2(3)),
    ],
)
def test_lists_follow_query_identity(case, name, expected_ndcg, caplog):
    metrics = evaluate_predictions(DATA / case / name, DATA / case / name)
    assert metrics["queries"] == 2 and metrics["ndcg"] == pytest.approx(expected_ndcg)
    assert ("'7' has more than one query text" in caplog.text) == (case == "query-id-reused")


def test_several_data_files_with_colliding_ids_are_all_scored(tmp_path):
    table = tiny.read_demo_table().drop(columns="split")
    paths = [tmp_path / "a.csv", tmp_path / "b.csv"]
    for path, rows in zip(paths, (table[:270], table[270:]), strict=True):
        rows = rows.assign(
            query_id=rows["query"].factorize()[0], example_id=range(270), product_id=range(270)
        )
        rows = rows if path == paths[0] else rows.iloc[:, ::-1].rename(columns=str.upper)
        rows.to_csv(path, index=False)
    test_input = prepare_dataset(paths, Settings.load("quick")).test_input
    metrics = evaluate_frame(tmp_path, predict_true_labels(test_input), paths)
    assert (metrics["rows"], metrics["queries"]) == (len(test_input), len(test_input) / 6)
    assert metrics["micro_f1"] == 1
    submission = test_input[["submitted_example_id", "esci_label"]]
    submission.to_csv(tmp_path / "task2.csv", header=["example_id", "esci_label"], index=False)
    metrics = evaluate_predictions(tmp_path / "predictions.csv", paths, tmp_path / "task2.csv")
    assert metrics["against"]["micro_f1"] == 1
