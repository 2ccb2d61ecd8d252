"""Evaluating the rows that a run held out, against the data that the run was given."""

import pandas as pd
import pytest

from judged_rows import GRADES, build_judgments, prepare
from shelfrank.config.data import TableSettings
from shelfrank.datasets.labels import LABEL_CODES
from shelfrank.evaluation.offline import evaluate_predictions

ROWS = build_judgments()


def write_true_predictions(dataset, path):
    labels = dataset.test["label"]
    columns = {"predicted_label": labels.map(LABEL_CODES.__getitem__), "score": -labels}
    dataset.test_input.assign(**columns).to_parquet(path)
    return path


def test_qrels_without_query_text_select_the_held_out_queries(tmp_path):
    dataset = prepare(ROWS)
    path = write_true_predictions(dataset, tmp_path / "predictions.parquet")
    lines = (f"{r.query_id} 0 {r.product_id} {GRADES[r.esci_label]}" for r in ROWS.itertuples())
    (tmp_path / "qrels").write_text("\n".join(lines))
    metrics = evaluate_predictions(path, tmp_path / "qrels")
    assert (metrics["rows"], metrics["micro_f1"]) == (len(dataset.test), 1)


def test_raters_may_spell_a_query_in_different_cases(tmp_path):
    rows = pd.concat([ROWS, ROWS.assign(query=ROWS["query"].str.upper())], ignore_index=True)
    dataset = prepare(rows)
    metrics = evaluate_predictions(write_true_predictions(dataset, tmp_path / "a.parquet"), rows)
    assert (metrics["rows"], metrics["micro_f1"]) == (len(dataset.test), 1)


def test_merged_label_is_not_read_as_a_letter_grade(tmp_path):
    override = "data.labels={A: E, B: S, C: S, D: I, E: I}"
    rows = ROWS.assign(esci_label=[*"ABDE"] * 20)
    dataset = prepare(pd.concat([rows, rows], ignore_index=True), override)
    path = write_true_predictions(dataset, tmp_path / "predictions.parquet")
    metrics = evaluate_predictions(path, path, settings=TableSettings.load(None, [override]))
    assert metrics["micro_f1"] == pytest.approx(1)
