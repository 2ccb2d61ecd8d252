import numpy as np
import pandas as pd
import pytest

from judged_rows import build_judgments, index_by_product, prepare
from shelfrank.core.errors import InputError, SettingsError
from shelfrank.datasets.labels import UNLABELED, compute_expected_gain
from shelfrank.datasets.targets import TARGET_COLUMNS, TEACHER_COLUMNS, get_targets

ROWS = build_judgments()
TEACHER = np.tile(np.eye(4)[::-1] * 0.6 + 0.1, (20, 1))
TEACHER_ROWS = ROWS.assign(**dict(zip("abcd", TEACHER.T, strict=True)))
SOFT_LABELS = "data.soft_labels=[a, b, c, d]"


def test_plain_labels_have_one_hot_targets_without_columns():
    train = prepare(ROWS).train
    assert not {*TARGET_COLUMNS, *TEACHER_COLUMNS, "has_label"} & {*train}
    np.testing.assert_array_equal(get_targets(train), np.eye(4)[train["label"]])


def test_gain_column_and_expected_gain_follow_setting():
    pairs = index_by_product(prepare(ROWS, "data.gains=[7, 3, 1, 0]"))
    assert pairs["gain"].tolist() == [7, 3, 1, 0] * 20
    assert compute_expected_gain(np.array([0.5, 0.5, 0, 0]), [7, 3, 1, 0]) == 5


@pytest.mark.parametrize("gains", ["[1, 1, 1, 1]", "[1, 0, 0, -1]", "[.inf, 1, 0, 0]", "[1, 0]"])
def test_invalid_gains_are_rejected(gains):
    with pytest.raises(SettingsError, match=r"setting 'data\.gains"):
        prepare(ROWS, f"data.gains={gains}")


def test_decimal_grade_is_interpolated_and_tie_is_less_relevant():
    rows = ROWS.assign(esci_label=["2,75", "2.5", "1.2", "3"] * 20)
    pairs = index_by_product(prepare(rows, "data.labels={3: E, 2: S, 1: I}", "data.test_share=0"))
    expected = [[0.75, 0.25, 0, 0], [0.5, 0.5, 0, 0], [0, 0.2, 0, 0.8], [1, 0, 0, 0]]
    np.testing.assert_allclose(get_targets(pairs), expected * 20)
    assert pairs["label"].tolist() == [0, 1, 3, 0] * 20


@pytest.mark.parametrize("grade", ["1", "3.5", "-0.5"])
def test_unmapped_whole_or_outlying_grade_is_rejected(grade):
    with pytest.raises(InputError, match=f"unknown label '{grade}'"):
        prepare(ROWS.assign(esci_label=["3", grade] * 40), "data.labels={3: E, 2: S, 0: I}")


def test_whole_grade_on_wide_scale_is_interpolated():
    rows = ROWS.assign(esci_label=[80, 10] * 40)
    pairs = index_by_product(prepare(rows, "data.labels={100: E, 0: I}", "data.test_share=0"))
    np.testing.assert_allclose(pairs["target_exact"], [0.8, 0.1] * 40)


def test_ratings_are_interpolated_between_training_class_means():
    rows = ROWS.assign(
        esci_label=[*"EEII"] * 20,
        mean=[3, 2, 1, None] * 16 + [100] * 16,
        split=["train"] * 64 + ["test"] * 16,
    )
    dataset = prepare(rows, "data.ratings=mean")
    expected = [[1, 0, 0, 0], [2 / 3, 0, 0, 1 / 3], [0, 0, 0, 1], [0, 0, 0, 1]]
    np.testing.assert_allclose(get_targets(index_by_product(dataset)[:64]), expected * 16)
    assert not {"rating", "mean"} & {*dataset.train, *dataset.test}
    with pytest.raises(InputError, match=r"data\.ratings: expected a different mean"):
        prepare(rows.assign(mean=1), "data.ratings=mean")


def test_teacher_alone_labels_and_trains_on_every_row():
    dataset = prepare(TEACHER_ROWS.drop(columns="esci_label"), SOFT_LABELS)
    pairs = index_by_product(dataset)
    assert dataset.test.empty and not pairs["has_label"].any() and pairs["gain"].isna().all()
    assert pairs["label"].tolist() == [3, 2, 1, 0] * 20
    np.testing.assert_allclose(pairs[list(TEACHER_COLUMNS)], TEACHER)


def test_real_label_has_priority_and_test_rows_ignore_teacher():
    rows = TEACHER_ROWS.assign(esci_label=["E", "", "", "I"] * 20)
    rows.loc[2::4, [*"abcd"]] = rows.loc[3::4, [*"abcd"]] = np.nan
    dataset = prepare(rows, SOFT_LABELS)
    train = dataset.train.drop_duplicates("label").set_index("label").sort_index()
    assert train["has_label"].to_dict() == {0: True, 2: False, 3: True}
    assert train["teacher_exact"].isna().tolist() == [False, False, True]
    assert set(dataset.test["label"]) == {0, UNLABELED, 3}
    assert dataset.summary.unrated_row_count == 20


def test_teacher_table_is_merged_with_labels_of_same_pairs():
    sources = [ROWS[:40], TEACHER_ROWS.drop(columns="esci_label")]
    dataset = prepare(sources, SOFT_LABELS, "data.test_share=0")
    pairs = index_by_product(dataset)
    assert pairs["label"].tolist() == [0, 1, 2, 3] * 10 + [3, 2, 1, 0] * 10
    np.testing.assert_allclose(pairs[list(TEACHER_COLUMNS)], TEACHER)
    assert dataset.summary.agreement is None


@pytest.mark.parametrize("values", [[1, 1, 0, 0], [1.5, -0.5, 0, 0], [1, 0, 0, np.nan]])
def test_invalid_teacher_distribution_is_rejected(values):
    rows = TEACHER_ROWS.copy()
    rows.loc[5, [*"abcd"]] = pd.Series(values, [*"abcd"])
    with pytest.raises(InputError, match=r"four probabilities that sum to 1.*\(row 5\)"):
        prepare(rows, SOFT_LABELS)
