import json
import shutil

import numpy as np
import pandas as pd
import pytest

import layouts
import tiny
from shelfrank import RelevanceModel, Run
from shelfrank.config.settings import Settings
from shelfrank.core.errors import ShelfrankError
from shelfrank.datasets.labels import LABEL_NAMES, PROBABILITY_COLUMNS
from shelfrank.datasets.preparation import PreparedDataset
from shelfrank.evaluation.metrics import SUMMARY_METRICS
from shelfrank.evaluation.offline import evaluate_predictions
from shelfrank.export import exporter
from shelfrank.export.fold_average import SAMPLE_ROWS, load_merged_folds
from shelfrank.export.reference import compute_reference_probabilities
from shelfrank.storage.run_directory import open_run_directory
from shelfrank.training.checkpoints import load_average, load_fold, load_initial_model
from shelfrank.training.trainer import Trainer
from shelfrank.workflow import runner

PROBABILITIES = list(PROBABILITY_COLUMNS)


@pytest.fixture
def rerun(finished_run, tiny_preset, tmp_path):
    """Run again on a copy of the finished run; returns the steps that were rebuilt."""
    out = shutil.copytree(finished_run, tmp_path / "run")

    def read_records():
        return {path.stem: path.read_text() for path in (out / "work/stamps").iterdir()}

    def run(*overrides, data=tiny.DEMO):
        before = read_records()
        runner.run_pipeline(Settings.load(tiny_preset, overrides), data, out)
        return {name for name, record in read_records().items() if record != before.get(name)}

    run.out = out
    return run


def read_submission(out, task):
    return pd.read_csv(out / "submission" / f"task{task}.csv", dtype=str)


def test_run_writes_the_documented_files(finished_run, tiny_preset):
    assert Settings.load(finished_run / "config.yaml") == Settings.load(tiny_preset)
    metrics = json.loads((finished_run / "metrics.json").read_text())
    assert metrics["precision"] == {"tiny": "int8"}
    predictions = pd.read_parquet(finished_run / "predictions.parquet")
    assert (
        metrics["micro_f1"] == (predictions["predicted_label"] == predictions["esci_label"]).mean()
    )

    labels = predictions[PROBABILITIES].idxmax(axis=1).str.removeprefix("p_")
    expected = predictions[["example_id"]].assign(esci_label=labels)
    pd.testing.assert_frame_equal(read_submission(finished_run, 2), expected)
    labels = np.where(predictions["is_substitute"], "substitute", "no_substitute")
    expected = predictions[["example_id"]].assign(substitute_label=labels)
    pd.testing.assert_frame_equal(read_submission(finished_run, 3), expected)
    ranking = read_submission(finished_run, 1)
    assert list(ranking) == ["query_id", "product_id"] and len(ranking) == len(predictions)
    assert ranking["query_id"].factorize()[0].tolist() == sorted(ranking["query_id"].factorize()[0])
    scores = ranking.merge(predictions, how="left").groupby("query_id")["score"]
    assert scores.is_monotonic_decreasing.all()


def test_saved_model_reproduces_the_runs_predictions(finished_run):
    test = tiny.read_demo_table().query("split == 'test'")
    actual = RelevanceModel.load(finished_run / "model").predict(test)
    expected = pd.read_parquet(finished_run / "predictions.parquet")
    for column in (*PROBABILITIES, "score", "is_substitute", "predicted_label"):
        assert actual[column].tolist() == expected[column].tolist()


def test_oof_rows_use_their_own_fold_and_test_rows_the_mean(rerun):
    rerun("export.precision=fp32", "stack.enabled=false")
    trained = rerun.out / "work/train/tiny"
    pair_tokenizer = RelevanceModel.load(rerun.out / "model").engine.encoders[0].pair_tokenizer
    adapter = load_initial_model(trained / "start")

    def predict_with_each_fold(part):
        rows = pair_tokenizer.tokenize_pairs(
            pd.read_parquet(rerun.out / f"work/prepare/{part}.parquet")
        )
        for fold in range(2):
            load_fold(adapter, trained / f"fold{fold}.safetensors")
            yield compute_reference_probabilities(adapter, pair_tokenizer.template, rows)

    oof = pd.read_parquet(rerun.out / "oof.parquet")
    first, second = predict_with_each_fold("train")
    assert np.abs(first - second).max() > 0.01
    np.testing.assert_allclose(
        oof[PROBABILITIES], np.where(oof[["fold"]], second, first), atol=1e-4
    )
    test = pd.read_parquet(rerun.out / "predictions.parquet")
    np.testing.assert_allclose(
        test[PROBABILITIES], sum(predict_with_each_fold("test")) / 2, atol=1e-4
    )


