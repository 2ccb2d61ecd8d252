import sys

import numpy as np
import pytest

from shelfrank.datasets.pairs import get_group_ids
from shelfrank.stacking import fit
from shelfrank.stacking.external import list_external_columns
from shelfrank.stacking.features.registry import FEATURE_GROUPS
from shelfrank.stacking.fit import fit_stacker
from stacking.helpers import SETTINGS, generate_probabilities


def get_choices(details):
    return {comparison["kept"] for comparison in details["stacking"].values()}


def test_stacking_is_selected_where_it_scores_higher(train, fit_result):
    _, out_of_fold, details = fit_result
    assert get_choices(details) == {"stacked"}
    assert np.mean(out_of_fold.predicted == train["label"]) > 0.7
    assert list(details["stacking"]) == ["alone", "classes", "ranking", "substitute"]
    assert list(details["stacking"]["classes"]) == ["blend", "stacked", "kept"]
    assert list(details["micro_f1_in_lists_of"]) == ["1", "4"]


def test_encoder_mean_is_selected_where_stacking_does_not_score_higher(train):
    perfect = {"a": 0.05 + 0.8 * np.eye(4)[train["label"]]}
    stacker, _, details = fit_stacker(train, perfect, SETTINGS, seed=0)
    assert get_choices(details) == {"blend"}
    assert stacker.residual_model is None and stacker.get_feature_importance() == {}
    predictions = stacker.predict(train, perfect, get_group_ids(train))
    assert predictions.predicted.tolist() == train["label"].tolist()


def test_disabled_stacking_returns_the_encoder_mean(train):
    probabilities = generate_probabilities(len(train))
    settings = SETTINGS.model_copy(update={"enabled": False, "rare_class_budget": 1})
    stacker, predictions, details = fit_stacker(train, {"a": probabilities}, settings, seed=0)
    assert stacker.residual_model is None and details == {"stacking": {}}
    np.testing.assert_array_equal(predictions.probabilities, probabilities)
    np.testing.assert_array_equal(predictions.predicted, probabilities.argmax(axis=1))


def test_stacker_is_scored_on_held_out_queries(train, encoder_probabilities):
    # Each query gets one random label, which a model can memorize but not predict.
    group_ids = train["query"].factorize()[0]
    labels = np.random.default_rng(0).integers(4, size=group_ids.max() + 1)[group_ids]
    *_, details = fit_stacker(train.assign(label=labels), encoder_probabilities, SETTINGS, seed=0)
    assert details["stacking"]["classes"]["stacked"] < 0.4


def test_fitting_without_list_features_does_not_import_lightgbm_in_the_caller(
    train, encoder_probabilities, monkeypatch
):
    monkeypatch.setitem(sys.modules, "lightgbm", None)  # importing it raises ImportError
    settings = SETTINGS.model_copy(update={"per_query": False})
    stacker, *_ = fit_stacker(train, encoder_probabilities, settings, seed=0)
    list_features = {name for g in FEATURE_GROUPS if g.depends_on_list for name in g.definitions}
    assert list_features.isdisjoint(stacker.residual_model.trees.feature_names)
    assert sum(stacker.get_feature_importance().values()) == pytest.approx(1)


def test_rare_class_budget_changes_only_the_predicted_class(
    train, encoder_probabilities, fit_result, monkeypatch
):
    monkeypatch.setattr(fit, "fit_class_weights", lambda *_: [1, 1, 100, 1])
    settings = SETTINGS.model_copy(update={"rare_class_budget": 0.5})
    _, weighted, _ = fit_stacker(train, encoder_probabilities, settings, seed=0)
    unweighted = fit_result[1]
    assert np.sum(weighted.predicted == 2) > np.sum(unweighted.predicted == 2)
    np.testing.assert_equal(vars(weighted) | {"predicted": 0}, vars(unweighted) | {"predicted": 0})


def test_max_rows_samples_whole_queries_and_predicts_the_rest(
    train, encoder_probabilities, monkeypatch
):
    samples, build_training_set = [], fit.build_training_set

    def record_sample(sample, *arguments):
        samples.append(sample)
        return build_training_set(sample, *arguments)

    monkeypatch.setattr(fit, "build_training_set", record_sample)
    settings = SETTINGS.model_copy(update={"max_rows": 300})
    stacker, out_of_fold, _ = fit_stacker(train, encoder_probabilities, settings, seed=0)
    is_sampled = train["query"].isin(samples[0]["query"]).to_numpy()
    assert 250 < is_sampled.sum() == len(samples[0]) < 350 and samples[0]["fold"].nunique() == 3
    in_sample = stacker.predict(train, encoder_probabilities, get_group_ids(train)).probabilities
    np.testing.assert_array_equal(out_of_fold.probabilities[~is_sampled], in_sample[~is_sampled])
    assert not np.allclose(out_of_fold.probabilities[is_sampled], in_sample[is_sampled])


def test_external_model_joins_the_encoder_mean(train):
    own, external = generate_probabilities(len(train)), 0.05 + 0.8 * np.eye(4)[train["label"]]
    external[0] = np.nan
    pairs = train.assign(**dict(zip(list_external_columns("big"), external.T, strict=True)))
    settings = SETTINGS.model_copy(update={"enabled": False})
    stacker, *_ = fit_stacker(pairs, {"a": own}, settings, 0, external_models=["big"])
    predictions = stacker.predict(pairs, {"a": own}, get_group_ids(pairs))
    np.testing.assert_allclose(predictions.probabilities, np.nanmean([own, external], axis=0))
