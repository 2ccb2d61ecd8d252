import numpy as np
import pandas as pd
import pytest
import pytrec_eval
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sklearn

from shelfrank.datasets.labels import GAINS, LABEL_CODES
from shelfrank.evaluation.metrics import compute_macro_f1, compute_metrics, compute_query_ndcg

TREC_GAINS = [100, 10, 1, 0]  # E 1, S 0.1, C 0.01, I 0, in the integers that trec_eval takes


def generate_rows(row_count, seed):
    generator = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "query_key": generator.integers(8, size=row_count).astype(str),
            "locale": generator.choice(["us", "jp"], row_count),
            "label": generator.choice(4, row_count, p=[0.4, 0.2, 0.05, 0.35]),
            "predicted": generator.choice(4, row_count, p=[0.5, 0.2, 0.05, 0.25]),
            "score": generator.permutation(row_count) / row_count,
            "is_substitute": generator.random(row_count) < 0.3,
        }
    ).assign(task1=True, task2=True, task3=True)


@given(st.integers(1, 80), st.integers(0, 999))
def test_classification_matches_scikit_learn(row_count, seed):
    rows = generate_rows(row_count, seed)
    actual = compute_metrics(rows)
    for scores, group in [
        (actual, rows),
        *((actual["by_locale"][locale], group) for locale, group in rows.groupby("locale")),
    ]:
        for average in ("micro", "macro"):
            expected = sklearn.f1_score(group["label"], group["predicted"], average=average)
            assert scores[f"{average}_f1"] == pytest.approx(expected)
        expected = sklearn.f1_score(group["label"] == 1, group["is_substitute"], average="micro")
        assert scores["substitute_f1"] == pytest.approx(expected)
    expected = sklearn.precision_recall_fscore_support(
        rows["label"], rows["predicted"], labels=range(4), average=None, zero_division=0
    )
    by_class = [list(actual["by_class"][code].values()) for code in LABEL_CODES]
    np.testing.assert_allclose(by_class, np.transpose(expected))


@given(st.integers(1, 80), st.integers(0, 999))
def test_ndcg_matches_trec_eval(row_count, seed):
    rows = generate_rows(row_count, seed)
    groups = dict(list(rows.groupby("query_key")))
    qrels = {
        key: {str(row): TREC_GAINS[value] for row, value in group["label"].items()}
        for key, group in groups.items()
    }
    run = {
        key: {str(row): value for row, value in group["score"].items()}
        for key, group in groups.items()
    }
    expected = pytrec_eval.RelevanceEvaluator(qrels, {"ndcg", "ndcg_cut.10"}).evaluate(run)
    mixed = [expected[key]["ndcg"] for key, group in groups.items() if group["label"].nunique() > 1]
    actual = compute_metrics(rows)
    assert actual["ndcg"] == pytest.approx(
        np.mean([result["ndcg"] for result in expected.values()])
    )
    at_10 = np.mean([result["ndcg_cut_10"] for result in expected.values()])
    assert actual["ndcg_at_10"] == pytest.approx(at_10)
    assert actual["ndcg_mixed"] == (pytest.approx(np.mean(mixed)) if mixed else None)


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 2)), min_size=2, max_size=20))
def test_tied_scores_get_mean_discount(rows):
    labels, scores = np.array(rows).T
    [actual] = compute_query_ndcg(np.zeros(len(rows), int), labels, scores)
    assert actual == pytest.approx(sklearn.ndcg_score([GAINS[labels]], [scores]))


def test_each_task_uses_only_its_own_rows():
    rows = generate_rows(80, 0)
    is_small_version = rows["query_key"] < "4"
    actual = compute_metrics(rows.assign(task1=is_small_version))
    assert (
        actual["ndcg"]
        == compute_metrics(rows[is_small_version])["ndcg"]
        != compute_metrics(rows)["ndcg"]
    )
    assert actual["micro_f1"] == compute_metrics(rows)["micro_f1"]


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 9)), min_size=1, max_size=40))
def test_macro_f1_of_any_class_count_matches_scikit_learn(rows):
    labels, predicted = np.array(rows).T
    expected = sklearn.f1_score(labels, predicted, average="macro")
    assert compute_macro_f1(labels, predicted) == pytest.approx(expected)


@given(st.integers(0, 999))
def test_gain_column_replaces_label_gains(seed):
    rows = generate_rows(30, seed).assign(query_key="q")
    rows["gain"] = np.random.default_rng(seed).uniform(0, 3, 30)
    expected = sklearn.ndcg_score([rows["gain"]], [rows["score"]], k=10)
    assert compute_metrics(rows)["ndcg_at_10"] == pytest.approx(expected)


def test_teacher_labels_are_excluded():
    rows = generate_rows(80, 0)
    has_label = (rows["query_key"] != "0") & (rows.index % 3 > 0)
    assert compute_metrics(rows.assign(has_label=has_label)) == compute_metrics(rows[has_label])
    metrics = compute_metrics(rows.assign(has_label=False))
    assert (metrics["rows"], metrics["micro_f1"], metrics["ndcg"]) == (0, None, None)
