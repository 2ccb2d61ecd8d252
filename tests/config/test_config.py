from typing import Annotated

import pytest
import yaml

from shelfrank.config.base import Neutral, SettingsSection, check_overrides
from shelfrank.config.settings import Settings
from shelfrank.config.stacking import StackSettings
from shelfrank.config.training import ExportSettings, TrainSettings
from shelfrank.core.errors import ShelfrankError


@pytest.mark.parametrize("preset", ["demo", "quick", "paper"])
def test_resolved_settings_round_trip(preset, tmp_path):
    settings = Settings.load(preset, ["train.learning_rate=3e-5", "seed=7"])
    assert (settings.train.learning_rate, settings.seed) == (3e-5, 7)
    (tmp_path / "config.yaml").write_text(settings.to_yaml())
    assert Settings.load(tmp_path / "config.yaml") == settings


def test_paper_preset_matches_the_paper():
    settings = Settings.load("paper")
    assert {name: (e.checkpoint, e.locales) for name, e in settings.encoders.items()} == {
        "infoxlm": ("microsoft/infoxlm-large", None),
        "deberta": ("microsoft/deberta-v3-large", ["us"]),
    }
    assert settings.train.fgm and settings.train.rdrop and settings.train.hard_samples
    assert (settings.data.folds, settings.export.precision, settings.device) == (4, "fp16", "cuda")


def test_one_student_setting_keeps_the_other_defaults():
    assert Settings.load("quick", ["distil.train.epochs=2"]) == Settings.load("quick")


@pytest.mark.parametrize("header", ["Item #", "#", "No", "Grade: 0-3", "010", "[id]"])
def test_header_override_is_not_parsed_as_yaml(header):
    for typed in (header, f'"{header}"'):
        assert Settings.load("quick", [f"columns.query={typed}"]).columns.query == header


def test_null_removes_an_encoder():
    assert list(Settings.load("paper", ["encoders.deberta=null"]).encoders) == ["infoxlm"]


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("train.epoch=3", "unknown setting 'train.epoch'"),
        ("train.epoch=null", "unknown setting 'train.epoch'"),
        ("train.epochs.more=3", "unknown setting 'train.epochs.more'"),
        ("train.epochs=many", "'train.epochs'.*got 'many'"),
        ("train.epochs=", "must be key=value"),
        ("encoders.minilm.max_length=16", "max_length': .* 32, .*max_length': .* 'auto', got 16"),
        ("data.folds=1", "'data.folds'"),
        ("encoders.other.max_length=64", "missing setting 'encoders.other.checkpoint'"),
        ("encoders.A/b.checkpoint=x", "encoders.A/b"),
        ("train.epochs", "must be key=value"),
        ("seed=[", "not valid YAML"),
    ],
)
def test_invalid_override_error_names_the_key(override, message):
    with pytest.raises(ShelfrankError, match=message):
        Settings.load("quick", [override])


def test_settings_file_cannot_execute_code(tmp_path):
    (tmp_path / "a.yaml").write_text(yaml.dump({"seed": print}))
    with pytest.raises(ShelfrankError, match="not valid YAML"):
        Settings.load(tmp_path / "a.yaml")


def test_dict_overrides_equal_string_overrides(tmp_path):
    overrides = {"train.epochs": 3, "encoders.minilm.checkpoint": tmp_path, "data": {"folds": 5}}
    strings = ["train.epochs=3", f"encoders.minilm.checkpoint={tmp_path}", "data.folds=5"]
    assert Settings.load("quick", overrides) == Settings.load("quick", strings)


def test_new_field_at_its_neutral_value_keeps_the_cache_key():
    class Before(SettingsSection):
        epochs: int = 2

    class After(Before):
        smoothing: Annotated[float, Neutral(0)] = 0.1

    expected = Before().get_cache_values("epochs")
    assert After(smoothing=0).get_cache_values("epochs", "smoothing") == expected
    assert After().get_cache_values("epochs", "smoothing") == expected | {"smoothing": 0.1}


def test_every_field_that_a_step_reads_is_in_its_cache_key():
    train = TrainSettings(
        fgm=True,
        rdrop=True,
        hard_samples=True,
        listwise_weight=1,
        unrelated_share=0.1,
        class_balance=1,
    )
    assert train.get_cache_fields() == train.model_dump()
    added_by_stage = {"external", "untuned_fallback"}  # with the digests of their inputs
    assert {*StackSettings().get_cache_fields(10**9), *added_by_stage} == set(
        StackSettings.model_fields
    )
    # The key has the precisions that `precision` resolves to.
    assert ExportSettings().get_cache_fields() == ExportSettings().model_dump(exclude={"precision"})


@pytest.mark.parametrize("override", ["data.folds=3", "data={labels: {1: E}, folds: 3}"])
def test_override_that_a_command_ignores_is_refused(override):
    supported = ("columns", "data.labels")
    check_overrides(["columns.query=Search", "data={labels: {1: E}}"], supported, "predict")
    with pytest.raises(ShelfrankError, match=r"predict does not use the setting 'data\.folds'"):
        check_overrides([override], supported, "predict")


def test_override_changes_only_one_use_of_a_yaml_alias(tmp_path):
    (tmp_path / "alias.yaml").write_text("encoders: {a: &shared {checkpoint: x}, b: *shared}")
    encoders = Settings.load(tmp_path / "alias.yaml", ["encoders.a.checkpoint=y"]).encoders
    assert (encoders["a"].checkpoint, encoders["b"].checkpoint) == ("y", "x")


def test_loading_does_not_modify_the_overrides():
    overrides = {"train": {"epochs": 3}, "train.batch_size": 8}
    assert Settings.load("demo", overrides).train.batch_size == 8
    assert overrides["train"] == {"epochs": 3}
