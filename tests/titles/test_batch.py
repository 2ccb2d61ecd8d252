import numpy as np
import pandas as pd
import pytest

from shelfrank import TitleModel
from shelfrank.tables.reading import read_table
from shelfrank.tables.writing import write_table
from titles.demo import DATA_DIRECTORY, TITLES


@pytest.mark.parametrize("suffix", [".csv", ".csv.gz", ".parquet", ".jsonl"])
def test_chunked_prediction_preserves_rows_and_columns(
    run_cli, default_model_directory, tmp_path, monkeypatch, suffix
):
    monkeypatch.setattr("shelfrank.titles.batch.CHUNK_ROWS", 7)
    frame = TITLES[:30].assign(score="NA")
    input_path, output_path = tmp_path / f"input{suffix}", tmp_path / f"output{suffix}"
    write_table(frame, input_path)
    command = ("titles", "predict", default_model_directory, input_path, "--out", output_path)
    assert not run_cli(*command)[0]
    actual = read_table(output_path)
    expected = TitleModel.load(default_model_directory).predict(frame)
    output_columns = ["predicted_label", "score", "confidence", "accepted"]
    assert [*actual.frame.columns] == [*TITLES.columns, "input_score", *output_columns]
    for name in expected.columns[:-3]:
        assert actual.get_text(name).tolist() == expected[name].tolist()
    for name in ("score", "confidence"):
        np.testing.assert_allclose(actual.get_text(name).astype(float), expected[name], atol=1e-6)
    assert (actual.get_keywords("accepted") == "true").tolist() == expected["accepted"].tolist()


def test_model_remembers_training_header(run_cli, tmp_path):
    frame = TITLES[["title", "bulky"]].set_axis(["Nombre", "Es Grande"], axis=1)
    path, directory = tmp_path / "shop.csv", tmp_path / "model"
    path.write_text("Catálogo\n\n" + frame.to_csv(sep=";", index=False), "utf-8")
    options = ("--label", "Es Grande", "--set", "columns.title=Nombre", "--positive", "no")
    assert not run_cli("titles", "train", path, *options, "--out", directory)[0]
    assert not run_cli("titles", "predict", directory, path, "--out", tmp_path / "output.csv")[0]
    predictions = pd.read_csv(tmp_path / "output.csv")
    assert predictions["predicted_label"].tolist() == TITLES["bulky"].tolist()
    assert TitleModel.load(directory).predict(["red kettle"])["score"][0] > 0.5


@pytest.mark.parametrize("command", ["predict", "embed"])
def test_advised_header_setting_is_accepted(
    run_cli, default_model_directory, encoder_directory, tmp_path, command
):
    directory = default_model_directory if command == "predict" else encoder_directory
    output_path = tmp_path / "output.csv"
    arguments = ("titles", command, directory, DATA_DIRECTORY / "export.csv", "--out", output_path)
    assert "set columns.title" in run_cli(*arguments)[2]
    assert not run_cli(*arguments, "--set", "columns.title=Name")[0]
    assert pd.read_csv(output_path)["SKU"].tolist() == ["K1", "L2"]
    arguments = (*arguments, "--set", "columns.title=Name", "--set")
    assert "does not use the setting 'cnn.epochs'" in run_cli(*arguments, "cnn.epochs=3")[2]
    assert "missing column 'Code'" in run_cli(*arguments, "columns.product_id=Code")[2]


def test_shopify_variant_has_product_prediction_across_chunks(
    run_cli, default_model_directory, tmp_path, monkeypatch
):
    monkeypatch.setattr("shelfrank.titles.batch.CHUNK_ROWS", 2)
    handles, titles = [*"aaaaabbc", ""], ["red kettle", "", "", "", "", "desk lamp", " ", "", ""]
    frame = pd.DataFrame({"Handle": handles, "Title": titles, "Price": 1})
    input_path, output_path = tmp_path / "shop.csv", tmp_path / "output.parquet"
    frame.to_csv(input_path, index=False)
    command = ("titles", "predict", default_model_directory, input_path, "--out", output_path)
    assert not run_cli(*command)[0]
    model = TitleModel.load(default_model_directory)
    expected = model.predict(["red kettle"] * 5 + ["desk lamp"] * 2 + [""] * 2)
    for actual in (pd.read_parquet(output_path), model.predict(frame)):
        assert actual["Title"].tolist() == titles
        np.testing.assert_allclose(actual["score"], expected["score"], atol=1e-6)