def test_fold_excludes_its_own_rows(rerun, monkeypatch):
    training_rows = []
    monkeypatch.setattr(
        Trainer,
        "fit",
        lambda trainer, rows, *rest, **options: training_rows.append(set(rows)) or [],
    )
    rerun("train.epochs=2")
    fold = pd.read_parquet(rerun.out / "oof.parquet")["fold"]
    assert training_rows == [set(fold.index[fold != number]) for number in range(2)]


def test_only_dependent_steps_are_rebuilt(rerun, tmp_path):
    submitted = {
        "work.submit.predictions.npz",
        "predictions.parquet",
        "submission",
        "metrics.json",
        "report.html",
    }
    stacked = {"work.stack", "model", "work.model_folds.json"} | submitted
    scored = {"work.oof.tiny.train.npy", "work.oof.tiny.test.npy", "oof.parquet"}
    assert rerun() == set()
    table = tiny.read_demo_table()
    table.loc[table["split"] == "test", "product_title"] += " new"
    table.to_csv(tmp_path / "changed.csv", index=False)
    expected = {
        "work.prepare",
        "work.oof.tiny.test.npy",
        "work.oof.untuned_test.npy",
        "oof.parquet",
    }
    expected |= submitted
    assert rerun(data=tmp_path / "changed.csv") == expected
    assert rerun() == expected
    assert rerun("train.fgm_epsilon=0.5", "save_every=5") == set()  # neither is read
    assert rerun("stack.leaves=3") == stacked
    exported = {"work.export.tiny", "work.oof.untuned", "work.oof.untuned_test.npy"}
    assert rerun("export.parity_rows=8") == exported | scored | stacked
    (rerun.out / "submission/task2.csv").unlink()
    assert rerun("export.parity_rows=8") == {"submission"}
    assert {"work.train.tiny.fold0.safetensors", "model"} <= rerun("train.rdrop=true")


def test_partial_rerun_does_not_mix_results(rerun, tiny_preset):
    changed = Settings.load(tiny_preset, ["stack.leaves=3"])
    runner.run_pipeline(changed, tiny.DEMO, rerun.out, until="oof")
    assert Settings.load(rerun.out / "config.yaml") == Settings.load(tiny_preset)
    runner.run_pipeline(changed, tiny.DEMO, rerun.out, until="stack")
    assert Settings.load(rerun.out / "config.yaml") == changed
    assert not (rerun.out / "metrics.json").exists() and not (rerun.out / "submission").exists()


def test_input_row_order_changes_no_probability(finished_run, tiny_preset, tmp_path):
    shuffled = tiny.read_demo_table().sample(frac=1, random_state=0)
    shuffled.to_csv(tmp_path / "shuffled.csv", index=False)
    runner.run_pipeline(Settings.load(tiny_preset), tmp_path / "shuffled.csv", tmp_path / "run")
    first, second = (
        pd.read_parquet(out / "predictions.parquet").sort_values(["query", "product_title"])
        for out in (finished_run, tmp_path / "run")
    )
    np.testing.assert_allclose(first[PROBABILITIES], second[PROBABILITIES], atol=1e-5, rtol=0)


