import pandas as pd
import pytest

from shelfrank.core.errors import ShelfrankError
from shelfrank.tables.columns import Table
from shelfrank.titles.settings import TitleSettings
from shelfrank.titles.task import build_task
from titles.tasks import create_columns, create_task


def test_samples_are_nested_and_have_two_classes():
    task = create_task(create_columns(200, label=[1] + [0] * 199))
    small, large = (task.sample_training_rows(size, seed=1).train for size in (5, 50))
    assert len(small) == 5 and small["label"].nunique() == 2
    assert set(small["title"]) < set(large["title"])
    assert set(large["title"]) != set(task.sample_training_rows(50, seed=2).train["title"])


def test_positive_class_defaults_to_rarer_label():
    columns = create_columns(9, label=["no"] * 2 + ["yes"] * 7)
    assert create_task(columns).positive_index == 0
    assert create_task(columns, positive="yes").positive_index == 1


def test_label_case_setting_controls_spelling_variants():
    columns = create_columns(5, label=["True", "True", "true", "False", "False"])
    with pytest.raises(ShelfrankError, match=r"'True' and 'true' differ only in case.*\(row 2\)"):
        create_task(columns)
    assert create_task(columns, "data.label_case=ignore").classes == ["False", "True"]
    assert len(create_task(columns, "data.label_case=keep").classes) == 3


@pytest.mark.parametrize("label_case", ["check", "ignore", "keep"])
@pytest.mark.parametrize("variant", ["Cafe\u0301 bar", "Café\u00a0bar", "Café  bar\u200b"])
def test_visually_identical_labels_are_one_class(variant, label_case):
    columns = create_columns(6, label=["Café bar", "Café bar", variant, "Tea", "Tea", "\u200b"])
    task = create_task(columns, f"data.label_case={label_case}", positive=variant)
    assert task.classes == ["Café bar", "Tea"] and task.positive_index == 0


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"title": ["a"], "other": [1]}, {}, "missing column 'label'"),
        ({"text": ["a"], "label": [1]}, {}, "set columns.title"),
        (create_columns(9, label="x"), {}, "single class"),
        (create_columns(9, label=""), {}, "no training row"),
        (create_columns(2, split=["train", "test"]), {}, "single class"),
        (create_columns(9), {"positive": "yes"}, "`positive` is 'yes'"),
        (create_columns(3, label=[*"abc"]), {"positive": "a"}, "needs two classes"),
        (create_columns(4, label=["0", "0.0", "1", "1"]), {}, "case or decimals"),
        (create_columns(2), {"needs_test": True}, "too few labeled rows"),
    ],
)
def test_invalid_labels_are_refused(columns, options, message):
    with pytest.raises(ShelfrankError, match=message):
        create_task(columns, **options)


def test_label_column_is_not_read_as_input_column():
    settings, labels = TitleSettings(), ["bags", "toys"] * 5
    frame = pd.DataFrame({"product_name": [*"abcdefghij"], "date": labels, "title": labels})
    table = Table(frame, "file")
    task = build_task(table.drop_column("title"), "date", None, settings, False)
    assert task.classes == labels[:2]
    task = build_task(table.drop_column("date"), "title", None, settings, False)
    assert task.preprocessor.headers["title"] == "product_name"
    assert "bags" not in set(task.train["title"])
