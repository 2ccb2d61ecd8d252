import json

import pytest

from shelfrank import TitleModel
from titles.demo import TITLES, TITLES_WITH_TEST_ROWS


@pytest.mark.parametrize("label", ["category", "bulky"])
def test_reported_test_coverage_matches_accepted_column(run_cli, tmp_path, label):
    frame, path, directory = TITLES_WITH_TEST_ROWS, tmp_path / "titles.csv", tmp_path / "model"
    frame.to_csv(path, index=False)
    options = ("--label", label, "--model", "svm", "--precision", "0.7", "--out", directory)
    status, output, _ = run_cli("titles", "train", path, *options)
    acceptance = json.loads((directory / "metrics.json").read_text())["acceptance"]
    rows = TitleModel.load(directory).predict(frame[frame["split"] == "test"])
    accepted = rows[rows["accepted"]]
    assert not status and f"test coverage: {rows['accepted'].mean():.4f}" in output
    assert acceptance["requested_precision"] == 0.7
    assert len(acceptance["thresholds"]) == (2 if label == "bulky" else 1)
    assert acceptance["test"]["coverage"] == rows["accepted"].mean() > 0.7
    assert (
        acceptance["test"]["precision"] == (accepted["predicted_label"] == accepted[label]).mean()
    )


def test_model_without_validation_rows_accepts_nothing(tmp_path):
    frame = TITLES.drop_duplicates("category")
    model = TitleModel.train(frame, "category", tmp_path, "svm")
    assert not model.predict(frame)["accepted"].any()
    assert json.loads((tmp_path / "metrics.json").read_text())["acceptance"]["thresholds"] == [None]
    assert "no validation or test rows" in (tmp_path / "report.html").read_text("utf-8")
