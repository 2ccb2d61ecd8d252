import pytest

from shelfrank import ShelfrankError, TitleModel
from titles.demo import EVENTS_PATH, TITLES, TITLES_PATH


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"model": "svn"}, "unknown model 'svn'"),
        ({"model": "byol"}, "needs `sessions` or `encoder`"),
        ({"precision": 95}, "`precision` must be above 0 and below 1"),
        ({"model": "svm", "sessions": EVENTS_PATH}, "training svm does not use `sessions`"),
        ({"model": "cnn", "encoder": "encoder"}, "does not use `encoder`"),
        ({"model": "byol", "encoder": "encoder", "sessions": EVENTS_PATH}, "not use `sessions`"),
        ({"model": "byol", "encoder": "encoder", "overrides": ["cnn.filters=8"]}, "'cnn.filters'"),
        ({"overrides": ["cnn={epochs: 2}"]}, "does not use the setting 'cnn.epochs'"),
        ({"overrides": ["device=cuda"]}, "does not use the setting 'device'"),
        ({"overrides": ["study.seeds=2"]}, "does not use the setting 'study.seeds'"),
        ({"overrides": ["data.test_share=0.3"]}, "does not use the setting 'data.test_share'"),
        ({"overrides": ["columns.user_id=Visitor"]}, "does not use the setting 'columns.user_id'"),
        ({"overrides": ["files.separator=;"]}, "'files.separator' has no effect"),
        (
            {"model": "prod2vec", "sessions": EVENTS_PATH, "overrides": ["columns.split=Part"]},
            "missing column 'Part'",
        ),
    ],
)
def test_missing_or_ignored_argument_is_refused(tmp_path, arguments, message):
    with pytest.raises(ShelfrankError, match=message):
        TitleModel.train(TITLES, "bulky", tmp_path / "model", **arguments)
    assert not list(tmp_path.iterdir())


def test_language_other_than_encoder_language_is_refused(encoder_directory, tmp_path):
    arguments = {"encoder": encoder_directory, "overrides": ["data.language=es"]}
    with pytest.raises(ShelfrankError, match="was pretrained with 'en'"):
        TitleModel.train(TITLES, "bulky", tmp_path, "byol", **arguments)


def test_pretrain_refuses_supervised_setting(run_cli, tmp_path):
    command = ("titles", "pretrain", EVENTS_PATH, "--titles", TITLES_PATH, "--out", tmp_path)
    assert "does not use the setting 'cnn.epochs'" in run_cli(*command, "--set", "cnn.epochs=2")[2]
