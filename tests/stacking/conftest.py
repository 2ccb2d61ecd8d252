import numpy as np
import pytest

import tiny
from shelfrank.datasets.labels import LABEL_CODES
from shelfrank.stacking.fit import fit_stacker
from stacking.helpers import SETTINGS, generate_probabilities


@pytest.fixture(scope="session")
def train():
    table = tiny.read_demo_table()
    pairs = tiny.build_test_pairs(table)
    labels = table["esci_label"].map(LABEL_CODES.index)
    return pairs.assign(label=labels, fold=pairs["query"].factorize()[0] % 3)


@pytest.fixture(scope="session")
def encoder_probabilities(train):
    """Uninformative outputs of two encoders, one of which covers a single locale."""
    is_english = (train["locale"] == "us").to_numpy()[:, None]
    return {
        "all": generate_probabilities(len(train)),
        "english": np.where(is_english, generate_probabilities(len(train), seed=1), np.nan),
    }


@pytest.fixture(scope="session")
def fit_result(train, encoder_probabilities):
    return fit_stacker(train, encoder_probabilities, SETTINGS, seed=0)


@pytest.fixture(scope="session")
def stacker(fit_result):
    return fit_result[0]
