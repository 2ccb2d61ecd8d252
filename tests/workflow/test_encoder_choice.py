import pytest

import tiny
from shelfrank import SettingsError
from shelfrank.config.settings import Settings
from shelfrank.workflow import encoder_choice
from shelfrank.workflow.encoder_choice import ENGLISH_CHECKPOINT as ENGLISH
from shelfrank.workflow.encoder_choice import MULTILINGUAL_CHECKPOINT as MULTILINGUAL
from shelfrank.workflow.encoder_choice import SMALL_ENGLISH_CHECKPOINT as SMALL
from shelfrank.workflow.encoder_choice import resolve_encoders

SECOND_ENCODER = "encoders.second={checkpoint: own, data_language: english}"


@pytest.fixture(scope="module")
def pairs():
    pairs = tiny.build_test_pairs(tiny.read_demo_table())
    return {"english": pairs[pairs["locale"] == "us"], "mixed": pairs}


@pytest.mark.parametrize(
    ("language", "is_large", "overrides", "expected"),
    [
        ("english", False, [], [(SMALL, 128, 3)]),
        ("english", True, [], [(ENGLISH, 64, 9)]),
        ("mixed", False, [], [(MULTILINGUAL, 128, 9)]),
        ("mixed", True, [], [(MULTILINGUAL, 64, 9)]),
        ("english", True, ["encoders.minilm.max_length=96"], [(ENGLISH, 96, 9)]),
        ("english", False, ["encoders.minilm.checkpoint=own"], [("own", 128, 9)]),
        ("english", False, ["encoders.minilm.frozen_layers=11"], [(SMALL, 128, 5)]),
        ("english", False, ["encoders.minilm.frozen_layers=4"], [(SMALL, 128, 0)]),
        ("english", False, ["encoders.minilm.layers=10"], [(ENGLISH, 128, 9)]),
        ("english", False, [SECOND_ENCODER], [(SMALL, 128, 3), ("own", 128, 0)]),
        ("mixed", False, [SECOND_ENCODER], [(MULTILINGUAL, 128, 9)]),
    ],
)
def test_encoders_follow_the_language_and_size_of_the_data(
    pairs, monkeypatch, language, is_large, overrides, expected
):
    train = pairs[language]
    monkeypatch.setattr(encoder_choice, "MAX_SMALL_DATA_ROWS", len(train) - is_large)
    resolved = resolve_encoders(Settings.load("quick", overrides), train)
    encoders = resolved.encoders.values()
    assert [(e.checkpoint, e.max_length, e.frozen_layers) for e in encoders] == expected
    assert resolve_encoders(resolved, train) == resolved


def test_student_is_resolved(pairs):
    settings = Settings.load("quick", ["distil.students.a={checkpoint: auto, max_length: auto}"])
    student = resolve_encoders(settings, pairs["english"]).distil.students["a"]
    assert (student.checkpoint, student.max_length) == (SMALL, 128)


def test_data_without_an_encoder_for_its_language_is_refused(pairs):
    settings = Settings.load("quick", ["encoders.minilm.data_language=english"])
    with pytest.raises(SettingsError, match="not all in English"):
        resolve_encoders(settings, pairs["mixed"])
