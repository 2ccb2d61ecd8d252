import numpy as np
import pandas as pd
import pytest

from shelfrank.datasets.labels import compute_expected_gain
from shelfrank.datasets.pairs import get_group_ids
from shelfrank.stacking.features.user_columns import list_user_groups
from shelfrank.stacking.fit import fit_stacker
from shelfrank.stacking.model import Stacker
from stacking.helpers import SETTINGS, build_context, build_frame, generate_probabilities

GROUPS = list_user_groups({"price": "numeric", "class": "categorical"})


def test_values_match_a_manual_computation():
    pairs = build_frame(query=["oak tables"] * 4 + ["lamp"], product_title=["x"] * 5)
    pairs["feature:price"] = [10, np.nan, 30, 1e300, np.nan]
    pairs["feature:class"] = pd.array(["Table", "TABLE", "Chair", "", "Lamps"], "str")
    context = build_context(pairs)
    columns, gains = context.compute_features(*GROUPS), compute_expected_gain(context.encoder_mean)
    nan = np.nan
    for name, expected in {
        "price": [10, nan, 30, 1e15, nan],
        "price:rank": [0, nan, 0.5, 1, nan],
        "class:query_match": [0.5, 0.5, 0, nan, 1],
        "class:list_fraction": [1 / 3, 1 / 3, 0, nan, nan],
        "class:mean_gain": [gains[1], gains[0], nan, nan, nan],
    }.items():
        np.testing.assert_allclose(columns[f"feature:{name}"], expected, atol=1e-6, err_msg=name)


def test_values_do_not_depend_on_row_order(train):
    rng = np.random.default_rng(0)
    pairs = train.assign(
        **{
            "feature:price": rng.choice([np.nan, 0.1, 7.3, -2], len(train)),
            "feature:class": pd.array(rng.choice(["", "a", "b"], len(train)), "str"),
        }
    )
    probabilities, order = generate_probabilities(len(train)), rng.permutation(len(train))
    expected = build_context(pairs, probabilities=probabilities).compute_features(*GROUPS)
    shuffled = build_context(pairs.iloc[order], probabilities=probabilities[order])
    for name, values in shuffled.compute_features(*GROUPS).items():
        np.testing.assert_array_equal(values, expected[name][order], err_msg=name)


@pytest.mark.parametrize("kind", ["numeric", "categorical"])
def test_saved_stacker_uses_a_column_with_any_name(train, kind, tmp_path):
    labels, name = train["label"].to_numpy(), 'feature:Preis, "netto" [€]'
    is_numeric = kind == "numeric"
    pairs = train.assign(**{name: labels * 1.0 if is_numeric else train["label"].astype("str")})
    probabilities = {"a": generate_probabilities(len(train))}
    fit_stacker(pairs, probabilities, SETTINGS, seed=0)[0].save(tmp_path)
    stacker = Stacker.load(tmp_path)
    assert next(iter(stacker.get_feature_importance())).startswith(name)
    assert (
        np.mean(stacker.predict(pairs, probabilities, get_group_ids(pairs)).predicted == labels)
        > 0.95
    )
    unknown = pairs.assign(**{name: np.nan if is_numeric else "unseen"})
    assert np.isfinite(stacker.predict(unknown, probabilities, get_group_ids(pairs)).score).all()
