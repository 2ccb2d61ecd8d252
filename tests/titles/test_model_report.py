import html
import re

import numpy as np
import pandas as pd
from sklearn.metrics import confusion_matrix, precision_recall_fscore_support

from shelfrank import TitleModel
from shelfrank.titles.model_report import compute_class_scores, count_confusions
from titles.demo import TITLES_WITH_TEST_ROWS

RNG = np.random.default_rng(0)
ROWS = pd.DataFrame(
    {
        "title": np.arange(200),
        "label": RNG.integers(0, 5, 200),
        "predicted": RNG.integers(1, 6, 200),
        "confidence": RNG.random(200),
    }
).assign(
    is_correct=lambda rows: rows["label"] == rows["predicted"],
    is_accepted=lambda rows: rows["confidence"] > 0.5,
)


def test_class_scores_match_scikit_learn():
    actual = compute_class_scores(ROWS).set_index("label").sort_index()
    expected = precision_recall_fscore_support(
        ROWS["label"], ROWS["predicted"], average=None, zero_division=np.nan
    )
    np.testing.assert_allclose(actual[["precision", "recall", "f1", "row_count"]].T, expected)
    accepted = ROWS[ROWS["is_accepted"]]
    expected_precisions = accepted.groupby("predicted")["is_correct"].mean()
    np.testing.assert_allclose(actual["accepted_precision"].dropna(), expected_precisions)


def test_confusion_counts_match_scikit_learn():
    actual, expected = count_confusions(ROWS), confusion_matrix(ROWS["label"], ROWS["predicted"])
    assert actual["row_count"].tolist() == expected[actual["label"], actual["predicted"]].tolist()
    assert actual["row_count"].sum() == expected.sum() - expected.trace()
    assert actual["row_count"].is_monotonic_decreasing


def test_markup_in_headers_labels_and_titles_is_escaped(tmp_path):
    header, label, title = "<b>type</b>", '"><script>{{ 1 }}</script>', "5 < 6 & kettle"
    frame = TITLES_WITH_TEST_ROWS.rename(columns={"category": header})
    frame.loc[0, [header, "title"]] = label, title
    TitleModel.train(frame, header, tmp_path, "svm")
    page = (tmp_path / "report.html").read_text("utf-8")
    texts = [html.unescape(text) for text in re.findall("<bdi>([^<>]*)</bdi>", page)]
    assert {header, label, title} <= set(texts)
    assert "<script" not in page and "<b>" not in page and "(not in training)" in page
