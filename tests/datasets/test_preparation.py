from pathlib import Path

import pandas as pd
import pytest

import layouts
import tiny
from shelfrank.config.settings import Settings
from shelfrank.core.errors import InputError, SettingsError
from shelfrank.datasets.judgments import SOURCE_COLUMNS
from shelfrank.datasets.labels import LABEL_CODES, UNLABELED
from shelfrank.datasets.layouts import RELEASED_PRODUCTS
from shelfrank.datasets.pairs import CONTENT_COLUMNS
from shelfrank.datasets.preparation import PreparedDataset, prepare_dataset
from shelfrank.evaluation.metrics import fill_task_flags

DATA = Path(__file__).with_name("data")
REQUIRED_COLUMNS = ["query", "product_title", "esci_label"]
SETTINGS = Settings.load("quick")


def prepare_csv(tmp_path, frame):
    frame.to_csv(tmp_path / "pairs.csv", index=False)
    return prepare_dataset(tmp_path / "pairs.csv", SETTINGS)


def assert_pairs_equal(pairs, expected):
    columns = list(SOURCE_COLUMNS)
    pd.testing.assert_frame_equal(pairs.drop(columns=columns), expected.drop(columns=columns))


def list_rows(pairs):
    return sorted(map(tuple, pairs[[*CONTENT_COLUMNS, "label", "fold"]].to_numpy().tolist()))


def test_all_layouts_give_same_training_rows(tmp_path):
    flat = prepare_csv(tmp_path, layouts.build_rows_with_ids())
    layouts.write_released(tmp_path / "released")
    layouts.write_competition(tmp_path / "zipped")
    layouts.write_competition(tmp_path / "plain", tasks=[2], suffix=".csv")
    for name in ("released", "zipped", "plain", "plain/task_2_name"):
        assert list_rows(prepare_dataset(tmp_path / name, SETTINGS).train) == list_rows(flat.train)


def test_products_are_keyed_by_locale_and_id(tmp_path):
    rows = layouts.write_released(tmp_path / "data")
    test, expected = (
        prepare_dataset(tmp_path / "data", SETTINGS).test,
        rows[rows["split"] == "test"],
    )
    assert rows["product_id"].duplicated().any()
    assert test["product_title"].tolist() == expected["product_title"].tolist()
    assert test["task1"].tolist() == (expected["small_version"] == 1).tolist()
    assert test["task2"].all() and test["task3"].all()
    assert set(test["product_description"]) == {""}
    assert not test["product_bullet_point"].str.contains("nan|None|<b>").any()


def test_version_columns_do_not_restrict_out_of_fold_metrics(tmp_path):
    layouts.write_released(tmp_path / "data")
    assert fill_task_flags(prepare_dataset(tmp_path / "data", SETTINGS).train)["task1"].all()


def test_competition_test_files_have_separate_queries(tmp_path):
    _, test = layouts.write_competition(tmp_path, tasks=(2, 3))
    rows = prepare_dataset(tmp_path, SETTINGS).test
    counts = [rows[task].sum() for task in ("task1", "task2", "task3")]
    assert counts == [0, len(test) - 12, len(test) - 18]
    assert (rows["label"] == UNLABELED).all()
    assert rows.groupby("query_key").size().max() == 6


def test_task_3_without_task_2_is_rejected(tmp_path):
    layouts.write_competition(tmp_path, tasks=[3])
    with pytest.raises(InputError, match="task 3 is trained on task 2"):
        prepare_dataset(tmp_path, SETTINGS)


def test_table_without_ids_or_split_gets_both(tmp_path):
    rows = prepare_csv(tmp_path, tiny.read_demo_table()[["query", "product_title", "esci_label"]])
    query_count = rows.test["query"].nunique()
    assert 10 <= query_count <= 26  # 0.2 of 90, within two standard deviations
    assert set(rows.train["query"]).isdisjoint(rows.test["query"])
    test_input = rows.test_input
    assert test_input["example_id"].is_unique
    assert test_input.groupby("query_id")["query"].nunique().tolist() == [1] * query_count
    assert test_input["product_id"].nunique() == test_input["product_title"].nunique()
    assert set(rows.test["product_id"]) == {""}  # generated ids are not encoder input


