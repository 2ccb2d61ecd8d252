import os
import socket
import subprocess
import sys

import numpy as np
import psutil
import torch
from safetensors.numpy import load_file

import distributed_scenarios
import tiny
from shelfrank.training.messages import decode_message, encode_message


def find_free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def find_loopback_interface():
    return next(
        name
        for name, addresses in psutil.net_if_addrs().items()
        if any(address.address == "127.0.0.1" for address in addresses)
    )


def test_two_processes_match_one(checkpoints, tmp_path):
    checkpoint_root = checkpoints["bert"].parent
    tiny.save_checkpoint(checkpoint_root / "bart", "bart", dropout=0.0, encoder_layers=1)
    command = [sys.executable, "-m", "accelerate.commands.launch", "--multi_gpu"]
    command += ["--num_processes=2", "--main_process_ip=127.0.0.1"]
    command += [f"--main_process_port={find_free_port()}"]
    command += [distributed_scenarios.__file__, checkpoint_root, tmp_path / "two"]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": find_loopback_interface()}
    result = subprocess.run(command, capture_output=True, text=True, timeout=170, env=environment)
    assert result.returncode == 0, result.stderr
    distributed_scenarios.run_scenarios(checkpoint_root, tmp_path / "one")

    paths = sorted((tmp_path / "two").glob("*.safetensors"))
    assert len(paths) == 2 * len(distributed_scenarios.SCENARIOS)
    for path in paths:
        actual = load_file(path)
        expected = load_file(tmp_path / "one" / path.name.replace("-resumed", ""))
        assert actual.keys() == expected.keys()
        # A key's bias has no gradient, and Adam normalizes its rounding errors to full steps.
        for name in (name for name in expected if not name.endswith(("key.bias", "k_proj.bias"))):
            np.testing.assert_allclose(
                actual[name], expected[name], atol=2e-5, err_msg=f"{path.name}: {name}"
            )


def test_message_round_trip_preserves_types():
    message = {"state": {0: torch.ones(2, 3).T}, "rows": np.arange(6)[::-2], "tensor": [None, 0.5]}
    decoded = decode_message(encode_message(message))
    torch.testing.assert_close(decoded["state"], message["state"])
    np.testing.assert_array_equal(decoded["rows"], [5, 3, 1], strict=True)
    assert decoded["tensor"] == [None, 0.5]
