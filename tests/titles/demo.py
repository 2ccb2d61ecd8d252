"""The synthetic demo titles, and settings that make each model small."""

from pathlib import Path

import numpy as np
import pandas as pd

from shelfrank.config.base import BUNDLED_DIRECTORY

DATA_DIRECTORY = Path(__file__).with_name("data")
TITLES_PATH = BUNDLED_DIRECTORY / "inputs/demo/titles.csv"
EVENTS_PATH = BUNDLED_DIRECTORY / "inputs/demo/events.csv"
TITLES = pd.read_csv(TITLES_PATH, dtype=str)
TITLES_WITH_TEST_ROWS = TITLES.assign(split=np.where(TITLES.index % 5, "train", "test"))
SMALL_SETTINGS = {
    "device": "cpu",
    "mixed_precision": "fp32",
    "data": {"language": "en"},
    "cnn": {
        "piece_dimensions": 16,
        "filters": 16,
        "dimensions": 16,
        "learning_rate": [0.02],
        "epochs": 6,
    },
    "byol": {"hidden": 32, "learning_rate": 0.01},
    "fasttext": {"autotune_seconds": 3, "epochs": 30},
    "prod2vec": {"dimensions": 16, "epochs": 30},
}
