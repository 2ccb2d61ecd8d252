"""Shelfrank: product search relevance and title classification, from labels to fast scoring."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from shelfrank.core.errors import (
    InferenceError,
    InputError,
    ModelFileError,
    SettingsError,
    ShelfrankError,
    TrainingError,
)

if TYPE_CHECKING:
    from shelfrank.inference.model import RelevanceModel
    from shelfrank.inference.text_layout import format_pairs
    from shelfrank.titles.model import TitleModel
    from shelfrank.workflow.run import Run, train

# By default onnxruntime stores a device id and uploads usage events. It reads this variable once,
# when it initializes, and other libraries may import it before Shelfrank opens a session.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

__all__ = [
    "InferenceError",
    "InputError",
    "ModelFileError",
    "RelevanceModel",
    "Run",
    "SettingsError",
    "ShelfrankError",
    "TitleModel",
    "TrainingError",
    "format_pairs",
    "train",
]
_LAZY_MODULES = {
    "RelevanceModel": "shelfrank.inference.model",
    "Run": "shelfrank.workflow.run",
    "TitleModel": "shelfrank.titles.model",
    "format_pairs": "shelfrank.inference.text_layout",
    "train": "shelfrank.workflow.run",
}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `shelfrank --help` does not import pandas.
    if name in _LAZY_MODULES:
        return getattr(import_module(_LAZY_MODULES[name]), name)
    raise AttributeError(f"module 'shelfrank' has no attribute {name!r}")
