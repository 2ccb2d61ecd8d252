"""Ranking quality by the number of judgments, against the untuned checkpoint.

    python benchmarks/learning_curves.py home_depot.csv.gz

Judgments are drawn as whole queries from half of the training queries, and the other half is
scored. The steps are those of a run with one encoder and averaged folds, but in torch, so that the
frozen layers are computed once for all sizes and seeds.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from shelfrank.config.settings import Settings
from shelfrank.core.numerics import softmax
from shelfrank.datasets.labels import LABEL_CODES
from shelfrank.datasets.pairs import get_group_ids
from shelfrank.datasets.preparation import prepare_dataset
from shelfrank.evaluation.metrics import compute_query_ndcg
from shelfrank.export.fold_average import SAMPLE_ROWS, fit_logit_map
from shelfrank.stacking.fit import fit_stacker
from shelfrank.stacking.untuned_fallback import compare_with_untuned
from shelfrank.training.checkpoints import load_pair_tokenizer, load_pretrained
from shelfrank.training.trainer import Trainer
from shelfrank.training.training_set import TrainingSet
from shelfrank.training.unrelated import sample_unrelated_pairs
from shelfrank.workflow.encoder_choice import resolve_encoders
from shelfrank.workflow.stages.untuned import prepare_untuned_head

BATCH_ROWS = 32


@torch.no_grad()
def compute_logits(trainer, rows):
    order = trainer.training_set.tokens.lengths[rows].argsort()
    batches = np.array_split(rows[order], 1 + len(rows) // BATCH_ROWS)
    with trainer.accelerator.autocast():
        logits = torch.cat([trainer.compute_logits(batch) for batch in batches])
    return logits.double().cpu().numpy()[order.argsort()]


def train_folds(trainer, rows, folds, unrelated_rows, unrelated_folds, seed):
    """Return out-of-fold probabilities, and leave the merged folds in the model."""
    probabilities, weights, sample_logits = np.empty((len(rows), len(LABEL_CODES))), [], []
    parameters = trainer.network.list_trainable_parameters()
    for fold in np.unique(folds).tolist():
        training_rows = np.r_[rows[folds != fold], unrelated_rows[unrelated_folds != fold]]
        trainer.fit(training_rows, seed * 1000 + fold, f"fold {fold}")
        probabilities[folds == fold] = softmax(compute_logits(trainer, rows[folds == fold]))
        sample_logits.append(compute_logits(trainer, rows[:SAMPLE_ROWS]))
        weights.append([parameter.detach().clone() for parameter in parameters])
    for parameter, values in zip(parameters, zip(*weights, strict=True), strict=True):
        parameter.data.copy_(torch.stack(values).mean(0))
    logits = compute_logits(trainer, rows[:SAMPLE_ROWS])
    fit_logit_map(trainer.network.adapter.classifier, logits, np.mean(sample_logits, axis=0))
    return probabilities


def draw_samples(pool, settings, sizes, seed_count):
    """Yield (size, seed, judged pairs, their unrelated pairs)."""
    group_ids = get_group_ids(pool)
    for size in sizes:
        for seed in range(seed_count):
            priorities = np.random.default_rng(seed).permutation(group_ids.max() + 1)[group_ids]
            judged = pool.iloc[np.sort(priorities.argsort(kind="stable")[:size])]
            judged = judged.assign(fold=get_group_ids(judged) % settings.data.folds)
            count = round(settings.train.unrelated_share * len(judged))
            unrelated = sample_unrelated_pairs(judged, count, seed)
            yield size, seed, judged, unrelated.assign(label=LABEL_CODES.index("I"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--preset", default="quick")
    parser.add_argument("--set", action="append", default=[], help="a setting, as key=value")
    parser.add_argument("--sizes", type=int, nargs="+", default=[100, 300, 1000, 3000])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--scored-rows", type=int, default=6000, help="rounded to whole queries")
    options = parser.parse_args()
    settings = Settings.load(options.preset, options.set)
    train = prepare_dataset([options.data], settings).train
    name, encoder = next(iter(resolve_encoders(settings, train).encoders.items()))
    pool, scored = (train[train["fold"] % 2 == half] for half in range(2))
    query_count = np.bincount(get_group_ids(scored)).cumsum().searchsorted(options.scored_rows)
    scored = scored[get_group_ids(scored) < query_count]

    samples = list(draw_samples(pool, settings, options.sizes, options.seeds))
    judged_pairs = train.loc[np.unique(np.concatenate([sample[2].index for sample in samples]))]
    pairs = pd.concat([scored, judged_pairs, *(sample[3] for sample in samples)])
    tokenizer, adapter = load_pair_tokenizer(encoder, False), load_pretrained(encoder.checkpoint, 0)
    training_set = TrainingSet.from_pairs(pairs, tokenizer, pairs["label"].to_numpy())
    trainer = Trainer(adapter, training_set, settings.train, encoder.frozen_layers, settings.device)
    offset = len(scored) + len(judged_pairs)
    untuned_gains = prepare_untuned_head(adapter, settings.data.gains)
    untuned = softmax(compute_logits(trainer, np.arange(offset))) @ untuned_gains
    group_ids, labels = get_group_ids(scored), scored["label"].to_numpy()
    untuned_ndcg = compute_query_ndcg(group_ids, labels, untuned[: len(scored)], 10)

    print(f"Untuned nDCG@10: {untuned_ndcg.mean():.4f} on {query_count} queries")
    print("| Judgments | Seed | Trained minus untuned | Standard error | Kept | Micro-F1 |")
    for size, seed, judged, unrelated in samples:
        rows = len(scored) + judged_pairs.index.get_indexer(judged.index)
        unrelated_rows, offset = offset + np.arange(len(unrelated)), offset + len(unrelated)
        folds, judged = judged["fold"].to_numpy(), judged.reset_index(drop=True)
        oof = train_folds(trainer, rows, folds, unrelated_rows, unrelated["fold"].to_numpy(), seed)
        stacker, predictions, _ = fit_stacker(judged, {name: oof}, settings.stack, seed)
        choice = compare_with_untuned(judged, predictions.score, untuned[rows], settings.data.gains)
        probabilities = softmax(compute_logits(trainer, np.arange(len(scored))))
        predictions = stacker.predict(scored, {name: probabilities}, group_ids)
        gains = compute_query_ndcg(group_ids, labels, predictions.score, 10) - untuned_ndcg
        print(
            f"| {size} | {seed} | {gains.mean():+.4f} | {gains.std() / len(gains) ** 0.5:.4f} | "
            f"{choice['kept']} | {np.mean(predictions.predicted == labels):.4f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
