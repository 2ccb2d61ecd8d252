import json

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from shelfrank import TitleModel
from shelfrank.titles.ngrams.self_training import smooth_predictions
from titles.demo import EVENTS_PATH, TITLES


def test_smoothing_matches_dense_formula(monkeypatch):
    monkeypatch.setattr("shelfrank.titles.ngrams.self_training.MIN_PROBABILITY", 0)
    rng = np.random.default_rng(0)
    probabilities = rng.random((30, 4)) * (rng.random((30, 4)) < 0.6)
    adjacency = rng.integers(1, 4, (30, 30)) * (rng.random((30, 30)) < 0.1)
    transitions = adjacency / adjacency.sum(axis=1, keepdims=True).clip(1)
    lifts = transitions @ transitions @ probabilities / probabilities.mean(axis=0)
    expected = probabilities * (lifts + 0.1) ** 0.7
    expected *= (probabilities.sum(axis=1) / expected.sum(axis=1).clip(1e-12))[:, None]
    actual = smooth_predictions(sparse.csr_array(probabilities), sparse.csr_array(adjacency))
    np.testing.assert_allclose(actual.toarray(), expected, rtol=1e-5)


@pytest.mark.parametrize("class_count", [2, 3])
def test_words_of_unlabeled_session_titles_classify_new_products(tmp_path, class_count):
    nouns, synonyms = ["sofa", "lamp", "rug"], ["qqq", "www", "zzz"]
    validation_words = ["jjj", "kkk", "yyy"]  # so that the refit cannot learn `synonyms`
    rows, events = [], []
    for label, synonym, word in [*zip(nouns, synonyms, validation_words, strict=True)][
        :class_count
    ]:
        rows += [(f"{label} {index}", label, "train") for index in range(5)]
        rows += [(f"{word} {index}", label, "validation") for index in range(9)]
        events += [(label, f"{label} {synonym}"), (label, f"{label} {word}")]
    frame = pd.DataFrame(rows, columns=["title", "label", "split"])
    sessions = pd.DataFrame(events, columns=["session_id", "title"])
    model = TitleModel.train(frame, "label", tmp_path, sessions=sessions)
    assert json.loads((tmp_path / "metrics.json").read_text())["validation"] == 1
    predictions = model.predict(synonyms[:class_count])
    assert predictions["predicted_label"].tolist() == nouns[:class_count]


def test_sessions_without_validation_gain_leave_model_unchanged(default_model_directory, tmp_path):
    model = TitleModel.train(TITLES, "category", tmp_path, sessions=EVENTS_PATH)
    assert json.loads((tmp_path / "metrics.json").read_text())["chosen"]["sessions"] is None
    expected = TitleModel.load(default_model_directory).probabilities(TITLES)
    pd.testing.assert_frame_equal(model.probabilities(TITLES), expected)
