import json
import os
import pickle
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from shelfrank.core.errors import ModelFileError
from shelfrank.datasets.pairs import get_group_ids
from shelfrank.datasets.predictions import average_encoders
from shelfrank.stacking import model
from shelfrank.stacking.decision import OUTPUTS
from shelfrank.stacking.model import Stacker, select_encoder_rows

SAVED_STACKER = Path(__file__).parents[1] / "saved/relevance-2/model/stacker"
FORK_SCRIPT = """
import os, pickle, signal, sys
import numpy as np
from shelfrank.stacking import trees

trees.MIN_WORK_PER_THREAD, trees.BLOCK_ROWS = 1, 64  # evaluates the trees on several threads
stacker, *inputs = pickle.load(sys.stdin.buffer)
expected = stacker.predict(*inputs).score
assert "lightgbm" not in sys.modules
if not (pid := os.fork()):
    signal.alarm(60)
    os._exit(not np.array_equal(stacker.predict(*inputs).score, expected))
assert os.waitpid(pid, 0)[1] == 0
"""


@pytest.fixture(scope="module")
def inputs(train, encoder_probabilities):
    return train, encoder_probabilities, get_group_ids(train)


@pytest.fixture(scope="module")
def expected(stacker, inputs):
    return vars(stacker.predict(*inputs))


def test_saved_and_pickled_stacker_gives_identical_predictions(stacker, inputs, expected, tmp_path):
    stacker.save(tmp_path)
    loaded = pickle.loads(pickle.dumps(Stacker.load(tmp_path)))
    np.testing.assert_equal(vars(loaded.predict(*inputs)), expected)
    np.testing.assert_allclose(expected["probabilities"].sum(axis=1), 1)
    assert loaded.get_feature_importance() == stacker.get_feature_importance()


def test_default_stacker_predicts_the_encoder_mean_after_saving(inputs, tmp_path):
    Stacker().save(tmp_path)
    predictions = Stacker.load(tmp_path).predict(*inputs)
    np.testing.assert_array_equal(predictions.probabilities, average_encoders(inputs[1]))


def test_saving_reproduces_the_files_of_a_released_stacker(tmp_path):
    directory = SAVED_STACKER.parents[2] / "relevance-4/model/stacker"
    Stacker.load(directory).save(tmp_path)
    for path in directory.iterdir():
        parse = json.loads if path.suffix == ".json" else bytes
        assert parse((tmp_path / path.name).read_bytes()) == parse(path.read_bytes())


def copy_saved_stacker(directory, **changes):
    path = shutil.copytree(SAVED_STACKER, directory, dirs_exist_ok=True) / "stacker.json"
    stored = json.loads(path.read_bytes()) | changes
    path.write_text(json.dumps({key: value for key, value in stored.items() if value is not ...}))
    return directory


def test_terms_key_is_optional(tmp_path):
    stacker = Stacker.load(copy_saved_stacker(tmp_path, terms=...))
    assert stacker.text_model.term_vectors.terms == []


def test_invalid_stored_value_raises_model_file_error(tmp_path):
    with pytest.raises(ModelFileError, match="threshold"):
        Stacker.load(copy_saved_stacker(tmp_path, threshold="high"))


def test_stored_class_weights_change_only_the_predicted_class(inputs, tmp_path):
    weights = [1, 2, 30, 4]
    weighted = Stacker.load(copy_saved_stacker(tmp_path, class_weights=weights)).predict(*inputs)
    unweighted = Stacker.load(SAVED_STACKER).predict(*inputs)
    np.testing.assert_array_equal(weighted.probabilities, unweighted.probabilities)
    np.testing.assert_array_equal(weighted.predicted, (weighted.probabilities * weights).argmax(1))
    assert (weighted.predicted != unweighted.predicted).any()


def test_predictions_do_not_depend_on_row_order_or_other_lists(stacker, inputs, expected):
    train, encoder_probabilities, group_ids = inputs
    for is_selected in (group_ids >= 0, group_ids % 3 == 1, group_ids == 7):
        rows = np.random.default_rng(0).permutation(np.flatnonzero(is_selected))
        actual = stacker.predict(
            train.iloc[rows].drop(columns="query_key"),
            select_encoder_rows(encoder_probabilities, rows),
            10**12 - 7919 * group_ids[rows],
        )
        np.testing.assert_equal(vars(actual), {k: v[rows] for k, v in expected.items()})


def test_rows_selects_the_pairs_to_predict(stacker, inputs, expected):
    for rows in (np.flatnonzero(inputs[2] % 2), np.arange(0)):
        actual = stacker.predict(*inputs, rows)
        np.testing.assert_equal(vars(actual), {k: v[rows] for k, v in expected.items()})


def test_single_product_lists_use_the_encoder_mean_unless_stacking_scored_higher(
    fit_result, train, encoder_probabilities
):
    stacker, _, details = fit_result
    inputs = train, encoder_probabilities, np.arange(len(train))
    accuracy = np.mean(stacker.predict(*inputs).predicted == train["label"])
    assert accuracy > 0.6 > details["stacking"]["alone"]["blend"]
    stacker = replace(stacker, policy=replace(stacker.policy, stacked_outputs=OUTPUTS))
    np.testing.assert_array_equal(
        stacker.predict(*inputs).predicted, average_encoders(encoder_probabilities).argmax(axis=1)
    )


def test_worker_processes_give_identical_predictions(stacker, inputs, expected, monkeypatch):
    monkeypatch.setattr(
        model, "chunk_by_query", lambda ids: [np.flatnonzero(ids % 4 == k) for k in range(4)]
    )
    # In this process only.
    monkeypatch.setattr("shelfrank.stacking.features.registry.build_feature_matrix", None)
    np.testing.assert_equal(vars(stacker.predict(*inputs, process_count=2)), expected)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="requires os.fork")
def test_forked_child_scores_after_its_parent_has_scored(stacker, inputs):
    payload = pickle.dumps((replace(stacker, max_threads=2), *inputs))
    subprocess.run([sys.executable, "-c", FORK_SCRIPT], input=payload, check=True)
