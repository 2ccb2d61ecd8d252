import pytest

from shelfrank.titles.fine_tuning import plan_schedule
from shelfrank.titles.settings import TitleSettings


@pytest.mark.parametrize(
    ("overrides", "row_count", "expected"),
    [
        ([], 1000, (32, 19)),
        ([], 5000, (32, 5)),
        ([], 160, (10, 38)),
        (["bert.epochs=2"], 999, (32, 2)),
    ],
)
def test_quick_preset_has_minimum_step_count_unless_epochs_is_set(overrides, row_count, expected):
    assert plan_schedule(TitleSettings.load("quick", overrides).bert, row_count) == expected
