import json
import shutil
import subprocess
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest

import tiny
from shelfrank.config.settings import Settings
from shelfrank.evaluation.baselines import Baseline, evaluate_baselines
from shelfrank.evaluation.metrics import compute_metrics
from shelfrank.evaluation.printing import format_run_summary
from shelfrank.evaluation.report import write_report
from shelfrank.evaluation.report_sections import FoldLosses, compare_queries
from shelfrank.workflow import runner
from shelfrank.workflow.run_rows import load_judged_rows

# `clean_text` preserves these tags, which are not common in catalogs.
HTML_PAYLOAD = '<svg/onload=document.title="ran"><marquee id=ran>{{7*7}}'
BROWSER = shutil.which("chromium") or shutil.which("google-chrome")


class ParsedPage(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def report_with_markup(tiny_preset, tmp_path_factory):
    """The data has no test rows, so the report shows out-of-fold rows."""
    directory, table = (
        tmp_path_factory.mktemp("markup"),
        tiny.read_demo_table().assign(split="train"),
    )
    for column in ("query", "product_title", "product_locale"):
        table[column] += HTML_PAYLOAD
    table.to_csv(directory / "data.csv", index=False)
    runner.run_pipeline(
        Settings.load(tiny_preset, ["stack.enabled=false"]),
        directory / "data.csv",
        directory / "run",
    )
    return directory / "run" / "report.html"


def assert_payload_is_escaped(page):
    assert HTML_PAYLOAD in page.text and "out-of-fold pairs" in page.text
    assert not page.tags & {"marquee", "script", "link", "img"}
    assert not {name for name, _ in page.attributes} & {"onload", "src", "href"}


def test_report_contains_run_metrics(finished_run):
    page = ParsedPage((finished_run / "report.html").read_text(encoding="utf-8"))
    metrics = json.loads((finished_run / "metrics.json").read_text())
    values = [metrics["micro_f1"], *metrics["intervals"]["ndcg"], metrics["majority_micro_f1"]]
    assert all(f"{value:.4f}" in page.text for value in values)
    assert next(iter(metrics["out_of_fold"]["feature_importance"])) in page.text
    sections = {
        "verdict",
        "queries",
        "losses",
        "scores",
        "confusion",
        "calibration",
        "parts",
        "features",
        "time",
        "worst",
        "mistakes",
    }
    assert sections <= {value for name, value in page.attributes if name == "id"}


def test_report_plots_operating_points_and_validation_loss(finished_run, tmp_path):
    metrics, rows = (
        json.loads((finished_run / "metrics.json").read_text()),
        load_judged_rows(finished_run),
    )
    metrics["out_of_fold"]["operating_points"] = [
        {"name": HTML_PAYLOAD, "milliseconds_per_pair": 2.5, "ndcg_at_10": 0.7, "selected": True},
        {"name": "large", "milliseconds_per_pair": 40, "ndcg_at_10": 0.8, "selected": False},
    ]
    baselines = {metrics["verdict"]["baseline"]: Baseline(np.zeros(len(rows)))}
    losses = {"tiny": [FoldLosses([1.4, 1.2, 0.9], [(1, 1.3), (3, 1.0)])]}
    write_report(metrics, rows, baselines, losses, {"train": 1}, tmp_path / "report.html")
    page = ParsedPage((tmp_path / "report.html").read_text(encoding="utf-8"))
    assert f"{HTML_PAYLOAD} (selected)" in page.text and "marquee" not in page.tags
    classes = {value for name, value in page.attributes if name == "class"}
    assert {"selected", "candidate", "line training", "line validation"} <= classes


def test_run_without_judgments_has_report_and_summary(finished_run, tmp_path):
    rows, baselines = load_judged_rows(finished_run)[:0], {"bm25": Baseline(np.zeros(0))}
    metrics = evaluate_baselines(rows, baselines)
    metrics["out_of_fold"] = compute_metrics(rows) | {"feature_importance": {}}
    write_report(metrics, rows, baselines, {}, {"train": 1}, tmp_path / "report.html")
    assert format_run_summary(metrics) in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_wins_and_losses_show_first_product_of_each_system():
    rows = pd.DataFrame(
        {"query_key": [*"aabbcc"], "product_title": [*"uvwxyz"], "label": [0, 3] * 3}
    )
    result = compare_queries(
        rows.assign(score=[1, 0, 0, 1, 1, 0], baseline_score=[0, 1, 1, 0, 1, 0])
    )
    titles = [
        [query[f"{name}_product"]["product_title"] for name in ("model", "baseline")]
        for query in (*result["wins"], *result["losses"])
    ]
    assert titles == [["u", "v"], ["x", "w"]]


def test_user_text_is_escaped(report_with_markup):
    assert_payload_is_escaped(ParsedPage(report_with_markup.read_text(encoding="utf-8")))


@pytest.mark.skipif(not BROWSER, reason="needs Chromium")
def test_browser_renders_user_text_as_text(report_with_markup, tmp_path):
    options = ("--headless", "--no-sandbox", "--disable-background-networking", "--dump-dom")
    command = [BROWSER, *options, f"--user-data-dir={tmp_path}", report_with_markup.as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=90, check=True).stdout
    assert "<title>Shelfrank report</title>" in dom
    assert_payload_is_escaped(ParsedPage(dom))
