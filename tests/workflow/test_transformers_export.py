import shutil

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
import transformers
from scipy.stats import spearmanr

import shelfrank
import tiny
from checkpoint_cache import use_temporary_cache
from shelfrank import RelevanceModel, Run, SettingsError
from shelfrank.datasets.labels import GAINS, PROBABILITY_COLUMNS
from shelfrank.datasets.preparation import PreparedDataset
from shelfrank.export.fold_average import SAMPLE_ROWS, load_merged_folds
from shelfrank.export.reference import compute_reference_probabilities
from shelfrank.storage.manifest import check_replaceable
from shelfrank.training.checkpoints import load_initial_model, load_pretrained
from shelfrank.workflow.retarget import export_run
from shelfrank.workflow.transformers_export import describe_cost, select_encoder

PAIRS = tiny.read_demo_table().iloc[::9]


@pytest.fixture(scope="module")
def exported(finished_run, tmp_path_factory):
    root = tmp_path_factory.mktemp("transformers")
    export_run(shutil.copytree(finished_run, root / "run"), "transformers", root / "out")
    return root / "out"


def run_checkpoint(directory):
    """Return the tokenizer's output and the logits, computed as sentence-transformers does."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(directory)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(directory)
    texts = shelfrank.format_pairs(directory, PAIRS)
    inputs = tokenizer(texts, padding=True, truncation="longest_first", return_tensors="pt")
    with torch.no_grad():
        return inputs, model(**inputs).logits


def test_checkpoint_matches_the_merged_folds(exported, finished_run, tmp_path, monkeypatch):
    adapter = load_initial_model(finished_run / "work/train/tiny/start")
    pair_tokenizer = Run.load(finished_run).model.engine.encoders[0].pair_tokenizer
    train = PreparedDataset.load(finished_run / "work/prepare").train
    load_merged_folds(
        adapter,
        sorted(finished_run.glob("work/train/tiny/fold*.safetensors")),
        pair_tokenizer.template,
        pair_tokenizer.tokenize_pairs(train[:SAMPLE_ROWS]),
    )
    tokens = pair_tokenizer.tokenize_pairs(tiny.build_test_pairs(PAIRS))
    expected = compute_reference_probabilities(adapter, pair_tokenizer.template, tokens)
    np.testing.assert_allclose(run_checkpoint(exported)[1].softmax(dim=1), expected, atol=1e-5)
    use_temporary_cache(monkeypatch, tmp_path)
    reloaded = RelevanceModel.load(exported, precision="fp32").predict(PAIRS)
    np.testing.assert_allclose(reloaded[list(PROBABILITY_COLUMNS)], expected, atol=1e-5)
    # A new run starts from the same classifier.
    assert load_pretrained(str(exported), 0).classifier.weight.equal(adapter.classifier.weight)


def test_one_score_variant_and_its_graph_rank_by_expected_gain(exported):
    gains = run_checkpoint(exported)[1].softmax(dim=1).numpy() @ GAINS
    inputs, logits = run_checkpoint(exported / "one_score")
    assert spearmanr(logits[:, 0], gains).statistic > 0.95
    np.testing.assert_allclose(logits[:, 0].sigmoid(), gains, atol=0.05)
    path = exported / "one_score/onnx/model.onnx"
    assert {node.domain for node in onnx.load(path).graph.node} == {""}
    session = onnxruntime.InferenceSession(path)
    assert [node.name for node in session.get_inputs()] == ["input_ids", "attention_mask"]
    [actual] = session.run(["logits"], {name: value.numpy() for name, value in inputs.items()})
    assert actual.shape == (len(PAIRS), 1)
    np.testing.assert_allclose(actual, logits, atol=1e-4)


def test_model_card_states_the_cost_of_omitting_the_stacker(exported, finished_run):
    metrics = Run.load(finished_run).metrics["out_of_fold"]
    change = f"{metrics['ndcg_at_10']:.3f} to {metrics['encoders']['tiny']['ndcg_at_10']:.3f}"
    card = (exported / "README.md").read_text("utf-8")
    assert "is left out" in card and f"nDCG@10 from {change}" in card
    check_replaceable(exported, "transformers")
    with pytest.raises(shelfrank.InputError, match="no part of a relevance model"):
        check_replaceable(exported, "relevance")


def test_default_encoder_is_the_best_of_those_that_cover_the_most_rows():
    scores = {"rows": 100, "ndcg_at_10": 0.7, "micro_f1": 0.6, "macro_f1": 0.5}
    encoders = {
        "english": scores | {"rows": 50, "ndcg_at_10": 0.9},
        "small": scores,
        "large": scores | {"ndcg_at_10": 0.8},
    }
    assert select_encoder(encoders, None) == "large"
    assert select_encoder(encoders, "english") == "english"
    with pytest.raises(SettingsError, match="'english', 'small', 'large', got 'tiny'"):
        select_encoder(encoders, "tiny")
    text = " ".join(describe_cost(scores | {"encoders": encoders}, "english", scores, ["us"]))
    assert "other encoders (small, large) are left out" in text and "50 of the 100 rows" in text
