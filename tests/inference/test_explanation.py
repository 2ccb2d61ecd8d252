import json

import numpy as np
import pandas as pd
import pytest

import tiny
from shelfrank import RelevanceModel
from shelfrank.datasets.labels import PROBABILITY_COLUMNS
from shelfrank.inference import batch
from shelfrank.inference.explanation import list_unmatched_terms
from shelfrank.inference.saving import save_model
from shelfrank.stacking.model import Stacker

ENCODER_COLUMNS = [f"tiny_{column}" for column in PROBABILITY_COLUMNS]
CONTRIBUTION_COLUMNS = ["score_contributions", "label_contributions"]


@pytest.fixture(scope="module")
def model(finished_run):
    return RelevanceModel.load(finished_run / "model")


@pytest.fixture(scope="module")
def pairs():
    return tiny.read_demo_table().iloc[:90].sample(frac=1, random_state=0, ignore_index=True)


@pytest.fixture(scope="module")
def explained(model, pairs):
    return model.predict(pairs, explain=True)


def test_explaining_changes_no_prediction(model, pairs, explained):
    expected = model.predict(pairs)
    pd.testing.assert_frame_equal(explained[list(expected)], expected, check_exact=True)
    ranked = model.rank("tent", pairs, top_k=5, explain=True)
    expected = model.rank("tent", pairs, top_k=5)
    pd.testing.assert_frame_equal(ranked[list(expected)], expected, check_exact=True)
    assert list(ranked) == list(explained) == list(model.predict(pairs[:0], explain=True))


def test_columns_add_up_to_the_score_and_the_label_probability(model, pairs, explained):
    probabilities = model.engine.encoders[0].predict(tiny.build_test_pairs(pairs))
    np.testing.assert_array_equal(explained[ENCODER_COLUMNS], probabilities)
    labels = explained["predicted_label"].map("ESCI".index)
    label_probabilities = explained[list(PROBABILITY_COLUMNS)].to_numpy()[labels.index, labels]
    for base, column, expected in (
        ("base_score", "score_contributions", explained["score"]),
        ("base_probability", "label_contributions", label_probabilities),
    ):
        totals = explained[base] + [sum(cell.values()) for cell in explained[column]]
        np.testing.assert_allclose(totals, expected, atol=4e-6)
    cell = dict(explained["label_contributions"][0])
    cell.pop("other features")
    assert len(cell) == 5 and list(map(abs, cell.values())) == sorted(map(abs, cell.values()))[::-1]
    assert set(cell) <= set(model.engine.stacker.residual_model.trees.feature_names)


def test_chunks_do_not_change_an_explanation(model, pairs, explained, monkeypatch):
    monkeypatch.setattr("shelfrank.inference.engine.CHUNK_ROWS", 30)
    pd.testing.assert_frame_equal(model.predict(pairs, explain=True), explained, check_exact=True)


@pytest.mark.parametrize(("name", "partition_rows"), [("out.csv", 1000), ("out.parquet", 40)])
def test_command_writes_contributions_as_json(
    run_cli, model, pairs, explained, tmp_path, monkeypatch, name, partition_rows
):
    monkeypatch.setattr(batch, "PARTITION_ROWS", partition_rows)
    monkeypatch.setattr(batch, "CHUNK_ROWS", 2 * partition_rows)
    pairs.to_parquet(pairs_file := tmp_path / "pairs.parquet")
    out = tmp_path / name
    assert not run_cli("predict", model.directory, pairs_file, "--explain", "--out", out)[0]
    actual = pd.read_csv(out, keep_default_na=False) if name == "out.csv" else pd.read_parquet(out)
    actual[CONTRIBUTION_COLUMNS] = actual[CONTRIBUTION_COLUMNS].map(json.loads)
    pd.testing.assert_frame_equal(actual, explained)


def test_model_without_a_stacker_has_no_contributions(model, pairs, tmp_path):
    save_model(tmp_path, [model.directory / "encoders/tiny"], Stacker(), model.schema)
    result = RelevanceModel.load(tmp_path).predict(pairs[:3], explain=True)
    assert result[CONTRIBUTION_COLUMNS].to_numpy().tolist() == [[{}, {}]] * 3
    assert result["base_score"].tolist() == result["score"].tolist()


@pytest.mark.parametrize(
    ("query", "fields", "expected"),
    [
        ("Red 20V Drills red", {"product_title": "18v drill"}, "red 20"),
        ("acme café table", {"product_brand": "ACME", "product_description": "A cafe."}, "table"),
        ("pen", {"product_title": "open pencil"}, "pen"),
        ("水筒 red", {"product_title": "水 red"}, "水筒 筒"),
        ("?!", {}, ""),
    ],
)
def test_unmatched_terms_are_absent_from_every_field(query, fields, expected):
    pairs = tiny.build_test_pairs([{"query": query, "product_title": "item"} | fields])
    assert list_unmatched_terms(pairs) == [expected]
