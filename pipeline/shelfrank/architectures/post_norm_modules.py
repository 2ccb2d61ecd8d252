"""The modules of a post-norm encoder, under names that are the same for every family."""

from dataclasses import dataclass

from torch import nn


@dataclass
class Embeddings:
    words: nn.Embedding
    positions: nn.Embedding | None
    position_offset: int  # the position id of the first token
    token_types: nn.Embedding | None
    norm: nn.LayerNorm


@dataclass
class EncoderLayer:
    query: nn.Linear
    key: nn.Linear
    value: nn.Linear
    attention_output: nn.Linear
    attention_norm: nn.LayerNorm
    up_projection: nn.Linear
    down_projection: nn.Linear
    output_norm: nn.LayerNorm
