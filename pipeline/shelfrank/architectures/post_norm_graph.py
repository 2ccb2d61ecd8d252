"""A post-norm encoder as a fused ONNX graph. The last layer computes only the first token."""

from typing import ClassVar

import numpy as np
from torch import Tensor, nn

from shelfrank.architectures.graph_writer import GraphWriter, to_array
from shelfrank.architectures.post_norm_modules import EncoderLayer
from shelfrank.graph.linear import add_linear_layers


class PostNormGraphWriter(GraphWriter):
    """Writes one graph of a PostNormAdapter. The defaults are BERT's."""

    pooler_activation: ClassVar[str] = "Tanh"

    def add_cpu_scores(self, layer: EncoderLayer, query: str, key: str, is_last: bool) -> str:
        """Return the additive attention scores of an unpadded batch, or "" if there are none."""
        return ""

    def add_gpu_masks(
        self, layer: EncoderLayer, query: str, key: str, is_last: bool
    ) -> tuple[str, str]:
        """Return the `masks` of `add_gpu_attention`."""
        return self.add_padding_masks(has_one_query=is_last)

    def add_gpu_key(self, layer: EncoderLayer, hidden: str) -> str:
        # The key's bias adds the same value to all scores of a query, which softmax cancels.
        return self._add_product(hidden, layer.key)

    def add_linear(self, value: str, *layers: tuple[nn.Linear, float]) -> list[str]:
        """Apply (linear layer, output scale) pairs to one input; in int8 if it is calibrated."""
        weights = [to_array(linear.weight).T for linear, _ in layers]
        biases = [to_array(linear.bias) for linear, _ in layers]
        scales = [scale for _, scale in layers]
        input_range = self.options.activation_ranges.get(layers[0][0])
        return add_linear_layers(
            self.builder, value, weights, biases, scales, self.dtype, input_range
        )

    def add_embeddings(self) -> str:
        builder, add_node, options = self.builder, self.add_node, self.options
        embeddings, hidden = self.adapter.embeddings, self.add_word_vectors()
        position_table = np.zeros((options.max_length, self.adapter.hidden_size), np.float32)
        if embeddings.positions is not None:
            positions = to_array(embeddings.positions.weight)[embeddings.position_offset :]
            position_table += positions[: options.max_length]
        if embeddings.token_types is not None:
            type_table = to_array(embeddings.token_types.weight)
            if options.has_token_types:
                type_ids = builder.add_input("token_type_ids", np.int32, ["batch", "length"])
                type_vectors = add_node("Gather", builder.add_constant(type_table), type_ids)
                hidden = add_node("Add", hidden, type_vectors)
            else:
                position_table += type_table[0]
        if position_table.any():
            hidden = add_node(
                "Add", hidden, self.add_prefix_slice(builder.add_constant(position_table))
            )
        return self.add_norm(hidden, embeddings.norm, np.float32)

    def add_layer(self, index: int, hidden: str) -> str:
        layer, is_last = self.adapter.layers[index], index == self.adapter.layer_count - 1
        add_sublayer = self._add_gpu_sublayer if self.options.for_gpu else self._add_cpu_sublayer
        query_input = self.add_first_tokens(hidden) if is_last else hidden
        hidden = add_sublayer(layer, hidden, query_input, is_last)

        up_projection, down_projection = layer.up_projection, layer.down_projection
        if up_projection in self.options.activation_ranges:
            activations = self.add_gelu(
                self.add_linear(hidden, (up_projection, 1))[0], up_projection
            )
        else:
            product = self._add_product(hidden, up_projection)
            activations = self.add_node("BiasGelu", product, self.add_constant(up_projection.bias))
        if not self.options.for_gpu:
            return self._add_cpu_residual(hidden, activations, down_projection, layer.output_norm)
        product = self._add_product(activations, down_projection)
        return self._add_gpu_residual(hidden, product, down_projection.bias, layer.output_norm)

    def add_head(self, hidden: str) -> None:
        pooled = self.add_gemm(self.add_node("Flatten", hidden), self.adapter.pooler)
        self.add_gemm(self.add_node(self.pooler_activation, pooled), self.adapter.classifier)

    def _add_cpu_sublayer(
        self, layer: EncoderLayer, hidden: str, query_input: str, is_last: bool
    ) -> str:
        """Return the output of the attention sublayer."""
        key_and_value = (layer.key, 1), (layer.value, 1)
        scaled_query = layer.query, self.adapter.attention_scale
        if is_last:
            key, value = self.add_linear(hidden, *key_and_value)
            [query] = self.add_linear(query_input, scaled_query)
        else:
            key, value, query = self.add_linear(hidden, *key_and_value, scaled_query)
        scores = self.add_cpu_scores(layer, query, key, is_last)
        context = self.add_cpu_attention(query, key, value, scores)
        output, norm = layer.attention_output, layer.attention_norm
        return self._add_cpu_residual(query_input, context, output, norm)

    def _add_gpu_sublayer(
        self, layer: EncoderLayer, hidden: str, query_input: str, is_last: bool
    ) -> str:
        """Three projections need no Split, and only the query's needs an Add for its bias."""
        [query] = self.add_linear(query_input, (layer.query, self.adapter.attention_scale))
        key = self.add_gpu_key(layer, hidden)
        value = self._add_product(hidden, layer.value)
        masks = self.add_gpu_masks(layer, query, key, is_last)
        context = self.add_gpu_attention(query, key, value, masks)
        # Attention weights sum to 1, so the value's bias is folded into the output's bias.
        bias = layer.attention_output(layer.value.bias)
        product = self._add_product(context, layer.attention_output)
        return self._add_gpu_residual(query_input, product, bias, layer.attention_norm)

    def _add_cpu_residual(
        self, residual: str, value: str, linear: nn.Linear, norm: nn.LayerNorm
    ) -> str:
        # On a CPU, SkipLayerNormalization is slower than Add and LayerNormalization.
        total = self.add_node("Add", *self.add_linear(value, (linear, 1)), residual)
        return self.add_norm(total, norm, self.dtype)

    def _add_gpu_residual(
        self, residual: str, product: str, bias: Tensor, norm: nn.LayerNorm
    ) -> str:
        inputs = (product, residual, *map(self.add_constant, (norm.weight, norm.bias, bias)))
        return self.add_node("SkipLayerNormalization", *inputs, epsilon=norm.eps)

    def _add_product(self, value: str, linear: nn.Linear) -> str:
        """Apply `linear` without its bias."""
        return self.add_node("MatMul", value, self.add_constant(linear.weight.T))
