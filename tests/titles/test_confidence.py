import json
from pathlib import Path

import numpy as np
from scipy.special import expit, logit

from shelfrank import TitleModel
from shelfrank.titles.confidence import ConfidenceModel
from shelfrank.titles.interfaces import ClassPredictions
from titles.tasks import create_task


def test_overconfident_probabilities_are_calibrated():
    splits = np.repeat(["train", "validation"], [3, 3000])
    task = create_task({"title": "item", "label": np.arange(3003) % 3, "split": splits})
    rng, labels = np.random.default_rng(0), task.validation["label"].to_numpy()
    expected = rng.uniform(0.4, 0.98, len(labels))
    class_indices = np.where(rng.random(len(labels)) < expected, labels, (labels + 1) % 3)
    probabilities, no_ranks = expit(3 * logit(expected) + 1), np.empty((len(labels), 0))
    predictions = ClassPredictions(class_indices, probabilities, probabilities, no_ranks, no_ranks)
    model = ConfidenceModel.fit(task, predictions, 0.9)
    actual = model.compute_confidences(task.validation, predictions)
    np.testing.assert_allclose(actual, expected, atol=0.04)


def test_unfamiliar_title_with_one_known_word_is_not_accepted(default_model_directory):
    titles = ["kettle bell workout handbook", "zxqv", ""]
    predictions = TitleModel.load(default_model_directory).predict(titles)
    assert predictions["score"][0] > 0.8
    assert predictions["confidence"].max() < 0.3
    assert not predictions["accepted"].any()


def test_saved_model_matches_expected_confidence():
    directory = Path(__file__).parents[1] / "saved/titles-2"
    expected = json.loads((directory / "expected.json").read_text())
    actual = TitleModel.load(directory / "blend-sessions").predict(expected["titles"])
    np.testing.assert_allclose(actual["confidence"], expected["confidence"], atol=1e-5)
    assert actual["accepted"].tolist() == expected["accepted"]
