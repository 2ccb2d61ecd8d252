"""ModernBERT as a fused ONNX graph."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from torch import nn

from shelfrank.architectures.adapter import GraphOptions
from shelfrank.architectures.attention import MASKED_SCORE
from shelfrank.architectures.graph_writer import GraphWriter, to_array
from shelfrank.graph.builder import GraphBuilder
from shelfrank.graph.linear import add_linear_layers


class ModernBertGraphWriter(GraphWriter):
    """Writes one graph of a ModernBertAdapter."""

    def __init__(self, builder: GraphBuilder, adapter: Any, options: GraphOptions) -> None:
        super().__init__(builder, adapter, options)
        self._rotation_tables: dict[str, list[str]] = {}
        # The factor of the residual stream, including the input or output `hidden`.
        self._scale = adapter.float16_scale if options.precision == "fp16" else 1

    def add_embeddings(self) -> str:
        norm = self.adapter.model.base_model.embeddings.norm
        hidden = self.add_norm(self.add_word_vectors(), norm, np.float32)
        return self._add_scaling(hidden, self._scale, np.float32)

    def add_layer(self, index: int, hidden: str) -> str:
        layer, has_one_query = self.adapter.layers[index], self.adapter.has_one_query(index)
        if index:
            normalized = self.add_norm(hidden, layer.attn_norm, self.dtype, self._scale)
        else:  # the embeddings end with a norm
            normalized = self._add_scaling(hidden, 1 / self._scale, self.dtype)
        context = self._add_attention(layer, normalized, has_one_query)
        residual = self.add_first_tokens(hidden) if has_one_query else hidden
        hidden = self._add_residual(residual, context, layer.attn.Wo)

        normalized = self.add_norm(hidden, layer.mlp_norm, self.dtype, self._scale)
        inputs, gates = self._add_linear(normalized, layer.mlp.Wi, (1, 1))
        activations = self.add_node("Mul", self.add_gelu(inputs, layer.mlp.Wi), gates)
        return self._add_residual(hidden, activations, layer.mlp.Wo)

    def add_head(self, hidden: str) -> None:
        add_node, model = self.add_node, self.adapter.model
        hidden = self.add_norm(hidden, model.base_model.final_norm, np.float32, self._scale)
        if model.config.classifier_pooling == "mean":
            hidden = add_node("MatMul", self._add_pooling_weights(), hidden)
        dense = self.add_gemm(add_node("Flatten", hidden), model.head.dense)
        if model.config.classifier_activation == "gelu":
            activations = add_node("Gelu", dense)
        else:
            activations = add_node("Mul", dense, add_node("Sigmoid", dense))
        self.add_gemm(self.add_norm(activations, model.head.norm, np.float32), model.classifier)

    def _add_attention(self, layer: Any, hidden: str, has_one_query: bool) -> str:
        scales = (self.adapter.attention_scale, 1, 1)
        query, key, value = self._add_linear(hidden, layer.attn.Wqkv, scales)
        key = self._add_rotation(key, layer.attention_type)
        if has_one_query:  # the rotation at position 0 is the identity
            query = self.add_first_tokens(query)
        else:
            query = self._add_rotation(query, layer.attention_type)

        if self.adapter.get_window(layer, self.options.max_length) is None:
            if self.options.for_gpu:
                return self.add_gpu_attention(
                    query, key, value, self.add_padding_masks(has_one_query)
                )
            return self.add_cpu_attention(query, key, value, "")
        bias = self._window_bias
        if has_one_query:
            bias = self.add_node("Gather", bias, self.builder.add_integers(0), axis=-2)
        if self.options.for_gpu:
            # A V100 has no fused kernel for a bias together with sequence lengths.
            return self.add_gpu_attention(query, key, value, ("", bias))
        return self.add_cpu_attention(query, key, value, bias)

    def _add_rotation(self, value: str, layer_type: str) -> str:
        if layer_type not in self._rotation_tables:
            tables = self.adapter.compute_rotation(layer_type, self.options.max_length)
            self._rotation_tables[layer_type] = [self.add_constant(table) for table in tables]
        first_position = self.builder.add_integers(0)
        return self.add_node(
            "RotaryEmbedding", value, first_position, *self._rotation_tables[layer_type]
        )

    @cached_property
    def _window_bias(self) -> str:
        """[length, length], or on a GPU [batch, 1, length, length] with the padding masked too."""
        builder, add_node, max_length = self.builder, self.add_node, self.options.max_length
        is_outside = (
            np.abs(np.arange(1 - max_length, max_length)) > self.adapter.config.sliding_window
        )
        positions = np.arange(max_length, dtype=np.int32)
        rows = self.add_prefix_slice(builder.add_constant(positions[::-1, None]))
        indices = add_node("Add", rows, self.add_prefix_slice(builder.add_constant(positions)))
        bias = add_node(
            "Gather", builder.add_constant(is_outside * MASKED_SCORE, self.dtype), indices
        )
        return add_node("Add", bias, self.padding) if self.options.for_gpu else bias

    def _add_pooling_weights(self) -> str:
        """Return [batch or 1, 1, length]: 1 / the row's length at tokens, and 0 at padding.

        Unlike ReduceMean, a product with these weights rounds alike at every batch size.
        """
        builder = self.builder
        if self.options.for_gpu:
            padding = self.add_float32_cast(self.padding)
            scores = self.add_node("Reshape", padding, builder.add_integers(0, 1, -1))
        else:
            zeros = builder.add_constant(np.zeros((1, 1, self.options.max_length), np.float32))
            scores = self.add_prefix_slice(zeros, axis=2)
        return self.add_node("Softmax", scores)

    def _add_scaling(self, value: str, factor: float, dtype: Any) -> str:
        if factor == 1:
            return value
        return self.add_node("Mul", value, self.builder.add_constant(factor, dtype))

    def _add_residual(self, residual: str, value: str, linear: nn.Linear) -> str:
        return self.add_node("Add", *self._add_linear(value, linear, [self._scale]), residual)

    def _add_linear(self, value: str, linear: nn.Linear, scales: Sequence[float]) -> list[str]:
        """Return the output of `linear` in equal parts, each multiplied by one of `scales`."""
        weights = np.hsplit(to_array(linear.weight).T, len(scales))
        biases = None if linear.bias is None else np.split(to_array(linear.bias), len(scales))
        input_range = self.options.activation_ranges.get(linear)
        return add_linear_layers(
            self.builder, value, weights, biases, scales, self.dtype, input_range
        )
