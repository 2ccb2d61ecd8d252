"""Selecting the training device and its mixed precision."""

import gc
from typing import Any

import torch
from accelerate import Accelerator

from shelfrank.core.errors import SettingsError
from shelfrank.core.hardware import count_usable_cores, get_world_size
from shelfrank.core.types import Device

AUTOCAST_DTYPES = {"fp16": torch.float16, "bf16": torch.bfloat16}


class LocalAccelerator(Accelerator):
    """An Accelerator whose device and precision belong to the instance.

    accelerate stores both per process, and refuses to change them after the first training.
    """

    def __init__(self, use_cuda: bool, precision: str) -> None:
        self._use_cuda, self._precision = use_cuda, precision
        # `cpu` selects the process group's backend.
        super().__init__(cpu=not use_cuda and get_world_size() > 1)
        self.native_amp = precision in AUTOCAST_DTYPES
        self.scaler = torch.amp.GradScaler(self.device.type) if precision == "fp16" else None

    @property
    def device(self) -> torch.device:
        if self._use_cuda:
            return torch.device("cuda", torch.cuda.current_device())
        return torch.device("cpu")

    @property
    def mixed_precision(self) -> str:
        return self._precision if self._precision in AUTOCAST_DTYPES else "no"

    def autocast(self, autocast_handler: Any = None) -> torch.autocast:
        dtype = AUTOCAST_DTYPES.get(self._precision)
        return torch.autocast(self.device.type, dtype, enabled=dtype is not None)


def should_train_on_cuda(device: Device) -> bool:
    if device == "cuda" and not torch.cuda.is_available():
        raise SettingsError(f"device is cuda, but torch {torch.__version__} finds no usable GPU")
    return device != "cpu" and torch.cuda.is_available()


def has_bf16(cuda: bool) -> bool:
    """Return whether the hardware supports bf16. Emulation is over 100 times slower on AVX2."""
    if cuda:
        return torch.cuda.get_device_capability()[0] >= 8
    # Older torch releases, which a V100 requires, have no public query.
    capabilities: Any = getattr(torch.cpu, "get_capabilities", dict)()
    return capabilities.get("avx512_bf16", False)


def resolve_mixed_precision(requested: str, cuda: bool) -> str:
    """Return fp32, fp16 or bf16. Raise SettingsError if the device does not support `requested`."""
    if requested == "auto":
        return "bf16" if has_bf16(cuda) else "fp16" if cuda else "fp32"
    if (requested == "bf16" and not has_bf16(cuda)) or (requested == "fp16" and not cuda):
        raise SettingsError(
            f"train.mixed_precision is {requested}, which this {'GPU' if cuda else 'CPU'} "
            "cannot train in; set it to auto"
        )
    return requested


def create_accelerator(device: Device, requested_precision: str) -> Accelerator:
    """Return an accelerator for one training. With fp16 it has a gradient scaler."""
    use_cuda = should_train_on_cuda(device)
    accelerator = LocalAccelerator(use_cuda, resolve_mixed_precision(requested_precision, use_cuda))
    torch.set_num_threads(min(torch.get_num_threads(), count_usable_cores()))
    return accelerator


def release_device_memory() -> None:
    """Return the GPU memory of unreferenced tensors to the driver, for other libraries to use."""
    gc.collect()
    torch.cuda.empty_cache()
