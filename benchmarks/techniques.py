"""FGM, R-Drop and hard samples against plain training, each alone at several weights, and together.

    python benchmarks/techniques.py outputs/quick

Each variant trains one encoder on half of a run's training queries, and scores the other half.
"""

import argparse
import time
from pathlib import Path

import numpy as np

from learning_curves import compute_logits
from shelfrank.config.settings import Settings
from shelfrank.config.training import EncoderSettings
from shelfrank.core.numerics import softmax
from shelfrank.datasets.predictions import Predictions
from shelfrank.datasets.preparation import PreparedDataset
from shelfrank.evaluation.metrics import compute_summary_metrics, fill_task_flags
from shelfrank.evaluation.printing import format_interval
from shelfrank.evaluation.uncertainty import compare_systems
from shelfrank.training.checkpoints import load_pair_tokenizer, load_pretrained
from shelfrank.training.trainer import Trainer
from shelfrank.training.training_set import TrainingSet

VARIANTS = {
    "plain": {},
    "hard": {"hard_samples": True},
    "rdrop-1": {"rdrop": True},
    "rdrop-4": {"rdrop": True, "rdrop_weight": 4.0},
    "fgm-1": {"fgm": True},
    "fgm-0.2": {"fgm": True, "fgm_epsilon": 0.2},
    "all": {"fgm": True, "rdrop": True, "hard_samples": True},
}
METRICS = ("ndcg_at_10", "micro_f1", "macro_f1")


def score_variant(options, training_set, is_held_out, overrides):
    """Return the held-out rows' probabilities, and the seconds of training."""
    settings = Settings.load("quick").train.model_copy(update=overrides)
    adapter = load_pretrained(options.checkpoint, seed=0)
    trainer = Trainer(
        adapter, training_set, settings, options.frozen_layers, options.device, use_cache=False
    )
    start_time = time.perf_counter()
    trainer.fit(np.flatnonzero(~is_held_out), 0, "training")
    seconds = time.perf_counter() - start_time
    trainer.network.eval()
    return softmax(compute_logits(trainer, np.flatnonzero(is_held_out))), seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="a run directory, after its `prepare` stage")
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=list(VARIANTS))
    parser.add_argument("--checkpoint", default="cross-encoder/ms-marco-MiniLM-L6-v2")
    parser.add_argument("--frozen-layers", type=int, default=3)
    parser.add_argument("--max-length", type=int, default=32)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    options = parser.parse_args()
    pairs = PreparedDataset.load(options.run / "work/prepare").train
    encoder = EncoderSettings(checkpoint=options.checkpoint, max_length=options.max_length)
    labels, is_held_out = pairs["label"].to_numpy(), pairs["fold"].to_numpy() % 2 == 1
    training_set = TrainingSet.from_pairs(pairs, load_pair_tokenizer(encoder, False), labels)
    print(f"{(~is_held_out).sum()} training rows, {is_held_out.sum()} held-out rows")
    print(f"| Variant | {' | '.join(METRICS)} | Log loss | Seconds |\n" + "|---" * 6 + "|")
    baseline = None
    for name in options.variants:
        probabilities, seconds = score_variant(options, training_set, is_held_out, VARIANTS[name])
        rows = Predictions.from_probabilities(probabilities).to_evaluation_frame(pairs[is_held_out])
        if baseline is None:
            baseline, scores = rows, compute_summary_metrics(fill_task_flags(rows))
            cells = [f"{scores[metric]:.3f}" for metric in METRICS]
        else:
            gains = map(compare_systems(rows, baseline).get, METRICS)
            cells = [
                f"{gain['difference']:+.3f} ({format_interval(gain['interval'], '+.3f')})"
                for gain in gains
            ]
        loss = -np.log(probabilities[np.arange(len(rows)), labels[is_held_out]]).mean()
        print(f"| {name} | {' | '.join(cells)} | {loss:.3f} | {seconds:.0f} |", flush=True)


if __name__ == "__main__":
    main()
