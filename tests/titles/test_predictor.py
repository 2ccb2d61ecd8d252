from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from shelfrank import TitleModel
from shelfrank.core.errors import InputError
from titles.demo import TITLES, TITLES_PATH


@pytest.fixture(scope="module")
def model(default_model_directory):
    return TitleModel.load(default_model_directory)


@pytest.mark.parametrize(("top_k", "expected_count"), [(1, 1), (3, 3), (99, 6)])
def test_top_k_matches_sorted_probabilities(model, monkeypatch, top_k, expected_count):
    monkeypatch.setattr("shelfrank.titles.interfaces.MAX_CHUNK_TITLES", 4)
    titles = ["", *TITLES["title"][:9]]
    predictions = model.predict(titles, top_k=top_k)
    assert predictions["label_1"].tolist() == predictions["predicted_label"].tolist()
    for index, probabilities in model.probabilities(titles).iterrows():
        expected, row = probabilities.nlargest(expected_count), predictions.loc[index]
        assert row.filter(like="label_").tolist() == expected.index.tolist()
        assert row.filter(like="probability_").tolist() == expected.tolist()
    assert model.predict([], top_k=top_k).columns.tolist() == predictions.columns.tolist()


def test_command_options_match_python_arguments(run_cli, model, default_model_directory, tmp_path):
    options = ("--top-k", "2", "--precision", "0.999", "--out", tmp_path / "output.parquet")
    assert not run_cli("titles", "predict", default_model_directory, TITLES_PATH, *options)[0]
    expected = model.predict(TITLES, top_k=2, precision=0.999).loc[:, "predicted_label":]
    actual = pd.read_parquet(tmp_path / "output.parquet").loc[:, "predicted_label":]
    pd.testing.assert_frame_equal(actual, expected)
    # The demo has too few validation rows to establish 0.999.
    assert not actual["accepted"].any() and model.predict(TITLES)["accepted"].mean() > 0.8


@pytest.mark.parametrize(
    ("name", "value"),
    [("top_k", x) for x in (0, 1.5, True, "3")]
    + [("precision", x) for x in (0, 1, 95, np.nan, "")],
)
def test_invalid_option_is_refused(model, name, value):
    with pytest.raises(InputError, match=f"`{name}` must be"):
        model.predict(["kettle"], **{name: value})


def test_format_1_model_supports_top_k_and_refuses_precision():
    model = TitleModel.load(Path(__file__).parents[1] / "saved/titles-1/blend")
    expected = ["title", "predicted_label", "score", "label_1", "probability_1"]
    assert model.predict(["kettle"], top_k=1).columns.tolist() == expected
    with pytest.raises(InputError, match="train the model again"):
        model.predict(["kettle"], precision=0.9)
