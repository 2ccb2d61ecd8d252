import statistics

import numpy as np
import pandas as pd

from judged_rows import build_judgments, index_by_product, prepare
from shelfrank.config.data import TableSettings
from shelfrank.datasets.judgments import SOURCE_COLUMNS, add_judgments
from shelfrank.datasets.labels import GAINS, LABEL_CODES, UNLABELED
from shelfrank.datasets.layouts import read_layout
from shelfrank.datasets.pairs import build_pairs
from shelfrank.datasets.raters import merge_evaluation_rows
from shelfrank.datasets.targets import get_targets

ROWS = build_judgments()
RANDOM = np.random.default_rng(0)
VOTES = [RANDOM.integers(4, size=RANDOM.integers(1, 5)).tolist() for _ in range(len(ROWS))]
RATINGS = ROWS.assign(
    esci_label=[[LABEL_CODES[vote] for vote in votes] for votes in VOTES]
).explode("esci_label", ignore_index=True)
MEDIANS = [*map(statistics.median_high, VOTES)]


def test_pair_has_median_label_and_vote_distribution():
    dataset = prepare([RATINGS[::2], RATINGS[1::2]])
    pairs = index_by_product(dataset)
    assert pairs["label"].tolist() == MEDIANS
    np.testing.assert_array_equal(pairs["gain"], GAINS[MEDIANS])
    votes = [VOTES[int(product_id[1:])] for product_id in dataset.train["product_id"]]
    expected = [np.bincount(values, minlength=4) / len(values) for values in votes]
    np.testing.assert_allclose(get_targets(dataset.train), expected)
    assert dataset.summary.agreement.pair_count == sum(len(values) > 1 for values in VOTES)
    merged_labels = dataset.test_input.set_index("product_id")["merged_label"]
    assert merged_labels.to_dict() == {
        key: LABEL_CODES[MEDIANS[int(key[1:])]] for key in dataset.test["product_id"]
    }


def test_merged_rows_are_independent_of_input_order():
    rows = RATINGS.assign(clicks=np.random.default_rng(1).choice([np.nan, 1, 2], len(RATINGS)))
    first, second = (
        prepare(table, "data.features=clicks").train.drop(columns=list(SOURCE_COLUMNS))
        for table in (rows, rows.sample(frac=1, random_state=0))
    )
    pd.testing.assert_frame_equal(first, second, check_exact=True)
    has_value = rows.groupby("product_id")["clicks"].count() > 0
    assert first["feature:clicks"].notna().tolist() == has_value[first["product_id"]].tolist()


def test_declared_test_copies_are_predicted_and_judged_once():
    rows = RATINGS.assign(split=np.where(RATINGS["query_id"].astype(int) > 10, "test", "train"))
    dataset = prepare(rows)
    assert len(dataset.test) == len(dataset.test_input) == (rows["split"] == "test").sum()
    assert dataset.test["label"][dataset.test["label"] != UNLABELED].tolist() == MEDIANS[40:]


def test_variants_with_one_id_are_not_merged():
    assert len(prepare(ROWS.assign(product_id="P1"), "data.test_share=0").train) == len(ROWS)


def test_example_id_distinguishes_products_only_without_product_id():
    rows = RATINGS.assign(example_id=RATINGS.index)
    assert len(prepare(rows, "data.test_share=0").train) == len(ROWS)
    assert len(prepare(rows.drop(columns="product_id"), "data.test_share=0").train) == len(rows)


def test_evaluation_rows_have_labels_of_prepared_rows():
    settings = TableSettings()
    parts = read_layout([RATINGS[::2], RATINGS[1::2]], settings).parts
    frames = [add_judgments(build_pairs(part.table), part, {}) for part in parts]
    rows = merge_evaluation_rows(pd.concat(frames, ignore_index=True), parts, settings.data)
    labels = rows[rows["label"] != UNLABELED].set_index("product_id")["label"]
    assert labels[ROWS["product_id"]].tolist() == MEDIANS
