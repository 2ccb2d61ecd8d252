import shutil

import numpy as np
import pytest

import shelfrank
import tiny
from shelfrank import InputError, Run
from shelfrank.config.settings import Settings
from shelfrank.datasets.labels import LABEL_CODES, PROBABILITY_COLUMNS
from shelfrank.datasets.predictions import Predictions
from shelfrank.datasets.preparation import PreparedDataset
from shelfrank.workflow.resolution import resolve_dataset

COLUMNS = list(PROBABILITY_COLUMNS)


@pytest.fixture
def external():
    """Shuffled probabilities that favor the judged label in most rows."""
    table, rng = tiny.read_demo_table().sample(frac=1, random_state=0), np.random.default_rng(0)
    labels = table["esci_label"].map(LABEL_CODES.index).to_numpy()
    labels = np.where(rng.random(len(table)) < 0.05, rng.integers(4, size=len(table)), labels)
    table[COLUMNS] = 0.01 + 0.96 * np.eye(4)[labels]
    return table


def test_external_model_is_stacked_and_then_required(finished_run, tiny_preset, external, tmp_path):
    external[["query", "product_title", *COLUMNS]].to_csv(path := tmp_path / "big.csv", index=False)
    directory = shutil.copytree(finished_run, tmp_path / "run")
    run = shelfrank.train(tiny_preset, tiny.DEMO, directory, {"stack.external": [str(path)]})
    assert not np.allclose(run.predictions["score"], Run.load(finished_run).predictions["score"])
    test = external[external["split"] == "test"].sort_index()
    with pytest.raises(InputError, match="big_p_exact"):
        run.model.predict(test)
    scored = run.model.predict(test.rename(columns={name: f"big_{name}" for name in COLUMNS}))
    np.testing.assert_allclose(scored["score"], run.predictions["score"], atol=1e-9)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t[t["split"] == "train"], r"no probabilities for (\d+) of the \1 test pairs"),
        (lambda t: t.drop(columns="query"), "expected key columns"),
        (lambda t: t.assign(p_exact=2.0), "sum to 1"),
        (
            lambda t: t.assign(**{c: t[c].to_numpy()[::-1] for c in COLUMNS}),
            "no better than chance",
        ),
        (
            lambda t: t.assign(
                **{c: 1.0 * (t["esci_label"] == k) for c, k in zip(COLUMNS, "ESCI", strict=True)}
            ),
            "expected out-of-fold",
        ),
    ],
)
def test_misaligned_external_file_is_refused(finished_run, external, tmp_path, change, message):
    change(external).to_csv(path := tmp_path / "other.csv", index=False)
    settings = Settings.load("quick", {"stack.external": [str(path)]})
    with pytest.raises(InputError, match=message):
        resolve_dataset(settings, PreparedDataset.load(finished_run / "work/prepare"))


def test_few_judgments_keep_the_untuned_order(tiny_preset, tmp_path, run_cli, monkeypatch):
    monkeypatch.setattr("shelfrank.workflow.stages.untuned.SAMPLE_QUERY_COUNT", 5)
    monkeypatch.setattr("shelfrank.workflow.stages.untuned.SAMPLE_ROW_COUNT", 10)
    table = tiny.read_demo_table().query("product_locale == 'us'")
    table["part"] = table["query"].factorize()[0] % 3
    overrides = {"stack.untuned_fallback": True, "data.fold_column": "part"}
    run = shelfrank.train(tiny_preset, table, tmp_path / "run", overrides)
    assert run.metrics["out_of_fold"]["untuned_fallback"]["kept"] == "untuned"
    assert set(run.losses["fold"]) == {0, 1, 2}
    assert run.metrics["baselines"]["untuned"]["scored_fraction"] < 1
    assert np.isfinite(Predictions.load(run.directory / "work/stack/predictions.npz").score).all()
    test = table[table["split"] == "test"]
    scores = run.model.predict(test, explain=True)["score"]
    assert scores.tolist() == run.predictions["score"].tolist()
    assert run_cli("export", run.directory, "--target", "cpu", "--out", tmp_path / "cpu")[0] == 0
    assert shelfrank.RelevanceModel.load(tmp_path / "cpu").predict(test)["score"].equals(scores)


