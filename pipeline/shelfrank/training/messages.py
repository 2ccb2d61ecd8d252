"""Serializing nested values as JSON and safetensors, which cannot execute code when loaded."""

import json
from typing import Any

import numpy as np
import torch
from safetensors.torch import load, save

HEADER_SIZE_BYTES = 8


def encode_message(message: Any) -> bytes:
    """Serialize nested dicts, lists, tensors, arrays and JSON scalars. Tuples become lists."""
    tensors: dict[str, torch.Tensor] = {}

    def encode_value(value: Any) -> Any:
        if isinstance(value, dict):  # as pairs, because an optimizer's state has integer keys
            return {"dict": [[key, encode_value(item)] for key, item in value.items()]}
        if isinstance(value, list | tuple):
            return [encode_value(item) for item in value]
        if isinstance(value, np.ndarray):
            return {"array": encode_value(torch.tensor(np.ascontiguousarray(value)))}
        if isinstance(value, torch.Tensor):
            name = str(len(tensors))
            # A copy, because safetensors rejects tied weights.
            tensors[name] = value.detach().to("cpu", copy=True).contiguous()
            return {"tensor": name}
        return value

    header = json.dumps(encode_value(message)).encode()
    return len(header).to_bytes(HEADER_SIZE_BYTES) + header + save(tensors)


def decode_message(data: bytes) -> Any:
    """Invert `encode_message`. Tensors are on the CPU."""
    header_end = HEADER_SIZE_BYTES + int.from_bytes(data[:HEADER_SIZE_BYTES])
    tensors = load(data[header_end:])

    def decode_value(value: Any) -> Any:
        match value:
            case {"dict": items}:
                return {key: decode_value(item) for key, item in items}
            case {"array": tensor}:
                return decode_value(tensor).numpy()
            case {"tensor": name}:
                return tensors[name]
            case list():
                return [decode_value(item) for item in value]
        return value

    return decode_value(json.loads(data[HEADER_SIZE_BYTES:header_end]))
