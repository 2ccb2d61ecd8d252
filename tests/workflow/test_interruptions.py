"""Runs that are killed or fail, and then resumed."""

import errno
import os
import shutil
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest

import tiny
from shelfrank import RelevanceModel
from shelfrank.config.settings import Settings
from shelfrank.datasets.labels import PROBABILITY_COLUMNS
from shelfrank.stacking.model import Stacker
from shelfrank.training.training_checkpoint import TrainingCheckpoint
from shelfrank.workflow import runner
from shelfrank.workflow.context import FoldAssignment

PROBABILITIES = list(PROBABILITY_COLUMNS)


def read_probabilities(out):
    return pd.read_parquet(out / "predictions.parquet")[PROBABILITIES]


def test_killed_run_resumes_mid_fold(finished_run, tiny_preset, tmp_path, run_cli):
    command = ["run", tiny_preset, "--data", tiny.DEMO, "--out", tmp_path, "--set", "save_every=0"]
    # One thread, as in this process: the thread count changes the rounding.
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    with subprocess.Popen(
        [sys.executable, "-m", "shelfrank", *command], env=environment
    ) as process:
        while not list(tmp_path.glob("work/unfinished/*fold*/*/training.pt")):
            assert process.poll() is None
            time.sleep(0.005)
        process.kill()
    status, _, messages = run_cli(*command)
    assert not status and "from step" in messages
    np.testing.assert_allclose(
        read_probabilities(tmp_path), read_probabilities(finished_run), atol=1e-4
    )
    assert not [*tmp_path.rglob("training.pt"), *tmp_path.rglob(".partial*")]


@pytest.mark.parametrize("changed", [[], ["train.learning_rate=0.002"]], ids=["same", "changed"])
def test_training_checkpoint_resumes_exactly_and_only_for_the_same_settings(
    tiny_preset, tmp_path, step_counter, changed
):
    def train_fold(name, *overrides):
        common = ["save_every=0", "train.epochs=2", "encoders.tiny.frozen_layers=0"]
        settings = Settings.load(tiny_preset, [*common, *overrides])
        runner.run_pipeline(settings, tiny.DEMO, tmp_path / name, "train", FoldAssignment([0]))
        return tiny.load_fold_weights(tmp_path / name)

    expected, total = train_fold("uninterrupted", *changed), step_counter.taken
    step_counter.interrupt_after(total - 2)  # in the second epoch
    with pytest.raises(KeyboardInterrupt):
        train_fold("interrupted")
    step_counter.interrupt_after(None)
    np.testing.assert_equal(train_fold("interrupted", *changed), expected)
    assert step_counter.taken == (total if changed else 2)


@pytest.mark.parametrize(
    "error", [OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)), KeyboardInterrupt()]
)
def test_failed_rerun_keeps_the_previous_model(
    finished_run, tiny_preset, tmp_path, monkeypatch, error
):
    out = shutil.copytree(finished_run, tmp_path / "run")
    save = Stacker.save

    def save_and_raise(stacker, directory):
        save(stacker, directory)
        if directory.name == "stacker":
            raise error

    monkeypatch.setattr(Stacker, "save", save_and_raise)
    with pytest.raises(type(error), match="the disk is full" if str(error) else None):
        runner.run_pipeline(Settings.load(tiny_preset, ["stack.leaves=3"]), tiny.DEMO, out)
    actual = RelevanceModel.load(out / "model").predict(
        tiny.read_demo_table().query("split == 'test'")
    )
    np.testing.assert_array_equal(actual[PROBABILITIES], read_probabilities(out))
    assert not list(out.rglob(".partial*"))


def test_damaged_training_checkpoint_is_ignored(tmp_path, caplog):
    (tmp_path / "training.pt").touch()
    assert TrainingCheckpoint(tmp_path).state == {} and "starts again" in caplog.text
