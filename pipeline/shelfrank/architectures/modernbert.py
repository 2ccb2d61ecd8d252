"""ModernBERT: pre-norm layers with rotary positions, local and global attention, and GeGLU."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from shelfrank.architectures.adapter import FastPathAdapter, GraphOptions
from shelfrank.architectures.attention import (
    MASKED_SCORE,
    compute_attention,
    merge_heads,
    split_heads,
)
from shelfrank.architectures.dropout import ADDED_DROPOUT_PROBABILITY, apply_dropout
from shelfrank.architectures.generic import GenericAdapter
from shelfrank.architectures.modernbert_graph import ModernBertGraphWriter
from shelfrank.architectures.packing import Block, PackedBatch
from shelfrank.core.logging import logger
from shelfrank.graph.builder import GraphBuilder


class ModernBertAdapter(FastPathAdapter):
    pooler_path = "head"
    classifier_path = "classifier"
    float16_scale = (
        1 / 16
    )  # ModernBERT-base's residual stream reaches 38,000; float16 ends at 65,504

    def __init__(self, model: Any) -> None:
        super().__init__(model)
        self.head_count: int = self.config.num_attention_heads
        self.head_size = self.hidden_size // self.head_count
        self.attention_scale: float = self.head_size**-0.5
        self.layers = list(model.base_model.layers)
        self.added_dropout_probability = 0.0
        self._rotations: dict[tuple[str, torch.device], Tensor] = {}

    @classmethod
    def get_required_options(cls, config: Any) -> dict[str, tuple[object, object]]:
        return {"hidden_activation": ("gelu", "gelu")}

    @classmethod
    def describe_unsupported_option(cls, config: Any) -> str | None:
        for name, values, supported in (
            ("rope_type", [p["rope_type"] for p in config.rope_parameters.values()], ["default"]),
            ("classifier_activation", [config.classifier_activation], ["gelu", "silu"]),
        ):
            if unsupported := [value for value in values if value not in supported]:
                return f"the fast path requires {name} in {supported}, got {unsupported[0]!r}"
        return super().describe_unsupported_option(config)

    @classmethod
    def select_layers(cls, model: Any, indices: Sequence[int]) -> Any:
        return GenericAdapter.select_layers(model, indices)  # a layer depends on its index

    def freeze_layers(self, count: int) -> None:
        self.model.base_model.embeddings.requires_grad_(False)
        for index, layer in enumerate(self.layers):
            layer.requires_grad_(index >= count)

    def configure_dropout(self, requires_dropout: bool) -> None:
        """`embedding_dropout` is not counted, because frozen layers disable it."""
        config = self.config
        has_dropout = config.attention_dropout or config.mlp_dropout or config.classifier_dropout
        self.added_dropout_probability = 0.0
        if requires_dropout and not has_dropout:
            self.added_dropout_probability = ADDED_DROPOUT_PROBABILITY
            logger.info(
                "the model has no dropout, which rdrop requires; adding dropout of %g to its "
                "feed-forward activations and its classifier's input",
                ADDED_DROPOUT_PROBABILITY,
            )

    def get_window(self, layer: Any, length: int) -> int | None:
        """Return the largest distance at which `layer` attends, unless all of `length` is in it."""
        window = self.config.sliding_window
        return (
            window if layer.attention_type == "sliding_attention" and length > window + 1 else None
        )

    def has_one_query(self, index: int) -> bool:
        """Return whether the head reads only the first token of the output of layer `index`."""
        return index == self.layer_count - 1 and self.config.classifier_pooling == "cls"

    def compute_rotation(self, layer_type: str, length: int) -> Tensor:
        """Return the cosines and sines [2, length, head size / 2] of the rotary angles."""
        table = self.word_embeddings.weight
        positions = torch.arange(length, device=table.device)[None]
        cosines_and_sines = self.model.base_model.rotary_emb(table, positions, layer_type)
        return torch.cat(cosines_and_sines)[..., : self.head_size // 2]

    def embed_tokens(self, word_vectors: Tensor, batch: PackedBatch, use_dropout: bool) -> Tensor:
        hidden = self.model.base_model.embeddings.norm(word_vectors)
        return apply_dropout(hidden, self.config.embedding_dropout * use_dropout)

    def run_layer(
        self, index: int, hidden: Tensor, batch: PackedBatch, use_dropout: bool
    ) -> Tensor:
        """The last layer also normalizes and pools its output, and returns [rows, hidden]."""
        layer, config, has_one_query = self.layers[index], self.config, self.has_one_query(index)
        attention_dropout = config.attention_dropout * use_dropout
        mlp_dropout = (config.mlp_dropout or self.added_dropout_probability) * use_dropout

        projected = layer.attn.Wqkv(layer.attn_norm(hidden))
        queries_and_keys, values = projected.split([2 * self.hidden_size, self.hidden_size], dim=1)
        rotated = self._rotate_heads(queries_and_keys, layer.attention_type, batch)
        contexts = []
        for block, block_rotated, block_values in zip(
            batch.blocks, batch.split_blocks(rotated), batch.split_blocks(values), strict=True
        ):
            query, key = split_heads(block_rotated, self.head_count, self.head_size)
            [value] = split_heads(block_values, self.head_count, self.head_size)
            query = query[:, :, :1] if has_one_query else query
            bias = self._compute_bias(layer, block, query)
            contexts.append(
                compute_attention(query, key, value, bias, self.attention_scale, attention_dropout)
            )
        if has_one_query:
            hidden = hidden.index_select(0, batch.row_starts)
        hidden = hidden + apply_dropout(layer.attn.Wo(merge_heads(contexts)), attention_dropout)

        inputs, gates = layer.mlp.Wi(layer.mlp_norm(hidden)).chunk(2, dim=1)
        # GELU of a strided tensor is several times slower on a CPU.
        activations = functional.gelu(inputs if inputs.is_cuda else inputs.contiguous()) * gates
        hidden = hidden + layer.mlp.Wo(apply_dropout(activations, mlp_dropout))
        if index < self.layer_count - 1:
            return hidden
        hidden = self.model.base_model.final_norm(hidden)
        if has_one_query:
            return hidden
        rows, is_token = batch.pad_rows(hidden)
        return (rows * is_token[..., None]).sum(1) / batch.row_lengths[:, None]

    def compute_logits(self, hidden: Tensor, use_dropout: bool) -> Tensor:
        probability = self.config.classifier_dropout or self.added_dropout_probability
        return self.classifier(apply_dropout(self.pooler(hidden), probability * use_dropout))

    def list_quantized_layers(self) -> list[nn.Linear]:
        # `mlp.Wo` stays in float32. A few of its inputs are thousands of times larger at a few
        # tokens than at the others, which smoothing cannot compensate.
        linears = []
        for index, layer in enumerate(self.layers):
            linears.append(layer.attn.Wqkv)
            if not self.has_one_query(index):
                linears += [layer.attn.Wo, layer.mlp.Wi]
        return linears

    def build_graph(self, builder: GraphBuilder, layers: range, options: GraphOptions) -> None:
        ModernBertGraphWriter(builder, self, options).write_layers(layers)

    def _rotate_heads(self, values: Tensor, layer_type: str, batch: PackedBatch) -> Tensor:
        """Rotate each head of [tokens, n * hidden] by its token's position, in float32."""
        if (layer_type, values.device) not in self._rotations:
            cosines, sines = self.compute_rotation(layer_type, self.config.max_position_embeddings)
            table = torch.stack([cosines.repeat(1, 2), torch.cat([-sines, sines], dim=1)])
            self._rotations[layer_type, values.device] = table[:, :, None]
        cosines, sines = self._rotations[layer_type, values.device].index_select(1, batch.positions)
        heads = values.unflatten(1, (-1, self.head_size))
        rotated = heads * cosines + heads.roll(self.head_size // 2, dims=2) * sines
        return rotated.flatten(1).to(values.dtype)

    def _compute_bias(self, layer: Any, block: Block, query: Tensor) -> Tensor | None:
        """Return the additive scores that mask the padding and the keys outside the window."""
        bias = block.padding_bias
        if (window := self.get_window(layer, block.length)) is not None:
            positions = torch.arange(block.length, device=query.device)
            is_outside = (positions[: query.shape[2], None] - positions).abs() > window
            # A finite score, because a padding token's window may contain only padding.
            window_bias = is_outside[None, None] * MASKED_SCORE
            bias = window_bias if bias is None else bias + window_bias
        return None if bias is None else bias.to(query.dtype)
