import pandas as pd
import pytest

from shelfrank.titles import study
from shelfrank.titles.inputs import InputSources
from shelfrank.titles.settings import TitleSettings
from titles.demo import EVENTS_PATH, TITLES, TITLES_PATH


@pytest.fixture
def fitted_models(monkeypatch):
    """The names of the fitted models, in order. The 16th call raises KeyboardInterrupt."""
    names, fit_and_evaluate = [], study.fit_and_evaluate

    def record_call(spec, *arguments, **options):
        names.append(spec.name)
        if len(names) == 16:
            raise KeyboardInterrupt
        return fit_and_evaluate(spec, *arguments, **options)

    monkeypatch.setattr(study, "fit_and_evaluate", record_call)
    return names


def test_interrupted_study_resumes_without_repeating_runs(small_preset, tmp_path, fitted_models):
    grid = "study={models: [bow, byol-linear], sizes: [20, 100, 5000, all], seeds: 2}"
    settings = TitleSettings.load(small_preset, [grid, "byol.pairs=300"])
    sources = InputSources(TITLES_PATH, EVENTS_PATH)
    arguments = sources, ["category", "bulky"], None, settings, tmp_path
    with pytest.raises(KeyboardInterrupt):
        study.run_study(*arguments)
    assert len(pd.read_csv(tmp_path / "runs.csv")) == 12
    report = study.run_study(*arguments)
    runs = pd.read_csv(tmp_path / "runs.csv")
    assert len(runs) == len(fitted_models) - 1 == 24
    assert len(list((tmp_path / "work").glob("byol-*"))) == 1
    scores = runs.query("label == 'category' and model == 'bow' and train_rows == 20")["test"] * 100
    assert f"| bow | {scores.mean():.1f} ± {scores.std():.1f} (" in report
    assert (tmp_path / "curves.png").read_bytes().startswith(b"\x89PNG")


def test_changed_input_reruns_only_models_that_read_it(small_preset, tmp_path, fitted_models):
    grid = "study={models: [bow, prod2vec], sizes: [50], seeds: 1}"
    for frame, epochs in ((TITLES, 1), (TITLES, 1), (TITLES.assign(bulky="no"), 1), (TITLES, 2)):
        overrides = [grid, f"prod2vec={{epochs: {epochs}, metadata: [bulky]}}"]
        settings = TitleSettings.load(small_preset, overrides)
        study.run_study(InputSources(frame, EVENTS_PATH), ["category"], None, settings, tmp_path)
    assert fitted_models == ["bow", "prod2vec", "prod2vec", "prod2vec"]
    assert len(list((tmp_path / "work").glob("prod2vec-*"))) == 3
