import shutil

import shelfrank
import tiny
from shelfrank import Run
from shelfrank.storage.schemas.operating_points import OperatingPointRecord
from shelfrank.workflow.operating_points import select_cheapest_point


def test_cheapest_point_within_the_loss_is_selected():
    points = [
        OperatingPointRecord("a", length, ndcg, 1.0, float(length))
        for length, ndcg in ((16, 0.70), (32, 0.796), (64, 0.80))
    ]
    lengths = [select_cheapest_point(points, loss).length for loss in (0, 0.005, 0.2)]
    assert lengths == [64, 32, 16]


def test_saved_model_has_the_selected_encoder_and_length(finished_run, tiny_preset, tmp_path):
    directory = shutil.copytree(finished_run, tmp_path / "run")
    encoder = Run.load(directory).settings.encoders["tiny"].model_dump()
    overrides = {
        "encoders.one_layer": encoder | {"layers": 1, "frozen_layers": 0, "scoring_length": 16},
        "select": {"lengths": [16, 512], "max_ndcg_loss": 1},
    }
    run = shelfrank.train(tiny_preset, tiny.DEMO, directory, overrides)
    points = run.metrics["out_of_fold"]["operating_points"]
    assert {point["name"]: point["selected"] for point in points} == {
        "tiny, 16 tokens": False,
        "tiny, 128 tokens": False,
        "one_layer, 16 tokens": True,
        "one_layer, 128 tokens": False,
    }
    (saved,) = run.model.engine.encoders
    assert (saved.name, saved.pair_tokenizer.max_length) == ("one_layer", 16)
    assert set(run.parity["encoder"]) == {"one_layer"}
    test = tiny.read_demo_table().query("split == 'test'")
    assert run.model.predict(test)["score"].tolist() == run.predictions["score"].tolist()
    assert "one_layer, 16 tokens" in (directory / "report.html").read_text()

    rerun = shelfrank.train(directory / "config.yaml", tiny.DEMO, directory, until="export")
    assert not rerun.settings.select.lengths and rerun.settings.encoders == run.settings.encoders