def test_paper_preset_runs_on_the_released_layout(checkpoints, tmp_path, caplog):
    rows = layouts.write_released(tmp_path / "data").query("split == 'test'")
    overrides = [
        "device=cpu",
        f"encoders.infoxlm.checkpoint={checkpoints['xlm-roberta']}",
        f"encoders.deberta.checkpoint={checkpoints['deberta-v2']}",
        "train.epochs=1",
        "export.parity_rows=32",
        "stack.min_leaf_rows=10",
        "stack.max_rounds=40",
    ]
    out = tmp_path / "run"
    runner.run_pipeline(Settings.load("paper", overrides), tmp_path / "data", out)
    metrics = Run.load(out).metrics
    assert metrics["precision"] == {"infoxlm": "fp16", "deberta": "fp16"}
    assert metrics["micro_f1"] > metrics["majority_micro_f1"]
    oof = pd.read_parquet(out / "oof.parquet")
    assert (oof["deberta_p_exact"].notna() == (oof["locale"] == "us")).all()
    assert oof["p_exact"].notna().all() and oof["fold"].nunique() == 4
    assert len(read_submission(out, 1)) == rows["small_version"].sum() < len(rows)
    assert read_submission(out, 3)["example_id"].tolist() == rows["example_id"].astype(str).tolist()
    RelevanceModel.load(out / "model").rank("tent", ["a tent"], allow_missing_fields=True)
    assert "encoders limited to a locale skip those pairs" in caplog.text
    offline = evaluate_predictions(out / "predictions.parquet", tmp_path / "data")
    assert [offline[name] for name in SUMMARY_METRICS] == pytest.approx(
        [metrics[n] for n in SUMMARY_METRICS]
    )


def test_unlabeled_competition_files_get_submissions(tiny_preset, tmp_path):
    _, test = layouts.write_competition(tmp_path / "data")
    runner.run_pipeline(Settings.load(tiny_preset), tmp_path / "data", tmp_path / "run")
    metrics = Run.load(tmp_path / "run").metrics
    assert metrics["micro_f1"] is None and metrics["out_of_fold"]["micro_f1"] > 0
    test = test.astype(str)
    ranking = read_submission(tmp_path / "run", 1)
    assert sorted(ranking.to_numpy().tolist()) == sorted(
        test[list(ranking)][6:].to_numpy().tolist()
    )
    for task in (2, 3):
        ids = read_submission(tmp_path / "run", task)["example_id"]
        assert ids.tolist() == test["example_id"][6 * task :].tolist()
    assert set(read_submission(tmp_path / "run", 2)["esci_label"]) <= set(LABEL_NAMES)


def test_two_classes_and_titles_only(tiny_preset, tmp_path):
    table = tiny.read_demo_table().query("esci_label in ('E', 'I')")
    table[["query", "product_title", "esci_label"]].to_csv(tmp_path / "shop.csv", index=False)
    runner.run_pipeline(Settings.load(tiny_preset), tmp_path / "shop.csv", tmp_path / "run")
    metrics = Run.load(tmp_path / "run").metrics
    predictions = tmp_path / "run/predictions.parquet"
    assert set(pd.read_parquet(predictions)["predicted_label"]) <= {"E", "I"}
    offline = evaluate_predictions(predictions, tmp_path / "shop.csv")
    assert [offline[name] for name in SUMMARY_METRICS] == pytest.approx(
        [metrics[n] for n in SUMMARY_METRICS]
    )


def test_stale_submission_is_removed_without_test_rows(rerun, tmp_path):
    tiny.read_demo_table().query("split == 'train'").to_csv(tmp_path / "train.csv", index=False)
    assert "model" not in rerun(data=tmp_path / "train.csv")
    assert not (rerun.out / "submission").exists()
    assert not (rerun.out / "predictions.parquet").exists()
    assert json.loads((rerun.out / "metrics.json").read_text())["ndcg"] is None


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--set", "train.epoch=1"], "unknown setting 'train.epoch'"),
        (["--set", "data.folds=500"], "500 folds need"),
        (["--set", "encoders.tiny.locales=[us]"], "no encoder covers locale"),
        (["--set", "encoders.b={checkpoint: x, locales: [de]}"], "too few training queries"),
        (["--set", "encoders.b.checkpoint=/no/such/directory"], "cannot load"),
        (["--set", "distil.unjudged=log.csv"], "unless distil.students"),
        (["--until", "unknown"], "unknown stage"),
    ],
)
def test_invalid_arguments_fail_in_one_line_before_training(
    run_cli, tiny_preset, tmp_path, arguments, message
):
    status, _, messages = run_cli(
        "run", tiny_preset, "--data", tiny.DEMO, "--out", tmp_path, *arguments
    )
    assert status == 1
    assert messages.splitlines()[-1].startswith("error: ") and message in messages.splitlines()[-1]
    assert not list(tmp_path.rglob("fold*"))


def test_until_stops_after_its_stage(run_cli, tmp_path):
    assert run_cli("run", "demo", "--out", tmp_path, "--until", "prepare")[0] == 0
    assert [path.stem for path in (tmp_path / "work/stamps").iterdir()] == ["work.prepare"]


