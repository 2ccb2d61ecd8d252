"""Trainings whose result must not depend on the process count.

Usage: distributed_scenarios.py CHECKPOINT_ROOT OUTPUT_DIRECTORY
"""

import gc
import sys
from pathlib import Path

import numpy as np
from safetensors.torch import save_file

import tiny
from shelfrank.config.training import TrainSettings
from shelfrank.training.trainer import Trainer
from shelfrank.training.training_checkpoint import TrainingCheckpoint
from shelfrank.training.training_set import TrainingSet
from shelfrank.workflow.launch import run_on_main_process

TECHNIQUES = {"fgm": True, "rdrop": True, "hard_samples": True}
# {name: (architecture, frozen layers, settings)}
SCENARIOS = {
    "plain": ("bert", 0, {}),
    "cached": ("xlm-roberta", 1, {"accumulation": 3}),
    "techniques": ("xlm-roberta", 0, TECHNIQUES),
    "accumulated": ("deberta-v2", 0, TECHNIQUES | {"accumulation": 3}),
    "generic": ("bart", 0, {"fgm": True}),  # with tied weights
}
ROW_COUNT = 25  # the last step of each epoch has one row, so the worker has none
RESUME_STEP = 2


class SingleSaveCheckpoint(TrainingCheckpoint):
    step = -1

    def is_due(self):
        self.step += 1
        return self.step == RESUME_STEP


def run_scenarios(checkpoint_root, output_directory):
    pairs = tiny.build_test_pairs(tiny.read_demo_table().iloc[::9])
    for name, (architecture, frozen_layers, overrides) in SCENARIOS.items():
        adapter, pair_tokenizer = tiny.load_model(checkpoint_root / architecture)
        adapter.config.hidden_dropout_prob = adapter.config.attention_probs_dropout_prob = 0.0
        training_set = TrainingSet.from_pairs(pairs, pair_tokenizer, np.arange(len(pairs)) % 4)
        settings = TrainSettings(
            batch_size=8, learning_rate=1e-3, mixed_precision="fp32", **overrides
        )
        trainer = Trainer(adapter, training_set, settings, frozen_layers, "cpu")
        directory = output_directory / name
        directory.mkdir(parents=True)
        # The second fit resumes from the file that the first one saves.
        for suffix in ("", "-resumed"):
            checkpoint = (TrainingCheckpoint if suffix else SingleSaveCheckpoint)(directory, 1e6)
            assert ("loop" in checkpoint.state) == bool(suffix)
            losses = trainer.fit(np.arange(ROW_COUNT), 0, name, checkpoint)
            weights = trainer.network.get_trained_weights()
            weights["losses"] = adapter.classifier.bias.new_tensor(losses)
            save_file(weights, output_directory / f"{name}{suffix}.safetensors")
        trainer.release()


if __name__ == "__main__":
    gc.freeze()  # as in conftest.py
    with run_on_main_process("cpu") as is_main_process:
        if is_main_process:
            run_scenarios(*map(Path, sys.argv[1:]))
