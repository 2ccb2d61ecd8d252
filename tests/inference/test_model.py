import json
import multiprocessing
import os
import pickle
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import make_dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow
import pytest

import tiny
from shelfrank import InputError, ModelFileError, RelevanceModel, ShelfrankError

ADDED = [
    "predicted_label",
    "p_exact",
    "p_substitute",
    "p_complement",
    "p_irrelevant",
    "score",
    "is_substitute",
]


@pytest.fixture(scope="module")
def model(finished_run):
    model = RelevanceModel.load(finished_run / "model")
    assert model.engine.stacker.residual_model  # so that these tests pass through the trees
    return model


@pytest.fixture
def pairs():
    return tiny.read_demo_table().iloc[::3]


def test_predict_keeps_rows_order_index_and_columns(model, pairs):
    pairs = pairs.assign(score=7).set_axis(["same"] * len(pairs))
    before = pairs.copy()
    result = model.predict(pairs)
    pd.testing.assert_frame_equal(pairs, before)
    pd.testing.assert_frame_equal(
        result.iloc[:, :-7], pairs.rename(columns={"score": "input_score"})
    )
    assert list(result)[-7:] == ADDED
    letters = result[ADDED[1:5]].idxmax(axis=1).str[2].str.upper()
    assert result["predicted_label"].tolist() == letters.tolist()


def test_result_is_independent_of_row_order_and_other_queries(model, pairs):
    expected = model.predict(pairs)
    shuffled = model.predict(pairs.sample(frac=1, random_state=0))
    pd.testing.assert_frame_equal(shuffled.sort_index(), expected, check_exact=True)
    one_by_one = pd.concat([model.predict(rows) for _, rows in pairs.groupby("query")])
    pd.testing.assert_frame_equal(one_by_one.sort_index(), expected, check_exact=True)


def test_missing_values_are_empty_text(model):
    brands = [None, np.nan, pd.NA, "", "nan", "None"]
    pairs = pd.DataFrame({"query": "tent", "product_title": "tent", "product_brand": brands})
    scores = model.predict(pairs, allow_missing_fields=True)["p_exact"]
    assert scores[:4].nunique() == 1 and scores[3] not in scores[4:].tolist()


@pytest.mark.parametrize("name", ["out.csv", "out.parquet", "out.jsonl"])
def test_predict_command_joins_a_catalog(run_cli, finished_run, model, pairs, tmp_path, name):
    pairs = pairs.assign(product_id=[f"{number:05}" for number in range(len(pairs))])
    pairs_file, products, out = tmp_path / "pairs.csv", tmp_path / "products.csv", tmp_path / name
    pairs[["query", "product_id", "product_locale"]].to_csv(pairs_file, index=False)
    pairs.drop(columns="query")[::-1].to_csv(products, index=False)
    arguments = (
        "predict",
        finished_run / "model",
        pairs_file,
        "--products",
        products,
        "--out",
        out,
    )
    assert run_cli(*arguments)[0] == 0
    written = {
        ".csv": lambda: pd.read_csv(out, dtype={"product_id": str}),
        ".parquet": lambda: pd.read_parquet(out),
        ".jsonl": lambda: pd.read_json(out, lines=True, dtype=False),
    }[out.suffix]()
    assert list(written) == ["query", "product_id", "product_locale", *ADDED]
    assert written["product_id"].tolist() == pairs["product_id"].tolist()
    np.testing.assert_allclose(written["score"], model.predict(pairs)["score"])


def test_moved_model_scores_without_training_libraries(finished_run, tmp_path):
    moved = shutil.copytree(finished_run / "model", tmp_path / "a moved model")
    program = """
import sys
from shelfrank import RelevanceModel
model = RelevanceModel.load(sys.argv[1])
print(len(model.rank("tent", ["a tent", "a pan"], allow_missing_fields=True)))
assert not {"torch", "transformers", "accelerate", "onnx"} & set(sys.modules)
"""
    process = subprocess.run([sys.executable, "-c", program, moved], capture_output=True, text=True)
    assert (process.returncode, process.stdout) == (0, "2\n"), process.stderr


