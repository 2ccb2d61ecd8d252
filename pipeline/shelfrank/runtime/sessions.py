"""onnxruntime sessions, opened on the requested device or not at all."""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from shelfrank.core.errors import InferenceError, SettingsError, require_extra
from shelfrank.core.types import Device

CUDA = "CUDAExecutionProvider"
CPU = "CPUExecutionProvider"
CUDA_OPTIONS = {
    "enable_skip_layer_norm_strict_mode": 1,
    "use_tf32": 0,
    "arena_extend_strategy": "kSameAsRequested",  # by default each session's arena doubles
}


def should_score_on_cuda(device: Device, gpu_graphs: bool = True) -> bool:
    """Return whether to open graphs on a GPU. Graphs that were exported for a CPU stay on it."""
    if device not in ("auto", "cpu", "cuda"):
        raise SettingsError(f"expected device auto, cpu or cuda, got {device!r}")
    if device == "cpu":
        return False
    error = "int8 and other CPU graphs do not run there; export the run for the cuda target"
    if gpu_graphs and not (error := get_cuda_error() or ""):
        return True
    if device == "cuda":
        raise SettingsError(f"device is cuda, but {error}")
    return False


@cache
def get_cuda_error() -> str | None:
    """Return why CUDA is unusable, or None.

    onnxruntime-gpu lists CUDA without a driver, and opens sessions on a GPU that it has no kernels
    for, so this runs a kernel.
    """
    onnxruntime = _import_onnxruntime()
    if CUDA not in onnxruntime.get_available_providers():
        return (
            "this onnxruntime has no CUDA provider: uninstall onnxruntime, then install the 'gpu' "
            "extra (the two packages overwrite each other)"
        )
    from onnxruntime.datasets import get_example

    onnxruntime.preload_dlls()
    try:
        session = open_session(Path(get_example("sigmoid.onnx")), cuda=True)
        [node] = session.get_inputs()
        session.run(None, {node.name: np.zeros(node.shape, np.float32)})
    except Exception as error:  # onnxruntime's errors share no base class
        return f"onnxruntime cannot run on CUDA; check the driver and cuDNN ({str(error)[-200:]})"
    return None


def open_session(path: Path, cuda: bool) -> Any:
    onnxruntime = _import_onnxruntime()
    options = onnxruntime.SessionOptions()
    # The graphs are already fused. The optimizer would only substitute a slower CPU layer norm.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1  # one batch per thread is faster than splitting operators
    options.enable_mem_pattern = False  # a pattern per batch shape would hold memory for each
    options.log_severity_level = 3
    if cuda:
        options.add_session_config_entry("session.use_device_allocator_for_initializers", "1")
    weights_path = path.with_name(
        path.name.partition(".")[0] + ".weights"
    )  # also of NAME.fp32.onnx
    if weights_path.is_symlink() and weights_path.stat().st_size:
        # onnxruntime refuses a link whose target is not beside the graph's. It copies the buffer.
        weights = np.memmap(weights_path, np.uint8, "r")
        options.add_external_initializers_from_files_in_memory(
            [weights_path.name], [weights], [len(weights)]
        )
    providers = [(CUDA, CUDA_OPTIONS), CPU] if cuda else [CPU]
    session = onnxruntime.InferenceSession(path, options, providers, enable_fallback=False)
    if cuda and CUDA not in session.get_providers():
        raise InferenceError(f"{path.name} would run on the CPU")
    return session


def _import_onnxruntime() -> Any:
    require_extra("cpu", "onnxruntime")
    import onnxruntime

    return onnxruntime
