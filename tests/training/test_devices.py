import pytest
import torch

from shelfrank.core.errors import SettingsError
from shelfrank.training import devices


@pytest.mark.parametrize(("capability", "expected"), [((7, 0), "fp16"), ((8, 0), "bf16")])
def test_gpu_precision_depends_on_compute_capability(monkeypatch, capability, expected):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: capability)
    assert devices.resolve_mixed_precision("auto", cuda=True) == expected


def test_cpu_without_bf16_uses_fp32(monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": False})
    assert devices.resolve_mixed_precision("auto", cuda=False) == "fp32"
    with pytest.raises(SettingsError, match="cannot train in"):
        devices.resolve_mixed_precision("bf16", cuda=False)


def test_accelerators_in_one_process_have_independent_precisions(monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": True})
    accelerators = [devices.create_accelerator("cpu", name) for name in ("auto", "fp32")]
    for accelerator, expected in zip(accelerators, (torch.bfloat16, torch.float32), strict=True):
        with accelerator.autocast():
            assert (torch.ones(2, 2) @ torch.ones(2, 2)).dtype == expected
