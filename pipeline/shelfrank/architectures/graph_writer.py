"""The inputs, masks and constants that the fused graphs of all families have in common.

A graph is written directly from the weights. Nothing is traced or pattern-matched, so a
transformers release cannot break the fusion. Hidden states are [batch, length, hidden].
"""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import numpy as np
from torch import Tensor, nn

from shelfrank.architectures.adapter import GraphOptions
from shelfrank.graph.builder import GraphBuilder

# The head size for which a V100 (TensorRT kernels) and Hopper (cuDNN) both have fused attention
# with sequence lengths. For other sizes a V100 has it only with an additive bias.
LENGTHS_HEAD_SIZE = 64


def to_array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().cpu().numpy()


class GraphWriter(ABC):
    """Writes one graph of a FastPathAdapter that has a `head_count` and a `head_size`."""

    def __init__(self, builder: GraphBuilder, adapter: Any, options: GraphOptions) -> None:
        self.builder, self.add_node = builder, builder.add_node
        self.adapter, self.options = adapter, options
        self.dtype = np.float16 if options.precision == "fp16" else np.float32
        self.input_ids = builder.add_input("input_ids", np.int32, ["batch", "length"])

    def write_layers(self, layers: range) -> None:
        """See `FastPathAdapter.build_graph`."""
        builder, adapter = self.builder, self.adapter
        shape: list[int | str] = ["batch", "length", adapter.hidden_size]
        if layers.start:
            hidden = builder.add_input("hidden", self.dtype, shape)
        else:
            hidden = self.add_embeddings()
            if self.options.precision == "fp16":
                hidden = builder.add_cast(hidden, self.dtype)
        for index in layers:
            hidden = self.add_layer(index, hidden)
        if layers.stop < adapter.layer_count:
            builder.save_graph("hidden", self.dtype, shape)
        else:
            self.add_head(self.add_float32_cast(hidden))
            builder.save_graph("logits", np.float32, ["batch", adapter.classifier.out_features])

    @abstractmethod
    def add_embeddings(self) -> str:
        """Return the first layer's input, which is computed in float32 at every precision."""

    @abstractmethod
    def add_layer(self, index: int, hidden: str) -> str:
        """Return the output of layer `index`, from the last node that this method adds."""

    @abstractmethod
    def add_head(self, hidden: str) -> None:
        """Add the nodes from the last layer's output to the logits, all in float32."""

    @cached_property
    def length(self) -> str:
        """The padded length of the batch, as a one-element tensor."""
        return self.add_node("Shape", self.input_ids, start=1)

    @cached_property
    def padding(self) -> str:
        return self.builder.add_input("padding", self.dtype, ["batch", 1, 1, "length"])

    def add_prefix_slice(self, table: str, axis: int = 0) -> str:
        """Return the first `length` elements of `table` along `axis`."""
        add_integers = self.builder.add_integers
        return self.add_node("Slice", table, add_integers(0), self.length, add_integers(axis))

    def add_constant(self, tensor: Tensor) -> str:
        return self.builder.add_constant(to_array(tensor), self.dtype)

    def add_float32_cast(self, value: str) -> str:
        """Convert `value` from the graph's floating-point type."""
        return self.builder.add_cast(value, np.float32) if self.dtype is np.float16 else value

    def add_first_tokens(self, hidden: str) -> str:
        """Return [batch, 1, hidden]."""
        return self.add_node("Gather", hidden, self.builder.add_integers(0), axis=1)

    def add_word_vectors(self) -> str:
        """Return the word embeddings in float32. Only an fp32 graph stores them in that type."""
        table_dtype = np.float32 if self.options.precision == "fp32" else np.float16
        table = self.builder.add_constant(
            to_array(self.adapter.word_embeddings.weight), table_dtype
        )
        vectors = self.add_node("Gather", table, self.input_ids)
        return vectors if table_dtype is np.float32 else self.builder.add_cast(vectors, np.float32)

    def add_norm(self, value: str, norm: nn.LayerNorm, dtype: Any, input_scale: float = 1) -> str:
        """Apply `norm` to `value / input_scale`, with weights of `dtype`."""
        affine = [self.builder.add_constant(to_array(p), dtype) for p in norm.parameters()]
        return self.add_node(
            "LayerNormalization", value, *affine, epsilon=norm.eps * input_scale**2
        )

    def add_gelu(self, value: str, source: nn.Linear) -> str:
        """Apply GELU to the output of `source`."""
        # The tanh approximation is 40% faster, and its error of 5e-4 is below that of int8.
        return self.add_node(
            "FastGelu" if source in self.options.activation_ranges else "Gelu", value
        )

    def add_gemm(self, value: str, linear: nn.Linear) -> str:
        """Apply `linear` to [batch, inputs] in float32."""
        constants = [self.builder.add_constant(to_array(p).T) for p in linear.parameters()]
        return self.add_node("Gemm", value, *constants)

    def add_cpu_attention(self, query: str, key: str, value: str, bias: str) -> str:
        """`query` includes the attention scale. `bias` is added to the scores, unless it is ""."""
        head_counts = dict.fromkeys(("q_num_heads", "kv_num_heads"), self.adapter.head_count)
        # On a CPU, Attention is 25% faster than MultiHeadAttention.
        return self.add_node("Attention", query, key, value, bias, **head_counts, scale=1.0)

    def add_gpu_attention(self, query: str, key: str, value: str, masks: tuple[str, str]) -> str:
        """`query` includes the attention scale, because unscaled scores overflow float16.

        `masks` is MultiHeadAttention's key_padding_mask and attention_bias; "" omits an input.
        Its own `bias` input would copy all three tensors in a separate kernel.
        """
        inputs = (query, key, value, "", *masks)
        head_count = self.adapter.head_count
        return self.add_node("MultiHeadAttention", *inputs, num_heads=head_count, scale=1.0)

    def add_padding_masks(self, has_one_query: bool) -> tuple[str, str]:
        """Return the `masks` of `add_gpu_attention` that exclude only the padding."""
        if self.adapter.head_size == LENGTHS_HEAD_SIZE:
            return self._lengths, ""
        return "", self.padding if has_one_query else self._square_padding

    @cached_property
    def _lengths(self) -> str:
        return self.builder.add_input("lengths", np.int32, ["batch"])

    @cached_property
    def _square_padding(self) -> str:
        """[batch, 1, length, length]: MultiHeadAttention does not broadcast over queries."""
        zeros = self.builder.add_constant(np.zeros((self.options.max_length, 1)), self.dtype)
        return self.add_node("Add", self.padding, self.add_prefix_slice(zeros))
