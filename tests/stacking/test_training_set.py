import numpy as np

from shelfrank.datasets.pairs import get_group_ids
from shelfrank.stacking import training_set
from shelfrank.stacking.features.base import FeatureContext
from shelfrank.stacking.features.registry import build_feature_matrix
from shelfrank.stacking.model import select_encoder_rows
from shelfrank.stacking.pair_text import PairText
from shelfrank.stacking.text_model import TextModel
from shelfrank.stacking.training_set import (
    build_training_set,
    select_categories,
    select_training_groups,
    split_lists,
)
from stacking.helpers import SETTINGS


def test_short_lists_stay_within_their_query():
    assert split_lists(np.array([0, 1, 0, 0, 1]), 2).tolist() == [0, 1, 0, 2, 1]


def test_categories_are_ordered_by_frequency_then_by_value():
    values = np.array(["us"] * 6 + ["jp"] * 5 + ["es"] * 5 + ["one query"] * 9)
    assert select_categories(values, np.arange(25).clip(max=16)) == ["us", "es", "jp"]


def test_language_features_are_omitted_for_data_in_one_language(train):
    def list_names(pairs):
        return {n for group in select_training_groups(pairs, SETTINGS) for n in group.definitions}

    english = train.assign(product_title="stainless steel water bottle with a straw and a lid")
    assert list_names(train) - list_names(english[english["locale"] == "us"]) == {
        *("locale", "query_language", "product_language", "same_language")
    }


def test_training_rows_equal_scoring_rows_with_term_statistics_of_the_other_folds(
    train, encoder_probabilities, monkeypatch
):
    monkeypatch.setattr(training_set, "MAX_SHORT_LIST_ROWS", 200)
    group_ids = get_group_ids(train)
    result = build_training_set(train, encoder_probabilities, group_ids, SETTINGS)
    assert result.section_sizes == [len(train), 200, 200]
    rows = np.flatnonzero(train["fold"] == 1)
    text_model = TextModel.fit(train["product_title"][train["fold"] != 1], "py3langid")
    sections = np.split(result.matrix, np.cumsum(result.section_sizes)[:-1])
    for section, length in zip(sections, (len(train), 1, 4), strict=True):
        context = FeatureContext(
            PairText(train.iloc[rows], text_model),
            select_encoder_rows(encoder_probabilities, rows),
            split_lists(group_ids, length)[rows],
        )
        expected = build_feature_matrix(context, result.feature_names, result.categories)
        is_included = rows < len(section)
        np.testing.assert_array_equal(section[rows[is_included]], expected[is_included])
