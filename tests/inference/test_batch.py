import pandas as pd
import pytest

import tiny
from shelfrank import RelevanceModel
from shelfrank.inference import batch
from shelfrank.inference.partitions import QueryPartitions


def test_output_inside_the_model_is_refused(run_cli, finished_run):
    out = finished_run / "model/scored.csv"
    assert "model" in run_cli("predict", out.parent, tiny.DEMO, "--out", out)[2]


def test_interrupted_predict_resumes_unless_the_pairs_changed(
    run_cli, finished_run, tmp_path, monkeypatch
):
    table, model = tiny.read_demo_table(), finished_run / "model"
    pairs, out = tmp_path / "pairs.parquet", tmp_path / "out.parquet"
    score_partition, scored = QueryPartitions.score, []

    def predict(table, stop_at=None):
        def score_or_interrupt(partitions, index, *arguments):
            if index == stop_at:
                raise KeyboardInterrupt
            scored.append(index)
            return score_partition(partitions, index, *arguments)

        scored.clear()
        table.to_parquet(pairs)
        monkeypatch.setattr(QueryPartitions, "score", score_or_interrupt)
        if stop_at:
            assert run_cli("predict", model, pairs, "--out", out)[0]
        else:
            assert not run_cli("predict", model, pairs, "--out", out)[0]
            expected = RelevanceModel.load(model).predict(table)
            pd.testing.assert_frame_equal(pd.read_parquet(out), expected, check_exact=True)
            assert sorted(tmp_path.iterdir()) == [out, pairs]
        return scored

    monkeypatch.setattr(batch, "PARTITION_ROWS", 150)
    assert predict(table, stop_at=2) == [0, 1] and not out.exists()
    assert predict(table) == [2, 3]
    predict(table, stop_at=2)
    assert predict(table.assign(product_title=table["product_title"] + " red")) == [0, 1, 2, 3]


@pytest.mark.parametrize("chunk_rows", [2, 100])
def test_quepid_query_without_results_is_skipped(
    run_cli, finished_run, tmp_path, monkeypatch, chunk_rows
):
    products = tiny.read_demo_table().filter(like="product_").head(3).assign(product_id=[*"abc"])
    products.to_csv(catalog := tmp_path / "catalog.csv", index=False)
    rows = [f"lamp,{product_id},1" for product_id in products["product_id"]]
    monkeypatch.setattr(batch, "CHUNK_ROWS", chunk_rows)

    def predict(rows):
        pairs, out = tmp_path / "pairs.csv", tmp_path / "out.csv"
        pairs.write_text("\n".join(["query,docid,rating", *rows]))
        status, _, errors = run_cli(
            "predict", finished_run / "model", pairs, "--products", catalog, "--out", out
        )
        return errors if status else (out.read_text(), errors.count("without results"))

    expected, _ = predict(rows)
    assert predict(["sofa,,", "desk,,", *rows]) == (expected, 1)
    assert predict([rows[0], "sofa,,", *rows[1:]]) == (expected, 1)
    assert "1 rows have an empty docid (row 5)" in predict([*rows, "sofa,,1"])
