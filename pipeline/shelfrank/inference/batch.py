"""Scoring a file of any length in bounded memory, locally or on a Ray cluster."""

import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain, starmap
from pathlib import Path

import numpy as np
import pandas as pd

from shelfrank.core.errors import InputError, require_extra
from shelfrank.core.logging import create_progress_bar
from shelfrank.core.read_options import ReadOptions
from shelfrank.core.types import Device, Precision
from shelfrank.datasets.catalog import Catalog
from shelfrank.datasets.placeholders import find_export_placeholders, warn_skipped_placeholders
from shelfrank.inference.model import RelevanceModel
from shelfrank.inference.partitions import QueryPartitions, convert_to_predictions, get_result_type
from shelfrank.inference.sources import ModelSource
from shelfrank.storage.files import create_scratch_directory, hash_file, write_atomically
from shelfrank.storage.run_directory import open_work_directory
from shelfrank.storage.schemas.manifest import MANIFEST_FILE
from shelfrank.tables.columns import Table
from shelfrank.tables.reading import Headers, read_chunks, read_table
from shelfrank.tables.writing import check_writable, write_chunks, write_table

TRAINING_COLUMNS = ("esci_label", "split", "example_id")  # may be named, and are not read
CHUNK_ROWS = 100_000
PARTITION_ROWS = 20_000  # the work that an interruption loses
CLUSTER_PARTITION_ROWS = 4_000  # the work that a lost or slow worker delays
RESULTS_VERSION = 2
# Given partition indices, yields (index, results) in any order.
Scorer = Callable[[QueryPartitions, list[int]], Iterator[tuple[int, np.ndarray]]]


@dataclass(frozen=True)
class PredictionJob:
    model: ModelSource
    pairs_file: Path
    output_file: Path
    products_file: Path | None
    headers: Headers
    read_options: ReadOptions | None = None
    allow_missing_fields: bool = False
    device: Device = "auto"
    threads: int | None = None
    ray_address: str | None = None
    explain: bool = False
    precision: Precision | None = None


def predict_file(job: PredictionJob) -> int:
    """Write `job.output_file`, and return its row count."""
    inputs = [Path(job.model), job.pairs_file, *filter(None, [job.products_file])]
    check_writable(job.output_file, inputs)
    if job.ray_address:
        require_extra("ray", "ray")
    if not job.pairs_file.is_file():  # before a checkpoint is downloaded and converted
        raise InputError(f"{job.pairs_file}: no such file")
    device = "cpu" if job.ray_address else job.device
    model = RelevanceModel.load(job.model, device, job.threads, precision=job.precision)
    catalog, required_columns = _read_catalog(job, model)

    def read_pairs(is_first_pass: bool) -> Iterator[Table]:
        known_headers, options = _list_model_headers(model), job.read_options
        chunks = read_chunks(
            job.pairs_file, CHUNK_ROWS, job.headers, known_headers, options=options
        )
        for table in chunks:
            is_placeholder = find_export_placeholders(
                table.with_header_preferences(model.schema.headers)
            )
            if is_first_pass:
                warn_skipped_placeholders(table, is_placeholder)
            yield table.filter_rows(~is_placeholder) if is_placeholder.any() else table

    def build_pairs(table: Table) -> pd.DataFrame:
        return model.build_pairs(table, catalog, job.allow_missing_fields)

    def append_results(table: Table, results: np.ndarray) -> pd.DataFrame:
        frame = convert_to_predictions(results).append_columns(table.frame)
        if not job.explain:
            return frame
        explainer = model.engine.explainer
        return explainer.append_columns(frame, build_pairs(table), results["explanation"])

    remaining = read_pairs(is_first_pass=True)
    first, second = next(remaining), next(remaining, None)
    first.require(*required_columns)
    if second is None and len(first) <= PARTITION_ROWS and not job.ray_address:
        result, _ = model.append_predictions(first.frame, build_pairs(first), explain=job.explain)
        write_table(result, job.output_file)
        return len(first)
    tables = chain([first], [] if second is None else [second], remaining)
    partition_rows = CLUSTER_PARTITION_ROWS if job.ray_address else PARTITION_ROWS
    result_type = get_result_type(model, job.explain)
    with (
        _open_scorer(job, model, result_type) as scorer,
        create_scratch_directory(job.output_file, "pairs") as scratch,
        open_work_directory(job.output_file) as work,
    ):
        partitions = QueryPartitions(map(build_pairs, tables), partition_rows, scratch)
        digests = map(hash_file, [model.directory / MANIFEST_FILE, *partitions.files])
        key = [RESULTS_VERSION, job.explain, len(partitions), *digests]
        with work.open_checkpoint_directory("results", key) as checkpoints:
            parts = _load_or_score(partitions, scorer, checkpoints)
            results = _restore_row_order(
                parts, partitions.row_count, result_type, scratch / "results"
            )
            chunks = _split_results(read_pairs(is_first_pass=False), results)
            write_chunks(starmap(append_results, chunks), job.output_file)
    return partitions.row_count


