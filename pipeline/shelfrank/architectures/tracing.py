"""Calling torch's ONNX exporter."""

import io
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from typing import Any

import torch
from torch import Tensor, nn

from shelfrank.core.errors import ModelFileError

OPSET = 18  # the lowest that torch.onnx writes without a conversion
EXPORTER_LOGGERS = ("torch.onnx", "onnxscript", "onnx_ir")


def trace_module(
    module: nn.Module, model: Any, inputs: dict[str, Tensor], dynamic_shapes: dict[str, Any]
) -> Any:
    """Return the graph of `module`, with the output `logits`, in onnxscript's representation.

    Args:
        module: Calls `model` with `inputs` as its keyword arguments.
        model: A transformers sequence classifier, which error messages name.
        inputs: An example of each input.
        dynamic_shapes: The variable axes of each input, as `torch.onnx.export` takes them.

    Raises:
        ModelFileError: torch cannot trace the model, or cannot express it in ONNX.
    """
    try:
        with _suppress_exporter_messages(), torch.no_grad():
            program = torch.onnx.export(
                module.eval(),
                kwargs=inputs,
                input_names=list(inputs),
                output_names=["logits"],
                opset_version=OPSET,
                dynamic_shapes=dynamic_shapes,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        reason = str(error.__cause__ or error).strip().partition("\n")[0]
        raise ModelFileError(
            f"{model.name_or_path}: torch.onnx cannot export the model type "
            f"'{model.config.model_type}': {reason}"
        ) from error
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, which contain this machine's paths
    return program.model


@contextmanager
def _suppress_exporter_messages() -> Iterator[None]:
    """The exporter warns about its own internals. The parity gate checks its result."""
    levels = {name: logging.getLogger(name).level for name in EXPORTER_LOGGERS}
    try:
        for name in levels:
            logging.getLogger(name).setLevel(logging.ERROR)
        # After a failure, torch prints the partial graph to standard error.
        with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
            yield
    finally:
        for name, level in levels.items():
            logging.getLogger(name).setLevel(level)
