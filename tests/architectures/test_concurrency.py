import threading

import numpy as np
import pytest
import torch

from shelfrank.architectures import packed
from shelfrank.architectures.concurrency import map_forward_passes
from training_reference import TrainingCase

CPU = torch.device("cpu")


@pytest.fixture
def two_threads():
    thread_count = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(thread_count)


@pytest.mark.usefixtures("two_threads")
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_batches_run_concurrently_in_the_callers_modes(dtype):
    barrier, layer = threading.Barrier(2, timeout=30), torch.nn.Linear(2, 2)

    def run_batch(index):
        barrier.wait()
        output = layer(torch.ones(1, 2))
        return index, output.dtype, output.requires_grad, torch.get_num_threads()

    with torch.no_grad(), torch.autocast("cpu", enabled=dtype != torch.float32):
        results = list(map_forward_passes(run_batch, range(10), CPU))
    assert results == [(index, dtype, False, 1) for index in range(10)]
    assert torch.get_num_threads() == 2


@pytest.mark.usefixtures("two_threads")
def test_error_propagates_and_restores_the_thread_count():
    with pytest.raises(ZeroDivisionError):
        list(map_forward_passes(lambda value: 1 / value, range(100), CPU))
    assert torch.get_num_threads() == 2


@pytest.mark.usefixtures("two_threads")
def test_frozen_cache_is_identical_for_any_thread_count(checkpoint, monkeypatch):
    monkeypatch.setattr(packed, "CPU_CACHE_BATCH_TOKENS", 40)
    caches = []
    for thread_count in (2, 1):
        network = TrainingCase(checkpoint, 2).network
        torch.set_num_threads(thread_count)
        network.cache_frozen_layers()
        caches.append(network.cache.values)
    np.testing.assert_array_equal(*caches)
