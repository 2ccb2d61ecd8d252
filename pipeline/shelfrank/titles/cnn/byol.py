"""BYOL (Grill et al. 2020), with two products of one browsing session as the two views."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from shelfrank.core.errors import InputError, TrainingError
from shelfrank.core.logging import logger
from shelfrank.storage.records import write_record
from shelfrank.storage.schemas.titles import PRETRAINING_FILE, CollapseCheckRecord
from shelfrank.titles.browsing_sessions import BrowsingSessions
from shelfrank.titles.cnn.graph import export_cnn
from shelfrank.titles.cnn.network import TextCNN, drop_tokens
from shelfrank.titles.cnn.objectives import Byol, build_objective, compute_target_decay
from shelfrank.titles.cnn.whitening import whiten_projection
from shelfrank.titles.cnn.word_pieces import WordPieceTokenizer
from shelfrank.titles.normalization import segment_titles
from shelfrank.titles.preprocessing import preprocess_titles
from shelfrank.titles.registry import PRETRAINING_SETTINGS
from shelfrank.titles.settings import ByolSettings, TitleSettings
from shelfrank.training.devices import create_accelerator
from shelfrank.training.loop import TrainingTask, train_epochs
from shelfrank.training.training_checkpoint import TrainingCheckpoint

STEP_VERSION = 2
PAIRS_PER_PRODUCT, MIN_PAIR_COUNT = 10, 20_000
# A short run gets smaller batches, because the target network needs steps to converge.
MIN_STEP_COUNT, MIN_BATCH_SIZE = 300, 32
TARGET_TIME_CONSTANTS_PER_RUN, MAX_TARGET_DECAY = 30, 0.996
MIN_CHECK_COUNT, MAX_STEPS_PER_CHECK = 10, 500
PROBE_TITLE_COUNT = 512
HEAD_LEARNING_RATE_FACTOR = 3  # for the token embeddings and the predictor


def compute_collapse_metrics(embeddings: Tensor) -> tuple[float, float]:
    """Return the spread of the directions, from 0 (all equal) to 1, and their effective rank."""
    directions = normalize(embeddings.float())
    singular_values = torch.linalg.svdvals(directions - directions.mean(0))
    entropy = torch.special.entr(singular_values / singular_values.sum().clamp(1e-12)).sum()
    return float(singular_values.norm() / len(embeddings) ** 0.5), float(entropy.exp())


def compute_cache_inputs(
    browsing_sessions: BrowsingSessions, language: str, settings: TitleSettings
) -> list[Any]:
    """Return everything that determines the result of `train_encoder`."""
    values = settings.collect_cache_values(["seed", *PRETRAINING_SETTINGS])
    return [browsing_sessions.compute_digest(), language, values]


def train_encoder(
    browsing_sessions: BrowsingSessions,
    language: str,
    settings: TitleSettings,
    checkpoint_directory: Path | None,
    directory: Path,
) -> None:
    """Write the encoder's weights, tokenizer, graph and collapse checks to `directory`."""
    titles = preprocess_titles(browsing_sessions.products, language)
    tokenizer = WordPieceTokenizer.fit(segment_titles(titles), settings.cnn.vocabulary)
    sequences = tokenizer.encode_titles(titles)
    distinct_sequences = sorted(set(sequences))
    if len(distinct_sequences) < 2:
        raise InputError(f"{browsing_sessions.products.origin}: all products have the same title")
    accelerator = create_accelerator(settings.device, settings.mixed_precision)
    torch.manual_seed(settings.seed)
    encoder = TextCNN.from_settings(tokenizer.vocabulary_size, settings.cnn)
    network = build_objective(encoder, settings.byol).to(accelerator.device)
    probe_stride = 1 + len(distinct_sequences) // PROBE_TITLE_COUNT
    probe_batch = encoder.build_batch(distinct_sequences[::probe_stride])
    batch_size, step_count, initial_decay = _plan_schedule(settings.byol, len(titles))

    checkpoint = TrainingCheckpoint(checkpoint_directory, settings.save_every)
    rng = np.random.default_rng(settings.seed)
    rng.bit_generator.state = checkpoint.state.get("sampler_state", rng.bit_generator.state)

    def accumulate_gradients(_: np.ndarray) -> float:
        pairs = browsing_sessions.sample_pairs(batch_size, settings.byol.window, rng)
        checkpoint.state["sampler_state"] = rng.bit_generator.state
        self_pair_count = int(settings.byol.self_pair_fraction * batch_size)
        pairs[:self_pair_count, 1] = pairs[:self_pair_count, 0]
        views = [sequences[index] for index in pairs.T.ravel()]
        with accelerator.autocast():
            loss = network(encoder.build_batch(drop_tokens(views, settings.byol.token_dropout)))
        accelerator.backward(loss)
        return loss.item()

    training_task = TrainingTask(
        network,
        [parameter for parameter in network.parameters() if parameter.requires_grad],
        accumulate_gradients,
        head=[*encoder.embeddings.parameters()],
    )
    if isinstance(network, Byol):
        training_task.head = [*training_task.head, *network.predictor.parameters()]
        training_task.extra_state = [*network.target.parameters(), *network.buffers()]
        training_task.on_step_end = lambda progress: network.update_target(
            compute_target_decay(progress, initial_decay)
        )
    # One epoch of the training loop is the interval between two collapse checks.
    steps_per_check = min(math.ceil(step_count / MIN_CHECK_COUNT), MAX_STEPS_PER_CHECK)
    train_settings = settings.to_train_settings(
        epochs=round(step_count / steps_per_check),
        batch_size=batch_size,
        learning_rate=settings.byol.learning_rate,
        head_learning_rate=settings.byol.learning_rate * HEAD_LEARNING_RATE_FACTOR,
    )
    indices = np.arange(steps_per_check * batch_size)
    checks = checkpoint.state.setdefault("checks", [])  # tuples: checkpoints hold no objects
    for losses in train_epochs(
        training_task,
        indices,
        train_settings,
        accelerator,
        settings.seed,
        "BYOL",
        "pair",
        checkpoint,
    ):
        with torch.no_grad():
            spread, effective_rank = compute_collapse_metrics(encoder(probe_batch))
        pair_count = (len(checks) + 1) * len(indices)
        checks.append((pair_count, float(np.mean(losses)), spread, effective_rank))
        logger.info("BYOL: %d pairs, loss %.3f, spread %.3f, rank %.1f", *checks[-1])
        records = [CollapseCheckRecord(*check) for check in checks]
        _check_collapse(records, settings.byol.min_spread, len(checks) == train_settings.epochs)
    whiten_projection(encoder, distinct_sequences)
    encoder.save(directory)
    export_cnn(encoder, tokenizer, titles, settings.export, directory)
    write_record(directory / PRETRAINING_FILE, [CollapseCheckRecord(*check) for check in checks])


