"""Folds trained in separate run directories, then gathered."""

import shutil

import pandas as pd
import pytest

import tiny
from shelfrank import ShelfrankError
from shelfrank.config.settings import Settings
from shelfrank.workflow import runner
from shelfrank.workflow.context import FoldAssignment


def test_gathered_folds_give_the_same_predictions(
    run_cli, finished_run, tiny_preset, checkpoints, tmp_path, step_counter
):
    run = ("run", tiny_preset, "--data", tiny.DEMO, "--out")
    checkpoint_copy = shutil.copytree(checkpoints["xlm-roberta"], tmp_path / "checkpoint")
    assert not run_cli(*run, tmp_path / "a", "--fold", 0)[0]
    override = f"--set=encoders.tiny.checkpoint={checkpoint_copy}"
    assert not run_cli(*run, tmp_path / "b", "--fold", 1, override)[0]
    assert [len(tiny.load_fold_weights(tmp_path / name)) for name in "ab"] == [1, 1]

    step_counter.interrupt_after(0)
    gather = ("--gather", tmp_path / "a", "--gather", tmp_path / "b")
    assert not run_cli(*run, tmp_path / "all", *gather)[0]
    actual, expected = (
        pd.read_parquet(out / "predictions.parquet") for out in (tmp_path / "all", finished_run)
    )
    pd.testing.assert_frame_equal(actual, expected)
    assert "not trained with this data" in run_cli(*run, tmp_path / "c", *gather, "--set=seed=1")[2]


@pytest.mark.parametrize(
    "assignment", [FoldAssignment(folds=[2]), FoldAssignment(gather_from=[tiny.DEMO.parent])]
)
def test_invalid_fold_assignment_is_refused_before_any_write(tiny_preset, tmp_path, assignment):
    with pytest.raises(ShelfrankError, match=r"folds from 0 to 1|is not a run directory"):
        runner.run_pipeline(
            Settings.load(tiny_preset), tiny.DEMO, tmp_path / "run", fold_assignment=assignment
        )
    assert not (tmp_path / "run").exists()