@pytest.mark.parametrize("name", ["a.parquet", "a.jsonl", "a.csv"])
def test_nested_and_unnamed_columns_survive_saving(tmp_path, name):
    table, path = tiny.read_demo_table().astype({"esci_label": "category"}), tmp_path / name
    table["product_bullet_point"] = [["light", "strong"]] * len(table)
    table["product_id"] = pd.array([None, 2**60 + 1] * (len(table) // 2), "Int64")
    if name == "a.parquet":
        table.to_parquet(path)
    elif name == "a.jsonl":
        table["extra"] = [{}, {"size": 10}, {"size": "L"}] * (len(table) // 3)
        table.to_json(path, orient="records", lines=True)
    else:
        table.assign(a="x", b="y").to_csv(path, index=False, header=[*table, "", ""])
    prepare_dataset(path, SETTINGS).save(tmp_path / "prepared")
    rows = PreparedDataset.load(tmp_path / "prepared")
    assert rows.test["product_bullet_point"].str.contains("strong").all()
    assert str(rows.test_input["product_id"][1]) == str(2**60 + 1)
    assert (
        rows.test_input["submitted_product_id"].tolist()
        == rows.test["submitted_product_id"].tolist()
    )
    assert len(pd.read_parquet(tmp_path / "prepared/test_input.parquet")) == len(rows.test)


def test_labels_are_letters_or_words_in_any_case(tmp_path):
    table = tiny.read_demo_table()
    spellings = {"E": "Exact", "S": " s", "C": "COMPLEMENT", "I": "i"}
    rows = prepare_csv(tmp_path, table.assign(esci_label=table["esci_label"].map(spellings)))
    expected = table["esci_label"][table["split"] == "test"].tolist()
    assert [LABEL_CODES[code] for code in rows.test["label"]] == expected


def test_training_rows_are_independent_of_input_order(tmp_path):
    table = tiny.read_demo_table().drop(columns="split")
    shuffled = prepare_csv(tmp_path, table.sample(frac=1, random_state=1))
    assert_pairs_equal(prepare_csv(tmp_path, table).train, shuffled.train)


@pytest.mark.parametrize(
    ("transform", "message"),
    [
        (lambda table: table.drop(columns="product_title"), "missing column 'product_title'"),
        (lambda table: table.drop(columns="esci_label"), "missing column 'esci_label'"),
        (lambda table: table.replace({"esci_label": {"C": "3"}}), "unknown label '3'"),
        (lambda table: table.assign(esci_label=""), "no training rows with a label"),
        (lambda table: table.assign(product_title="")[REQUIRED_COLUMNS], "no training rows"),
        (lambda table: table.assign(esci_label="E"), "every training row is E"),
        (lambda table: table.replace({"split": {"test": "later"}}), "unknown split 'later'"),
        (lambda table: table.assign(split="test"), "no training rows"),
        (
            lambda table: table.assign(query=table["query"].drop_duplicates()),
            "rows have an empty query",
        ),
        (lambda table: table.assign(example_id=1), "repeat example_id '1'"),
        (lambda table: table.assign(small_version="maybe"), "expected 0 or 1 in small_version"),
        (lambda table: table.head(0), "no training rows"),
        (lambda table: table.head(18).assign(split="train"), "4 folds need at least 4 .* got 3"),
    ],
)
def test_invalid_data_is_rejected(tmp_path, transform, message):
    with pytest.raises(InputError, match=message):
        prepare_csv(tmp_path, transform(tiny.read_demo_table()))


def test_absent_product_is_rejected(tmp_path):
    layouts.write_released(tmp_path / "data")
    path = tmp_path / "data" / RELEASED_PRODUCTS
    pd.read_parquet(path).query("product_id != 'B000000003'").to_parquet(path)
    with pytest.raises(InputError, match=r"absent from .*us/B000000003"):
        prepare_dataset(tmp_path / "data", SETTINGS)


def test_decimal_grades_are_mapped():
    overrides = ["columns.esci_label=rating", "data.labels={1.000: E, 0.100: S, 0.000: I}"]
    dataset = prepare_dataset(DATA / "decimal-grades/judged.csv", Settings.load("quick", overrides))
    labels = pd.concat([dataset.train, dataset.test])["label"]
    assert labels.value_counts().to_dict() == {0: 8, 1: 8, 3: 8}


def test_unrated_rows_and_queries_without_results_are_counted_and_skipped(caplog):
    overrides = ["columns.query=Query Text", "columns.product_title=Title"]
    overrides += ["columns.esci_label=Rating", "data.labels={3: E, 2: S, 0: I}"]
    dataset = prepare_dataset(DATA / "unrated-rows/detailed.csv", Settings.load("quick", overrides))
    assert len(dataset.train) + len(dataset.test) == 24
    assert "8 unrated rows, which have no Rating (rows 26, 27, 28, ...)" in caplog.text
    assert "1 query without results (row 34)" in caplog.text


@pytest.mark.parametrize("read", [Path, pd.read_csv])
def test_titles_are_looked_up_in_products(read):
    settings = Settings.load(
        "quick", ["columns.esci_label=rating", "data.labels={3: E, 2: S, 0: I}"]
    )
    directory = DATA / "no-catalogue-for-run"
    dataset = prepare_dataset(
        read(directory / "ratings.csv"), settings, read(directory / "catalog.csv")
    )
    titles = pd.concat([dataset.train, dataset.test])[["product_id", "product_title"]]
    expected = pd.read_csv(directory / "catalog.csv")
    assert sorted(titles.to_numpy().tolist()) == expected.to_numpy().tolist()


def test_pairs_without_product_text_are_scored_but_not_trained_on(caplog):
    table = tiny.read_demo_table()[[*REQUIRED_COLUMNS, "split", "product_brand"]]
    first_rows = table.drop_duplicates("split").index
    table.loc[first_rows, ["product_title", "product_brand"]] = ""
    table.loc[first_rows + 1, "product_title"] = ""
    dataset = prepare_dataset(table, SETTINGS)
    assert len(dataset.train) == (table["split"] == "train").sum() - 1
    assert len(dataset.test) == (table["split"] == "test").sum()
    assert "skipping 1 training pairs that have no product text" in caplog.text


def test_several_files_give_same_rows_as_their_concatenation(tmp_path):
    table = tiny.read_demo_table().drop(columns="split").assign(price=1)
    table[:200].to_csv(tmp_path / "a.csv", index=False)
    second = table[200:400].rename(columns={"product_locale": "locale"}).rename(columns=str.title)
    second.iloc[:, ::-1].to_parquet(tmp_path / "b.parquet", index=False)
    dataset = prepare_dataset([tmp_path / "a.csv", tmp_path / "b.parquet", table[400:]], SETTINGS)
    expected = prepare_dataset(table, SETTINGS)
    assert_pairs_equal(dataset.train, expected.train)
    assert_pairs_equal(dataset.test, expected.test)
    pd.testing.assert_frame_equal(dataset.test_input.astype(str), expected.test_input.astype(str))
    dataset.save(tmp_path / "prepared")
    assert len(PreparedDataset.load(tmp_path / "prepared").test_input) == len(expected.test)


def test_colliding_ids_of_several_sources_are_made_unique():
    sources = [
        rows.assign(query_id=rows["query"].factorize()[0], example_id=range(len(rows)))
        for _, rows in tiny.read_demo_table().groupby("product_locale")
    ]
    dataset = prepare_dataset(sources, SETTINGS)
    assert set(dataset.train.groupby("query_key").size()) == {6}
    assert set(dataset.test.groupby("submitted_query_id").size()) == {6}
    assert dataset.test["submitted_example_id"].is_unique


def test_source_without_split_follows_split_declared_by_another():
    table = tiny.read_demo_table()
    dataset = prepare_dataset([table[::2], table[1::2].drop(columns="split")], SETTINGS)
    assert list_rows(dataset.train) == list_rows(prepare_dataset(table, SETTINGS).train)
    assert set(dataset.test_input["split"]) == {"test"}


def test_error_names_file_header_and_row(tmp_path):
    table = tiny.read_demo_table().rename(columns={"esci_label": "Grade"})
    table.to_csv(tmp_path / "a.csv", index=False)
    table.loc[[5, 300], "Grade"] = "great"
    table.assign(split="train").to_csv(tmp_path / "b.csv", index=False)
    settings = Settings.load("quick", ["columns.esci_label=Grade"])
    with pytest.raises(InputError, match=r"b.csv: column 'Grade'.*'great'.*rows 7, 302"):
        prepare_dataset([tmp_path / "a.csv", tmp_path / "b.csv"], settings)
    with pytest.raises(InputError, match="given more than once"):
        prepare_dataset([tmp_path / "a.csv", tmp_path / "a.csv"], settings)


def test_zero_test_share_overrides_split_column():
    dataset = prepare_dataset(tiny.DEMO, Settings.load("quick", ["data.test_share=0"]))
    assert len(dataset.train) == len(tiny.read_demo_table()) and dataset.test.empty


@pytest.mark.parametrize("fraction", [0.1, 0.2])
def test_positive_test_share_beside_split_column_is_rejected(fraction):
    with pytest.raises(SettingsError, match=f"test_share is {fraction}.*column 'split'"):
        prepare_dataset(tiny.DEMO, Settings.load("quick", [f"data.test_share={fraction}"]))


@pytest.mark.parametrize("saved_value", ["null", "0.2"])
def test_saved_default_test_share_uses_split_column(tmp_path, saved_value):
    path = tmp_path / "config.yaml"
    path.write_text(SETTINGS.to_yaml().replace("test_share: null", f"test_share: {saved_value}"))
    assert Settings.load(path) == SETTINGS


def test_adding_judgments_keeps_each_query_in_its_split():
    table = tiny.read_demo_table().drop(columns="split")
    all_test_queries = set(prepare_dataset(table, SETTINGS).test["query"])
    for row_count in (36, 120, 300):
        test_queries = set(prepare_dataset(table[:row_count], SETTINGS).test["query"])
        assert test_queries == all_test_queries & set(table["query"][:row_count])


def test_data_too_small_for_test_set_trains_on_every_row(caplog):
    table = prepare_dataset(tiny.read_demo_table().drop(columns="split"), SETTINGS).train
    table = table[["query", "product_title"]].assign(
        esci_label=table["label"].map(LABEL_CODES.__getitem__)
    )
    dataset = prepare_dataset(table, SETTINGS)
    assert len(dataset.train) == len(table) and "too few queries" in caplog.text


@pytest.mark.parametrize(
    ("override", "is_read"),
    [
        ("columns.query=Search", True),
        ("columns.catalog_product_id=sku", True),
        ("files.encoding=cp1252", True),
        ("data.labels={1: E}", True),
        ("data.folds=3", True),
        ("data.test_share=0", True),
        ("data.gains=[3, 2, 1, 0]", True),
        ("data.ratings=mean", True),
        ("data.soft_labels=[a, b, c, d]", True),
        ("data.features=[price]", True),
        ("data.categorical_features=[price]", True),
        ("data.engine_score=bm25", True),
        ("data.fold_column=cv", True),
        ("data.id_rules=false", False),
        ("data.source=demo", False),
    ],
)
def test_cache_fields_are_those_that_preparation_reads(override, is_read):
    fields = Settings.load("quick", [override]).get_cache_fields()
    assert (fields != SETTINGS.get_cache_fields()) == is_read
