"""Exception types, and helpers for their messages."""

from collections.abc import Iterable
from importlib.util import find_spec
from itertools import islice

# The modules of the `train` extra that loading a checkpoint and writing its graphs import.
EXPORT_MODULES = ("torch", "transformers", "accelerate", "onnx", "onnxscript")


class ShelfrankError(Exception):
    """The base class of errors that the caller can correct."""


class InputError(ShelfrankError):
    """A data file, table, argument or output path is invalid."""


class SettingsError(ShelfrankError):
    """A setting is invalid, or the data, hardware or installed packages do not support it."""


class ModelFileError(ShelfrankError):
    """A saved model or a pretrained checkpoint is missing, damaged or unsupported."""


class TrainingError(ShelfrankError):
    """Training diverged, or an exported graph failed the parity gate."""


class InferenceError(ShelfrankError):
    """A device or a worker failed while scoring."""


def format_sample_values(values: Iterable[object], limit: int = 3) -> str:
    """Return the first `limit` values, quoted and truncated, for an error message."""
    first_values = list(islice(values, limit + 1))
    formatted = ", ".join(repr(str(value)[:60]) for value in first_values[:limit])
    return formatted + (", ..." if len(first_values) > limit else "")


def require_extra(extra: str, *modules: str) -> None:
    """Raise SettingsError, naming the package extra, if any of `modules` is not installed."""
    missing = [module for module in modules if find_spec(module) is None]
    if missing:
        raise SettingsError(
            f"{', '.join(missing)} not installed: install the '{extra}' extra "
            f'(in a clone: pip install ".[{extra}]")'
        )