def test_unsafe_output_directory_is_refused(tmp_path):
    settings = Settings.load("demo")
    with (
        open_run_directory(tmp_path / "run", []),
        pytest.raises(ShelfrankError, match="another run"),
    ):
        runner.run_pipeline(settings, None, tmp_path / "run", "prepare")
    with pytest.raises(ShelfrankError, match="not a run directory"):
        runner.run_pipeline(settings, None, tmp_path, "prepare")
    inside = shutil.copy(tiny.DEMO, tmp_path / "run")
    with pytest.raises(ShelfrankError, match="inside the output directory"):
        runner.run_pipeline(settings, tmp_path / inside, tmp_path / "run", "prepare")


def test_averaged_folds_export_one_graph_of_the_merged_folds(rerun):
    changed = rerun(
        "encoders.tiny.average_folds=true", "export.precision=fp32", "stack.enabled=false"
    )
    assert not any(".train." in name and "npy" not in name for name in changed)
    assert [path.name for path in (rerun.out / "model").rglob("*.onnx")] == ["fold0.onnx"]
    trained = rerun.out / "work/train/tiny"
    adapter, folds = load_initial_model(trained / "start"), sorted(trained.glob("fold*"))
    pair_tokenizer = RelevanceModel.load(rerun.out / "model").engine.encoders[0].pair_tokenizer
    predictions = pd.read_parquet(rerun.out / "predictions.parquet")
    tokens = pair_tokenizer.tokenize_pairs(tiny.build_test_pairs(predictions))

    def compute_error():
        expected = compute_reference_probabilities(adapter, pair_tokenizer.template, tokens)
        return np.abs(predictions[PROBABILITIES].to_numpy() - expected).max()

    load_average(adapter, folds)
    assert compute_error() > 1e-4
    train = PreparedDataset.load(rerun.out / "work/prepare").train
    sample = pair_tokenizer.tokenize_pairs(train[:SAMPLE_ROWS])
    load_merged_folds(adapter, folds, pair_tokenizer.template, sample)
    assert compute_error() < 1e-5


def test_new_step_version_rebuilds_that_step(rerun, monkeypatch):
    monkeypatch.setattr("shelfrank.workflow.stages.evaluate.REPORT_VERSION", 99)
    assert rerun() == {"report.html"}


def test_rerun_keeps_files_that_the_user_added(rerun, tmp_path):
    user_files = [rerun.out / name for name in ("model/notes.txt", "submission/old/task2.csv")]
    for path in user_files:
        path.parent.mkdir(exist_ok=True)
        path.write_text("user")
    assert {"model", "submission"} <= rerun("stack.leaves=3")
    tiny.read_demo_table().query("split == 'train'").to_csv(tmp_path / "train.csv", index=False)
    rerun(data=tmp_path / "train.csv")
    assert [path.read_text() for path in user_files] == ["user", "user"]
    assert not (rerun.out / "submission/task2.csv").exists()
    assert "notes.txt" not in (rerun.out / "model/manifest.json").read_text()


def test_repeated_options_are_all_used_or_refused(run_cli, tiny_preset, tmp_path):
    table = tiny.read_demo_table()
    table[:200].to_csv(tmp_path / "a.csv", index=False)
    table[200:].to_csv(tmp_path / "b.csv", index=False)
    command = ["run", tiny_preset, "--until", "prepare", "--out", tmp_path / "run"]
    command += ["--data", tmp_path / "a.csv", "--data", tmp_path / "b.csv"]
    assert not run_cli(*command)[0]
    assert len(Run.load(tmp_path / "run").training_pairs) == (table["split"] == "train").sum()
    status, _, messages = run_cli(*command, "--products", "a.csv", "--products", "b.csv")
    assert status and "--products takes one value" in messages


def test_failed_export_keeps_the_previous_model(rerun, finished_run, monkeypatch):
    compute = exporter.compute_reference_probabilities
    monkeypatch.setattr(exporter, "compute_reference_probabilities", lambda *a: compute(*a) + 1e-3)
    with pytest.raises(ShelfrankError, match="fp32"):
        rerun("export.precision=fp32")
    manifest = "model/manifest.json"
    assert (rerun.out / manifest).read_text() == (finished_run / manifest).read_text()
