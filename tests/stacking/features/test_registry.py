import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from shelfrank.core.errors import ModelFileError
from shelfrank.stacking.features import registry
from shelfrank.stacking.features.base import FeatureGroup
from shelfrank.stacking.features.registry import FEATURE_GROUPS, build_feature_matrix, select_groups
from shelfrank.stacking.fit import fit_stacker
from shelfrank.stacking.model import Stacker
from stacking.helpers import SETTINGS, build_context, generate_probabilities

REPOSITORY = Path(__file__).parents[3]


def list_feature_names(*encoder_names):
    return [name for group in FEATURE_GROUPS for name in group.list_feature_names(encoder_names)]


def test_feature_names_and_order_match_the_released_model():
    stacker = Stacker.load(REPOSITORY / "tests/saved/relevance-2/model/stacker")
    released_names = stacker.residual_model.trees.feature_names
    assert [name for name in list_feature_names("a") if name in released_names] == released_names
    assert list_feature_names("b", "a")[9:17:4] == ["a_p_exact", "b_p_exact"]


def test_each_group_computes_its_declared_features(train, encoder_probabilities):
    context = replace(build_context(train), encoder_probabilities=encoder_probabilities)
    for group in FEATURE_GROUPS:
        columns = group.compute(context)
        assert sorted(columns) == sorted(group.list_feature_names(encoder_probabilities))
        assert {values.shape for values in columns.values()} == {(len(train),)}
        regrouped = group.compute(context.with_group_ids(np.arange(len(train)) % 7))
        is_unchanged = all(
            str(regrouped[k].tolist()) == str(v.tolist()) for k, v in columns.items()
        )
        assert group.depends_on_list != is_unchanged, group.name


@pytest.mark.parametrize("distinct_count", [2, 1000])
def test_features_do_not_depend_on_row_order_or_task_membership(train, distinct_count):
    rng = np.random.default_rng(0)
    probabilities = generate_probabilities(distinct_count)[np.arange(len(train)) % distinct_count]
    order = rng.permutation(len(train))
    original = build_context(train.assign(task1=True), probabilities=probabilities)
    shuffled = build_context(
        train.iloc[order].assign(task1=False, label=0, fold=0), probabilities=probabilities[order]
    )
    assert shuffled.text.model.document_frequencies == original.text.model.document_frequencies
    expected = original.compute_features(*FEATURE_GROUPS)
    for name, values in shuffled.compute_features(*FEATURE_GROUPS).items():
        np.testing.assert_array_equal(values, expected[name][order], err_msg=name)


def test_only_the_groups_of_requested_features_are_computed(train):
    context = build_context(train)
    matrix = build_feature_matrix(context, ["title_terms", "gain"], {})
    assert matrix.shape == (len(train), 2) and matrix[:, 0].min() > 1 > matrix[:, 1].max()
    assert {"languages", "title_embeddings", "idf"}.isdisjoint(vars(context.text))


def test_unknown_feature_raises_model_file_error():
    with pytest.raises(ModelFileError, match="'price'"):
        select_groups(["gain", "price"], ["a"])


def test_registered_group_is_used_for_fitting_and_scoring(train, monkeypatch):
    group = FeatureGroup(
        "Test",
        {"leaked_label": "The label."},
        lambda context: {"leaked_label": context.text.pairs["label"].to_numpy()},
    )
    monkeypatch.setattr(registry, "FEATURE_GROUPS", (group,))
    encoder_probabilities = {"a": generate_probabilities(len(train))}
    stacker, *_ = fit_stacker(train, encoder_probabilities, SETTINGS, seed=0)
    assert stacker.get_feature_importance() == {"leaked_label": 1}
    predictions = stacker.predict(train, encoder_probabilities, np.zeros(len(train), int))
    np.testing.assert_array_equal(predictions.predicted == 0, train["label"] == 0)


def test_features_page_is_current():
    script = runpy.run_path(str(REPOSITORY / "docs/write_features.py"))
    assert script["PAGE_PATH"].read_text("utf-8") == script["render_page"]()
