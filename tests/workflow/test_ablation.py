import json
import shutil

import pandas as pd
import pytest

import tiny
from shelfrank.config.settings import Settings
from shelfrank.training.trainer import Trainer
from shelfrank.workflow import ablation
from shelfrank.workflow.ablation import build_variants


def test_techniques_accumulate_and_cached_steps_are_reused(
    run_cli, tiny_preset, finished_run, tmp_path, monkeypatch
):
    shutil.copytree(finished_run, tmp_path, dirs_exist_ok=True)
    retained = {p: p.read_bytes() for p in tmp_path.rglob("*") if p.is_file()}
    training_settings, fit = [], Trainer.fit
    monkeypatch.setattr(
        Trainer, "fit", lambda *a, **k: (training_settings.append(a[0].settings), fit(*a, **k))[1]
    )
    command = ("ablate", tiny_preset, "--data", tiny.DEMO, "--out", tmp_path)
    status, stdout, _ = run_cli(*command)
    assert not status and stdout == (tmp_path / "ablation.md").read_text()
    assert all(path.read_bytes() == content for path, content in retained.items())
    switches = [(r.fgm, r.rdrop, r.hard_samples) for r in training_settings[::2]]
    assert switches[-4:] == [(0, 0, 0), (1, 0, 0), (1, 1, 0), (1, 1, 1)] and len(switches) <= 5

    table = pd.read_csv(tmp_path / "ablation.csv").set_index("step")
    encoder_mean = json.loads((finished_run / "metrics.json").read_text())["out_of_fold"]["blend"]
    assert table["micro_f1"]["with id rules"] == pytest.approx(encoder_mean["micro_f1"])
    assert table["micro_f1_gain"][1:].tolist() == pytest.approx(
        table["micro_f1"].diff()[1:].tolist()
    )
    assert table["micro_f1_low"]["with stacking"] > 0
    assert table["seconds"]["with stacking"] > table["seconds"]["with hard samples"]
    training_settings.clear()
    assert run_cli(*command)[1] == stdout and not training_settings


def test_variants_disable_rare_class_weighting():
    assert {v.stack.rare_class_budget for v in build_variants(Settings.load("quick")).values()} == {
        0
    }


def test_variants_omit_external_models():
    settings = Settings.load("quick", {"stack.external": ["large.csv"]})
    assert not any(variant.stack.external for variant in build_variants(settings).values())


def test_metrics_use_the_gains_and_only_real_labels(tiny_preset, tmp_path, monkeypatch):
    monkeypatch.setattr(ablation, "TECHNIQUES", ())
    table = tiny.read_demo_table().query("product_locale == 'us'")
    table = table.assign(e=0.7, s=0.1, c=0.1, i=0.1)
    table.loc[table.index[::3], "esci_label"] = ""
    overrides = {"data.gains": [3, 2, 1, 0], "data.soft_labels": [*"esci"], "stack.enabled": False}
    ablation.run_ablation(Settings.load(tiny_preset, overrides), table, tmp_path)
    expected = json.loads((tmp_path / "work/ablation/run/work/stack/metrics.json").read_text())
    [record] = pd.read_csv(tmp_path / "ablation.csv").to_dict("records")
    for metric in ablation.METRICS:
        assert record[metric] == pytest.approx(expected[metric])
