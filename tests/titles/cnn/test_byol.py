import json

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

from shelfrank.titles.cnn import byol, objectives
from shelfrank.titles.settings import TitleSettings
from shelfrank.titles.training import pretrain_encoder
from titles.demo import EVENTS_PATH, TITLES, TITLES_PATH


def test_collapse_metrics_separate_isotropic_from_collinear_embeddings():
    torch.manual_seed(0)
    spread, effective_rank = byol.compute_collapse_metrics(torch.randn(500, 16))
    assert spread > 0.99 and effective_rank > 15.5
    assert byol.compute_collapse_metrics(torch.rand(500, 1) * torch.randn(16))[0] < 1e-3


def test_products_of_one_session_become_nearest_neighbors(run_cli, encoder_directory, tmp_path):
    output_path = tmp_path / "embeddings.parquet"
    assert not run_cli("titles", "embed", encoder_directory, TITLES_PATH, "--out", output_path)[0]
    table = pd.read_parquet(output_path)
    assert table["product_id"].tolist() == TITLES["product_id"].tolist()
    embeddings = table.filter(like="vector_").to_numpy()
    distances = np.linalg.norm(embeddings[:, None] - embeddings, axis=-1)
    np.fill_diagonal(distances, np.inf)
    categories = TITLES["category"].to_numpy()
    assert np.mean(categories[distances.argmin(1)] == categories) > 0.8
    checks = json.loads((encoder_directory / "pretraining.json").read_text())
    assert list(checks[0]) == ["pairs", "loss", "spread", "rank"]
    assert checks[-1]["loss"] < checks[0]["loss"]


def test_collapse_stops_pretraining(run_cli, small_preset, tmp_path, monkeypatch):
    # Without batch normalization and a slow target, BYOL converges to a constant.
    monkeypatch.setattr(objectives, "build_mlp", lambda *_: nn.Identity())
    command = ("titles", "pretrain", EVENTS_PATH, "--titles", TITLES_PATH, "--out", tmp_path / "e")
    overrides = ("--set", "byol.target_decay=0", "--set", "byol.objective=original")
    status, _, error = run_cli(*command, "--config", small_preset, *overrides)
    assert status == 1 and "collapsed" in error
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("objective", ["whitened", "original", "contrastive"])
def test_resumed_pretraining_matches_uninterrupted(small_preset, tmp_path, step_counter, objective):
    overrides = ["byol.pairs=960", "save_every=0", f"byol.objective={objective}"]
    settings = TitleSettings.load(small_preset, overrides)

    def pretrain_and_read_manifest(name):
        pretrain_encoder(EVENTS_PATH, TITLES_PATH, settings, tmp_path / name)
        return (tmp_path / name / "manifest.json").read_text()

    expected, step_count = pretrain_and_read_manifest("uninterrupted"), step_counter.taken
    step_counter.interrupt_after(14)
    with pytest.raises(KeyboardInterrupt):
        pretrain_and_read_manifest("interrupted")
    step_counter.interrupt_after(None)
    assert pretrain_and_read_manifest("interrupted") == expected
    assert step_counter.taken == step_count - 14
