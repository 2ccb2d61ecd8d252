import gc
import sys

import pytest
import torch
import yaml
from accelerate import Accelerator
from hypothesis import settings

import tiny
from shelfrank.cli import app as cli
from shelfrank.config.settings import Settings
from shelfrank.core.logging import logger
from shelfrank.workflow import runner

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")
torch.set_num_threads(1)  # on tiny models, threads only wait for each other


@pytest.fixture(scope="module", autouse=True)
def freeze_heap():
    """Every training runs the garbage collector, which takes 0.5 s to scan torch's objects."""
    gc.collect()
    gc.freeze()


def pytest_sessionfinish():
    gc.unfreeze()  # otherwise extension modules report their frozen objects as leaks


@pytest.fixture(scope="session")
def checkpoints(tmp_path_factory):
    root = tmp_path_factory.mktemp("checkpoints")
    return {name: tiny.save_checkpoint(root / name, name) for name in tiny.ARCHITECTURES}


@pytest.fixture(params=tiny.ARCHITECTURES)
def checkpoint(request, checkpoints):
    return checkpoints[request.param]


@pytest.fixture(scope="session")
def tiny_preset(checkpoints, tmp_path_factory):
    values = {
        "device": "cpu",
        "data": {"folds": 2},
        "encoders": {"tiny": {"checkpoint": str(checkpoints["xlm-roberta"]), "frozen_layers": 1}},
        "train": {"epochs": 1, "learning_rate": 1e-3, "mixed_precision": "fp32"},
        "export": {"calibration_rows": 64, "parity_rows": 16},
        "stack": {"min_leaf_rows": 10, "max_rounds": 40, "learning_rate": 0.2},
    }
    path = tmp_path_factory.mktemp("preset") / "tiny.yaml"
    path.write_text(yaml.safe_dump(values))
    return path


@pytest.fixture(scope="session")
def finished_run(tiny_preset, tmp_path_factory):
    """A finished run on the demo set. A test that modifies it must use a copy."""
    out = tmp_path_factory.mktemp("run")
    runner.run_pipeline(Settings.load(tiny_preset), tiny.DEMO, out)
    return out


@pytest.fixture
def run_cli(monkeypatch, capsys):
    """Run the command line; returns the exit status, standard output and standard error."""

    def invoke(*arguments):
        capsys.readouterr()
        level = logger.level
        with monkeypatch.context() as patch, pytest.raises(SystemExit) as exit_info:
            patch.setattr(sys, "argv", ["shelfrank", *map(str, arguments)])
            patch.setattr(logger, "handlers", [])
            patch.setattr(logger, "propagate", True)
            cli.main()
        logger.setLevel(level)
        return exit_info.value.code, *capsys.readouterr()

    return invoke


class StepCounter:
    """Counts optimizer steps, and raises KeyboardInterrupt when the count reaches `limit`."""

    taken, limit = 0, None

    def interrupt_after(self, limit):
        self.taken, self.limit = 0, limit


@pytest.fixture
def step_counter(monkeypatch):
    counter, clip = StepCounter(), Accelerator.clip_grad_norm_

    def count_step(*arguments):
        if counter.taken == counter.limit:
            raise KeyboardInterrupt
        counter.taken += 1
        return clip(*arguments)

    monkeypatch.setattr(Accelerator, "clip_grad_norm_", count_step)
    return counter
