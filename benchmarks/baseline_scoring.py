"""Score with sentence-transformers, in the environment of requirements-baseline.txt.

python baseline_scoring.py CHECKPOINT                                serve JSON lines on stdin
python baseline_scoring.py CHECKPOINT BACKEND BATCH_SIZE PAIRS.json  score one file and exit
"""

import json
import os
import sys
import time
from functools import lru_cache
from pathlib import Path
from typing import Any

import sentence_transformers as st
import torch

MAX_LENGTH = 128
INT8_TARGET = "avx512_vnni" if torch.cpu.get_capabilities().get("avx512_vnni") else "avx2"
OPENVINO_FILE = "openvino/openvino_model.xml"
PRECISION_HINT = "INFERENCE_PRECISION_HINT"
# backend -> (runtime, exported file, model_kwargs)
BACKENDS: dict[str, tuple[str, str | None, dict[str, Any]]] = {
    "torch fp32": ("torch", None, {}),
    "torch bf16": ("torch", None, {"torch_dtype": "bfloat16"}),
    "torch fp16": ("torch", None, {"torch_dtype": "float16"}),
    "ONNX fp32": ("onnx", "onnx/model.onnx", {}),
    "ONNX O3": ("onnx", "onnx/model_O3.onnx", {}),
    "ONNX int8": ("onnx", "onnx/model_int8.onnx", {}),
    "OpenVINO fp32": ("openvino", OPENVINO_FILE, {"ov_config": {PRECISION_HINT: "f32"}}),
    "OpenVINO bf16": ("openvino", OPENVINO_FILE, {"ov_config": {PRECISION_HINT: "bf16"}}),
    "OpenVINO int8": ("openvino", "openvino/openvino_model_qint8_quantized.xml", {}),
}


def load_model(checkpoint: str, backend: str) -> st.CrossEncoder:
    runtime, file_name, options = BACKENDS[backend]
    options = options | ({"file_name": file_name} if file_name else {})
    return st.CrossEncoder(checkpoint, backend=runtime, max_length=MAX_LENGTH, model_kwargs=options)


def export_model(checkpoint: str, backend: str, calibration_pairs: list[list[str]]) -> None:
    """Write the file that `backend` loads into `checkpoint`, unless it exists."""
    runtime, file_name, _ = BACKENDS[backend]
    if file_name is None or Path(checkpoint, file_name).exists():
        return
    if backend == "ONNX fp32" or file_name == OPENVINO_FILE:
        model = st.CrossEncoder(checkpoint, backend=runtime, model_kwargs={"export": True})
        model.model.save_pretrained(checkpoint)  # into a subdirectory named after `runtime`
    elif backend == "ONNX O3":
        st.export_optimized_onnx_model(load_model(checkpoint, "ONNX fp32"), "O3", checkpoint)
    elif backend == "ONNX int8":
        model = load_model(checkpoint, "ONNX fp32")
        st.export_dynamic_quantized_onnx_model(model, INT8_TARGET, checkpoint, file_suffix="int8")
    else:
        from optimum.intel import OVQuantizationConfig

        calibration_directory = Path(checkpoint, "calibration")
        calibration_directory.mkdir(exist_ok=True)
        lines = [json.dumps({"text": " ".join(pair)[:500]}) for pair in calibration_pairs]
        (calibration_directory / "train.jsonl").write_text("\n".join(lines))
        st.export_static_quantized_openvino_model(
            load_model(checkpoint, "OpenVINO fp32"),
            OVQuantizationConfig(num_samples=len(lines)),
            checkpoint,
            dataset_name=str(calibration_directory),
            dataset_config_name="default",
            dataset_split="train",
            column_name="text",
        )


def score_pairs(model: st.CrossEncoder, pairs: list[list[str]], batch_size: int) -> dict[str, Any]:
    start_time = time.perf_counter()
    logits = model.predict(pairs, batch_size=batch_size, convert_to_tensor=True)
    probabilities = logits.float().softmax(-1).tolist()
    return {"seconds": time.perf_counter() - start_time, "probabilities": probabilities}


def serve_requests(checkpoint: str) -> None:
    response_stream = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # the exporters print to standard output
    # One cached model, because all backends of a base-size model do not fit in memory together.
    load_cached_model = lru_cache(1)(load_model)
    for line in sys.stdin:
        request = json.loads(line)
        backend, pairs, batch_size = request["backend"], request["pairs"], request["batch_size"]
        try:
            export_model(checkpoint, backend, pairs)
            response = score_pairs(load_cached_model(checkpoint, backend), pairs, batch_size)
        except Exception as error:  # not every backend supports every architecture
            response = {"error": f"{type(error).__name__}: {error}"}
        print(json.dumps(response), file=response_stream, flush=True)


def score_file(checkpoint: str, backend: str, batch_size: str, pairs_path: str) -> None:
    pairs = json.loads(Path(pairs_path).read_text())
    print(json.dumps(score_pairs(load_model(checkpoint, backend), pairs, int(batch_size))))


if __name__ == "__main__":
    if len(sys.argv) == 2:
        serve_requests(sys.argv[1])
    else:
        score_file(*sys.argv[1:])
