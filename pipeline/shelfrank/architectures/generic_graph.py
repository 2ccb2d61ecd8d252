"""Tracing any transformers sequence classifier into a float32 ONNX graph."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from shelfrank.architectures.generic import GenericAdapter
from shelfrank.architectures.tracing import trace_module
from shelfrank.core.errors import require_extra
from shelfrank.graph.builder import get_weights_path
from shelfrank.tokenization.pair_tokenizer import PairTokenizer

EXAMPLE_ROWS = 3  # torch.export treats a size of 1 as a constant


class GraphModule(nn.Module):
    """The model, with the inputs of a fused graph. Only a padded graph has `lengths`."""

    def __init__(self, adapter: GenericAdapter) -> None:
        super().__init__()
        self.adapter, self.model = adapter, adapter.model

    def forward(
        self, input_ids: Tensor, token_type_ids: Tensor | None = None, lengths: Tensor | None = None
    ) -> Tensor:
        positions = torch.arange(input_ids.shape[1])
        is_token = None if lengths is None else positions < lengths.long()[:, None]
        token_types = None if token_type_ids is None else token_type_ids.long()
        return self.adapter.run_model(input_ids.long(), token_types, is_token)


def write_generic_graph(
    path: Path, adapter: GenericAdapter, pair_tokenizer: PairTokenizer, is_padded: bool
) -> None:
    """Write the whole model to `path`, with its weights file. See `trace_model`."""
    model = trace_model(adapter, pair_tokenizer, is_padded)
    from onnxscript import ir

    ir.save(model, path, external_data=get_weights_path(path).name)


def trace_model(adapter: GenericAdapter, pair_tokenizer: PairTokenizer, is_padded: bool) -> Any:
    """Return the model's graph in onnxscript's representation.

    Raises:
        ModelFileError: torch cannot trace the model, or cannot express it in ONNX.
    """
    require_extra("train", "onnxscript")
    template, max_length = pair_tokenizer.template, pair_tokenizer.max_length
    # At the maximum length, because a model may skip its sliding window mask on shorter rows.
    word_id = len(adapter.word_embeddings.weight) // 2
    prefix = [*template.start, word_id, *template.middle]
    product = [word_id] * (max_length - len(prefix) - len(template.end))
    ids = np.tile([*prefix, *product, *template.end], (EXAMPLE_ROWS, 1))
    arrays: dict[str, np.ndarray] = {"input_ids": ids}
    if template.product_segment:
        arrays["token_type_ids"] = template.get_token_types(ids)
    if is_padded:
        arrays["lengths"] = np.full(EXAMPLE_ROWS, max_length)
    inputs = {name: torch.tensor(values, dtype=torch.int32) for name, values in arrays.items()}
    shapes = {name: (torch.export.Dim.DYNAMIC,) * values.ndim for name, values in inputs.items()}
    return trace_module(GraphModule(adapter), adapter.model, inputs, shapes)