def _plan_schedule(settings: ByolSettings, product_count: int) -> tuple[int, int, float]:
    """Return the batch size, the number of steps and the initial target decay."""
    pair_count = settings.pairs or max(PAIRS_PER_PRODUCT * product_count, MIN_PAIR_COUNT)
    batch_size = min(settings.batch_size, max(MIN_BATCH_SIZE, pair_count // MIN_STEP_COUNT))
    step_count = math.ceil(pair_count / batch_size)
    if settings.target_decay is not None:
        return batch_size, step_count, settings.target_decay
    decay = 1 - TARGET_TIME_CONSTANTS_PER_RUN / max(step_count, MIN_STEP_COUNT)
    return batch_size, step_count, min(MAX_TARGET_DECAY, decay)


def _check_collapse(checks: list[CollapseCheckRecord], min_spread: float, is_final: bool) -> None:
    # The spread drops early and recovers, so a single low value counts only in the final check.
    is_low = [check.spread < min_spread for check in checks[-2:]]
    if is_low == [True, True] or (is_low[-1] and is_final):
        raise TrainingError(
            f"BYOL collapsed after {checks[-1].pair_count} pairs: all embeddings are nearly equal "
            f"(spread {checks[-1].spread:.2g}, byol.min_spread {min_spread:g}); "
            "lower byol.learning_rate or raise byol.target_decay"
        )
