from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
import pytest

import graphs
import tiny
from shelfrank.config.training import ExportSettings
from shelfrank.core.errors import ShelfrankError
from shelfrank.export.exporter import list_export_targets
from shelfrank.runtime import encoder as runtime
from shelfrank.runtime import sessions
from shelfrank.runtime.cpu import CpuBackend
from shelfrank.runtime.cuda import CudaBackend
from shelfrank.runtime.encoder import OnnxEncoder
from shelfrank.runtime.sessions import CPU, CUDA


@pytest.mark.parametrize("precision", ["int8", "fp32"])
def test_result_does_not_depend_on_the_batch(checkpoint, tmp_path, precision, monkeypatch):
    graphs.export_graphs(tmp_path, *tiny.load_model(checkpoint), precision, frozen=1)
    pairs = graphs.build_sample_pairs()
    together = OnnxEncoder(tmp_path, "cpu").predict(pairs)
    monkeypatch.setattr(runtime, "CHUNK_ROWS", 1)
    alone = OnnxEncoder(tmp_path, "cpu", CpuBackend(1)).predict(pairs)
    np.testing.assert_array_equal(alone, together)


def test_concurrent_calls_match_serial_calls(checkpoints, tmp_path):
    graphs.export_graphs(tmp_path, *tiny.load_model(checkpoints["bert"]), "int8", frozen=1)
    encoder, pairs = OnnxEncoder(tmp_path, "cpu"), graphs.build_sample_pairs()
    with ThreadPoolExecutor(4) as pool:
        parts = list(pool.map(encoder.predict, [pairs[start::8] for start in range(8)]))
    expected = encoder.predict(pairs)
    for start, part in enumerate(parts):
        np.testing.assert_array_equal(part, expected[start::8])


@pytest.mark.skipif(CUDA in onnxruntime.get_available_providers(), reason="CUDA is present")
@pytest.mark.filterwarnings("ignore:Specified provider")
def test_cuda_request_fails_instead_of_using_the_cpu(checkpoints, tmp_path, monkeypatch):
    graphs.export_graphs(tmp_path, *tiny.load_model(checkpoints["bert"]), "fp16")
    with pytest.raises(ShelfrankError, match="no CUDA provider"):
        OnnxEncoder(tmp_path, "cuda")
    # onnxruntime-gpu lists CUDA even where it cannot start it.
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [CUDA, CPU])
    monkeypatch.setattr(sessions, "get_cuda_error", sessions.get_cuda_error.__wrapped__)
    assert list_export_targets(ExportSettings(), "auto") == [("int8", False), ("fp32", False)]
    with pytest.raises(ShelfrankError, match="would run on the CPU"):
        OnnxEncoder(tmp_path, "cuda")
    with pytest.raises(ShelfrankError, match="CPU graphs do not run there"):
        list_export_targets(ExportSettings(precision="int8"), "cuda")


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_non_finite_logits_in_fp32_are_an_error(checkpoints, tmp_path):
    adapter, pair_tokenizer = tiny.load_model(checkpoints["bert"])
    adapter.layers[0].up_projection.bias.data.fill_(1e6)  # infinite in float16
    graphs.export_graphs(tmp_path, adapter, pair_tokenizer, "fp16")
    with pytest.raises(ShelfrankError, match="non-finite logits"):
        OnnxEncoder(tmp_path, "cpu").predict(graphs.build_sample_pairs())


def test_cuda_batch_shapes_give_the_reference_probabilities(checkpoint, tmp_path):
    expected = graphs.export_graphs(tmp_path, *tiny.load_model(checkpoint), "fp32", for_gpu=True)
    encoder = OnnxEncoder(tmp_path, "cpu")
    encoder.backend = CudaBackend()  # its batches and its thread, with sessions on the CPU
    assert np.abs(encoder.predict(graphs.build_sample_pairs()) - expected).max() < 1e-4


def test_rows_that_overflow_in_fp16_are_rescored_in_fp32(checkpoint, tmp_path):
    class OverflowingBackend(CpuBackend):
        """A CPU computes fp16 operators in fp32, so this simulates the overflow of one row."""

        def open_session(self, path):
            session = super().open_session(path)
            session.is_fp16 = "fp32" not in path.name
            return session

        def run_graphs(self, shared, folds, feeds):
            logits = super().run_graphs(shared, folds, feeds)
            if folds[0].is_fp16:
                logits[0][0] = np.inf
            return logits

    expected = graphs.export_graphs(tmp_path, *tiny.load_model(checkpoint), "fp16", frozen=1)
    encoder, pairs = OnnxEncoder(tmp_path, "cpu", OverflowingBackend()), graphs.build_sample_pairs()
    assert np.abs(encoder.predict(pairs) - expected).max() < 5e-3
    (tmp_path / "fold0.fp32.onnx").unlink()
    with pytest.raises(ShelfrankError, match="overflowed"):
        OnnxEncoder(tmp_path, "cpu", OverflowingBackend()).predict(pairs)


def test_graph_and_weights_may_link_to_different_directories(checkpoints, tmp_path):
    expected = graphs.export_graphs(tmp_path, *tiny.load_model(checkpoints["bert"]), "fp32")
    for name in ("fold0.onnx", "fold0.weights"):
        blob_directory = tmp_path / f"blobs of {name}"
        blob_directory.mkdir()
        (tmp_path / name).symlink_to((tmp_path / name).rename(blob_directory / "blob"))
    assert graphs.compute_max_error(tmp_path, expected) < 1e-5
