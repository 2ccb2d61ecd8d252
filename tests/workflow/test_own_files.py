"""Custom headers and grades, and files longer than one chunk."""

import json

import pandas as pd
import pytest

import tiny
from shelfrank import RelevanceModel
from shelfrank.config.data import TableSettings
from shelfrank.core.errors import ShelfrankError
from shelfrank.datasets.labels import read_labels
from shelfrank.inference import batch
from shelfrank.tables.columns import Table
from shelfrank.tables.writing import write_table

HEADERS = {"query": "Search Term", "product_title": "Name", "esci_label": "Grade"}
COLUMN_OVERRIDES = [
    argument
    for name, header in HEADERS.items()
    for argument in ("--set", f"columns.{name}={header}")
]
GRADE_OVERRIDES = ["--set", "data.labels={3: E, 2: substitute, 1: c, 0: I}"]


def test_custom_headers_and_grades_give_same_metrics(run_cli, tiny_preset, finished_run, tmp_path):
    table, data_path, run_directory = (
        tiny.read_demo_table(),
        tmp_path / "shop.csv",
        tmp_path / "run",
    )
    table["esci_label"] = table["esci_label"].map({"E": 3.0, "S": 2.0, "C": 1.0, "I": 0.0})
    data_path.write_text(
        "Export\n" + table.rename(columns=HEADERS).to_csv(sep=";", decimal=",", index=False)
    )
    command = ("run", tiny_preset, "--data", data_path, "--out", run_directory)
    assert "set columns.query" in run_cli(*command)[2]
    assert "data.labels" in run_cli(*command, *COLUMN_OVERRIDES)[2]
    assert (
        "'Marke'"
        in run_cli(
            *command, *COLUMN_OVERRIDES, *GRADE_OVERRIDES, "--set", "columns.product_brand=Marke"
        )[2]
    )
    assert not run_cli(*command, *COLUMN_OVERRIDES, *GRADE_OVERRIDES)[0]
    expected = json.loads((finished_run / "metrics.json").read_text())
    assert json.loads((run_directory / "metrics.json").read_text()) == expected

    assert not run_cli(
        "predict", run_directory / "model", data_path, "--out", tmp_path / "predictions.csv"
    )[0]
    stdout = run_cli(
        "evaluate",
        tmp_path / "predictions.csv",
        "--data",
        data_path,
        "--json",
        *COLUMN_OVERRIDES,
        *GRADE_OVERRIDES,
    )[1]
    assert json.loads(stdout)["macro_f1"] == expected["macro_f1"]
    ranked = RelevanceModel.load(run_directory / "model").rank(
        "kettle", ["red kettle", {"Name": "red kettle"}], allow_missing_fields=True
    )
    assert ranked["score"].nunique() == 1

    (tmp_path / "new.csv").write_text("Search Term,Name\nkettle,red kettle\n")
    assert not run_cli(
        "predict",
        run_directory / "model",
        tmp_path / "new.csv",
        "--allow-missing-fields",
        "--out",
        data_path,
        *COLUMN_OVERRIDES,
    )[0]


def test_yaml_boolean_grade_keys_match_text():
    grades = TableSettings.load(None, ["data.labels={yes: E, no: I}"]).data.labels
    table = Table(pd.DataFrame({"esci_label": ["Yes", "NO", "true", ""]}), "pairs")
    assert read_labels(table, "esci_label", grades).tolist() == [0, 3, 0, -1]
    with pytest.raises(ShelfrankError, match="expected E, S, C or I for 'good'"):
        read_labels(table, "esci_label", {"good": "best"})


def test_duplicate_training_pairs_are_reported(run_cli, tiny_preset, tmp_path):
    table = (
        tiny.read_demo_table().query("split == 'train'").drop_duplicates(["query", "product_title"])
    )
    pd.concat(
        [table, table[:2], table[table["esci_label"] == "S"][-1:].assign(esci_label="I")]
    ).to_csv(tmp_path / "a.csv")
    arguments = ("--data", tmp_path / "a.csv", "--out", tmp_path / "run", "--until", "prepare")
    assert (
        "3 training pairs are judged more than once, 1 of"
        in run_cli("run", tiny_preset, *arguments)[2]
    )


def test_duplicate_test_row_is_reported_and_may_repeat_example_id(run_cli, tiny_preset, tmp_path):
    table = tiny.read_demo_table().drop_duplicates(["query", "product_title"])
    table["example_id"] = table.index
    pd.concat([table, table.query("split == 'test'")[:1]]).to_csv(tmp_path / "a.csv")
    arguments = ("--data", tmp_path / "a.csv", "--out", tmp_path / "run", "--until", "prepare")
    exit_code, _, stderr = run_cli("run", tiny_preset, *arguments)
    assert not exit_code and "1 test pairs are judged more than once, 0 of" in stderr


@pytest.mark.parametrize("name", ["pairs.csv", "pairs.jsonl", "pairs.parquet"])
def test_chunked_predictions_match_for_noncontiguous_queries(
    run_cli, finished_run, tmp_path, monkeypatch, name
):
    table = tiny.read_demo_table().sample(frac=1, random_state=0, ignore_index=True)
    write_table(table, tmp_path / name)
    monkeypatch.setattr(batch, "CHUNK_ROWS", 90)
    assert not run_cli(
        "predict", finished_run / "model", tmp_path / name, "--out", tmp_path / "out.parquet"
    )[0]
    expected = RelevanceModel.load(finished_run / "model").predict(table)
    pd.testing.assert_frame_equal(
        pd.read_parquet(tmp_path / "out.parquet"), expected, check_exact=True
    )
    assert {path.name for path in tmp_path.iterdir()} == {name, "out.parquet"}
