import numpy as np
import pytest
import torch
from transformers import AutoModelForSequenceClassification

import tiny
from shelfrank.config.training import EncoderSettings
from shelfrank.datasets.labels import LABEL_NAMES
from shelfrank.training.checkpoints import (
    hash_pretrained_model,
    load_initial_model,
    load_pretrained,
    write_initial_model,
)
from shelfrank.training.head_init import initialize_head
from shelfrank.training.head_transfer import match_labels
from shelfrank.training.trainer import Trainer
from training_reference import ROWS, TrainingCase

PERMUTED_LABELS = {"num_labels": 4, "id2label": dict(enumerate(["I", "Exact", "c", "substitute"]))}


@pytest.mark.parametrize(
    ("labels", "classes", "expected"),
    [
        ("ESCI", LABEL_NAMES, [0, 1, 2, 3]),
        (["Complement", "EXACT", "Irrelevant", "Substitute"], LABEL_NAMES, [1, 3, 0, 2]),
        ([f"LABEL_{index}" for index in range(4)], LABEL_NAMES, None),
        ("ESI", LABEL_NAMES, None),
        ([*"ESCI", "exact"], LABEL_NAMES, None),
        (["Toys", "Books"], ["books", "toys"], [1, 0]),
        (["exact", "substitute"], ["E", "S"], None),
    ],
)
def test_labels_match_by_name_in_any_order(labels, classes, expected):
    assert match_labels(dict(enumerate(labels)), classes) == expected


@pytest.mark.parametrize("architecture", [*tiny.ARCHITECTURES, "distilbert", "gpt2"])
def test_matching_head_survives_saving_and_head_initialization(tmp_path, architecture):
    config = PERMUTED_LABELS | ({"pad_token_id": 0} if architecture == "gpt2" else {})
    checkpoint = tiny.save_checkpoint(tmp_path / "checkpoint", architecture, **config)
    load_pretrained(str(checkpoint), seed=0).model.save_pretrained(tmp_path / "initial")
    case = TrainingCase(checkpoint)
    trainer = Trainer(
        load_initial_model(tmp_path / "initial"), case.training_set, case.settings, 0, "cpu"
    )
    initialize_head(trainer.network, case.training_set, ROWS)

    original = AutoModelForSequenceClassification.from_pretrained(checkpoint)
    ids, template = np.array(case.tokens[:1]), case.pair_tokenizer.template
    inputs = {"input_ids": torch.tensor(ids)}
    if template.product_segment:
        inputs["token_type_ids"] = torch.tensor(template.get_token_types(ids))
    expected = original(**inputs).logits[:, [1, 3, 2, 0]]
    torch.testing.assert_close(trainer.compute_logits(np.array([0])), expected, atol=2e-5, rtol=0)


def test_head_with_other_labels_is_discarded(tmp_path):
    adapter = load_pretrained(str(tiny.save_checkpoint(tmp_path, "bert", num_labels=4)), seed=0)
    assert not adapter.classifier.weight.any()


def test_matching_labels_without_head_weights_give_a_new_classifier(tmp_path):
    checkpoint = str(tiny.save_checkpoint(tmp_path, "bert", **PERMUTED_LABELS))
    load_pretrained(checkpoint, seed=0).model.base_model.save_pretrained(checkpoint)
    assert not load_pretrained(checkpoint, seed=0).classifier.weight.any()


@pytest.mark.parametrize(("config", "is_hashed"), [(PERMUTED_LABELS, True), ({}, False)])
def test_model_hash_includes_only_a_transferred_head(tmp_path, config, is_hashed):
    checkpoint = tiny.save_checkpoint(tmp_path / "checkpoint", "bert", **config)
    write_initial_model(EncoderSettings(checkpoint=str(checkpoint)), False, 0, tmp_path)
    original_hash, adapter = hash_pretrained_model(tmp_path), load_initial_model(tmp_path)
    adapter.classifier.weight.data *= 2
    adapter.model.save_pretrained(tmp_path)
    assert (hash_pretrained_model(tmp_path) != original_hash) == is_hashed
