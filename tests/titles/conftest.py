import pytest
import yaml

from shelfrank import TitleModel
from shelfrank.titles import training
from shelfrank.titles.inputs import InputSources
from shelfrank.titles.registry import get_model_spec
from shelfrank.titles.settings import TitleSettings
from titles.demo import EVENTS_PATH, SMALL_SETTINGS, TITLES_PATH


@pytest.fixture(scope="session")
def small_preset(checkpoints, tmp_path_factory):
    bert = {"checkpoint": str(checkpoints["bert"]), "learning_rate": [0.003], "epochs": 10}
    path = tmp_path_factory.mktemp("titles-preset") / "small.yaml"
    path.write_text(yaml.safe_dump(SMALL_SETTINGS | {"bert": bert}))
    return path


@pytest.fixture(scope="session")
def encoder_directory(small_preset, tmp_path_factory):
    directory = tmp_path_factory.mktemp("encoder")
    training.pretrain_encoder(EVENTS_PATH, TITLES_PATH, TitleSettings.load(small_preset), directory)
    return directory


@pytest.fixture(scope="session")
def train_small_model(small_preset, encoder_directory):
    def train_model(titles, label_column, directory, model_name, *overrides):
        spec, settings = get_model_spec(model_name), TitleSettings.load(small_preset, overrides)
        sources = InputSources(
            titles,
            EVENTS_PATH if spec.sessions == "required" else None,
            encoder_directory if spec.needs_encoder else None,
        )
        training.train_model(sources, label_column, None, model_name, settings, directory)
        return TitleModel.load(directory)

    return train_model


@pytest.fixture(scope="session")
def default_model_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("default-title-model")
    TitleModel.train(TITLES_PATH, "category", directory)
    return directory
