import pytest

from shelfrank.config.training import TrainSettings


@pytest.mark.parametrize(
    ("switch", "parameter"),
    [("fgm", "fgm_epsilon"), ("rdrop", "rdrop_weight"), ("hard_samples", "hard_share")],
)
@pytest.mark.parametrize("is_enabled", [False, True])
def test_parameter_enters_the_cache_key_only_if_enabled(switch, parameter, is_enabled):
    first, second = (
        TrainSettings(**{switch: is_enabled, parameter: value}).get_cache_fields()
        for value in (0.5, 0.6)
    )
    assert (first != second) == is_enabled
