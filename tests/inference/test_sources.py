import copy
import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import huggingface_hub
import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from scipy.special import expit

import tiny
from checkpoint_cache import use_temporary_cache
from shelfrank import ModelFileError, RelevanceModel, SettingsError
from shelfrank.core import errors
from shelfrank.datasets.labels import PROBABILITY_COLUMNS
from shelfrank.export import untuned
from shelfrank.inference import sources
from shelfrank.inference.sources import parse_hub_name, run_conversion_process

PAIRS = tiny.read_demo_table()[["query", "product_title"]].drop_duplicates()[:40]


@pytest.fixture
def requests(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(untuned, "MAX_TOKEN_LIMIT", 64)
    return use_temporary_cache(monkeypatch, tmp_path / "cache")


def compute_reference_logits(checkpoint):
    tokenizer = transformers.AutoTokenizer.from_pretrained(checkpoint)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(checkpoint)
    with torch.no_grad():
        inputs = tokenizer(PAIRS.to_numpy().tolist(), padding=True, return_tensors="pt")
        return model(**inputs).logits.double()


def remove_train_extra(monkeypatch):
    monkeypatch.setattr(errors, "find_spec", lambda name: None if name == "torch" else name)


def test_one_score_is_the_probability_of_exact(requests, checkpoint):
    model = RelevanceModel.load(checkpoint, precision="fp32")
    result, logits = model.predict(PAIRS), compute_reference_logits(checkpoint)[:, 0].numpy()
    np.testing.assert_allclose(result["score"], expit(logits), atol=1e-5)
    expected = np.outer(result["score"], [1, 0, 0, -1]) + np.array([0, 0, 0, 1])
    np.testing.assert_allclose(result[list(PROBABILITY_COLUMNS)], expected)
    assert result["predicted_label"].tolist() == np.where(logits > 0, "E", "I").tolist()
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(model)).predict(PAIRS), result)


def test_four_labels_are_reordered_by_name(requests, tmp_path):
    labels = dict(enumerate(["I", "Exact", "complement", "S"]))
    checkpoint = tiny.save_checkpoint(tmp_path / "esci", "bert", num_labels=4, id2label=labels)
    result = RelevanceModel.load(checkpoint, precision="fp32").predict(PAIRS)
    expected = compute_reference_logits(checkpoint).softmax(dim=1)[:, [1, 3, 2, 0]]
    np.testing.assert_allclose(result[list(PROBABILITY_COLUMNS)], expected, atol=1e-5)


def test_checkpoint_without_a_relevance_head_is_refused(requests, checkpoints, tmp_path):
    sentiment = tiny.save_checkpoint(tmp_path / "sentiment", "bert", num_labels=2)
    with pytest.raises(ModelFileError, match="got the labels 'LABEL_0', 'LABEL_1'"):
        RelevanceModel.load(sentiment)
    for checkpoint in (sentiment, shutil.copytree(checkpoints["bert"], tmp_path / "base")):
        transformers.AutoModel.from_pretrained(checkpoint).save_pretrained(checkpoint)
        with pytest.raises(ModelFileError, match="has no trained head"):
            RelevanceModel.load(checkpoint)
    assert not list(tmp_path.glob("cache/**/*.json"))


def test_conversion_is_reused_until_content_or_precision_changes(
    requests, run_cli, tmp_path, monkeypatch
):
    checkpoint = tiny.save_checkpoint(tmp_path / "reranker", "bert")
    PAIRS.to_csv("pairs.csv", index=False)
    assert not run_cli("predict", "reranker", "pairs.csv", "--out", "out.csv")[0]
    remove_train_extra(monkeypatch)
    model = RelevanceModel.load(checkpoint.rename("moved"))
    np.testing.assert_allclose(pd.read_csv("out.csv")["score"], model.predict(PAIRS)["score"])
    assert len(requests) == 1
    # The real process finds the finished conversion, so it does not import torch.
    result = run_conversion_process(copy.replace(requests[0], checkpoint="moved"))
    assert result.directory == str(model.directory)
    with pytest.raises(SettingsError, match="'train' extra"):
        RelevanceModel.load("moved", precision="fp32")
    tiny.save_checkpoint(Path("moved"), "bert", num_hidden_layers=1)
    with pytest.raises(SettingsError, match="'train' extra"):
        RelevanceModel.load("moved")


def test_concurrent_loads_convert_once(requests, checkpoints, monkeypatch):
    calls, export = [], untuned.export_untuned_encoder
    monkeypatch.setattr(
        untuned, "export_untuned_encoder", lambda *args: calls.append(args) or export(*args)
    )
    with ThreadPoolExecutor(3) as pool:
        models = list(pool.map(RelevanceModel.load, [checkpoints["bert"]] * 3))
    assert len(calls) == len({model.directory for model in models}) == 1


def test_hub_name_follows_the_cached_revision_offline(requests, checkpoints, tmp_path, monkeypatch):
    repository = tmp_path / "hub/models--shop--reranker"
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(repository.parent))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(ModelFileError, match=r"is no directory in .* Hugging Face hub"):
        RelevanceModel.load("shop/reranker")

    def load_revision():
        return RelevanceModel.load("shop/reranker", precision="fp32").untuned.revision

    (repository / "refs").mkdir(parents=True)
    for revision in ("a" * 40, "b" * 40):
        shutil.copytree(checkpoints["bert"], repository / "snapshots" / revision)
        (repository / "refs/main").write_text(revision)
        assert load_revision() == revision
    remove_train_extra(monkeypatch)
    shutil.rmtree(repository)
    assert load_revision() == "b" * 40 and len(requests) == 3


@pytest.mark.parametrize(
    "source",
    ["./a/b", "/a/b", "~/a", "a/b/c", "a/b/", "a\\b", "modle", "outputs/a", "a/model", "runs/a"],
)
def test_mistyped_path_is_a_local_error(requests, source):
    Path("runs").mkdir()
    with pytest.raises(ModelFileError, match="no such model directory"):
        RelevanceModel.load(source)
    assert not requests


def test_hub_name_is_a_str_and_may_have_a_prefix(requests):
    assert parse_hub_name("shop/reranker-v1.5") == "shop/reranker-v1.5"
    assert parse_hub_name(Path("shop/reranker")) is None
    Path("shop").mkdir()
    assert parse_hub_name("hf://shop/reranker") == "shop/reranker"


def test_crashed_conversion_reports_its_last_message(checkpoints, tmp_path, monkeypatch):
    monkeypatch.setenv("SHELFRANK_CACHE", str(tmp_path))
    monkeypatch.setattr(sources, "CONVERSION_MODULE", "absent_module")
    with pytest.raises(ModelFileError, match=r"status 1: .*No module named absent_module"):
        RelevanceModel.load(checkpoints["bert"])


def test_precision_is_refused_for_a_saved_model():
    with pytest.raises(SettingsError, match="applies only to a checkpoint"):
        RelevanceModel.load(Path(__file__).parents[1] / "saved/relevance-3/model", precision="fp32")
