"""A model's feature columns, through each way of scoring."""

import shutil

import numpy as np
import pandas as pd
import pytest

import shelfrank
import tiny
from shelfrank import InputError
from shelfrank.inference import batch

OUTPUTS = ["p_exact", "p_substitute", "p_complement", "p_irrelevant", "score"]
FEATURES = ["Click Rate", "aisle", "title_length"]


def compute_title_length(rows):
    return pd.DataFrame({"title_length": rows["product_title"].str.len()})


@pytest.fixture(scope="module")
def table():
    table, rng = tiny.read_demo_table(), np.random.default_rng(0)
    click_rates = (table["esci_label"] == "E") + rng.normal(0, 0.4, len(table))
    aisles = rng.choice(["kitchen", "garden", ""], len(table))
    return table.assign(**{"Click Rate": click_rates.mask(table.index % 7 == 0), "aisle": aisles})


@pytest.fixture(scope="module")
def model(table, tiny_preset, finished_run, tmp_path_factory):
    # A copy, so that the encoder's training is cached.
    directory = shutil.copytree(finished_run, tmp_path_factory.mktemp("features") / "run")
    overrides = {"data.features": FEATURES[:2]}
    return shelfrank.train(
        tiny_preset,
        table,
        directory,
        overrides,
        feature_function=compute_title_length,
        until="stack",
    ).model


@pytest.fixture(scope="module")
def pairs(table):
    return table[:60].join(compute_title_length(table)).assign(product_id=range(60))


def test_model_records_and_uses_its_features(model, pairs):
    assert model.schema.features == dict(
        zip(FEATURES, ["numeric", "categorical", "numeric"], strict=True)
    )
    low, high = (model.predict(pairs.assign(**{"Click Rate": v}), explain=True) for v in (0, 1))
    assert high["p_exact"].mean() > low["p_exact"].mean()
    assert any("feature:Click Rate" in cell for cell in high["score_contributions"])


def test_decimal_separator_is_inferred_from_the_whole_catalog(model, pairs):
    rates = ["0,75"] * 30 + ["1,250"] * 30
    catalog = pairs.drop(columns="query").assign(**{"Click Rate": rates})
    actual = model.predict(pairs[["query", "product_id"]][30:], catalog)
    expected = model.predict(pairs[30:].assign(**{"Click Rate": 1.25}))
    pd.testing.assert_frame_equal(actual[OUTPUTS], expected[OUTPUTS])


def test_catalog_rank_and_partitions_match_the_flat_table(
    model, pairs, run_cli, tmp_path, monkeypatch
):
    expected = model.predict(pairs)[OUTPUTS]
    ids, catalog = pairs[["query", "product_id"]], pairs.drop(columns="query")[::-1]
    pd.testing.assert_frame_equal(model.predict(ids, catalog)[OUTPUTS], expected, check_exact=True)
    products = catalog[pairs["query"][::-1] == pairs["query"][0]]
    ranked = model.rank(pairs["query"][0], products.to_dict("records"))
    assert ranked["score"].tolist() == sorted(expected["score"][products.index], reverse=True)

    monkeypatch.setattr(batch, "PARTITION_ROWS", 25)
    monkeypatch.setattr(batch, "CHUNK_ROWS", 40)
    monkeypatch.chdir(tmp_path)
    ids.join(pairs["Click Rate"]).to_csv("pairs.csv", index=False)
    catalog.drop(columns="Click Rate").to_csv("catalog.csv", index=False)
    arguments = ("pairs.csv", "--products", "catalog.csv", "--out", "out.parquet")
    assert not run_cli("predict", model.directory, *arguments)[0]
    pd.testing.assert_frame_equal(pd.read_parquet("out.parquet")[OUTPUTS], expected)


@pytest.mark.parametrize("name", FEATURES)
def test_absent_feature_column_is_an_error_unless_allowed(model, pairs, name):
    with pytest.raises(InputError, match=f"missing column '{name}'"):
        model.rank("tent", pairs.drop(columns=name))
    actual = model.predict(pairs.drop(columns=name), allow_missing_fields=True)
    pd.testing.assert_frame_equal(
        actual[OUTPUTS], model.predict(pairs.assign(**{name: None}))[OUTPUTS]
    )


def test_unseen_category_scores_and_text_in_a_number_is_refused(model, pairs):
    assert np.isfinite(model.predict(pairs.assign(aisle="attic"))["score"]).all()
    with pytest.raises(InputError, match="title_length"):
        model.predict(pairs.assign(title_length="long"))
