from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import pytrec_eval

from shelfrank.config.data import TableSettings
from shelfrank.core.errors import InputError
from shelfrank.evaluation.offline import evaluate_predictions
from shelfrank.evaluation.printing import format_evaluation
from shelfrank.tables import trec

DATA = Path(__file__).with_name("data")
RUN, JUDGMENTS = DATA / "engine-run-refused/engine.run", DATA / "engine-run-refused/judged.csv"
GAIN_SETTINGS = TableSettings.load(None, ["data.labels={100: E, 10: S, 1: C, 0: I}"])


@pytest.mark.parametrize("seed", range(4))
def test_partial_run_against_qrels_matches_trec_eval(tmp_path, seed):
    generator = np.random.default_rng(seed)
    run_lines = [
        f"{query} Q0 d{product} 0 {generator.random()} engine"
        for query in range(1, 7)
        for product in generator.choice(25, 15, replace=False)
    ]
    qrels_lines = [
        f"{query} 0 d{product} {generator.choice([100, 10, 1, 0])}"
        for query in range(6)
        for product in generator.choice(25, 12, replace=False)
    ]
    (tmp_path / "run").write_text("\n".join(run_lines))
    (tmp_path / "qrels").write_text("\n".join(qrels_lines))
    qrels, run = pytrec_eval.parse_qrel(qrels_lines), pytrec_eval.parse_run(run_lines)
    evaluator = pytrec_eval.RelevanceEvaluator(qrels, {"ndcg", "ndcg_cut.10"})
    judged_run = {
        query: {product: run[query][product] for product in run[query].keys() & qrels[query]}
        for query in run.keys() & qrels
    }
    # Query 0 has no results, and counts as 0.
    expected = pd.DataFrame(evaluator.evaluate(run)).sum(axis=1) / len(qrels)
    expected_judged = pd.DataFrame(evaluator.evaluate(judged_run)).sum(axis=1) / len(qrels)
    metrics = evaluate_predictions(tmp_path / "run", tmp_path / "qrels", settings=GAIN_SETTINGS)
    assert metrics["ndcg"] == pytest.approx(expected["ndcg"])
    assert metrics["ndcg_at_10"] == pytest.approx(expected["ndcg_cut_10"])
    judged_count = sum(map(len, judged_run.values()))
    assert metrics["rows"] == 72
    assert metrics["coverage"] == {
        "unjudged_results": 75 - judged_count,
        "unretrieved_judgments": 72 - judged_count,
        "queries_without_results": 1,
        "judged_fraction": pytest.approx(judged_count / 75),
        "ndcg_judged_only": pytest.approx(expected_judged["ndcg"]),
    }


def test_unjudged_results_are_printed_and_written(tmp_path):
    metrics = evaluate_predictions(RUN, JUDGMENTS, RUN, tmp_path / "run", tmp_path / "qrels")
    assert metrics["coverage"]["unjudged_results"] == 2
    assert "unjudged_results" in format_evaluation(metrics)
    copy = evaluate_predictions(tmp_path / "run", tmp_path / "qrels", RUN, settings=GAIN_SETTINGS)
    assert copy == metrics


@pytest.mark.parametrize(
    ("transform", "encoding"),
    [
        (lambda text: f"# nightly build, title boost 2\n\n{text}# end", "utf-8"),
        (lambda text: f"# comment\n{text}", "utf-8-sig"),
        (lambda text: f"qid Q0 docno rank score tag\n{text}", "utf-8"),
        (lambda text: text.replace(" ", "\t").replace("\n", "\r\n"), "utf-8"),
        (lambda text: text.replace("Q0", "1").replace("bm25", "my engine"), "utf-8"),
    ],
)
def test_run_dialects_give_same_metrics(tmp_path, transform, encoding):
    (tmp_path / "run.txt").write_text(transform(RUN.read_text()), encoding)
    expected = evaluate_predictions(RUN, JUDGMENTS)
    assert evaluate_predictions(tmp_path / "run.txt", JUDGMENTS) == expected


@pytest.mark.parametrize(
    "line", ["query_id\tquery\tproduct_id\trank\tscore\tlabel", "Export of shop 12 2024 results"]
)
def test_table_header_or_banner_is_not_detected_as_trec(tmp_path, line):
    (tmp_path / "a.txt").write_text(line)
    assert not trec.is_run_file(tmp_path / "a.txt") and not trec.is_qrels_file(tmp_path / "a.txt")


def test_judgments_need_ids_only(tmp_path):
    table = pd.read_csv(JUDGMENTS).drop(columns=["query", "product_title"])
    assert evaluate_predictions(RUN, table) == evaluate_predictions(RUN, JUDGMENTS)
    with pytest.raises(InputError, match="5 rows have an empty query_id"):
        evaluate_predictions(RUN, table.assign(query_id="NULL"))


def test_run_with_ambiguous_query_id_is_rejected():
    with pytest.raises(InputError, match=r"query id '1' .* more than one query text"):
        evaluate_predictions(RUN, pd.read_csv(JUDGMENTS).assign(query_id=1))


@pytest.mark.parametrize(("labels", "grade"), [("SI", 0), ("EEI", 100), ("ISE", 10), ("EESC", 10)])
def test_qrels_have_median_of_several_judgments(tmp_path, labels, grade, caplog):
    table = pd.DataFrame({"query_id": 1, "product_id": "K1", "esci_label": [*labels]})
    evaluate_predictions(RUN, table, qrels=tmp_path / "qrels")
    assert (tmp_path / "qrels").read_text() == f"1 0 K1 {grade}\n"
    assert "median label" in caplog.text


def test_table_under_preamble_that_resembles_qrels_is_read(tmp_path):
    (tmp_path / "a.csv").write_text("Exported 12 March 2024\n" + JUDGMENTS.read_text())
    assert evaluate_predictions(RUN, tmp_path / "a.csv") == evaluate_predictions(RUN, JUDGMENTS)


def test_configured_header_may_occur_only_in_predictions(tmp_path):
    (tmp_path / "a.qrels").write_text("1 0 A 2\n1 0 B 0\n")
    (tmp_path / "a.csv").write_text("qid,product_id,predicted_label,score\n1,A,E,1\n1,B,E,0\n")
    settings = TableSettings.load(None, ["columns.query_id=qid", "data.labels={2: E, 0: I}"])
    metrics = evaluate_predictions(tmp_path / "a.csv", tmp_path / "a.qrels", settings=settings)
    assert (metrics["ndcg"], metrics["micro_f1"]) == (1, 0.5)


def test_query_id_that_reads_as_a_comment_is_not_written(tmp_path):
    table = pd.DataFrame({"query_id": ["1", "#2"], "product_id": "K1", "esci_label": "E"})
    with pytest.raises(InputError, match=r"cannot start with #.*'#2'"):
        evaluate_predictions(RUN, table, qrels=tmp_path / "qrels")