@contextmanager
def _open_scorer(
    job: PredictionJob, model: RelevanceModel, result_type: np.dtype
) -> Iterator[Scorer]:
    if not job.ray_address:
        yield lambda partitions, indices: (
            (index, partitions.score(index, model, job.explain)) for index in indices
        )
        return
    from shelfrank.inference import cluster

    has_gpu_graphs = all(encoder.graphs.for_gpu for encoder in model.engine.encoders)
    with (
        cluster.connect(job.ray_address),
        create_scratch_directory(job.output_file, "model") as scratch,
    ):
        directory = model.directory
        if model.untuned:  # the workers can read the output's file system, but not this cache
            directory = shutil.copytree(directory, scratch, dirs_exist_ok=True)
        yield partial(
            cluster.score_partitions,
            directory,
            has_gpu_graphs,
            job.device,
            job.threads,
            job.explain,
            result_type,
        )


def _load_or_score(
    partitions: QueryPartitions, scorer: Scorer, checkpoints: Path
) -> Iterator[np.ndarray]:
    """Yield each partition's results, saving new ones in `checkpoints` for a resumed run."""
    paths = [checkpoints / f"{index}.npy" for index in range(len(partitions))]
    yield from map(np.load, filter(Path.exists, paths))
    if missing := [index for index, path in enumerate(paths) if not path.exists()]:
        for index, results in scorer(partitions, missing):
            with write_atomically(paths[index]) as temporary_path:
                np.save(temporary_path, results)
            yield results


def _read_catalog(job: PredictionJob, model: RelevanceModel) -> tuple[Catalog | None, list[str]]:
    """Also return the columns that the settings name and the catalog lacks: the pairs need them."""
    named = [
        name for name, header in job.headers.items() if header and name not in TRAINING_COLUMNS
    ]
    if job.products_file is None:
        return None, named
    table = read_table(
        job.products_file, job.headers, _list_model_headers(model), options=job.read_options
    )
    return model.build_catalog(table), [name for name in named if name not in table]


def _list_model_headers(model: RelevanceModel) -> list[str]:
    return [*model.schema.headers.values(), *model.schema.features]


def _restore_row_order(
    parts: Iterable[np.ndarray], row_count: int, result_type: np.dtype, path: Path
) -> np.ndarray:
    # Not a sparse file: writing to a mapped page on a full disk would crash the process.
    with path.open("wb") as file:
        for _ in range(1 + row_count // CHUNK_ROWS):
            file.write(bytes(CHUNK_ROWS * result_type.itemsize))
    results = np.memmap(path, result_type, "r+")
    with create_progress_bar("all partitions", row_count) as bar:
        for part in parts:
            results[part["row"]] = part
            bar.update(len(part))
    return results[:row_count]


def _split_results(
    tables: Iterator[Table], results: np.ndarray
) -> Iterator[tuple[Table, np.ndarray]]:
    offset = 0
    for table in tables:
        part = np.array(results[offset : offset + len(table)])
        offset += len(table)
        if len(part) < len(table):
            break
        yield table, part
    if offset != len(results):
        raise InputError(f"{table.origin}: changed while it was being scored")
