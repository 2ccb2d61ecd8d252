"""DeBERTaV3: disentangled attention, computed as an additive bias of standard attention.

The bias is `query[i] . position_key[i - j] + key[j] . position_query[i - j]`. Both terms multiply
a content vector by the position vectors of all 2 * length distances, and select `length` of them.
"""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from shelfrank.architectures.dropout import apply_dropout
from shelfrank.architectures.graph_writer import to_array
from shelfrank.architectures.packing import PackedBatch
from shelfrank.architectures.post_norm import PostNormAdapter, ScoreFunction
from shelfrank.architectures.post_norm_graph import PostNormGraphWriter
from shelfrank.architectures.post_norm_modules import EncoderLayer


class DebertaV3GraphWriter(PostNormGraphWriter):
    """The position keys and queries depend only on the weights, so they are graph constants."""

    pooler_activation = "Gelu"

    def add_gpu_key(self, layer: EncoderLayer, hidden: str) -> str:
        return self.add_linear(hidden, (layer.key, 1))[0]  # its bias enters the position scores

    def add_gpu_masks(
        self, layer: EncoderLayer, query: str, key: str, is_last: bool
    ) -> tuple[str, str]:
        position_keys, position_queries = self._compute_position_tables(layer)
        query_indices, key_indices = self._first_row_indices if is_last else self._score_indices
        query_scores = self._add_gathered_scores(query, position_keys, query_indices)
        key_scores = self._add_gathered_scores(key, position_queries, key_indices)
        scores = self.add_node("Add", query_scores, key_scores)
        scores = self.add_node("Transpose", scores, perm=[1, 0, 2, 3])
        # A V100 has no fused kernel for a bias together with sequence lengths.
        return "", self.add_node("Add", scores, self.padding)

    def add_cpu_scores(self, layer: EncoderLayer, query: str, key: str, is_last: bool) -> str:
        add_node, add_integers = self.add_node, self.builder.add_integers
        position_keys, position_queries = self._compute_position_tables(layer)
        query_indices, key_indices = self._cpu_indices
        if is_last:
            # One product per row: a product of one row rounds differently from one of several.
            table = position_keys[..., self.options.max_length - 1 :]
            positions = self.add_prefix_slice(self.builder.add_constant(table, self.dtype), axis=2)
            by_head = add_node("Reshape", query, add_integers(0, len(table), 1, -1))
            query_scores = add_node("MatMul", by_head, positions)
            key_indices = add_node("Gather", key_indices, add_integers(0), axis=2)
        else:
            query_scores = self._add_cpu_product(query, position_keys, query_indices)
        key_scores = self._add_cpu_product(key, position_queries, key_indices)
        return add_node("Add", query_scores, key_scores)

    def _compute_position_tables(self, layer: EncoderLayer) -> list[np.ndarray]:
        """Return the position keys and queries [heads, head size, 2 * max_length - 1].

        Content token r scores token c with column `max_length - 1 + c - r`. The graph's query
        already includes the attention scale, so only the position queries are scaled.
        """
        adapter = self.adapter
        embeddings = adapter.get_relative_embeddings(self.options.max_length)
        position_keys = to_array(layer.key(embeddings))[::-1]
        position_queries = to_array(layer.query(embeddings)) * adapter.attention_scale
        return [
            table.reshape(len(table), adapter.head_count, -1).transpose(1, 2, 0)
            for table in (position_keys, position_queries)
        ]

    def _add_gathered_scores(self, content: str, table: np.ndarray, indices: str) -> str:
        """Return [heads, batch, queries, length] with one strided batched GEMM and one Gather."""
        add_node, add_integers = self.add_node, self.builder.add_integers
        head_count, head_size, _ = table.shape
        # Offsets c - r of 0, 1, 2, ... and of -1, -2, ... as two halves, each sliced to `length`.
        # The unused offset -length aligns the product's width to 2 * length for tensor cores.
        max_length = self.options.max_length
        table = np.pad(table, ((0, 0), (0, 0), (1, 0)))
        halves = np.stack([table[..., max_length:], table[..., max_length - 1 :: -1]], axis=2)
        positions = self.add_prefix_slice(self.builder.add_constant(halves, self.dtype), axis=3)
        positions = add_node("Reshape", positions, add_integers(0, 0, -1))
        tokens = add_node("Reshape", content, add_integers(-1, head_count, head_size))
        # transBatchA reads [batch * rows, heads, head size] as [heads, batch * rows, head size].
        products = add_node("FusedMatMul", tokens, positions, transBatchA=1)
        products = add_node("Reshape", products, self._product_shape)
        return add_node("Gather", products, indices, axis=2)

    @cached_property
    def _product_shape(self) -> str:
        """[heads, batch, rows * 2 * length].

        This Concat is the graph's only CPU node. Only Reshape reads it, on the host, so it adds no
        Memcpy node and does not prevent CUDA graph capture.
        """
        batch_size = self.add_node("Shape", self.input_ids, end=1)
        add_integers = self.builder.add_integers
        return self.add_node("Concat", add_integers(0), batch_size, add_integers(-1), axis=0)

    @cached_property
    def _score_indices(self) -> tuple[str, str]:
        """The indices [length, length] into the flattened products of the queries and the keys."""
        builder, add_node, max_length = self.builder, self.add_node, self.options.max_length

        def add_square(values: np.ndarray) -> str:
            table = builder.add_constant(values, np.int32)
            return self.add_prefix_slice(self.add_prefix_slice(table), axis=1)

        rows, columns = np.indices((max_length, max_length))
        half_indices = add_square(2 * rows + (columns < rows))
        offsets = add_square(np.where(columns < rows, rows - columns - 1, columns - rows))
        # `self.length` is in host memory. The last of 1, ..., length is its value on the device.
        counts = self.add_prefix_slice(builder.add_constant(np.arange(1, max_length + 1), np.int32))
        length = add_node("Gather", counts, builder.add_integers(-1))
        indices = add_node("Add", add_node("Mul", half_indices, length), offsets)
        return indices, add_node("Transpose", indices)

    @cached_property
    def _first_row_indices(self) -> tuple[str, ...]:
        first_row = self.builder.add_integers(0)
        return tuple(self.add_node("Gather", table, first_row) for table in self._score_indices)

    def _add_cpu_product(self, content: str, table: np.ndarray, indices: str) -> str:
        """Return the elements `indices` of the flattened [heads, batch * length, 2 * length - 1].

        One product per head covers the whole batch. On a CPU, Gather and Slice are slower than
        GatherElements.
        """
        add_node, add_integers = self.add_node, self.builder.add_integers
        constant = self.builder.add_constant(table.mT, self.dtype)
        positions = add_node("Slice", constant, *self._table_bounds, add_integers(1))
        tokens = add_node("Reshape", content, add_integers(-1, *table.shape[:2]))
        products = add_node("FusedMatMul", tokens, positions, transBatchA=1, transB=1)
        flattened = add_node("Reshape", products, add_integers(1, 1, 1, -1))
        flat_indices = add_node("Reshape", indices, add_integers(1, 1, 1, -1))
        scores = add_node("GatherElements", flattened, flat_indices, axis=3)
        return add_node("Reshape", scores, add_node("Shape", indices))

    @cached_property
    def _cpu_indices(self) -> tuple[str, str]:
        """The indices [batch, heads, length, length] into the queries' and the keys' products."""
        add_node, add_integers = self.add_node, self.builder.add_integers
        zero, one = (self.builder.add_constant(value, np.int64) for value in (0, 1))
        batch_size = add_node("Squeeze", add_node("Shape", self.input_ids, end=1))
        length = add_node("Squeeze", self.length)
        last_index = add_node("Sub", length, one)
        width = add_node("Add", length, last_index)

        def add_range(count: str, *shape: int) -> str:
            return add_node("Reshape", add_node("Range", zero, count, one), add_integers(*shape))

        heads = self.builder.add_constant(np.arange(self.adapter.head_count).reshape(-1, 1, 1))
        matrices = add_node(
            "Add", add_node("Mul", heads, batch_size), add_range(batch_size, -1, 1, 1, 1)
        )
        starts = add_node(
            "Add", add_node("Mul", matrices, add_node("Mul", length, width)), last_index
        )
        # Each row's window starts one column before the previous row's.
        row_starts = add_node("Mul", add_range(length, -1, 1), add_node("Sub", width, one))
        window = add_node("Add", row_starts, add_range(length, -1))
        starts, window = (self.builder.add_cast(value, np.int32) for value in (starts, window))
        key_window = add_node("Transpose", window)
        return add_node("Add", starts, window), add_node("Add", starts, key_window)

    @cached_property
    def _table_bounds(self) -> tuple[str, str]:
        """The column range of the 2 * length - 1 distances in this batch."""
        add_integers, max_length = self.builder.add_integers, self.options.max_length
        start = self.add_node("Sub", add_integers(max_length), self.length)
        return start, self.add_node("Add", add_integers(max_length - 1), self.length)


