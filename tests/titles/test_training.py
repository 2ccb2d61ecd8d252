import json
import shutil

import fasttext
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score

from shelfrank import TitleModel
from shelfrank.titles.registry import MODEL_NAMES, get_model_spec
from titles.demo import TITLES, TITLES_PATH, TITLES_WITH_TEST_ROWS

METRICS_KEYS = [
    *("model", "label", "metric", "positive", "validation", "test"),
    *("train_rows", "train_seconds", "titles_per_second", "chosen", "acceptance"),
]


def test_fasttext_trains_if_its_search_times_out(train_small_model, tmp_path, monkeypatch):
    train_supervised = fasttext.train_supervised

    def train_without_search(path, **options):
        if "autotuneDuration" in options:
            raise RuntimeError("no trial finished")
        return train_supervised(path, **options)

    monkeypatch.setattr(fasttext, "train_supervised", train_without_search)
    train_small_model(TITLES_WITH_TEST_ROWS, "category", tmp_path, "fasttext")
    assert json.loads((tmp_path / "metrics.json").read_text())["test"] > 1 / 3


@pytest.mark.parametrize("label", ["category", "bulky"])
@pytest.mark.parametrize("model_name", MODEL_NAMES)
def test_model_beats_chance_and_loads_from_moved_directory(
    train_small_model, model_name, label, tmp_path
):
    frame = TITLES_WITH_TEST_ROWS
    train_small_model(frame, label, tmp_path / "original", model_name)
    directory = (tmp_path / "original").rename(tmp_path / "moved")
    model, test_rows = TitleModel.load(directory), frame[frame["split"] == "test"]
    predictions, probabilities = model.predict(test_rows), model.probabilities(test_rows)
    metrics = json.loads((directory / "metrics.json").read_text())
    assert list(metrics) == METRICS_KEYS
    assert metrics["test"] > 1 / 3  # chance is 1/6 for both labels
    np.testing.assert_allclose(probabilities.sum(axis=1), 1, atol=1e-5)
    if label == "bulky":
        np.testing.assert_allclose(predictions["score"], probabilities["yes"])
    else:
        expected = f1_score(test_rows[label], predictions["predicted_label"], average="macro")
        assert metrics["test"] == pytest.approx(expected)
    np.testing.assert_allclose(model.probabilities(test_rows[:1]), probabilities[:1], atol=1e-5)
    assert model.predict(["", None, "!!!", "未知の品 " * 999])["score"].between(0, 1).all()
    assert model.predict([]).columns.tolist() == [
        "title",
        "predicted_label",
        "score",
        "confidence",
        "accepted",
    ]
    suffixes = {path.suffix for path in directory.rglob("*.*")}
    assert suffixes <= {".json", ".yaml", ".npy", ".npz", ".onnx", ".weights", ".bin", ".html"}
    has_embedder = hasattr(model.predictor.classifier, "embedder")
    assert has_embedder == get_model_spec(model_name).has_embeddings


@pytest.mark.parametrize("model_name", MODEL_NAMES)
def test_single_row_classes_and_empty_titles_train(train_small_model, model_name, tmp_path):
    frame = TITLES.assign(category=["007", "NA", "True", "7", *[""] * (len(TITLES) - 4)])
    frame.loc[[1, 3], "title"] = "", "?"
    model = train_small_model(frame, "category", tmp_path, model_name)
    assert model.labels == ["007", "7", "NA", "True"]
    assert np.isfinite(model.probabilities(frame)).all(axis=None)


def test_model_is_independent_of_test_rows(tmp_path):
    frame = TITLES_WITH_TEST_ROWS
    changed = frame.mask(
        frame["split"] == "test", frame.assign(title="sofa", category="new"), axis=0
    )
    expected = TitleModel.train(frame, "category", tmp_path / "a").probabilities(TITLES)
    actual = TitleModel.train(changed, "category", tmp_path / "b").probabilities(TITLES)
    pd.testing.assert_frame_equal(actual, expected)


def test_default_model_is_refitted_on_validation_rows(tmp_path):
    toys = pd.DataFrame({"title": ["zorb ball", "big zorb"], "category": "toys", "split": "val"})
    frame = pd.concat([TITLES.assign(split=np.where(TITLES.index % 5, "train", "val")), toys])
    model = TitleModel.train(frame, "category", tmp_path)
    assert model.predict(["zorb"])["predicted_label"].tolist() == ["toys"]


@pytest.mark.parametrize("model_name", ["bow", "blend"])
def test_validation_only_class_does_not_lower_confidence(tmp_path, model_name):
    frame = TITLES.assign(split=np.resize(["train"] * 3 + ["validation"], len(TITLES)))
    unseen = frame.head(10).assign(category="new", title="unheard of", split="validation")
    model = TitleModel.train(pd.concat([frame, unseen]), "category", tmp_path, model_name)
    assert model.predict(TITLES)["score"].mean() > 0.9


def test_retraining_never_deletes_user_files(run_cli, default_model_directory, tmp_path):
    directory = shutil.copytree(default_model_directory, tmp_path / "model")
    command = ("titles", "train", TITLES_PATH, "--label", "bulky", "--out", directory, "--model")
    (directory / "notes.txt").write_text("user content")
    assert "notes.txt" in run_cli(*command, "svm")[2]
    assert (directory / "notes.txt").read_text() == "user content"
    (directory / "notes.txt").unlink()
    assert "needs `sessions`" in run_cli(*command, "prod2vec")[2]
    assert len(TitleModel.load(directory).labels) == 6
    assert not run_cli(*command, "svm")[0]
    assert TitleModel.load(directory).labels == ["no", "yes"]


def test_prod2vec_excludes_label_and_embeds_unseen_products(train_small_model, tmp_path):
    metadata = "prod2vec.metadata=[Category, bulky]"
    model = train_small_model(TITLES, "category", tmp_path, "prod2vec", metadata)
    keys = json.loads((tmp_path / "keys.json").read_text())
    assert "column bulky yes" in keys and not any("category" in key for key in keys)
    unseen = pd.DataFrame({"product_id": ["new"], "title": ["wardrobe"]})
    assert model.predict(unseen)["predicted_label"][0] == "furniture"
    assert np.linalg.norm(model.embed(unseen)) == pytest.approx(1)
    train_small_model(TITLES[:50], "product_id", tmp_path, "prod2vec")
    assert not any(
        key.startswith("id ") for key in json.loads((tmp_path / "keys.json").read_text())
    )


@pytest.mark.parametrize("progress", [0.3, 0.9])
def test_resumed_training_matches_uninterrupted(
    train_small_model, tmp_path, step_counter, progress
):
    def train_and_score(name):
        overrides = ("save_every=0", "cnn.learning_rate=[0.02,0.005]", "cnn.epochs=2")
        model = train_small_model(TITLES, "category", tmp_path / name, "cnn", *overrides)
        return model.probabilities(TITLES)

    expected, step_count = train_and_score("uninterrupted"), step_counter.taken
    step_counter.interrupt_after(completed_steps := int(progress * step_count))
    with pytest.raises(KeyboardInterrupt):
        train_and_score("interrupted")
    step_counter.interrupt_after(None)
    pd.testing.assert_frame_equal(train_and_score("interrupted"), expected, check_exact=True)
    assert step_counter.taken == step_count - completed_steps
    assert {path.name for path in tmp_path.iterdir()} == {"uninterrupted", "interrupted"}
