import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shelfrank import TitleModel
from shelfrank.core.errors import SettingsError
from titles.demo import DATA_DIRECTORY
from titles.tasks import create_columns, create_task

ROWS = st.lists(st.tuples(st.integers(0, 20), st.integers(0, 5), st.integers(0, 9)), max_size=60)


def list_title_numbers(task):
    splits = (task.train, task.validation, task.test)
    return [sorted(int(title[1:]) for title in split["title"]) for split in splits]


def test_split_column_has_priority():
    splits = ["Train", "train", "VAL", "dev", "test"]
    task = create_task(create_columns(5, split=splits, label=[*"abacd"]))
    assert list_title_numbers(task) == [[0, 1], [2, 3], [4]]
    assert task.classes == ["a", "b", "c"] and task.test["label"].tolist() == [3]
    assert sorted(task.unsupervised_titles["title"]) == ["t0", "t1"]


@pytest.mark.parametrize(
    "override", ["data.test_share=0.3", "data.validation_share=0.3", "data.split_by_time=false"]
)
def test_override_that_split_column_makes_ineffective_is_refused(override):
    columns = create_columns(6, split=np.repeat(["train", "val", "test"], 2))
    with pytest.raises(SettingsError, match="has no effect: file marks its own"):
        create_task(columns, override, needs_test=True)


def test_time_split_holds_out_newest_rows():
    days = pd.date_range("2024-01-01", periods=40).strftime("%d/%m/%Y")
    frame = pd.DataFrame(create_columns(40, Listed=days))[::-1]
    task = create_task(frame, "columns.time=Listed", needs_test=True)
    assert list_title_numbers(task) == [[*range(29)], [*range(29, 34)], [*range(34, 40)]]


@given(ROWS, st.randoms(), st.booleans())
def test_split_ignores_row_order_groups_copies_and_retains_classes(rows, random, has_time):
    frame = pd.DataFrame([(21, 0, 0), (22, 1, 0), *rows], columns=["title", "label", "time"])
    frame = frame if has_time else frame.drop(columns="time")
    task = create_task(frame)
    shuffled = frame.sample(frac=1, random_state=random.randrange(99))
    assert create_task(shuffled).compute_digest() == task.compute_digest()
    assert task.train["label"].nunique() == len(task.classes)
    assert not set(task.train["title"]) & set(task.validation["title"])
    assert len(task.train) + len(task.validation) == len(frame)


@pytest.mark.parametrize("row_count", [101, 400, 2000])
def test_adding_rows_moves_no_title_between_hash_splits(row_count):
    before = list_title_numbers(create_task(create_columns(100), needs_test=True))
    task = create_task(create_columns(row_count), "data.language=es", needs_test=True)
    after = list_title_numbers(task)
    assert [[number for number in split if number < 100] for split in after] == before
    assert len(task.test) / row_count == pytest.approx(0.15, abs=1.5 / row_count**0.5)


def test_spelling_variants_of_title_share_split():
    variants = ["Kettle {}GB", "KETTLE {} gb!", "the kettle, {}-gb"]
    titles = [variant.format(number) for variant in variants for number in range(100)]
    task = create_task(create_columns(300, title=titles, time=range(300)))
    train, validation = (
        set(split["title"].str.extract(r"(\d+)")[0]) for split in (task.train, task.validation)
    )
    assert len(validation) == 15 and not train & validation


def test_daily_snapshots_with_random_labels_score_near_chance(tmp_path):
    TitleModel.train(DATA_DIRECTORY / "titles_daily_snapshots.csv", "category", tmp_path)
    assert json.loads((tmp_path / "metrics.json").read_text())["validation"] < 0.7


def test_import_in_class_order_trains_every_class(tmp_path):
    path = DATA_DIRECTORY / "titles_imported_by_category.csv"
    model = TitleModel.train(path, "category", tmp_path, "bow")
    predictions = model.predict(pd.read_csv(path))
    is_correct = predictions["predicted_label"] == predictions["category"]
    assert is_correct.groupby(predictions["category"]).mean().min() > 0.9


@pytest.mark.parametrize(
    "class_sizes", [[100, 100], [100] * 3, [60] * 10, [20] * 30, [40, 300, 40]]
)
def test_times_grouped_by_class_leave_each_class_in_training(class_sizes):
    labels = np.repeat(np.arange(len(class_sizes)), class_sizes)
    task = create_task(create_columns(len(labels), label=labels, time=range(len(labels))))
    validation_fractions = task.validation["label"].value_counts() / task.train[
        "label"
    ].value_counts().add(task.validation["label"].value_counts(), fill_value=0)
    assert validation_fractions.max() <= 0.5
    assert task.validation["label"].nunique() > len(class_sizes) / 2


def test_recently_added_class_retains_its_oldest_rows():
    labels = np.r_[np.arange(380) % 2, [7] * 20]
    task = create_task(create_columns(400, label=labels, time=range(400)))
    assert list_title_numbers(task)[1] == [*range(340, 380), *range(397, 400)]


def test_class_of_one_late_row_stays_in_training():
    columns = create_columns(40, date=np.repeat(["2024-01", "2024-02", "2024-03", "2024-04"], 10))
    columns["label"][-1] = 7
    task = create_task(columns)
    assert (len(task.train), len(task.validation), task.train["label"].nunique()) == (31, 9, 3)
