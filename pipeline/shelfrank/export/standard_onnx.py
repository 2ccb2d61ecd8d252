"""An ONNX file with the inputs that TEI and Vespa feed, in standard operators and fp32."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from onnxscript import ir
from torch import Tensor, nn

from shelfrank.architectures.tracing import trace_module
from shelfrank.core.errors import TrainingError
from shelfrank.runtime.sessions import open_session

MAX_SINGLE_FILE_BYTES = 2**31 - 2**24  # the limit of a protobuf message, less the graph
MAX_LOGIT_ERROR = 1e-3


class LogitsModule(nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(
        self, input_ids: Tensor, attention_mask: Tensor, token_type_ids: Tensor | None = None
    ) -> Tensor:
        token_types = {} if token_type_ids is None else {"token_type_ids": token_type_ids}
        return self.model(input_ids=input_ids, attention_mask=attention_mask, **token_types).logits


def write_standard_graph(model: Any, example: Mapping[str, np.ndarray], path: Path) -> None:
    """Write `model` with the output `logits` [batch, labels].

    Args:
        model: A transformers sequence classifier.
        example: int64 [rows, length] by input name, with two or more rows of the maximum length.
        path: The graph. Weights above 2 GB go beside it, with `_data` appended to its name.

    Raises:
        ModelFileError: torch cannot export the model.
    """
    inputs = {name: torch.tensor(values) for name, values in example.items()}
    shapes = {name: {0: "batch", 1: "sequence"} for name in inputs}
    graph = trace_module(LogitsModule(model), model, inputs, shapes)
    is_large = sum(weight.nbytes for weight in model.parameters()) > MAX_SINGLE_FILE_BYTES
    path.parent.mkdir(exist_ok=True)
    ir.save(graph, path, external_data=f"{path.name}_data" if is_large else None)


def check_standard_graph(model: Any, batches: list[Mapping[str, np.ndarray]], path: Path) -> None:
    """Raise TrainingError unless the graph at `path` has the logits of `model` on `batches`."""
    session, module = open_session(path, cuda=False), LogitsModule(model).eval()
    for batch in batches:
        with torch.no_grad():
            expected = module(**{name: torch.tensor(values) for name, values in batch.items()})
        error = np.abs(session.run(None, dict(batch))[0] - expected.numpy()).max()
        if not error <= MAX_LOGIT_ERROR:
            raise TrainingError(
                f"{path.name} differs from its checkpoint: the largest error of a logit is "
                f"{error:.2g} (limit {MAX_LOGIT_ERROR:g})"
            )
