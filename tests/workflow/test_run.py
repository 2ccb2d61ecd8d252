import json
import shutil

import numpy as np
import pandas as pd
import pytest

import shelfrank
import tiny
from shelfrank import InputError, RelevanceModel, Run
from shelfrank.datasets.preparation import PreparedDataset


@pytest.fixture
def run_copy(finished_run, tmp_path):
    return shutil.copytree(finished_run, tmp_path / "run")


def test_training_on_a_dataframe_matches_training_on_its_file(finished_run, tiny_preset, tmp_path):
    table = tiny.read_demo_table()
    run, expected = shelfrank.train(tiny_preset, table, tmp_path), Run.load(finished_run)
    assert run.metrics == expected.metrics and run.settings == expected.settings
    pd.testing.assert_frame_equal(run.oof, expected.oof)
    pd.testing.assert_frame_equal(run.losses, expected.losses)
    assert run.losses.groupby("fold")["step"].min().to_dict() == {0: 1, 1: 1}
    scores = run.model.predict(table[table["split"] == "test"])["score"]
    assert scores.tolist() == run.predictions["score"].tolist()


def test_changed_cell_or_override_invalidates_the_prepared_data(tiny_preset, tmp_path):
    def prepare(table, overrides=None):
        return shelfrank.train(tiny_preset, table, tmp_path, overrides, until="prepare")

    table = tiny.read_demo_table().query("split == 'train'")
    assert prepare(table).training_pairs["fold"].nunique() == 2
    assert prepare(table, {"data.folds": 3}).training_pairs["fold"].nunique() == 3
    table.iloc[0, table.columns.get_loc("product_title")] = "changed"
    run = prepare(table, {"data.folds": 3})
    assert "changed" in run.training_pairs["product_title"].tolist()
    with pytest.raises(InputError, match="the 'stack' stage writes it"):
        _ = run.model


def test_dataframe_may_hold_dicts_in_an_unread_column(tiny_preset, tmp_path):
    table = tiny.read_demo_table()
    for size in ("S", "XL"):
        table["attributes"] = [{"size": size}] * len(table)
        shelfrank.train(tiny_preset, table, tmp_path, until="prepare")
        test_rows = PreparedDataset.load(tmp_path / "work/prepare").test_input
        assert json.loads(test_rows["attributes"].iloc[0]) == {"size": size}


def test_partial_rerun_reports_its_own_settings(tiny_preset, run_copy):
    encoder = Run.load(run_copy).settings.encoders["tiny"].model_dump()
    overrides = {"encoders": {"renamed": encoder}, "train.batch_size": 256}
    run = shelfrank.train(tiny_preset, tiny.DEMO, run_copy, overrides, until="train")
    assert run.settings.train.batch_size == 256 and set(run.losses["encoder"]) == {"renamed"}
    with pytest.raises(InputError, match="the 'export' stage writes it"):
        _ = run.parity
    assert list(Run.load(run_copy).settings.encoders) == ["tiny"]  # those of model/


def test_load_refuses_other_directories(tmp_path):
    with pytest.raises(InputError, match="not a run directory"):
        Run.load(tmp_path)


def test_export_writes_either_target_without_training(run_cli, run_copy, tmp_path, step_counter):
    step_counter.interrupt_after(0)
    pairs = tiny.read_demo_table().head(60)
    expected = Run.load(run_copy).model.predict(pairs)["p_exact"]
    for target, precision, tolerance in (("cuda", "fp16", 0.02), ("cpu", "int8", 0)):
        assert not run_cli("export", run_copy, "--target", target, "--out", tmp_path / "out")[0]
        graphs = json.loads((tmp_path / "out/encoders/tiny/graphs.json").read_text())
        assert (graphs["precision"], graphs["for_gpu"]) == (precision, target == "cuda")
        actual = RelevanceModel.load(tmp_path / "out", "cpu").predict(pairs)["p_exact"]
        assert np.abs(actual - expected).mean() <= tolerance


def test_export_refuses_an_output_that_resolves_into_the_run(run_cli, run_copy, tmp_path):
    (tmp_path / "link").symlink_to(run_copy / "model")
    for path in (run_copy / "model", run_copy / "work/new", tmp_path / "link"):
        stderr = run_cli("export", run_copy, "--target", "cpu", "--out", path)[2]
        assert "belongs to the run" in stderr


def test_run_without_its_cache_loads_and_refuses_export(run_cli, run_copy, tmp_path):
    shutil.rmtree(run_copy / "work")
    assert Run.load(run_copy).metrics["rows"] == len(Run.load(run_copy).predictions)
    stderr = run_cli("export", run_copy, "--target", "cpu", "--out", tmp_path / "out")[2]
    assert "with its work/" in stderr and not (run_copy / "work").exists()


def test_export_refuses_folds_that_replaced_the_models(run_cli, run_copy, tiny_preset, tmp_path):
    command = ("export", run_copy, "--target", "cpu", "--out")
    shelfrank.train(tiny_preset, tiny.DEMO, run_copy, {"train.batch_size": 64}, until="train")
    assert "does not hold the weights behind model/" in run_cli(*command, tmp_path / "out")[2]
