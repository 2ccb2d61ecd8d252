import numpy as np
import pandas as pd
import pytest

from shelfrank.datasets.leakage import find_leaking_features


@pytest.mark.parametrize("row_count", [200, 3000])
def test_only_features_derived_from_label_are_reported(row_count):
    random = np.random.default_rng(0)
    labels = random.choice(4, row_count, p=[0.5, 0.3, 0.05, 0.15])
    leaking = {
        "grade": 3.0 - labels,
        "noisy_grade": labels + random.normal(0, 0.15, row_count),
        "word": np.array(["good", "fair", "other", "bad"])[labels],
        "is_exact": (labels == 0).astype(float),
        "only_if_exact": np.where(labels == 0, random.random(row_count), np.nan),
    }
    harmless = {
        "row_id": np.arange(row_count, dtype=float),
        "sku": np.arange(row_count).astype(str),
        "price": random.lognormal(3, 1, row_count).round(2),
        "engine": -labels + random.normal(0, 0.7, row_count),
        "constant": np.ones(row_count),
    }
    train = pd.DataFrame(leaking | harmless).add_prefix("feature:")
    train = train.assign(label=labels, fold=np.arange(row_count) // 10 % 4)
    assert list(find_leaking_features(train)) == list(leaking)
    assert not find_leaking_features(train.assign(has_label=False))
