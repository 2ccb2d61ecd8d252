"""The packed forward pass of encoders with BERT's layout: a LayerNorm after each residual sum."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from shelfrank.architectures.adapter import FastPathAdapter, GraphOptions
from shelfrank.architectures.attention import compute_attention, merge_heads, split_heads
from shelfrank.architectures.dropout import apply_dropout
from shelfrank.architectures.packing import PackedBatch
from shelfrank.architectures.post_norm_graph import PostNormGraphWriter
from shelfrank.architectures.post_norm_modules import Embeddings, EncoderLayer
from shelfrank.graph.builder import GraphBuilder

# Maps one block's query and key [rows, heads, length, head size] to additive attention scores.
ScoreFunction = Callable[[Tensor, Tensor], Tensor]


class PostNormAdapter(FastPathAdapter):
    """The base class of BERT, RoBERTa and DeBERTaV3. The defaults are BERT's."""

    projection_names: ClassVar[tuple[str, str, str]] = ("query", "key", "value")
    score_term_count: ClassVar[int] = 1  # dot products per attention score; it enters the scale
    graph_writer_class: ClassVar[type[PostNormGraphWriter]] = PostNormGraphWriter

    def __init__(self, model: Any) -> None:
        super().__init__(model)
        self.head_count: int = self.config.num_attention_heads
        self.head_size = self.hidden_size // self.head_count
        self.attention_scale: float = (self.head_size * self.score_term_count) ** -0.5
        embeddings = model.base_model.embeddings
        self.embeddings = Embeddings(
            words=self.word_embeddings,
            positions=embeddings.position_embeddings,
            position_offset=self.get_position_offset(self.config),
            token_types=embeddings.token_type_embeddings,
            norm=embeddings.LayerNorm,
        )
        query_name, key_name, value_name = self.projection_names
        self.layers = [
            EncoderLayer(
                query=getattr(layer.attention.self, query_name),
                key=getattr(layer.attention.self, key_name),
                value=getattr(layer.attention.self, value_name),
                attention_output=layer.attention.output.dense,
                attention_norm=layer.attention.output.LayerNorm,
                up_projection=layer.intermediate.dense,
                down_projection=layer.output.dense,
                output_norm=layer.output.LayerNorm,
            )
            for layer in model.base_model.encoder.layer
        ]

    @classmethod
    def get_required_options(cls, config: Any) -> dict[str, tuple[object, object]]:
        return {
            "hidden_act": ("gelu", "gelu"),
            "is_decoder": (False, False),
        }

    @classmethod
    def get_position_offset(cls, config: Any) -> int:
        """Return the position id of the first token."""
        return 0

    @classmethod
    def count_positions(cls, config: Any) -> int:
        return config.max_position_embeddings - cls.get_position_offset(config)

    @classmethod
    def select_layers(cls, model: Any, indices: Sequence[int]) -> Any:
        encoder = model.base_model.encoder
        encoder.layer = nn.ModuleList(encoder.layer[index] for index in indices)
        model.config.num_hidden_layers = len(indices)
        return model

    def freeze_layers(self, count: int) -> None:
        base_model = self.model.base_model
        base_model.embeddings.requires_grad_(False)
        base_model.encoder.requires_grad_(False)
        base_model.encoder.layer[count:].requires_grad_(True)

    def embed_tokens(self, word_vectors: Tensor, batch: PackedBatch, use_dropout: bool) -> Tensor:
        embeddings, hidden = self.embeddings, word_vectors
        if embeddings.positions is not None:
            hidden = hidden + embeddings.positions(batch.positions + embeddings.position_offset)
        if embeddings.token_types is not None:
            hidden = hidden + embeddings.token_types(batch.token_types)
        return apply_dropout(embeddings.norm(hidden), self.config.hidden_dropout_prob * use_dropout)

    def run_layer(
        self, index: int, hidden: Tensor, batch: PackedBatch, use_dropout: bool
    ) -> Tensor:
        """The last layer computes only each row's first token, and returns [rows, hidden]."""
        layer, is_last = self.layers[index], index == self.layer_count - 1
        hidden_dropout = self.config.hidden_dropout_prob * use_dropout
        attention_dropout = self.config.attention_probs_dropout_prob * use_dropout

        if is_last:
            first_tokens = hidden.index_select(0, batch.row_starts)
            context = self._attend_first_tokens(
                layer, first_tokens, *batch.pad_rows(hidden), hidden_dropout, attention_dropout
            )
            hidden = first_tokens
        else:
            context = self._attend(layer, hidden, batch, hidden_dropout, attention_dropout)
        attended = layer.attention_output(context)
        hidden = layer.attention_norm(hidden + apply_dropout(attended, hidden_dropout))
        transformed = layer.down_projection(functional.gelu(layer.up_projection(hidden)))
        return layer.output_norm(hidden + apply_dropout(transformed, hidden_dropout))

    def create_score_function(
        self, layer: EncoderLayer, batch: PackedBatch, dropout_probability: float
    ) -> ScoreFunction | None:
        """Return the function of `layer`'s relative position scores, if the family has any."""
        return None

    def compute_first_token_scores(
        self, layer: EncoderLayer, query: Tensor, rows: Tensor, dropout_probability: float
    ) -> Tensor | float:
        """Return the first token's relative position scores [rows, heads, length], or 0.

        `query` [rows, heads, head size] includes the attention scale, and `rows` [rows, length,
        hidden] is the layer's input.
        """
        return 0.0

    def transpose_key_projection(self, layer: EncoderLayer, vectors: Tensor) -> list[Tensor]:
        """Return `weights` and `offsets` such that `vectors . key(x) = weights . x + offsets`.

        `vectors` is [count, heads, head size], `weights` [count, heads, hidden] and `offsets`
        [count, heads].
        """
        weight, bias = (
            p.unflatten(0, vectors.shape[1:]) for p in (layer.key.weight, layer.key.bias)
        )
        return [torch.einsum("nhd,hdx->nhx", vectors, weight), (vectors * bias).sum(2)]

    def apply_pooler_activation(self, values: Tensor) -> Tensor:
        return values.tanh()

    def compute_logits(self, hidden: Tensor, use_dropout: bool) -> Tensor:
        pooled = self.apply_pooler_activation(self.pooler(hidden))
        return self.classifier(apply_dropout(pooled, self.config.hidden_dropout_prob * use_dropout))

    def list_quantized_layers(self) -> list[nn.Linear]:
        # The key's input range also applies to the query and the value. The rest of the last layer
        # processes one token per row, so it is cheap in float32.
        linears = [self.layers[-1].key]
        for layer in self.layers[:-1]:
            linears += [layer.key, layer.attention_output]
            linears += [layer.up_projection, layer.down_projection]
        return linears

    def build_graph(self, builder: GraphBuilder, layers: range, options: GraphOptions) -> None:
        self.graph_writer_class(builder, self, options).write_layers(layers)

    def _attend(
        self,
        layer: EncoderLayer,
        hidden: Tensor,
        batch: PackedBatch,
        position_dropout: float,
        attention_dropout: float,
    ) -> Tensor:
        """Return the context [tokens, hidden]."""
        projections = (layer.query, layer.key, layer.value)
        weight = torch.cat([projection.weight for projection in projections])
        bias = torch.cat([projection.bias for projection in projections])
        projected = batch.split_blocks(functional.linear(hidden, weight, bias))
        compute_scores = self.create_score_function(layer, batch, position_dropout)

        contexts = []
        for block, values in zip(batch.blocks, projected, strict=True):
            query, key, value = split_heads(values, self.head_count, self.head_size)
            scores = None if block.padding_bias is None else block.padding_bias.to(query.dtype)
            if compute_scores is not None:
                position_scores = compute_scores(query, key)
                scores = position_scores if scores is None else position_scores.add_(scores)
            contexts.append(
                compute_attention(
                    query, key, value, scores, self.attention_scale, attention_dropout
                )
            )
        return merge_heads(contexts)

    def _attend_first_tokens(
        self,
        layer: EncoderLayer,
        first_tokens: Tensor,
        rows: Tensor,
        is_token: Tensor,
        position_dropout: float,
        attention_dropout: float,
    ) -> Tensor:
        """Return the context [rows, hidden] of `first_tokens`, over `rows` [rows, length, hidden].

        With one query per row, no key or value is computed: the key's weights are applied to the
        query, and the value's weights to the weighted sum of the tokens.
        """
        head_shape = (self.head_count, self.head_size)
        query = layer.query(first_tokens).unflatten(1, head_shape) * self.attention_scale
        key_weights, key_offsets = self.transpose_key_projection(layer, query)
        scores = key_weights @ rows.mT + key_offsets[..., None]
        scores = scores + self.compute_first_token_scores(layer, query, rows, position_dropout)
        weights = scores.masked_fill(~is_token[:, None], -torch.inf).softmax(-1)
        weights = apply_dropout(weights, attention_dropout)  # [rows, heads, length]
        weight, bias = (p.unflatten(0, head_shape) for p in (layer.value.weight, layer.value.bias))
        context = torch.einsum("nhx,hdx->nhd", weights @ rows, weight)
        return (context + weights.sum(2, keepdim=True) * bias).flatten(1)
