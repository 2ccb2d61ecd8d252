from shelfrank.config.stacking import StackSettings


def test_disabled_stacking_has_no_other_cache_field():
    assert StackSettings(enabled=False, leaves=3).get_cache_fields(10**9) == {"enabled": False}


def test_max_rows_is_a_cache_field_only_when_it_limits_the_rows():
    settings = StackSettings(max_rows=100)
    added_by_stage = {"external", "untuned_fallback"}  # with the digests of their inputs
    assert settings.get_cache_fields(101) == settings.model_dump(exclude=added_by_stage)
    assert settings.get_cache_fields(100) == settings.model_dump(
        exclude={"max_rows", *added_by_stage}
    )
