import copy
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from shelfrank.architectures import frozen_cache
from shelfrank.core.errors import TrainingError
from training_reference import ROWS, TrainingCase


@pytest.mark.parametrize("frozen_layers", [0, 2])
def test_forward_matches_transformers(checkpoint, frozen_layers):
    case = TrainingCase(checkpoint, frozen_layers)
    expected = case.compute_reference_logits(ROWS)
    torch.testing.assert_close(case.trainer.compute_logits(ROWS), expected, atol=2e-5, rtol=0)
    case.network.cache_frozen_layers()  # in float16
    assert (case.network.cache is not None) == bool(frozen_layers)
    torch.testing.assert_close(case.trainer.compute_logits(ROWS), expected, atol=5e-3, rtol=0)


def test_bfloat16_training_pass_matches_transformers(checkpoint):
    case = TrainingCase(checkpoint, dropout=1e-9)  # selects the dropout code, and drops nothing
    case.network.train()
    with torch.autocast("cpu", torch.bfloat16):
        logits = case.trainer.compute_logits(ROWS)
    torch.testing.assert_close(logits, case.compute_reference_logits(ROWS), atol=0.1, rtol=0)
    logits.sum().backward()
    assert all(gradient.isfinite().all() for gradient in case.get_gradients().values())


def test_large_cache_is_memory_mapped_and_leaves_no_file(checkpoints, tmp_path, monkeypatch):
    in_memory, on_disk = (TrainingCase(checkpoints["bert"], 2) for _ in range(2))
    in_memory.network.cache_frozen_layers()
    monkeypatch.setattr(frozen_cache, "MAX_MEMORY_BYTES", 100)
    on_disk.network.cache_frozen_layers(tmp_path)
    assert isinstance(on_disk.network.cache.values, np.memmap)
    assert on_disk.run_epochs() == in_memory.run_epochs()
    on_disk.trainer.release()
    assert not list(tmp_path.iterdir())


def test_cache_larger_than_the_disk_logs_a_warning(checkpoints, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(frozen_cache, "MAX_MEMORY_BYTES", 100)
    monkeypatch.setattr(frozen_cache.shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    network = TrainingCase(checkpoints["bert"], 2).network
    network.cache_frozen_layers(tmp_path)
    assert network.cache is None and "recomputing it in every step" in caplog.text


def test_token_id_outside_the_training_set_raises(checkpoints):
    network = TrainingCase(checkpoints["bert"]).network
    vocabulary_size = network.adapter.word_embeddings.num_embeddings
    unused_ids = np.setdiff1d(np.arange(vocabulary_size), network.used_token_ids)
    for token_id in (unused_ids[0], unused_ids[len(unused_ids) // 2], vocabulary_size + 5):
        network.store = copy.deepcopy(network.store)
        network.store.ids[1] = token_id
        with pytest.raises(TrainingError, match=f"token ids '{token_id}' do not occur"):
            network.build_batch(np.array([0]))
