import numpy as np
import pandas as pd
import pytest

from judged_rows import build_judgments, index_by_product, prepare
from shelfrank.core.errors import InputError
from shelfrank.datasets.targets import get_targets
from shelfrank.tables.writing import write_table

ROWS = build_judgments().assign(split=["train"] * 64 + ["test"] * 16)


@pytest.fixture
def correct(tmp_path):
    def prepare_corrected(corrections, rows=ROWS, *overrides):
        write_table(pd.DataFrame(corrections), tmp_path / "audit.csv")
        return prepare(rows, f"data.corrections={tmp_path / 'audit.csv'}", *overrides)

    return prepare_corrected


@pytest.mark.parametrize("key", ["product_id", "product_title"])
def test_corrected_rows_equal_rows_with_those_labels(correct, key):
    rows = ROWS.assign(
        query="=" + ROWS["query"], product_title="- &amp;amp; " + ROWS["product_title"]
    )
    audit = index_by_product(prepare(rows))[:3][["query", "query_id", key, "label"]]
    dataset = correct(audit.assign(corrected_label=["irrelevant", "", "E"]), rows)
    rows.loc[[0, 2], "esci_label"] = ["I", "E"]
    pd.testing.assert_frame_equal(dataset.train, prepare(rows).train)
    assert dataset.summary.corrected_row_count == 2


def test_correction_replaces_merged_ratings_and_may_be_grade(correct):
    rows = pd.concat([ROWS, ROWS[:2].assign(esci_label="C")], ignore_index=True)
    correction = {"query": ["QUERY 0"], "product_id": "P0", "corrected_label": 0}
    pairs = index_by_product(correct(correction, rows, "data.labels={0: I}"))
    np.testing.assert_array_equal(get_targets(pairs[:2]), [[0, 0, 0, 1], [0, 0.5, 0.5, 0]])


def test_source_row_selects_among_products_with_one_title(correct):
    correction = {
        "query": ["query 0"],
        "product_title": "Mug",
        "source_row": 1,
        "corrected_label": "I",
    }
    pairs = index_by_product(correct(correction, ROWS.assign(product_title="Mug")))
    assert pairs["label"][:4].tolist() == [0, 3, 2, 3]


def test_correction_of_test_row_is_skipped(correct, caplog):
    dataset = correct({"query": ["query 16"], "product_id": "P64", "corrected_label": "I"})
    assert dataset.test["label"][0] == 0 and "skipping 1 corrections of test rows" in caplog.text


def test_file_without_corrections_changes_nothing(correct):
    dataset = correct({"query": ["unknown"], "product_id": "P0", "corrected_label": ""})
    pd.testing.assert_frame_equal(dataset.train, prepare(ROWS).train)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        (
            {"product_id": ["P0", "P9"]},
            r"1 corrections match no judgment \(row 3\): 'query 0 . P9'",
        ),
        ({"product_id": ["P0", "P1"], "query_id": [1, 2]}, "match no judgment"),
        ({"product_id": ["P0", "P0"]}, "rows 2, 3 give one judgment different values"),
        ({"product_id": ["P0", "P1"], "corrected_label": "x"}, "unknown label 'x'"),
        ({}, "missing column 'product_title'"),
    ],
)
def test_invalid_correction_is_rejected(correct, columns, message):
    with pytest.raises(InputError, match=message):
        correct({"query": "query 0", "corrected_label": ["I", "S"]} | columns)


def test_layout_settings_of_the_judgments_do_not_apply_to_the_audit(correct, tmp_path):
    rows, path = ROWS.assign(query="żółty " + ROWS["query"]), tmp_path / "judgments.csv"
    path.write_text("Export\n" + rows.to_csv(sep="^", index=False), "cp1250")
    overrides = ("files.header_row=2", "files.separator=^", "files.encoding=cp1250")
    correction = {"query": ["żółty query 0"], "product_id": "P0", "corrected_label": "I"}
    assert correct(correction, path, *overrides).summary.corrected_row_count == 1


def test_audit_that_a_spreadsheet_saved_has_its_guards_removed(tmp_path):
    path = tmp_path / "audit.csv"
    path.write_text("query;suggested_label;corrected_label;product_id\n'+query 0;I;I;P0\n")
    dataset = prepare(ROWS.assign(query="+" + ROWS["query"]), f"data.corrections={path}")
    assert dataset.summary.corrected_row_count == 1
