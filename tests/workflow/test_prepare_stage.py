import logging

import numpy as np
import pandas as pd
import pytest

from judged_rows import GRADES, build_judgments, index_by_product
from shelfrank.config.settings import Settings
from shelfrank.core.errors import InputError
from shelfrank.datasets.user_features import get_feature_kinds
from shelfrank.storage.run_directory import open_run_directory
from shelfrank.workflow.context import RunContext
from shelfrank.workflow.sources import DataSources
from shelfrank.workflow.stages.prepare import prepare_data

ROWS = build_judgments()


@pytest.fixture
def run_stage(tmp_path):
    def run(data, *overrides, products=None, function=None):
        settings = Settings.load("quick", list(overrides))
        sources = DataSources.resolve(data, products, settings, function)
        with open_run_directory(tmp_path / "run", sources.list_files()) as directory:
            return prepare_data(RunContext(settings, sources, directory))

    return run


def test_summary_is_printed_again_from_cache(run_stage, caplog):
    rows = ROWS.assign(grade=ROWS["esci_label"].map(GRADES), Price=5)
    rows = pd.concat([rows, rows[:1], rows[:2].assign(product_id="X", esci_label="")])
    overrides = ("data.features=grade", "data.test_share=0")
    run_stage(rows, *overrides)
    caplog.clear()
    with caplog.at_level(logging.INFO, "shelfrank"):
        run_stage(rows, *overrides)
    for expected in (
        "up to date",
        "training: 80 rows, 20 queries (E 20, S 20, C 20, I 20); 4 folds",
        "skipped: 2 unrated rows",
        "raters: 2 ratings of 1 pairs were merged; agreement 100.0%",
        "used query_id, query, product_id, product_title, esci_label, grade; ignored Price",
        "can be added to data.features",
        "feature 'grade' leaks the label",
    ):
        assert expected in caplog.text


def test_changed_corrections_file_rebuilds_dataset(run_stage, tmp_path):
    path = tmp_path / "audit.csv"
    for label, expected in (("S", 1), ("I", 3)):
        path.write_text(f"query,product_id,corrected_label\nquery 0,P0,{label}\n")
        result = run_stage(ROWS, f"data.corrections={path}", "data.test_share=0")
        assert index_by_product(result.dataset)["label"]["P0"] == expected


def test_feature_function_reads_catalog_and_is_cached_by_result(run_stage, tmp_path):
    pairs = ROWS.drop(columns="product_title")
    pairs.loc[80] = ["1", "query 0", "absent", ""]
    ROWS[["product_id", "product_title"]].assign(price=range(80)).to_csv(tmp_path / "products.csv")

    def run(factor):
        def compute_features(rows):
            return rows.assign(cost=rows["price"] * factor, initial=rows["product_title"].str[0])[
                ::-1
            ]

        return run_stage(pairs, products=tmp_path / "products.csv", function=compute_features)

    first, second, third = run(2), run(2), run(3)
    assert first.artifact.key == second.artifact.key != third.artifact.key
    assert get_feature_kinds(third.dataset.train) == {"cost": "numeric", "initial": "categorical"}
    np.testing.assert_array_equal(
        index_by_product(third.dataset)["feature:cost"], np.arange(80) * 3
    )
    assert {"cost", "initial"} <= set(third.dataset.test_input)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        ("price", "must be callable"),
        (lambda rows: rows["query"], "must return a DataFrame, got Series"),
        (lambda rows: rows.assign(a=1)[1:], "one row for each of the 80 input rows"),
        (lambda rows: rows.assign(query="x"), "changed the input column 'query'"),
        (lambda rows: rows, "no new column"),
    ],
)
def test_invalid_feature_function_is_rejected(run_stage, function, message):
    with pytest.raises(InputError, match=message):
        run_stage(ROWS, function=function)
