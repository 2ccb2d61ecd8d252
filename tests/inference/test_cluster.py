import json
import os
import secrets
import socket
import subprocess
import sys

import pandas as pd
import psutil
import pytest

import tiny
from shelfrank import RelevanceModel
from shelfrank.inference import batch


def find_free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@pytest.fixture
def ray_head(tmp_path, monkeypatch):
    """A real Ray, on the loopback interface alone."""
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_AUTH_MODE", "token")
    monkeypatch.setenv("RAY_AUTH_TOKEN", secrets.token_hex())
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}")  # or Ray asks which cloud it is on
    port = find_free_port()
    command = [sys.executable, "-m", "ray.scripts.scripts", "start", "--head", "--block"]
    command += [f"--port={port}", "--num-cpus=2", "--include-dashboard=false"]
    head = psutil.Popen(
        [*command, "--object-store-memory=100000000"],
        stdout=subprocess.PIPE,
        env=os.environ | {"PYTHONUNBUFFERED": "1"},
    )
    assert any(b"Ray runtime started" in line for line in head.stdout)
    yield head, f"127.0.0.1:{port}"
    for process in [*head.children(recursive=True), head]:
        process.kill()
    head.communicate()


def test_ray_matches_local_scoring_after_a_worker_is_killed(
    run_cli, finished_run, tmp_path, monkeypatch, ray_head
):
    head, address = ray_head
    table = tiny.read_demo_table().sample(frac=1, random_state=0, ignore_index=True)
    table.to_parquet(tmp_path / "pairs.parquet")
    monkeypatch.setattr(batch, "CHUNK_ROWS", 200)
    monkeypatch.setattr(batch, "CLUSTER_PARTITION_ROWS", 25)
    killed, restore_order = [], batch._restore_row_order

    def kill_after_first_result(parts):
        for part in parts:
            if not killed:
                descendants = head.children(recursive=True)
                killed.extend(p for p in descendants if "MapWorker" in " ".join(p.cmdline()))
                for process in killed:
                    process.kill()
            yield part

    monkeypatch.setattr(
        batch,
        "_restore_row_order",
        lambda g, *rest: restore_order(kill_after_first_result(g), *rest),
    )
    files = (finished_run / "model", tmp_path / "pairs.parquet", "--out", tmp_path / "out.parquet")
    status, _, messages = run_cli("predict", *files, "--ray", address, "--explain")
    assert not status and killed, messages
    expected = RelevanceModel.load(finished_run / "model").predict(table, explain=True)
    actual = pd.read_parquet(files[-1])
    for column in ("score_contributions", "label_contributions"):
        actual[column] = actual[column].map(json.loads)
    pd.testing.assert_frame_equal(actual, expected, check_exact=True)
    assert "ray start --head" in run_cli("predict", *files, "--ray", "local")[2]
