"""Writing the files of one graph."""

from collections.abc import Mapping
from pathlib import Path

import torch
from torch import nn

from shelfrank.architectures.adapter import FastPathAdapter, GraphOptions
from shelfrank.core.types import Precision
from shelfrank.graph.builder import GraphBuilder, get_weights_path
from shelfrank.graph.fp32_variant import get_fp32_variant_path, write_fp32_variant
from shelfrank.graph.quantization import ActivationRange
from shelfrank.tokenization.pair_tokenizer import PairTokenizer


def write_graph(
    path: Path,
    adapter: FastPathAdapter,
    layers: range,
    pair_tokenizer: PairTokenizer,
    precision: Precision,
    for_gpu: bool,
    activation_ranges: Mapping[nn.Module, ActivationRange],
) -> None:
    """Write `layers` to `path`, with its weights file and, for fp16, its fp32 variant.

    `activation_ranges` contains the linear layers to compute in int8.
    """
    has_token_types = bool(pair_tokenizer.template.product_segment)
    options = GraphOptions(
        precision, for_gpu, pair_tokenizer.max_length, has_token_types, activation_ranges
    )
    with get_weights_path(path).open("wb") as weights_file, torch.no_grad():
        adapter.build_graph(GraphBuilder(path, weights_file, for_gpu), layers, options)
    if precision == "fp16":
        write_fp32_variant(path)
    else:
        get_fp32_variant_path(path).unlink(missing_ok=True)  # of a rejected fp16 graph
