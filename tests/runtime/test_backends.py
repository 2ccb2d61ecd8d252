import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import graphs
import tiny
from shelfrank.runtime import cpu, cuda
from shelfrank.runtime.encoder import OnnxEncoder
from shelfrank.runtime.pipelining import PendingTasks, run_pipelined


@st.composite
def draw_lengths(draw, max_length=100):
    generator = np.random.default_rng(draw(st.integers(0, 99)))
    return generator.integers(1, max_length + 1, draw(st.integers(0, 3000)))


@pytest.mark.parametrize(
    ("backend", "max_tokens"),
    [(cpu.CpuBackend(2), cpu.MAX_BATCH_TOKENS), (cuda.CudaBackend(), cuda.MAX_BATCH_TOKENS)],
)
@given(lengths=draw_lengths())
def test_each_row_is_in_one_batch_within_the_token_budget(backend, max_tokens, lengths):
    batches = backend.plan_batches(lengths, 100, is_padded=True)
    assert sorted(row for batch in batches for row in batch.rows) == list(range(len(lengths)))
    for batch in batches:
        assert lengths[batch.rows].max() <= batch.length <= 100
        assert len(batch.rows) <= batch.padded_row_count <= max_tokens // batch.length


@given(draw_lengths())
def test_cpu_graphs_get_no_padding(lengths):
    for batch in cpu.CpuBackend(2).plan_batches(lengths, 100, is_padded=False):
        assert (lengths[batch.rows] == batch.length).all()


def test_cuda_tasks_from_any_thread_run_serially_on_one_thread():
    active, observations = [], []

    def task():
        active.append(None)
        time.sleep(0.001)
        observations.append((threading.get_ident(), len(active)))
        active.pop()

    backend = cuda.get_cuda_backend()
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: backend.submit(task).result(), range(40)))
    assert len(observations) == 40 and set(observations) == {(observations[0][0], 1)}


def test_failure_cancels_the_queued_tasks():
    backend, release = cpu.CpuBackend(1), threading.Event()
    futures = [backend.submit(release.wait) for _ in range(3)]
    jobs = [PendingTasks(futures[:2], lambda: 1 / 0), PendingTasks(futures[2:], list)]
    with pytest.raises(ZeroDivisionError):
        list(run_pipelined(jobs))
    release.set()
    assert futures[1].cancelled() and futures[2].cancelled()


def test_cuda_backend_passes_the_shared_output_to_each_fold(checkpoints, tmp_path):
    model = tiny.load_model(checkpoints["bert"])
    expected = graphs.export_graphs(tmp_path, *model, "fp32", frozen=1, for_gpu=True)
    encoder = OnnxEncoder(tmp_path, "cpu")
    encoder.backend = cuda.CudaBackend()
    encoder.backend.memory_device = "cpu"  # the I/O binding path, with sessions on the CPU
    assert np.abs(encoder.predict(graphs.build_sample_pairs()) - expected).max() < 1e-4
