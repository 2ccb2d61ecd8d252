"""The Text CNN as an ONNX graph, for batches of titles of equal length. Outputs have norm 1."""

from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch.nn.functional import normalize

from shelfrank.config.training import ExportSettings
from shelfrank.core.types import Precision
from shelfrank.export.fallback import export_with_fallback
from shelfrank.export.parity import FP32_MAX_ERROR
from shelfrank.graph.builder import GraphBuilder, get_weights_path
from shelfrank.graph.quantization import quantize_weight
from shelfrank.titles.cnn.embedder import GRAPH_FILE, CnnEmbedder
from shelfrank.titles.cnn.network import TextCNN
from shelfrank.titles.cnn.word_pieces import WordPieceTokenizer

INT8_MAX_ERROR = 0.05  # relative to the mean distance of the embeddings from their centroid
ZERO_POINT = 128


@torch.no_grad()
def export_cnn(
    network: TextCNN,
    tokenizer: WordPieceTokenizer,
    titles: pd.DataFrame,
    settings: ExportSettings,
    directory: Path,
) -> None:
    """Write the files of a `CnnEmbedder`: int8 if it matches `network` on `titles`, else fp32."""
    tokenizer.save(directory)
    sample = titles.head(settings.parity_rows)
    expected = normalize(network.cpu().embed_sequences(tokenizer.encode_titles(sample))).numpy()
    max_errors = {
        "int8": INT8_MAX_ERROR * _compute_mean_norm(expected - expected.mean(axis=0)),
        "fp32": FP32_MAX_ERROR * _compute_mean_norm(expected),
    }

    def try_export(precision: Precision) -> str | None:
        with get_weights_path(directory / GRAPH_FILE).open("wb") as weights_file:
            builder = GraphBuilder(directory / GRAPH_FILE, weights_file)
            _write_graph(builder, network, is_int8=precision == "int8")
        error = _compute_mean_norm(CnnEmbedder.load(directory).embed_titles(sample) - expected)
        if error <= max_errors[precision]:
            return None
        return f"the mean embedding error is {error:.2g} (limit {max_errors[precision]:.2g})"

    allows_int8 = settings.precision in ("auto", "int8")
    export_with_fallback("Text CNN", ("int8", "fp32") if allows_int8 else ("fp32",), try_export)


def _compute_mean_norm(vectors: np.ndarray) -> float:
    return float(np.linalg.norm(vectors, axis=1).mean())


def _write_graph(builder: GraphBuilder, network: TextCNN, is_int8: bool) -> None:
    add_node, add_integers = builder.add_node, builder.add_integers
    window_size = max(network.kernel_sizes)

    def add_tensor(tensor: torch.Tensor) -> str:
        return builder.add_constant(tensor.detach().numpy())

    input_ids = builder.add_cast(
        builder.add_input("input_ids", np.int32, ["batch", "length"]), np.int64
    )
    padded_ids = add_node("Pad", input_ids, add_integers(0, 0, 0, window_size - 1))
    token_ids, _, inverse, _ = builder.add_multi_output_node("Unique", 4, padded_ids)
    inverse = add_node("Reshape", inverse, add_node("Shape", padded_ids))
    slice_ends = [*range(1 - window_size, 0), np.iinfo(np.int64).max]
    indices_by_offset = [
        add_node("Slice", inverse, *map(add_integers, (offset, end, 1)))
        for offset, end in enumerate(slice_ends)
    ]
    embeddings = network.embeddings.weight.detach().numpy()
    if is_int8:  # the embeddings are the only activations of the products: no calibration needed
        embedding_scales = np.abs(embeddings).max(axis=0).clip(1e-12) / 127
        embeddings = (np.rint(embeddings / embedding_scales) + ZERO_POINT).astype(np.uint8)
    embedded = add_node("Gather", builder.add_constant(embeddings), token_ids)

    def add_product(weight: torch.Tensor) -> str:
        if not is_int8:
            return add_node("MatMul", embedded, add_tensor(weight.T))
        values, scales = quantize_weight(weight.detach().numpy().T * embedding_scales[:, None])
        inputs = (values, np.float32(1), scales.astype(np.float32), np.uint8(ZERO_POINT))
        return add_node("MatMulIntegerToFloat", embedded, *map(builder.add_constant, inputs))

    pooled = []
    for kernel in network.kernels.parameters():
        weights_by_offset = kernel.split(network.filter_count)
        terms = [
            add_node("Gather", add_product(weight), indices)
            for weight, indices in zip(weights_by_offset, indices_by_offset, strict=False)
        ]
        pooled.append(add_node("ReduceMax", add_node("Sum", *terms), add_integers(1), keepdims=0))
    hidden = add_node("Concat", *pooled, axis=1)
    hidden = add_node("Relu", add_node("Add", hidden, add_tensor(network.bias.flatten())))
    projection = network.projection
    output = add_node("Gemm", hidden, add_tensor(projection.weight.T), add_tensor(projection.bias))
    add_node("LpNormalization", output)
    builder.save_graph("vectors", np.float32, ["batch", projection.out_features])
