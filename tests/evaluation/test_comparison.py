import numpy as np
import pandas as pd
import pytest

from shelfrank.core.errors import InputError
from shelfrank.datasets.labels import GAINS
from shelfrank.evaluation.comparison import MAX_RUNS, compare_runs
from shelfrank.evaluation.metrics import fill_task_flags
from shelfrank.evaluation.uncertainty import SAMPLE_COUNT, compare_systems

LABELS = np.random.default_rng(0).integers(4, size=300)


def build_run(noise, seed=1):
    rows = {
        "query": np.repeat(np.arange(50), 6).astype(str),
        "product_title": np.tile([*"abcdef"], 50),
        "label": LABELS,
        "score": GAINS[LABELS] + np.random.default_rng(seed).normal(0, noise, 300),
    }
    return fill_task_flags(
        pd.DataFrame(rows).assign(query_key=rows["query"], locale="", product_id="")
    )


def test_every_pair_of_runs_is_tested_with_holm_adjustment():
    runs = {"weak": build_run(3), "strong": build_run(0.01), "similar": build_run(3, 2)}
    result = compare_runs(runs, "ndcg")
    assert next(iter(result["runs"])) == "strong"
    assert [test["outcome"] for test in result["tests"]] == ["better"] * 2 + ["too close to tell"]
    for test, factor in zip(result["tests"], (3, 3, 1), strict=True):
        expected = compare_systems(runs[test["run"]], runs[test["against"]])["ndcg"]
        assert test["interval"] == expected["interval"]
        assert test["adjusted_p_value"] == pytest.approx(factor * expected["p_value"])


def test_only_common_rows_are_compared_in_any_order(caplog):
    first, second = build_run(1), build_run(2, 2)
    result = compare_runs({"a": first[60:], "b": second[:250][::-1]}, "ndcg")
    assert result == compare_runs({"a": first[60:250], "b": second[60:250]}, "ndcg")
    assert result["rows"] == 190 and "a: skipping 50 pairs" in caplog.text


def test_repeated_pairs_are_aligned_by_label():
    rows = build_run(1).assign(product_title="a")
    [test] = compare_runs({"a": rows, "b": rows[::-1]}, "ndcg")["tests"]
    assert test["interval"] == [0, 0]


@pytest.mark.parametrize(
    ("transform", "message"),
    [
        (lambda rows: rows.assign(label=np.r_[3 - LABELS[:2], LABELS[2:]]), "of 2 common pairs"),
        (lambda rows: rows.assign(gain=3 - LABELS), "with gain .* against .* with gain"),
        (lambda rows: rows.assign(product_title="z"), "no judged pair is in every run"),
        (lambda rows: rows.assign(task1=False), "have no ndcg"),
    ],
)
def test_incomparable_runs_are_refused(transform, message):
    with pytest.raises(InputError, match=message):
        compare_runs({"a": build_run(1), "b": transform(build_run(1))}, "ndcg")


def test_run_count_is_limited_to_the_resolution_of_the_test():
    assert MAX_RUNS * (MAX_RUNS - 1) / 2 / (SAMPLE_COUNT + 1) < 0.05
    for count in (1, MAX_RUNS + 1):
        with pytest.raises(InputError, match=f"got {count}"):
            compare_runs(dict.fromkeys(map(str, range(count)), build_run(1)), "ndcg")
