import json
import shutil

import numpy as np
import pandas as pd
import pytest

import tiny
from shelfrank import Run
from shelfrank.config.settings import Settings
from shelfrank.evaluation.printing import format_run_summary
from shelfrank.tables.reading import read_table
from shelfrank.tables.writing import write_table
from shelfrank.workflow import runner

ENGINE_OVERRIDES = ["data.engine_score=position", "stack.enabled=false"]


@pytest.fixture(scope="module")
def engine_data(tmp_path_factory):
    """The demo set with the positions of an engine that omits some products."""
    table = tiny.read_demo_table()
    scores = table["esci_label"].map("ESCI".index) + np.random.default_rng(0).normal(
        0, 2, len(table)
    )
    positions = scores.groupby(table["query"]).rank()
    path = tmp_path_factory.mktemp("engine") / "judged.csv"
    table.assign(position=positions.where(positions <= 5)).to_csv(path, index=False)
    return path


@pytest.fixture(scope="module")
def engine_run(finished_run, tiny_preset, engine_data):
    directory = shutil.copytree(finished_run, engine_data.with_name("run"))
    runner.run_pipeline(Settings.load(tiny_preset, ENGINE_OVERRIDES), engine_data, directory)
    return directory


def test_run_without_engine_has_verdict_on_all_queries(finished_run):
    metrics = Run.load(finished_run).metrics
    assert set(metrics["baselines"]) == {"bm25", "untuned"}
    bm25, splits = metrics["baselines"]["bm25"], [metrics, metrics["out_of_fold"]]
    counts = [split["queries"] for split in splits]
    assert bm25["queries"] == sum(counts)
    expected = np.average([split["ndcg_at_10"] for split in splits], weights=counts)
    assert bm25["model"]["ndcg_at_10"] == pytest.approx(expected)


def test_console_and_report_lead_with_verdict_against_engine(engine_run):
    metrics = Run.load(engine_run).metrics
    sentence = metrics["verdict"]["sentence"]
    assert "the current engine" in sentence and metrics["baselines"]["engine"]["ascending"]
    *_, heading, table = format_run_summary(metrics).split("\n\n")
    assert heading == sentence and table.splitlines()[1].startswith("current engine")
    page = (engine_run / "report.html").read_text(encoding="utf-8")
    assert page.index(sentence) < page.index("<table")
    assert "Wins and losses against the current engine" in page


def test_evaluate_reproduces_intervals_of_run(run_cli, engine_run, engine_data, tmp_path):
    expected = Run.load(engine_run).metrics
    predictions = Run.load(engine_run).predictions.sample(frac=1, random_state=0)
    predictions.to_parquet(tmp_path / "shuffled.parquet")
    arguments = ("--data", engine_data, "--against", engine_data, "--set", ENGINE_OVERRIDES[0])
    actual = json.loads(run_cli("evaluate", tmp_path / "shuffled.parquet", *arguments, "--json")[1])
    assert actual["intervals"] == expected["intervals"]
    expected_verdict = expected["baselines"]["engine"]["test"]["verdict"]
    assert actual["verdict"] | {"sentence": ""} == expected_verdict | {"sentence": ""}


def test_compare_prints_each_run_and_paired_test(run_cli, finished_run, engine_run):
    result = json.loads(run_cli("compare", finished_run, engine_run, "--json")[1])
    assert result["rows"] == len(tiny.read_demo_table())
    for directory in (finished_run, engine_run):
        expected = Run.load(directory).metrics["baselines"]["bm25"]["model"]["ndcg_at_10"]
        assert result["runs"][str(directory)]["ndcg_at_10"] == pytest.approx(expected)
    assert result["tests"][0]["outcome"] in run_cli("compare", finished_run, engine_run)[1]
    assert "more than once" in run_cli("compare", engine_run, engine_run)[2]
    assert "not a run directory" in run_cli("compare", engine_run, engine_run.parent)[2]


def test_run_with_newer_prepared_data_is_refused(run_cli, finished_run, tiny_preset, tmp_path):
    directory, table = shutil.copytree(finished_run, tmp_path / "run"), tiny.read_demo_table()
    table["product_title"] += " new"  # the same row counts, in another order
    runner.run_pipeline(Settings.load(tiny_preset), table, directory, "prepare")
    assert "stopped early" in run_cli("audit", directory, "--out", tmp_path / "audit.csv")[2]


def test_audit_lists_training_rows_by_ascending_probability(run_cli, finished_run, tmp_path):
    assert not run_cli("audit", finished_run, "--out", tmp_path / "audit.csv", "--top", 3)[0]
    audit = pd.read_csv(tmp_path / "audit.csv")
    assert len(audit) == 3 and audit["p_judged"].is_monotonic_increasing
    assert audit["corrected_label"].isna().all()
    assert (audit["judged_label"] != audit["suggested_label"]).all()
    source_rows = tiny.read_demo_table().iloc[audit["source_row"] - 2]
    assert source_rows["esci_label"].tolist() == audit["judged_label"].tolist()
    assert source_rows["query"].tolist() == audit["query"].tolist()
    assert set(source_rows["split"]) == {"train"}


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_corrected_audit_changes_only_its_labels(
    run_cli, finished_run, tiny_preset, tmp_path, suffix
):
    path = tmp_path / f"audit.{suffix}"
    run_cli("audit", finished_run, "--out", path)
    audit = read_table(path).frame
    audit.loc[:2, "corrected_label"] = audit["suggested_label"][:3]
    write_table(audit, path)
    settings = Settings.load(tiny_preset, {"data.corrections": str(path)})
    runner.run_pipeline(settings, tiny.DEMO, tmp_path / "run", "prepare")
    expected, actual = (
        Run.load(directory).training_pairs.set_index("source_row")["esci_label"].to_dict()
        for directory in (finished_run, tmp_path / "run")
    )
    corrections = dict(zip(audit["source_row"][:3], audit["corrected_label"], strict=False))
    assert len(corrections) == 3 and actual == expected | corrections != expected


def test_audit_overwrites_only_an_unedited_audit(run_cli, finished_run, tmp_path):
    path = tmp_path / "audit.csv"
    command = ("audit", finished_run, "--out", path)
    assert not run_cli(*command)[0] and not run_cli(*command)[0]
    edited = pd.read_csv(path).assign(corrected_label="E")
    for table, message in ((edited, "would be lost"), (tiny.read_demo_table(), "not an audit")):
        table.to_csv(path, index=False)
        content = path.read_bytes()
        assert message in run_cli(*command)[2] and path.read_bytes() == content
