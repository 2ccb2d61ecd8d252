import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import ndcg_score

from shelfrank.datasets.labels import GAINS
from shelfrank.evaluation.baselines import Baseline, evaluate_baselines

GENERATOR = np.random.default_rng(0)
LABELS, QUERY_KEYS = GENERATOR.integers(4, size=480), np.repeat(np.arange(40), 12)
MODEL, WEAK, STRONG = GAINS[LABELS] + GENERATOR.normal(size=(3, 480)) * [[0.5], [9], [0.01]]
ROWS = pd.DataFrame(
    {"query_key": QUERY_KEYS, "label": LABELS, "score": MODEL, "is_test": QUERY_KEYS >= 30}
).assign(task1=True)


def test_all_queries_are_compared_and_ties_get_mean_discount():
    result = evaluate_baselines(ROWS, {"bm25": Baseline(WEAK.round(-1))})["baselines"]["bm25"]
    gains, scores = GAINS[LABELS].reshape(40, 12), WEAK.round(-1).reshape(40, 12)
    assert result["ndcg_at_10"] == pytest.approx(ndcg_score(gains, scores, k=10))
    assert result["test"]["ndcg"] == pytest.approx(ndcg_score(gains[30:], scores[30:]))
    assert result["model"]["ndcg"] == pytest.approx(ndcg_score(gains, MODEL.reshape(40, 12)))
    assert (result["queries"], result["test"]["queries"]) == (40, 10)


def test_verdict_is_against_engine_or_else_strongest_baseline():
    baselines = {"bm25": Baseline(WEAK), "untuned": Baseline(STRONG)}
    verdict = evaluate_baselines(ROWS, baselines)["verdict"]
    assert verdict["sentence"].startswith("The model is worse than the untuned checkpoint")
    verdict = evaluate_baselines(ROWS, baselines | {"engine": Baseline(WEAK)})["verdict"]
    assert verdict["sentence"].startswith("The model is better than the current engine")


def test_pairs_without_engine_score_are_excluded_for_both_systems():
    is_missing = (np.arange(480) % 3 == 0) | (QUERY_KEYS >= 30)
    engine = Baseline(np.where(is_missing, np.nan, MODEL))
    result = evaluate_baselines(ROWS, {"engine": engine})["baselines"]["engine"]
    assert result["verdict"]["ties"] == result["queries"] == 30
    assert (result["scored_fraction"], result["test"]) == (0.5, None)
    assert "the 240 of 480 pairs that the current engine scored" in result["verdict"]["sentence"]


def test_baseline_without_scores_is_null():
    baselines = {"engine": Baseline(np.full(480, np.nan)), "bm25": Baseline(WEAK), "untuned": None}
    metrics = evaluate_baselines(ROWS, baselines)
    assert metrics["baselines"]["engine"] is metrics["baselines"]["untuned"] is None
    assert metrics["verdict"]["baseline"] == "bm25"
