import numpy as np
import pytest
import torch

import tiny
from shelfrank.training import head_init, head_noise, trainer
from shelfrank.training.checkpoints import load_pretrained
from shelfrank.training.head_init import initialize_head
from shelfrank.training.training_set import TrainingSet
from training_reference import ROWS, TrainingCase


def create_trainer(checkpoint):
    case, adapter = TrainingCase(checkpoint), load_pretrained(str(checkpoint), seed=0)
    return trainer.Trainer(adapter, case.training_set, case.settings, 0, "cpu")


@pytest.mark.parametrize("use_probabilities", [False, True])
def test_head_is_initialized_from_the_reranker_score(checkpoints, use_probabilities):
    case = TrainingCase(checkpoints["xlm-roberta"])
    adapter = load_pretrained(str(checkpoints["xlm-roberta"]), seed=0)
    adapter.classifier.weight.data *= 30
    reranker = trainer.Trainer(adapter, case.training_set, case.settings, 0, "cpu")
    rows = np.arange(len(case.training_set))
    scores = reranker.compute_logits(rows)[:, 0]
    labels = torch.where(scores > scores.median(), 0, 3).numpy()
    targets = np.eye(4)[labels] if use_probabilities else labels
    training_set = TrainingSet(case.training_set.tokens, targets, np.ones(len(rows)), rows)
    initialize_head(reranker.network, training_set, rows)
    assert (reranker.compute_logits(rows).argmax(-1).numpy() == labels).mean() >= 0.9


@pytest.mark.parametrize("architecture", [*tiny.ARCHITECTURES, "distilbert", "gpt2"])
def test_reranker_head_gets_full_rank_with_a_bounded_change_in_logits(
    tmp_path, monkeypatch, architecture
):
    config = {"pad_token_id": 0} if architecture == "gpt2" else {}
    reranker = create_trainer(tiny.save_checkpoint(tmp_path, architecture, **config))
    ranks, logits = [], []
    for full_noise_rows in (np.inf, len(ROWS)):
        monkeypatch.setattr(head_init, "FULL_NOISE_ROWS", full_noise_rows)
        reranker.reset_weights()
        initialize_head(reranker.network, reranker.training_set, ROWS)
        ranks.append(torch.linalg.matrix_rank(reranker.network.adapter.classifier.weight))
        logits.append(reranker.compute_logits(ROWS))
    assert ranks == [1, 4]
    assert (logits[1] - logits[0]).square().mean().sqrt() < 1.5 * head_noise.MAX_OUTPUT_STD


@pytest.mark.parametrize("label_count", [1, 7])
def test_folds_start_from_the_same_class_directions(tmp_path, monkeypatch, label_count):
    monkeypatch.setattr(head_init, "FULL_NOISE_ROWS", 1)
    fold_trainer = create_trainer(tiny.save_checkpoint(tmp_path, "bert", num_labels=label_count))
    weights = []
    for seed, rows in enumerate([ROWS[4:], ROWS[:-4]]):
        fold_trainer.reset_weights()
        torch.manual_seed(seed)
        initialize_head(fold_trainer.network, fold_trainer.training_set, rows)
        weights.append(fold_trainer.network.adapter.classifier.weight.flatten().clone())
    assert torch.cosine_similarity(*weights, dim=0) > 0.5  # independent directions: 0 ± 0.1
