"""Resolving what the user names as a model: a saved model, or a checkpoint to convert once."""

import os
import re
import subprocess
import sys
from pathlib import Path
from typing import get_args

import msgspec

from shelfrank.core import errors
from shelfrank.core.errors import EXPORT_MODULES, ModelFileError, SettingsError, require_extra
from shelfrank.core.logging import logger
from shelfrank.core.types import Device, Precision
from shelfrank.inference.checkpoint_cache import ConversionRequest, ConversionResult
from shelfrank.runtime.sessions import should_score_on_cuda
from shelfrank.storage.schemas.manifest import MANIFEST_FILE

type ModelSource = str | os.PathLike[str]

HUB_PREFIX = "hf://"
HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)
# The first or last component of the paths that a run writes, which no hub name is assumed to have.
RUN_PATH_COMPONENTS = frozenset({"outputs", "model", "student"})
CONVERSION_MODULE = "shelfrank.workflow.conversion"  # run as a process, because it imports torch


def resolve_model_directory(
    source: ModelSource, device: Device, precision: Precision | None = None
) -> Path:
    """Return the directory of a saved model: `source` itself, or its conversion in the cache.

    Raises:
        ModelFileError: `source` does not exist, or is not a reranker that can be loaded.
        SettingsError: `precision` is invalid, or a conversion requires the `train` extra.
    """
    if precision not in (None, *get_args(Precision)):
        raise SettingsError(f"expected precision int8, fp16 or fp32, got {precision!r}")
    hub_name, path = parse_hub_name(source), Path(source).expanduser()
    if hub_name is None:
        _require_directory(source, path)
        if not _is_checkpoint_directory(path):
            if precision and (path / MANIFEST_FILE).exists():
                raise SettingsError(
                    f"precision={precision} applies only to a checkpoint, and {path} is a saved "
                    "model; export its run for another target"
                )
            return path
    use_cuda = should_score_on_cuda(device, gpu_graphs=precision != "int8")
    request = ConversionRequest(
        checkpoint=hub_name or str(path.resolve()),
        is_local=hub_name is None,
        precision=precision or ("fp16" if use_cuda else "int8"),
        device=device if use_cuda else "cpu",
    )
    return _find_or_convert(request)


def parse_hub_name(source: ModelSource) -> str | None:
    """Return `source` as `OWNER/NAME` on the hub, or None if it is a local path.

    A mistyped path can have that form too, so it must not be inside an existing directory.
    """
    if not isinstance(source, str):
        return None
    if not HUB_NAME.fullmatch(name := source.removeprefix(HUB_PREFIX)):
        return None
    owner, repository = name.split("/")
    is_path = Path(owner).exists() or not RUN_PATH_COMPONENTS.isdisjoint((owner, repository))
    return None if is_path and name == source else name


def _require_directory(source: ModelSource, path: Path) -> None:
    if path.is_dir():
        return
    if path.exists():
        raise ModelFileError(f"{source}: is a file; expected the directory of a model")
    message = f"{source}: no such model directory"
    if not path.is_absolute():
        message += f" in {Path.cwd()}"
    if HUB_NAME.fullmatch(path.as_posix()) and RUN_PATH_COMPONENTS.isdisjoint(path.parts):
        message += f"; for a model on the Hugging Face hub, pass the str '{HUB_PREFIX}{path}'"
    raise ModelFileError(message)


def _is_checkpoint_directory(path: Path) -> bool:
    return (path / "config.json").is_file() and not (path / "encoders").is_dir()


def _find_or_convert(request: ConversionRequest) -> Path:
    if directory := request.find_current_model():
        return directory
    try:
        require_extra("train", *EXPORT_MODULES)
    except SettingsError as error:
        if directory := request.find_latest_model():
            return directory
        kind = (
            "is a" if request.is_local else f"is no directory in {Path.cwd()}, so it is read as a"
        )
        raise SettingsError(
            f"'{request.checkpoint}' {kind} transformers checkpoint, which must be converted once: "
            f"{error}"
        ) from None
    logger.info(
        "converting %s into %s; later loads reuse it", request.checkpoint, request.directory
    )
    result = run_conversion_process(request)
    for warning in result.warnings:
        logger.warning("%s", warning)
    if result.error_type:
        raise getattr(errors, result.error_type)(result.error_message)
    return Path(result.directory)


def run_conversion_process(request: ConversionRequest) -> ConversionResult:
    """Run CONVERSION_MODULE with this process's import path. Its last line is the result."""
    import_path = os.pathsep.join(filter(None, sys.path))
    process = subprocess.run(
        [sys.executable, "-P", "-m", CONVERSION_MODULE],
        input=msgspec.json.encode(request),
        capture_output=True,
        env=os.environ | {"PYTHONPATH": import_path},
    )
    if process.returncode:
        details = process.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise ModelFileError(
            f"{request.checkpoint}: the conversion exited with status {process.returncode}: "
            f"{details or 'no message; check that the machine has enough memory'}"
        )
    return msgspec.json.decode(process.stdout.splitlines()[-1], type=ConversionResult)
