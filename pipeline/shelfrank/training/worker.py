"""The loop of every rank but 0: it mirrors each Trainer of rank 0."""

import logging
from typing import Any

from transformers import AutoConfig, AutoModelForSequenceClassification

from shelfrank.architectures.registry import create_adapter
from shelfrank.architectures.token_store import TokenStore
from shelfrank.config.training import TrainSettings
from shelfrank.core.logging import logger
from shelfrank.core.types import Device
from shelfrank.training.devices import release_device_memory
from shelfrank.training.distributed import receive_command
from shelfrank.training.trainer import Trainer
from shelfrank.training.training_checkpoint import TrainingCheckpoint
from shelfrank.training.training_set import TrainingSet


def run_worker_loop() -> None:
    """Execute the commands of rank 0 until it sends `stop`."""
    logger.setLevel(logging.ERROR)
    trainer = None
    while True:
        name, arguments = receive_command()
        if name == "fit":
            assert trainer is not None, "`create` precedes `fit`"
            _fit(trainer, **arguments)
        else:  # `create`, `release` and `stop` all end the current trainer
            trainer = None
            release_device_memory()
            if name == "create":
                trainer = _create_trainer(**arguments)
            elif name == "stop":
                return
        del arguments


def _create_trainer(
    config: dict[str, Any],
    weights: dict[str, Any],
    tokens: list[Any],
    row_arrays: list[Any],
    settings: dict[str, Any],
    frozen_layers: int,
    device: Device,
    use_cache: bool,
) -> Trainer:
    model = AutoModelForSequenceClassification.from_config(AutoConfig.for_model(**config))
    model.float().load_state_dict(weights)
    return Trainer(
        create_adapter(model),
        TrainingSet(TokenStore(*tokens), *row_arrays),
        TrainSettings.model_validate(settings),
        frozen_layers,
        device,
        use_cache=use_cache,
    )


def _fit(trainer: Trainer, rows: Any, seed: int, head: list[Any], state: dict[str, Any]) -> None:
    trainer.reset_weights()
    for parameter, values in zip(trainer.network.adapter.list_head_parameters(), head, strict=True):
        parameter.detach().copy_(values)
    checkpoint = TrainingCheckpoint()
    checkpoint.state = state
    trainer.run_epochs(rows, seed, "worker", checkpoint)
