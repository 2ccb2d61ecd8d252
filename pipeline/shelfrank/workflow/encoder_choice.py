"""Selecting the encoders, their checkpoints and their token limits by the training data."""

from typing import Any

import pandas as pd

from shelfrank.config.settings import Settings
from shelfrank.config.training import DEFAULT_MAX_LENGTH, StudentSettings
from shelfrank.core.errors import SettingsError
from shelfrank.core.logging import logger
from shelfrank.datasets.data_language import detect_data_language

MULTILINGUAL_CHECKPOINT = "cross-encoder/mmarco-mMiniLMv2-L12-H384-v1"
ENGLISH_CHECKPOINT = "mixedbread-ai/mxbai-rerank-xsmall-v1"
SMALL_ENGLISH_CHECKPOINT = "cross-encoder/ms-marco-MiniLM-L6-v2"
LAYER_COUNT_DIFFERENCE = 6  # the small checkpoint has 6 layers, and the others 12
MAX_SMALL_DATA_ROWS = 25_000
LARGE_DATA_MAX_LENGTH = 64  # halves the training time on long text


def resolve_encoders(settings: Settings, train: pd.DataFrame) -> Settings:
    """Replace each `auto` value, and drop the encoders for another `data_language`."""
    models = [*settings.encoders.values(), *settings.distil.students.values()]
    needs_language = any(model.checkpoint == "auto" for model in models) or any(
        encoder.data_language != "any" for encoder in settings.encoders.values()
    )
    is_english = needs_language and detect_data_language(train) == "en"
    encoders = {
        name: _resolve_model(encoder, is_english, len(train))
        for name, encoder in settings.encoders.items()
        if encoder.data_language in ("any", "english" if is_english else "other")
    }
    description = "in English" if is_english else "not all in English"
    if not encoders:
        raise SettingsError(f"the data is {description}, which no encoder's data_language allows")
    if needs_language:
        choices = (f"{e.checkpoint} at {e.max_length} tokens" for e in encoders.values())
        summary = ", ".join(dict.fromkeys(choices))
        logger.info("The data is %s; using %s.", description, summary)
    students = {
        name: _resolve_model(student, is_english, len(train))
        for name, student in settings.distil.students.items()
    }
    distil = settings.distil.model_copy(update={"students": students})
    return settings.model_copy(update={"encoders": encoders, "distil": distil})


def _resolve_model[Model: StudentSettings](model: Model, is_english: bool, row_count: int) -> Model:
    is_small_data = row_count <= MAX_SMALL_DATA_ROWS
    update: dict[str, Any] = {}
    if model.max_length == "auto":
        update["max_length"] = DEFAULT_MAX_LENGTH if is_small_data else LARGE_DATA_MAX_LENGTH
    if model.checkpoint == "auto":
        update["checkpoint"] = ENGLISH_CHECKPOINT if is_english else MULTILINGUAL_CHECKPOINT
        # `layers` and `frozen_layers` refer to 12 layers. Keep the number of trained layers.
        if is_english and is_small_data and model.layers is None:
            update["checkpoint"] = SMALL_ENGLISH_CHECKPOINT
            update["frozen_layers"] = max(0, model.frozen_layers - LAYER_COUNT_DIFFERENCE)
    return model.model_copy(update=update)