def test_predict_command_does_not_import_scikit_learn(tmp_path):
    (tmp_path / "pairs.csv").write_text("query,product_title\ncable,USB cable\n")
    model = Path(__file__).parents[1] / "saved/relevance-2/model"
    command = ["-m", "shelfrank", "predict", model, "pairs.csv", "--out", "scored.csv"]
    process = subprocess.run(
        [sys.executable, "-X", "importtime", *command], cwd=tmp_path, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
    assert "onnxruntime" in process.stderr and "sklearn" not in process.stderr


def test_scoring_creates_no_telemetry_files(tmp_path):
    model = Path(__file__).parents[1] / "saved/relevance-2/model"
    program = """
import os, sys, shelfrank
assert os.environ["ORT_DISABLE_TELEMETRY"] == "1" and "onnxruntime" not in sys.modules
shelfrank.RelevanceModel.load(sys.argv[1]).rank("tent", ["a tent"], allow_missing_fields=True)
"""
    # Without the other variables, since onnxruntime also disables its telemetry if CI is set.
    environment = {"HOME": str(tmp_path), "PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, "-c", program, model], env=environment, check=True)
    assert not list(tmp_path.rglob("*onnxruntime*"))


def test_damaged_or_newer_model_is_refused(finished_run, tmp_path):
    directory = shutil.copytree(finished_run / "model", tmp_path / "model")
    with pytest.raises(ShelfrankError, match="did you mean"):
        RelevanceModel.load(tmp_path)
    weights = directory / "encoders/tiny/fold1.weights"
    weights.write_bytes(weights.read_bytes()[::-1])
    with pytest.raises(ShelfrankError, match=r"fold1\.weights: is missing, truncated or altered"):
        RelevanceModel.load(directory)
    manifest = json.loads((directory / "manifest.json").read_text())
    for change, message in [
        ({"format_version": 99}, "format version 99"),
        ({"files": {"../other": {"bytes": 0, "sha256": ""}}}, "outside the model"),
        ({"files": None}, "is damaged"),
    ]:
        (directory / "manifest.json").write_text(json.dumps(manifest | change))
        with pytest.raises(ShelfrankError, match=message):
            RelevanceModel.load(directory)


def test_catalog_lookup_matches_the_flat_table(finished_run):
    model = RelevanceModel.load(finished_run / "model")
    table = tiny.read_demo_table().assign(product_id=lambda t: t.index)
    pairs, products = table[["query", "product_id"]][:6], table.drop(columns="query")
    conflicting = products.tail(1).assign(product_title="another")
    result = model.predict(pairs, pd.concat([products, conflicting]))
    assert result["score"].tolist() == model.predict(table[:6])["score"].tolist()
    with pytest.raises(ShelfrankError, match=r"of 6 pairs .* is absent"):
        model.predict(pairs, products[6:])


def test_concurrent_calls_match_one_call(finished_run):
    model, table = RelevanceModel.load(finished_run / "model"), tiny.read_demo_table()
    parts = [part for _, part in table.groupby("query")][:24]
    with ThreadPoolExecutor(6) as pool:
        together = pd.concat(pool.map(model.predict, parts))
    pd.testing.assert_frame_equal(together, model.predict(pd.concat(parts)), check_exact=True)


def test_rank_accepts_titles_dicts_dataclasses_and_tables(model):
    titles = ["Fictico kettle blue", "Samplia tent red", "ground pegs for your tent"]
    table = pd.DataFrame({"product_title": titles})
    pairs = table.assign(query="red tent", locale="us")
    expected = model.predict(pairs, allow_missing_fields=True)["score"].sort_values(ascending=False)
    objects = list(map(make_dataclass("Product", ["product_title"]), titles))
    records, arrow = table.to_dict("records"), pyarrow.table(table)
    for products in (titles, table, records, table["product_title"], objects, arrow):
        ranked = model.rank("red tent", products, locale="us", allow_missing_fields=True)
        assert list(ranked) == ["product_title", *ADDED]
        pd.testing.assert_series_equal(ranked["score"], expected)


def test_rank_returns_the_top_k(model, pairs):
    ranked = model.rank("tent", pairs)
    pd.testing.assert_frame_equal(model.rank("tent", pairs, top_k=3), ranked.head(3))
    pd.testing.assert_frame_equal(model.rank("tent\ud83d", pairs), ranked)


def test_empty_input_gives_empty_output(model, pairs):
    assert list(model.predict(pairs.head(0))) == [*pairs, *ADDED]
    assert model.rank("tent", []).empty


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model, pairs: model.predict(pairs.drop(columns="query")), "column 'query'"),
        (lambda model, pairs: model.predict([("tent", "a tent")]), "tuple"),
        (lambda model, pairs: model.rank("tent", "a tent"), "str"),
        (lambda model, pairs: model.rank("tent", None), "None"),
        (lambda model, pairs: model.rank("tent", [object()]), "object"),
        (lambda model, pairs: model.rank("tent", ["a", {"product_brand": "b"}]), "has no key"),
        (lambda model, pairs: model.rank(None, pairs), "query must be a str"),
        (lambda model, pairs: model.rank("tent", pairs, top_k=-1), "top_k"),
    ],
)
def test_invalid_arguments_raise_input_error(model, pairs, call, message):
    with pytest.raises(InputError, match=message):
        call(model, pairs)


