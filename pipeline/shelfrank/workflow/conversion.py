"""The process that converts a checkpoint into a saved model in the cache.

It reads a ConversionRequest from standard input, and prints a ConversionResult. It holds the lock
itself, so that a conversion whose parent was killed still excludes the next one.
"""

import logging
import sys
from logging.handlers import BufferingHandler
from pathlib import Path

import msgspec
from filelock import FileLock

from shelfrank.core.errors import ModelFileError, SettingsError, ShelfrankError
from shelfrank.core.logging import logger
from shelfrank.inference.checkpoint_cache import (
    CACHE_VARIABLE,
    ConversionRequest,
    ConversionResult,
)
from shelfrank.storage.files import create_scratch_directory, write_atomically
from shelfrank.storage.schemas.manifest import MANIFEST_FILE, UntunedRecord

ENCODER_NAME = "untuned"


def convert_checkpoint(request: ConversionRequest) -> ConversionResult:
    """Convert the checkpoint, unless another process does so first. Errors are returned."""
    handler = BufferingHandler(sys.maxsize)
    handler.setLevel(logging.WARNING)
    logger.addHandler(handler)
    try:
        directory = _convert_with_lock(request)
    except ShelfrankError as error:
        return ConversionResult(error_type=type(error).__name__, error_message=str(error))
    finally:
        logger.removeHandler(handler)
    return ConversionResult(str(directory), tuple(r.getMessage() for r in handler.buffer))


def _convert_with_lock(request: ConversionRequest) -> Path:
    revision = request.find_revision() if request.is_local else _fetch_revision(request.checkpoint)
    assert revision is not None
    directory = request.directory / revision
    try:
        request.directory.mkdir(parents=True, exist_ok=True)
        with FileLock(directory.with_suffix(".lock")):
            if not (directory / MANIFEST_FILE).is_file():
                _write_model(request, revision, directory)
    except OSError as error:
        raise SettingsError(
            f"cannot write the converted model: {error}; set {CACHE_VARIABLE} to a writable "
            "directory"
        ) from error
    return directory


def _fetch_revision(hub_name: str) -> str:
    """Return the commit of the main branch. Offline, it is the one in the Hugging Face cache."""
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(hub_name, "config.json")).parent.name
    except Exception as error:  # the errors of the hub and of its HTTP client share no base class
        raise ModelFileError(
            f"'{hub_name}' is no directory in {Path.cwd()}, and no transformers checkpoint that "
            f"the Hugging Face hub provides: {' '.join(str(error).split())[:300]}"
        ) from error


def _write_model(request: ConversionRequest, revision: str, directory: Path) -> None:
    # Imported under the lock, so that processes which only wait for it do not load torch.
    from shelfrank.export.untuned import export_untuned_encoder
    from shelfrank.inference.saving import InputSchema, save_model
    from shelfrank.stacking.model import Stacker

    with (
        create_scratch_directory(directory, ENCODER_NAME) as graphs,
        write_atomically(directory) as temporary_path,
    ):
        has_one_score = export_untuned_encoder(
            request.checkpoint, request.precision, request.device, graphs
        )
        if request.find_revision() != revision:
            raise ModelFileError(f"{request.checkpoint}: changed while it was being converted")
        name = Path(request.checkpoint).name if request.is_local else request.checkpoint
        untuned = UntunedRecord(name, revision, has_one_score)
        save_model(temporary_path, [graphs], Stacker(), InputSchema([], {}, []), untuned)


if __name__ == "__main__":
    result = convert_checkpoint(
        msgspec.json.decode(sys.stdin.buffer.read(), type=ConversionRequest)
    )
    sys.stdout.flush()
    sys.stdout.buffer.write(b"\n" + msgspec.json.encode(result))
