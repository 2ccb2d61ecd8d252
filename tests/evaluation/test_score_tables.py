from pathlib import Path

import pandas as pd
import pytest
import pytrec_eval

from shelfrank.config.data import TableSettings
from shelfrank.core.errors import InputError
from shelfrank.evaluation.offline import evaluate_predictions
from shelfrank.evaluation.printing import format_evaluation
from shelfrank.tables.trec import read_run

DATA = Path(__file__).with_name("data") / "engine-run-refused"
RUN, JUDGMENTS = DATA / "engine.run", DATA / "judged.csv"


@pytest.fixture
def results():
    """The rows of RUN, with their query text."""
    queries = pd.read_csv(JUDGMENTS, dtype=str)[["query_id", "query"]].drop_duplicates()
    return read_run(RUN).frame.merge(queries)


def evaluate_table(tmp_path, table, *overrides, data=JUDGMENTS, against=None):
    table.to_csv(tmp_path / "scores.csv", index=False)
    settings = TableSettings.load(None, overrides)
    return evaluate_predictions(tmp_path / "scores.csv", data, against, settings=settings)


@pytest.mark.parametrize("query_column", ["query", "query_id"])
@pytest.mark.parametrize("order_column", ["score", "rank"])
def test_table_of_scores_or_ranks_equals_trec_run(tmp_path, results, query_column, order_column):
    metrics = evaluate_table(tmp_path, results[[query_column, "product_id", order_column]][::-1])
    assert metrics == evaluate_predictions(RUN, JUDGMENTS)
    assert metrics["coverage"]["judged_fraction"] < 1
    assert "judged_fraction" in format_evaluation(metrics)


def test_engine_column_may_have_empty_cells_and_one_row_per_rater(tmp_path, results):
    table = results[["query", "product_id"]].assign(Solr=results["score"].mask(results.index == 0))
    metrics = evaluate_table(tmp_path, pd.concat([table, table]), "data.engine_score=Solr")
    assert metrics == evaluate_table(tmp_path, results[["query", "product_id", "score"]][1:])


@pytest.mark.parametrize(
    ("transform", "message"),
    [
        (lambda table: table.rename(columns={"score": "solr"}), "set data.engine_score"),
        (lambda table: table.assign(score=""), "column 'score' has no values"),
        (lambda table: table.assign(score="high"), "column 'score': expected a finite number"),
        (lambda table: table.assign(product_id="K1"), "results repeat a query and product"),
        (lambda table: table.assign(query=table["query"] + "s"), "none of its results is judged"),
    ],
)
def test_invalid_table_of_scores_is_rejected(tmp_path, results, transform, message):
    with pytest.raises(InputError, match=message):
        evaluate_table(tmp_path, transform(results[["query", "product_id", "score"]]))


def test_verdict_does_not_credit_a_reranking_with_retrieval(tmp_path, results):
    reranking = results[["query", "product_id", "score"]].merge(pd.read_csv(JUDGMENTS))
    engine_results = results[["query", "product_id", "score"]].query("product_id != 'K1'")
    engine_results.to_csv(tmp_path / "engine.csv", index=False)
    metrics = evaluate_table(tmp_path, reranking, against=tmp_path / "engine.csv")
    assert "the 4 of 5 pairs that both scored" in metrics["verdict"]["sentence"]
    assert metrics["against"]["comparison"]["ndcg_at_10"]["difference"] > 0
    assert metrics["verdict"]["ties"] == metrics["verdict"]["queries"]
    assert format_evaluation(metrics).endswith("they tie on every query.")


def test_verdict_of_two_engines_includes_retrieval(tmp_path, results):
    metrics = evaluate_table(tmp_path, results[["query", "product_id", "score"]][1:], against=RUN)
    comparison = metrics["against"]["comparison"]["ndcg_at_10"]
    assert comparison["difference"] != 0 and comparison.items() <= metrics["verdict"].items()


def test_gains_apply_to_metrics_and_written_qrels(tmp_path):
    settings = TableSettings.load(None, ["data.gains=[3, 2, 1, 0]"])
    metrics = evaluate_predictions(RUN, JUDGMENTS, qrels=tmp_path / "qrels", settings=settings)
    qrels = pytrec_eval.parse_qrel((tmp_path / "qrels").read_text().splitlines())
    run = pytrec_eval.parse_run(RUN.read_text().splitlines())
    expected = pd.DataFrame(pytrec_eval.RelevanceEvaluator(qrels, {"ndcg"}).evaluate(run))
    assert metrics["ndcg"] == pytest.approx(expected.loc["ndcg"].mean())
    assert metrics["ndcg"] != evaluate_predictions(RUN, JUDGMENTS)["ndcg"]


def test_thousands_separator_in_scores_is_not_a_decimal_comma(tmp_path):
    table = pd.DataFrame({"query": "mug", "product_id": ["A", "B"], "score": ["1,234", "987.5"]})
    assert evaluate_table(tmp_path, table, data=table.assign(esci_label=["E", "I"]))["ndcg"] == 1


def test_configured_headers_identify_the_header_row(tmp_path):
    (tmp_path / "a.csv").write_text("Export,May,2024\nSearch,SKU,Solr\nmug,A,2.5\nmug,B,1.5\n")
    data = pd.DataFrame({"query": "mug", "product_id": ["A", "B"], "esci_label": ["E", "I"]})
    overrides = ["columns.query=Search", "columns.product_id=SKU", "data.engine_score=Solr"]
    settings = TableSettings.load(None, overrides)
    assert evaluate_predictions(tmp_path / "a.csv", data, settings=settings)["ndcg"] == 1


def test_row_with_a_negative_rank_is_not_a_result(tmp_path):
    data = pd.DataFrame({"query": "mug", "product_id": ["A", "B"], "esci_label": ["E", "I"]})
    table = pd.DataFrame({"query": "mug", "product_id": [*"ABC"], "rank": [1, 2, -1]})
    expected = evaluate_table(tmp_path, table[:2], data=data)
    assert evaluate_table(tmp_path, table, data=data) == expected
    with pytest.raises(InputError, match="every judged pair has a negative rank"):
        evaluate_table(tmp_path, table.assign(rank=[-1, -1, 1]), data=data)
