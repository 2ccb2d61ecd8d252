"""Exporting the folds of one encoder at the lowest precision that passes the parity gate."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from shelfrank.architectures.adapter import ArchitectureAdapter, FastPathAdapter
from shelfrank.architectures.generic import GenericAdapter
from shelfrank.architectures.generic_graph import write_generic_graph
from shelfrank.config.training import EncoderSettings, ExportSettings
from shelfrank.core.errors import SettingsError
from shelfrank.core.logging import create_progress_bar, logger
from shelfrank.core.types import Device, Precision
from shelfrank.export.fallback import export_with_fallback
from shelfrank.export.graph_files import write_graph
from shelfrank.export.parity import check_parity
from shelfrank.export.reference import calibrate_activations, compute_reference_probabilities
from shelfrank.export.varied_text import CALIBRATION_PRODUCTS, PARITY_PRODUCTS, tokenize_varied_text
from shelfrank.runtime.encoder import SHARED_GRAPH, OnnxEncoder, get_fold_graph_name
from shelfrank.runtime.sessions import should_score_on_cuda
from shelfrank.storage.records import write_record
from shelfrank.storage.schemas.encoder import GRAPHS_FILE, PARITY_FILE, GraphMetadata, ParityRecord
from shelfrank.tokenization.pair_tokenizer import PairTokenizer
from shelfrank.tokenization.token_array import TokenArray
from shelfrank.training.checkpoints import load_fold

type ParityCheck = Callable[[Precision, np.ndarray, np.ndarray, ExportSettings], ParityRecord]


def list_export_targets(settings: ExportSettings, device: Device) -> list[tuple[Precision, bool]]:
    """Return the (precision, for_gpu) pairs to try, in order.

    int8 falls back directly to fp32, because fp16 is not faster on a CPU.
    """
    use_cuda = should_score_on_cuda(device, gpu_graphs=settings.precision != "int8")
    precision = settings.precision
    if precision == "auto":
        precision = "fp16" if use_cuda else "int8"
    for_gpu = use_cuda or precision == "fp16"
    return list(dict.fromkeys([(precision, for_gpu), ("fp32", for_gpu)]))


def export_encoder(
    adapter: ArchitectureAdapter,
    pair_tokenizer: PairTokenizer,
    folds: Sequence[Path | None],
    tokenize_rows: Callable[[slice], TokenArray],
    encoder: EncoderSettings,
    settings: ExportSettings,
    device: Device,
    output_directory: Path,
    *,
    is_single_text: bool = False,
    parity_check: ParityCheck = check_parity,
) -> None:
    """Write an encoder's graphs, its tokenizer and `parity.json`, which records each attempt.

    Calibration and the parity gate use training rows together with synthetic text in other scripts
    and styles. A generic adapter has only an fp32 graph, which contains all layers.

    Args:
        adapter: The model into which each fold's weights are loaded.
        pair_tokenizer: The model's tokenizer.
        folds: The weights file of each fold. None exports the current weights of `adapter`.
        tokenize_rows: Tokenizes a slice of the training rows, which must be in random order.
        encoder: Provides `frozen_layers` and `locales`.
        settings: The precision and the limits of the parity gate.
        device: The device that the graphs are written for and checked on.
        output_directory: An existing directory.
        is_single_text: Whether the model classifies single texts instead of pairs.
        parity_check: Compares the checkpoint's probabilities with the graphs'.

    Raises:
        SettingsError: `device` is cuda, but the model does not support padding.
        ModelFileError: torch.onnx cannot export the model.
        TrainingError: The fp32 graph fails the parity gate.
    """
    pair_tokenizer.save(output_directory)
    name, template = output_directory.name, pair_tokenizer.template
    shared_layer_count = encoder.frozen_layers if len(folds) > 1 else 0
    calibration_rows = TokenArray.concatenate(
        [
            tokenize_rows(slice(settings.calibration_rows)),
            tokenize_varied_text(CALIBRATION_PRODUCTS, pair_tokenizer, is_single_text),
        ]
    )
    parity_rows = TokenArray.concatenate(
        [
            tokenize_rows(slice(-settings.parity_rows, None)),
            tokenize_varied_text(PARITY_PRODUCTS, pair_tokenizer, is_single_text),
        ]
    )
    is_for_gpu = dict(list_export_targets(settings, device))
    if isinstance(adapter, GenericAdapter):
        shared_layer_count = 0
        is_for_gpu = {"fp32": is_for_gpu["fp32"] and _check_gpu_support(adapter, name, device)}
        if settings.precision != "fp32":
            logger.info("%s: exporting in fp32, the only precision of the generic adapter", name)
    expected: dict[int, np.ndarray] = {}
    records: list[ParityRecord] = []

    def write_fold(fold: int, precision: Precision) -> None:
        if (weights_path := folds[fold]) is not None:
            load_fold(adapter, weights_path)
        if fold not in expected:
            expected[fold] = compute_reference_probabilities(adapter, template, parity_rows)
        if isinstance(adapter, GenericAdapter):
            path = output_directory / get_fold_graph_name(fold)
            write_generic_graph(path, adapter, pair_tokenizer, is_for_gpu[precision])
            return
        assert isinstance(adapter, FastPathAdapter)
        ranges = {}
        if precision == "int8":
            ranges = calibrate_activations(adapter, template, calibration_rows)
        graphs = {get_fold_graph_name(fold): range(shared_layer_count, adapter.layer_count)}
        if shared_layer_count and fold == 0:
            graphs[SHARED_GRAPH] = range(shared_layer_count)
        for file_name, layers in graphs.items():
            path, for_gpu = output_directory / file_name, is_for_gpu[precision]
            write_graph(path, adapter, layers, pair_tokenizer, precision, for_gpu, ranges)

    def try_export(precision: Precision) -> str | None:
        with create_progress_bar(f"{name} to {precision}", len(folds), "fold") as progress_bar:
            for fold in range(len(folds)):
                write_fold(fold, precision)
                progress_bar.update()
        metadata = GraphMetadata(
            precision,
            is_for_gpu[precision],
            len(folds),
            shared_layer_count > 0,
            encoder.locales,
            is_generic=isinstance(adapter, GenericAdapter),
        )
        write_record(output_directory / GRAPHS_FILE, metadata)
        actual = _score_folds(output_directory, device, parity_rows, len(folds))
        records.append(parity_check(precision, np.vstack([*expected.values()]), actual, settings))
        return records[-1].failure

    precision = export_with_fallback(name, list(is_for_gpu), try_export)
    logger.info("%s: %s graphs, mean error %.2g", name, precision, records[-1].mean_error)
    write_record(output_directory / PARITY_FILE, list(records))


def _check_gpu_support(adapter: GenericAdapter, name: str, device: Device) -> bool:
    """Return whether the model can be scored on a GPU, whose batches are padded."""
    if adapter.supports_padding:
        return True
    reason = f"padding changes the output of a '{adapter.config.model_type}' model"
    if device == "cuda":
        raise SettingsError(f"{name}: {reason}, so it is scored on a CPU; set device to auto")
    logger.warning("%s: %s, so its graphs are written for a CPU", name, reason)
    return False


def _score_folds(directory: Path, device: Device, rows: TokenArray, fold_count: int) -> np.ndarray:
    """Return the probabilities [folds * rows, classes] that the scoring runtime computes."""
    encoder = OnnxEncoder(directory, device)
    jobs = (
        encoder.submit_tokens(rows, fold, rescore_overflows=False) for fold in range(fold_count)
    )
    return np.vstack([job.wait() for job in jobs])
