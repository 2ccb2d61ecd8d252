"""Every release must open these models. Add a directory per version; never regenerate one."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from shelfrank import RelevanceModel, TitleModel
from shelfrank.datasets.labels import PROBABILITY_COLUMNS
from shelfrank.storage.migrations import FORMAT_VERSIONS
from shelfrank.titles.encoder import TitleEncoder

SAVED = Path(__file__).parents[1] / "saved"


@pytest.mark.parametrize("version", range(1, FORMAT_VERSIONS["relevance"] + 1))
def test_saved_model_matches_expected_probabilities(version):
    directory, columns = SAVED / f"relevance-{version}", list(PROBABILITY_COLUMNS)
    expected = pd.read_csv(directory / "expected.csv", keep_default_na=False)
    actual = RelevanceModel.load(directory / "model").predict(expected.drop(columns=columns))
    # Another CPU rounds differently, and a row near a split may then reach another leaf.
    errors = np.abs(actual[columns] - expected[columns]).max(axis=1)
    assert errors.median() < 1e-3 and errors.mean() < 1e-2


@pytest.mark.parametrize("path", sorted(SAVED.glob("titles-*/*/")), ids=lambda path: path.name)
def test_saved_title_model_matches_expected_output(path):
    """One of each layout: the other models are stored as blend or cnn is."""
    expected = json.loads(path.with_name("expected.json").read_text())
    if path.name == "encoder":
        actual = TitleEncoder.load(path).embed(expected["titles"])
    else:
        actual = TitleModel.load(path).probabilities(expected["titles"])
    np.testing.assert_allclose(actual, expected[path.name], atol=5e-3)
