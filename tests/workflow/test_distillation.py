import json
import shutil

import numpy as np
import pytest

import tiny
from shelfrank import RelevanceModel, Run
from shelfrank.config.settings import Settings
from shelfrank.config.training import StudentSettings
from shelfrank.core.errors import ShelfrankError
from shelfrank.datasets.preparation import PreparedDataset
from shelfrank.workflow import distillation, runner
from shelfrank.workflow.stages import distil as distil_stage


def run_and_read_metrics(settings, directory):
    runner.run_pipeline(settings, tiny.DEMO, directory)
    return Run.load(directory).metrics


def test_student_learns_from_the_ensemble_and_is_selected_on_withheld_queries(
    tiny_preset, checkpoints, tmp_path, monkeypatch
):
    table, out, training_calls = tiny.read_demo_table(), tmp_path / "run", []
    unjudged = table.drop(columns=["esci_label", "split"]).assign(
        product_title=table["product_title"].shift(1, fill_value="tent")
    )
    unjudged.to_csv(tmp_path / "unjudged.csv", index=False)
    students = {"shallow": {"checkpoint": str(checkpoints["deberta-v2"]), "layers": 1}}
    students["other"] = {"checkpoint": str(checkpoints["bert"]), "layers": 2, "frozen_layers": 1}
    distil = {"students": students, "unjudged": str(tmp_path / "unjudged.csv"), "label_weight": 0}
    distil["train"] = {"learning_rate": 3e-3, "rdrop": True, "mixed_precision": "fp32"}
    train = distil_stage.train_student
    monkeypatch.setattr(
        distil_stage, "train_student", lambda *a: (training_calls.append(a), train(*a))
    )
    settings = Settings.load(tiny_preset, [f"distil={json.dumps(distil)}"])
    result = run_and_read_metrics(settings, out)["student"]

    rows, (pairs, targets, *_) = PreparedDataset.load(out / "work/prepare"), training_calls[0]
    withheld = rows.train[~rows.train["query"].isin(pairs["query"])]
    excluded_queries = {*withheld["query"], *rows.test["query"]}
    assert len(rows.train) == (table["split"] == "train").sum()  # the ensemble loses no row
    assert len(withheld) == result["withheld"]["the ensemble"]["rows"] > 20
    assert not excluded_queries & set(pairs["query"])
    retained = unjudged[~unjudged["query"].isin(excluded_queries)]
    teacher_output = RelevanceModel.load(out / "model").predict(retained)["p_exact"]
    np.testing.assert_allclose(
        np.sort(targets[len(rows.train) - len(withheld) :, 0]), np.sort(teacher_output)
    )

    scores = {name: result["withheld"][name]["micro_f1"] for name in students}
    assert scores[result["chosen"]] == max(scores.values())
    predictions = RelevanceModel.load(out / "student").predict(table[table["split"] == "test"])
    assert (
        result["test"]["micro_f1"]
        == (predictions["predicted_label"] == predictions["esci_label"]).mean()
    )
    assert "Chosen: " + result["chosen"] in (out / "report.html").read_text(encoding="utf-8")

    shutil.move(out / "model", tmp_path / "deployed")  # saving it again retrains no student
    runner.run_pipeline(settings, tiny.DEMO, out)
    assert len(training_calls) == 2
    assert RelevanceModel.load(out / "student").engine.stacker.residual_model is None

    settings = Settings.load(tiny_preset, [f"distil={json.dumps(distil)}", "distil.stack=true"])
    stacked, student = run_and_read_metrics(settings, out)["student"], out / "student"
    assert len(training_calls) == 2 and RelevanceModel.load(student).engine.stacker.residual_model
    predictions = RelevanceModel.load(student).predict(table[table["split"] == "test"])
    assert (
        stacked["test"]["micro_f1"]
        == (predictions["predicted_label"] == predictions["esci_label"]).mean()
    )
    assert stacked["test"]["micro_f1"] > result["test"]["micro_f1"]

    assert "student" not in run_and_read_metrics(Settings.load(tiny_preset), out)
    assert not (out / "student").exists()


def test_student_trains_on_unrelated_pairs_with_the_gains(
    tiny_preset, checkpoints, tmp_path, monkeypatch
):
    def capture_training_set(_, training_set, *arguments, **options):
        raise StopIteration(training_set)

    monkeypatch.setattr(distillation, "Trainer", capture_training_set)
    overrides = {"distil.train.unrelated_share": 0.1, "data.gains": [3, 2, 1, 0]}
    settings, pairs = (
        Settings.load(tiny_preset, overrides),
        tiny.build_test_pairs(tiny.read_demo_table())[:100],
    )
    student, targets = StudentSettings(checkpoint=str(checkpoints["bert"])), np.full((100, 4), 0.25)
    with pytest.raises(StopIteration) as error:
        distillation.train_student(pairs, targets, student, False, settings, None, tmp_path)
    assert error.value.value.targets[100:].tolist() == [[0, 0, 0, 1]] * 10
    assert error.value.value.gains.tolist() == [3, 2, 1, 0]


def test_only_judged_targets_include_labels():
    targets = distillation.mix_soft_targets(np.full((2, 4), 0.25), np.eye(4)[[1]], 0.2)
    np.testing.assert_allclose(targets, [[0.2, 0.4, 0.2, 0.2], [0.25] * 4])


def test_invalid_student_fails_before_training(tiny_preset, checkpoints, tmp_path):
    student = f"distil.students.deep={{checkpoint: {checkpoints['bert']}, layers: 9}}"
    with pytest.raises(ShelfrankError, match="only 3 layers"):
        runner.run_pipeline(Settings.load(tiny_preset, [student]), tiny.DEMO, tmp_path)
    bare = shutil.copytree(
        checkpoints["bert"], tmp_path / "bare", ignore=lambda *_: ["model.safetensors"]
    )
    student = f"distil.students.bare.checkpoint={bare}"
    with pytest.raises(ShelfrankError, match=r"distil\.students\.NAME.checkpoint"):
        runner.run_pipeline(Settings.load(tiny_preset, [student]), tiny.DEMO, tmp_path / "run")
    assert not list(tmp_path.rglob("work/train"))


def test_unjudged_pairs_need_the_trained_fields(tiny_preset, tmp_path):
    tiny.read_demo_table().drop(columns="product_brand").to_csv(tmp_path / "log.csv", index=False)
    distil = {"students": {"a": {"checkpoint": "unused"}}, "unjudged": str(tmp_path / "log.csv")}
    settings = Settings.load(tiny_preset, {"distil": distil})
    with pytest.raises(ShelfrankError, match=r"log\.csv: missing column 'product_brand'"):
        runner.run_pipeline(settings, tiny.DEMO, tmp_path / "run", "prepare")