class DebertaV3Adapter(PostNormAdapter):
    pooler_path = "pooler.dense"
    classifier_path = "classifier"
    projection_names = ("query_proj", "key_proj", "value_proj")
    score_term_count = 3
    graph_writer_class = DebertaV3GraphWriter

    def __init__(self, model: Any) -> None:
        super().__init__(model)
        self._bucket_indices: dict[tuple[int, torch.device], Tensor] = {}

    @classmethod
    def get_required_options(cls, config: Any) -> dict[str, tuple[object, object]]:
        head_size = config.hidden_size // config.num_attention_heads
        return super().get_required_options(config) | {
            "relative_attention": (False, True),
            "share_att_key": (False, True),
            "position_biased_input": (True, False),
            "norm_rel_ebd": ("none", "layer_norm"),
            "pooler_hidden_act": ("gelu", "gelu"),
            "conv_kernel_size": (0, 0),
            "embedding_size": (config.hidden_size, config.hidden_size),
            "attention_head_size": (head_size, head_size),
        }

    @classmethod
    def describe_unsupported_option(cls, config: Any) -> str | None:
        if sorted(config.pos_att_type or ()) != ["c2p", "p2c"]:
            return f"the fast path requires pos_att_type p2c|c2p, got {config.pos_att_type!r}"
        return super().describe_unsupported_option(config)

    def apply_pooler_activation(self, values: Tensor) -> Tensor:
        return functional.gelu(values)

    def get_relative_embeddings(self, length: int) -> Tensor:
        """Return [2 * length - 1, hidden], where row r is for query - key = r - (length - 1)."""
        from transformers.models.deberta_v2.modeling_deberta_v2 import make_log_bucket_position

        encoder = self.model.base_model.encoder
        table = encoder.get_rel_embedding()
        # Cached, because copying the indices to a GPU synchronizes it.
        if (length, table.device) not in self._bucket_indices:
            distances = torch.arange(1 - length, length)
            if encoder.position_buckets > 0:
                distances = make_log_bucket_position(
                    distances, encoder.position_buckets, encoder.max_relative_positions
                ).long()
            indices = (distances + len(table) // 2).clamp(0, len(table) - 1)
            self._bucket_indices[length, table.device] = indices.to(table.device)
        return table.index_select(0, self._bucket_indices[length, table.device])

    def create_score_function(
        self, layer: EncoderLayer, batch: PackedBatch, dropout_probability: float
    ) -> ScoreFunction:
        max_length = batch.blocks[-1].length
        embeddings = apply_dropout(self.get_relative_embeddings(max_length), dropout_probability)
        tables = torch.stack([layer.key(embeddings).flip(0), layer.query(embeddings)])
        # One more, unused, distance aligns the width of each product to 2 * length.
        tables = functional.pad(tables * self.attention_scale, (0, 0, 0, 1))
        tables = tables.view(2, -1, self.head_count, self.head_size).permute(0, 2, 3, 1)

        def compute_scores(query: Tensor, key: Tensor) -> Tensor:
            length = key.shape[2]
            position_keys, position_queries = tables[..., max_length - length : max_length + length]
            query_scores = _compute_window_scores(query, position_keys)
            return query_scores + _compute_window_scores(key, position_queries).mT

        return compute_scores

    def compute_first_token_scores(
        self, layer: EncoderLayer, query: Tensor, rows: Tensor, dropout_probability: float
    ) -> Tensor:
        length = rows.shape[1]
        embeddings = self.get_relative_embeddings(length)[:length].flip(0)  # row j is for key j
        embeddings = apply_dropout(embeddings, dropout_probability)
        position_keys = layer.key(embeddings).unflatten(1, query.shape[1:])
        position_queries = layer.query(embeddings).unflatten(1, query.shape[1:])
        key_weights, key_offsets = self.transpose_key_projection(
            layer, position_queries * self.attention_scale
        )
        key_scores = torch.einsum("nlx,lhx->nhl", rows, key_weights) + key_offsets.T
        return torch.einsum("nhd,lhd->nhl", query, position_keys) + key_scores


def _compute_window_scores(content: Tensor, table: Tensor) -> Tensor:
    """Return [batch, heads, length, length] of `content[r] . table[length - 1 + c - r]`.

    `content` is [batch, heads, length, head size] and `table` is [heads, head size, 2 * length].
    """
    batch_size, head_count, length, head_size = content.shape
    width = table.shape[2]
    products = torch.bmm(content.transpose(0, 1).reshape(head_count, -1, head_size), table)
    # A row stride of width - 1 starts each row's window one column before the previous row's.
    return products.contiguous().as_strided(
        (batch_size, head_count, length, length),
        (length * width, batch_size * length * width, width - 1, 1),
        storage_offset=length - 1,
    )
