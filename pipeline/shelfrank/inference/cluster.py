"""Scoring partitions on Ray Data, which schedules them and replaces lost workers."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import ray
from ray.data import ActorPoolStrategy, DataContext, from_items

from shelfrank.core.errors import InferenceError, SettingsError, ShelfrankError
from shelfrank.core.types import Device
from shelfrank.inference.model import RelevanceModel
from shelfrank.inference.partitions import QueryPartitions


class PartitionWorker:
    """Returns an error as data, since Ray would wrap its message in a traceback."""

    def __init__(
        self,
        model_directory: Path,
        device: Device,
        threads: int,
        partitions: QueryPartitions,
        explain: bool,
    ) -> None:
        self.load_arguments, self.partitions = (model_directory, device, threads), partitions
        self.explain = explain
        self.model: RelevanceModel | None = None

    def __call__(self, batch: dict[str, np.ndarray]) -> dict[str, Any]:
        try:
            self.model = self.model or RelevanceModel.load(*self.load_arguments)
            results = self.partitions.score(int(batch["item"][0]), self.model, self.explain)
        except (ShelfrankError, OSError) as error:
            return batch | {"results": [""], "error": [str(error)]}
        # Hexadecimal, since NumPy strips trailing zeros from a byte string.
        return batch | {"results": [results.tobytes().hex()], "error": [""]}


@contextmanager
def connect(address: str) -> Iterator[None]:
    """Join a running cluster. Starting one would open ports that the user did not request."""
    if address == "local":
        raise SettingsError("Ray must be running: use `ray start --head`, then the address auto")
    try:
        ray.init(address, logging_level=logging.ERROR)
    except (ConnectionError, ValueError) as error:
        raise InferenceError(f"cannot reach Ray at '{address}': {error}") from None
    try:
        yield
    finally:
        ray.shutdown()


def score_partitions(
    model_directory: Path,
    has_gpu_graphs: bool,
    device: Device,
    threads: int | None,
    explain: bool,
    result_type: np.dtype,
    partitions: QueryPartitions,
    indices: list[int],
) -> Iterator[tuple[int, np.ndarray]]:
    """Use one worker per GPU if the model can run there, else one per `threads` cores."""
    resources = ray.cluster_resources()
    use_gpus = device == "cuda" or (device == "auto" and has_gpu_graphs and "GPU" in resources)
    threads = threads or (2 if use_gpus else 1)
    worker_count = int(resources.get("GPU", 0) if use_gpus else resources.get("CPU", 0) // threads)
    if not worker_count:
        raise SettingsError(f"the Ray cluster has no {'GPU' if use_gpus else f'{threads} cores'}")
    DataContext.get_current().enable_progress_bars = False
    logging.getLogger("ray.data").setLevel(logging.ERROR)
    worker_device = "cuda" if use_gpus else "cpu"
    scored = from_items(indices, override_num_blocks=len(indices)).map_batches(
        PartitionWorker,
        batch_size=1,
        fn_constructor_args=(
            model_directory.resolve(),
            worker_device,
            threads,
            partitions,
            explain,
        ),
        compute=ActorPoolStrategy(min_size=1, max_size=min(worker_count, len(indices))),
        num_cpus=threads,
        num_gpus=int(use_gpus),
    )
    for row in scored.iter_rows():
        if row["error"]:
            raise InferenceError(f"on a Ray worker: {row['error']}")
        yield row["item"], np.frombuffer(bytes.fromhex(row["results"]), result_type)
