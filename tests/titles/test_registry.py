import pkgutil

import pytest

from shelfrank.core.errors import SettingsError
from shelfrank.titles import models
from shelfrank.titles.registry import MODEL_SPECS
from shelfrank.titles.settings import TitleSettings

MODEL_SECTIONS = ("fasttext", "prod2vec", "bert", "cnn", "byol")


def test_registry_entries_match_model_modules():
    module_names = {module.name for module in pkgutil.iter_modules(models.__path__)}
    assert module_names == {spec.name.replace("-", "_") for spec in MODEL_SPECS}
    for spec in MODEL_SPECS:
        assert hasattr(models.import_model_module(spec), "refit") == spec.can_refit


def test_every_model_setting_is_in_a_cache_key():
    settings = TitleSettings()
    keys = [key for spec in MODEL_SPECS for key in spec.list_settings(has_encoder=False)]
    assert set(settings.collect_cache_values(MODEL_SECTIONS)) <= set(
        settings.collect_cache_values(keys)
    )


def test_presets_load_and_unknown_study_model_is_refused():
    assert TitleSettings.load("paper").fasttext.autotune_seconds == 300
    assert TitleSettings.load("quick").study.seeds == 2
    with pytest.raises(SettingsError, match="unknown model 'svn'"):
        TitleSettings.load(None, ["study.models=[svn]"])