def test_trained_fields_are_required(run_cli, finished_run, model, pairs, tmp_path):
    assert {"product_brand", "product_color"} <= set(model.schema.product_fields)
    misnamed = pairs.rename(columns={"product_brand": "Marke"})
    with pytest.raises(InputError, match="product_brand"):
        model.predict(misnamed)
    with pytest.raises(InputError, match="product_brand"):
        model.rank("tent", ["a tent"])
    misnamed.to_csv(tmp_path / "pairs.csv", index=False)
    command = (
        "predict",
        finished_run / "model",
        tmp_path / "pairs.csv",
        "--out",
        tmp_path / "o.csv",
    )
    assert "product_brand" in run_cli(*command)[2] and not (tmp_path / "o.csv").exists()
    for extra, table in (
        ("--allow-missing-fields", pairs.assign(product_brand="")),
        ("--set=columns.product_brand=Marke", pairs),
    ):
        assert not run_cli(*command, extra)[0]
        actual = pd.read_csv(tmp_path / "o.csv")["score"]
        np.testing.assert_allclose(actual, model.predict(table)["score"])


def test_chunked_scoring_matches_one_chunk(model, pairs, monkeypatch):
    expected = model.predict(pairs)
    monkeypatch.setattr("shelfrank.inference.engine.CHUNK_ROWS", 20)
    pd.testing.assert_frame_equal(model.predict(pairs), expected, check_exact=True)


def test_group_ids_and_not_query_text_define_the_lists(model):
    pairs = tiny.build_test_pairs(tiny.read_demo_table().head(6).assign(query="tent"))
    grouped = model.engine.predict(pairs, np.array([7, 7, 7, 2, 2, 2])).score
    separate = [model.predict_pairs(part).score for part in (pairs[:3], pairs[3:])]
    np.testing.assert_array_equal(grouped, np.concatenate(separate))
    assert (grouped != model.predict_pairs(pairs).score).any()


def test_pickle_restores_the_same_model_or_fails(finished_run, pairs, tmp_path):
    directory = shutil.copytree(finished_run / "model", tmp_path / "model")
    model = RelevanceModel.load(directory)
    pickled = pickle.dumps(model)
    pd.testing.assert_frame_equal(pickle.loads(pickled).predict(pairs), model.predict(pairs))
    shutil.rmtree(directory)
    shutil.copytree(Path(__file__).parents[1] / "saved/relevance-2/model", directory)
    with pytest.raises(ModelFileError, match="pickled"):
        pickle.loads(pickled)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_forked_child_scores_after_the_parent_has(model):
    pairs = pd.concat([tiny.read_demo_table()] * 9)
    expected = model.predict(pairs)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: sys.exit(not model.predict(pairs).equals(expected))
    )
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0