def test_run_trains_from_a_teacher_alone(tiny_preset, external, tmp_path):
    external.loc[external["split"] == "train", "esci_label"] = ""
    overrides = {
        "data.soft_labels": COLUMNS,
        "data.gains": [3, 2, 1, 0],
        "train.listwise_weight": 1,
        "train.unrelated_share": 0.1,
    }
    run = shelfrank.train(tiny_preset, external, tmp_path, overrides)
    assert run.metrics["micro_f1"] > run.metrics["majority_micro_f1"]
    assert run.metrics["out_of_fold"]["rows"] == 0
    assert 1.5 < run.predictions["score"].max() <= 3


def test_external_run_is_read_with_the_configured_headers(finished_run, external, tmp_path):
    (directory := tmp_path / "other").mkdir()
    table = external[["query", "product_title", "product_locale", *COLUMNS]]
    is_test, headers = external["split"] == "test", {"query": "term", "product_title": "heading"}
    table[~is_test].to_parquet(directory / "oof.parquet")
    table[is_test].rename(columns=headers).to_parquet(directory / "predictions.parquet")
    settings = Settings.load("quick", {"stack.external": [str(directory)], "columns": headers})
    test = resolve_dataset(settings, PreparedDataset.load(finished_run / "work/prepare")).test
    np.testing.assert_allclose(
        test["feature:other_p_exact"], table["p_exact"][is_test].sort_index()
    )


def test_run_cannot_stack_its_own_outputs(finished_run, tiny_preset, tmp_path):
    directory = shutil.copytree(finished_run, tmp_path / "run")
    with pytest.raises(InputError, match="is inside the output directory"):
        shelfrank.train(tiny_preset, tiny.DEMO, directory, {"stack.external": [str(directory)]})


def test_students_combine_with_a_teacher_and_an_external_model(
    tiny_preset, checkpoints, external, tmp_path, run_cli
):
    table = external.query("product_locale == 'us'").copy()
    table.loc[table["split"] == "train", "esci_label"] = ""
    smoothed = table.assign(
        **{name: np.where(table.index % 9, table[name], 0.25) for name in COLUMNS}
    )
    smoothed[["query", "product_title", *COLUMNS]].to_csv(tmp_path / "big.csv", index=False)
    student = {"checkpoint": str(checkpoints["bert"]), "layers": 1}
    distil = {"students": {"a": student, "b": student}, "unjudged": str(tmp_path / "log.csv")}
    overrides = {
        "data.soft_labels": COLUMNS,
        "stack": {"enabled": False, "external": [str(tmp_path / "big.csv")]},
        "distil": distil | {"train": {"epochs": 1, "mixed_precision": "fp32"}},
    }

    def train_until(stage):
        return shelfrank.train(tiny_preset, table, tmp_path / "run", overrides, until=stage)

    table.to_csv(tmp_path / "log.csv", index=False)
    with pytest.raises(InputError, match=r"distil\.unjudged: .*big_p_exact"):
        train_until("prepare")
    teacher_probabilities = []
    for values in ((0.7, 0.1, 0.1, 0.1), (0.1, 0.1, 0.1, 0.7)):
        columns = {f"big_{name}": value for name, value in zip(COLUMNS, values, strict=True)}
        table.head(40).assign(**columns).to_csv(tmp_path / "log.csv", index=False)
        run = train_until("evaluate")
        teacher_probabilities.append(np.load(run.directory / "work/distil/teacher.npy")[-1])
    assert teacher_probabilities[0][0] > teacher_probabilities[1][0]
    assert len(run.student.predict(table.head(3))) == 3
    status, _, stderr = run_cli("audit", run.directory, "--out", tmp_path / "audit.csv")
    assert status == 0 and "wrote 0 of the 0 training judgments" in stderr
