"""Each export format must give the pairs of the same judgments in a flat table."""

import csv
import json

import pandas as pd
import pytest

from judged_rows import GRADES, build_judgments, index_by_product, prepare
from shelfrank.config.data import TableSettings
from shelfrank.core.errors import InputError
from shelfrank.datasets.formats.scales import infer_grades
from shelfrank.datasets.labels import LABEL_CODES
from shelfrank.evaluation.offline import evaluate_predictions
from shelfrank.tables.reading import read_table

ROWS = build_judgments(12).assign(grade=lambda rows: rows["esci_label"].map(GRADES))
CATALOG = ROWS[["product_id", "product_title"]]
QUERIES = ROWS[["query_id", "query"]].drop_duplicates()


def write_columns(path, columns, rows=ROWS, **options):
    """Write `rows`, with the column of each header that `columns` has."""
    path.parent.mkdir(exist_ok=True)
    frame = pd.DataFrame({header: rows.get(name, name) for header, name in columns.items()})
    if path.suffix == ".jsonl":
        frame.to_json(path, orient="records", lines=True)
    else:
        frame.to_csv(path, index=False, **options)
    return path


def write_json(path, document):
    path.write_text(json.dumps(document, indent=1))
    return path


def write_quepid_basic(root):
    columns = {"query": "query", "docid": "product_id", "rating": "grade"}
    return write_columns(root / "basic.csv", columns), CATALOG, []


def write_quepid_detailed(root):
    columns = {"Team Name": "Search", "Case Name": "Shop", "Case ID": "4", "Query Text": "query"}
    columns |= {"Doc ID": "product_id", "Doc Position": "1", "Title": "product_title"}
    columns |= {"Rating": "grade", "title": "product_title", "rating": "4.5"}
    return write_columns(root / "detailed.csv", columns), None, []


def write_quepid_book_csv(root):
    rows = ROWS.assign(some=ROWS["grade"][::2], twice=ROWS["grade"].map("{0}.0|{0}.0".format))
    columns = {"query": "query", "docid": "product_id", "Ann Lee": "some", "Anonymous": "twice"}
    return write_columns(root / "book.csv", columns, rows), CATALOG, []


def write_quepid_book_json(root, scale=(1, 2, 3, 4)):
    pairs = [
        {
            "query_text": row.query,
            "doc_id": row.product_id,
            "position": None,
            "document_fields": (json.dumps if row.Index % 2 else dict)(
                {"title": [row.product_title], "rating": 4.5}
            ),
            "judgements": [{"rating": row.grade + 1.0}, {"rating": 1, "unrateable": True}],
        }
        for row in ROWS.itertuples()
    ]
    pairs.append({"query_text": "query 0", "doc_id": "P99", "judgements": []})
    return write_json(root / "book.json", {"scale": scale, "query_doc_pairs": pairs}), None, []


def build_judgment_list():
    entries = [
        {
            "query": query,
            "ratings": [
                {"docId": r.product_id, "rating": f"{r.grade}.000"} for r in rows.itertuples()
            ],
        }
        for query, rows in ROWS.groupby("query")
    ]
    return {"name": "Imported", "judgmentRatings": [*entries, {"query": "no results"}]}


def write_opensearch_request(root):
    return write_json(root / "list.json", build_judgment_list()), CATALOG, []


def write_opensearch_response(root):
    response = {"took": 3, "hits": {"hits": [{"_id": "a", "_source": build_judgment_list()}]}}
    return write_json(root / "list.json", response), CATALOG, []


def write_beir(root, splits=None):
    columns = {"query-id": "query_id", "corpus-id": "product_id", "score": "grade"}
    for split, rows in (splits or {"test": ROWS}).items():
        write_columns(root / f"qrels/{split}.tsv", columns, rows, sep="\t")
    write_columns(root / "queries.jsonl", {"_id": "query_id", "text": "query"}, QUERIES)
    write_columns(
        root / "corpus.jsonl", {"_id": "product_id", "title": "product_title", "text": "Body"}
    )
    return root, None, []


def write_beir_files(root):
    write_beir(root)
    return (
        root / "qrels/test.tsv",
        root / "corpus.jsonl",
        [f"data.queries={root / 'queries.jsonl'}"],
    )


def write_trec(root):
    lines = {
        "qrels": [f"{r.query_id} 0 {r.product_id} {r.grade}" for r in ROWS.itertuples()],
        "queries.tsv": [f"{r.query_id}\t{r.query}" for r in QUERIES.itertuples()],
        "collection.tsv": [f"{r.product_id}\t{r.product_title}" for r in ROWS.itertuples()],
    }
    for name, values in lines.items():
        (root / name).write_text("\n".join(values))
    return root / "qrels", root / "collection.tsv", [f"data.queries={root / 'queries.tsv'}"]


def write_trec_topics(root):
    template = "<top>\n<num> Number: {:0>3}\n<title> {}\n\n<desc> Description:\nText\n</top>\n"
    (root / "topics").write_text("".join(template.format(*row) for row in QUERIES.to_numpy()))
    return write_trec(root)[0], CATALOG, [f"data.queries={root / 'topics'}"]


def write_wands(root):
    labels = ROWS["esci_label"].map(
        {"E": "Exact", "S": "Partial", "C": "Complement", "I": "Irrelevant"}
    )
    columns = {"id": "0", "query_id": "query_id", "product_id": "product_id", "label": "word"}
    write_columns(root / "label.csv", columns, ROWS.assign(word=labels), sep="\t")
    columns = {"query_id": "query_id", "query": "query", "query_class": "Beds"}
    write_columns(root / "query.csv", columns, QUERIES, sep="\t")
    columns = {"product_id": "product_id", "product_name": "product_title", "product_class": "Beds"}
    write_columns(root / "product.csv", columns, sep="\t")
    return root, None, []


WRITERS = [
    write_quepid_basic,
    write_quepid_detailed,
    write_quepid_book_csv,
    write_quepid_book_json,
    write_opensearch_request,
    write_opensearch_response,
    write_beir,
    write_beir_files,
    write_trec,
    write_trec_topics,
    write_wands,
]


@pytest.mark.parametrize("write", WRITERS)
def test_export_is_prepared_without_header_settings(tmp_path, write):
    source, products, overrides = write(tmp_path)
    dataset = prepare(source, *overrides, products=products)
    pairs = index_by_product(dataset)
    pairs["esci_label"] = pairs["label"].map(LABEL_CODES.__getitem__)
    columns = ["query", "product_id", "product_title", "esci_label"]
    assert pairs[columns].to_numpy().tolist() == ROWS[columns].to_numpy().tolist()


@pytest.mark.parametrize("write", WRITERS)
def test_held_out_predictions_are_evaluated_against_export(tmp_path, write):
    source, products, overrides = write(tmp_path)
    dataset = prepare(source, *overrides, products=products)
    dataset.save(tmp_path / "prepared")
    labels = dataset.test["label"]
    predictions = pd.read_parquet(tmp_path / "prepared/test_input.parquet")
    predictions = predictions.rename(columns={"score": "input_score"}).assign(
        predicted_label=labels.map(LABEL_CODES.__getitem__), score=-labels
    )
    predictions.to_parquet(tmp_path / "predictions.parquet")
    settings = TableSettings.load(None, overrides)
    metrics = evaluate_predictions(tmp_path / "predictions.parquet", source, settings=settings)
    assert metrics["ndcg"] == metrics["micro_f1"] == 1


@pytest.mark.parametrize("write", [write_beir, write_beir_files, write_trec, write_wands])
def test_run_is_evaluated_with_ids_only(tmp_path, write):
    source = write(tmp_path)[0]
    for path in [*tmp_path.glob("quer*"), *tmp_path.glob("corpus*"), *tmp_path.glob("product*")]:
        path.unlink()
    lines = (f"{r.query_id} Q0 {r.product_id} 1 {r.grade} bm25" for r in ROWS.itertuples())
    (tmp_path / "run").write_text("\n".join(lines))
    assert evaluate_predictions(tmp_path / "run", source)["ndcg"] == 1


def test_beir_directory_declares_its_splits(tmp_path):
    write_beir(tmp_path, {"train": ROWS[:24], "dev": ROWS[24:40], "test": ROWS[40:]})
    assert prepare(tmp_path).test["product_id"].tolist() == ROWS["product_id"][40:].tolist()


def test_wands_query_and_product_columns_are_features(tmp_path):
    train = prepare(write_wands(tmp_path)[0], "data.features=[query_class, product_class]").train
    assert set(train["feature:query_class"]) == set(train["feature:product_class"]) == {"Beds"}


def test_book_summary_has_raters_and_unrated_rows(tmp_path):
    path = write_quepid_book_csv(tmp_path)[0]
    path.write_text(path.read_text() + "query 0,P99,,\n")
    summary = prepare(path, products=CATALOG).summary
    assert summary.tables[0].raters == ["Ann Lee", "Anonymous"] and summary.unrated_row_count == 1
    assert (summary.agreement.rating_count, summary.agreement.alpha) == (120, 1)


def test_labels_setting_replaces_default_scale(tmp_path):
    path = write_quepid_detailed(tmp_path)[0]
    assert set(prepare(path, "data.labels={3: E, 2: E, 1: I, 0: I}").train["label"]) == {0, 3}


def test_scale_of_five_grades_needs_suggested_setting(tmp_path):
    with pytest.raises(InputError, match=r"column 'rating'.*such as \{4: E, 3: S, 2: C, 1: I\}"):
        prepare(write_quepid_book_json(tmp_path, scale=[1, 2, 3, 4, 5])[0])


@pytest.mark.parametrize(
    ("grades", "is_qrels", "expected"),
    [
        ("0 1", False, {"1": "E", "0": "I"}),
        ("0.0 0.35 1.000", False, {"1": "E", "0": "I"}),
        ("0 0.1 1", False, {"1": "E", "0.1": "S", "0.01": "C", "0": "I"}),
        ("0 1 2", False, {}),
        ("1 2 3", False, {}),
        ("0 0.4 1.7", False, {}),
        ("1", True, {"1": "E", "0": "I"}),
        ("-2 1 2", True, {"2": "E", "1": "S", "0": "I", "-2": "I"}),
        ("100 10", True, {"100": "E", "10": "S", "1": "C", "0": "I"}),
        ("0 4", True, {}),
    ],
)
def test_default_scale_is_inferred_only_if_unambiguous(grades, is_qrels, expected):
    assert infer_grades(set(grades.split()), is_qrels) == expected


def test_missing_companion_file_is_named(tmp_path):
    qrels, corpus, overrides = write_trec(tmp_path)
    with pytest.raises(InputError, match=r"data\.queries to a file"):
        prepare(qrels, products=corpus)
    with pytest.raises(InputError, match="--products"):
        prepare(qrels, *overrides)
    (tmp_path / "queries.tsv").write_text("1\tquery 0\n")
    with pytest.raises(InputError, match=r"44 rows \(rows 5, 6, 7, ...\) is absent from .*queries"):
        prepare(qrels, *overrides, products=corpus)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"query_doc_pairs": [{"doc_id": 1}]}', r"`query_text` - at `\$.query_doc_pairs\[0\]`"),
        ('{"judgmentRatings": [', "cannot be read"),
        ('{"judgmentRatings": []}', "expected one judgment list"),
    ],
)
def test_malformed_json_export_is_rejected(tmp_path, text, message):
    (tmp_path / "a.json").write_text(text)
    with pytest.raises(InputError, match=message):
        prepare(tmp_path / "a.json")


def list_titles(dataset):
    return index_by_product(dataset)["product_title"].tolist()


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_headerless_files_may_be_quoted(tmp_path, quoting):
    qrels, corpus, overrides = write_trec(tmp_path)
    for rows, path in ((CATALOG, corpus), (QUERIES, tmp_path / "queries.tsv")):
        rows.to_csv(path, sep="\t", header=False, index=False, quoting=quoting)
    dataset = prepare(qrels, *overrides, products=corpus)
    assert list_titles(dataset) == CATALOG["product_title"].tolist()


def test_catalog_under_a_title_of_two_cells_is_not_headerless(tmp_path):
    qrels, corpus, overrides = write_trec(tmp_path)
    corpus.write_text("Exported\t2024\n" + CATALOG.assign(price=5).to_csv(sep="\t", index=False))
    dataset = prepare(qrels, *overrides, products=corpus)
    assert list_titles(dataset) == CATALOG["product_title"].tolist()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("\nX\tчайник электрический".encode("cp1251"), r"line 49 .* set files\.encoding"),
        (b'\nX\t"red\nkettle"', "line 50 is not `id<TAB>text`"),
    ],
)
def test_headerless_text_is_not_altered_silently(tmp_path, content, message):
    qrels, corpus, overrides = write_trec(tmp_path)
    corpus.write_bytes(corpus.read_bytes() + content)
    with pytest.raises(InputError, match=message):
        prepare(qrels, *overrides, products=corpus)


def test_configured_header_may_occur_only_in_the_query_file(tmp_path):
    qrels, corpus, overrides = write_trec(tmp_path)
    write_columns(tmp_path / "queries.tsv", {"qid": "query_id", "Search": "query"}, QUERIES)
    dataset = prepare(qrels, *overrides, "columns.query=Search", products=corpus)
    assert index_by_product(dataset)["query"].tolist() == ROWS["query"].tolist()


@pytest.mark.parametrize("removed_count", [0, 3])
def test_detailed_csv_has_one_title_in_every_route(tmp_path, removed_count):
    path = write_quepid_detailed(tmp_path)[0]
    frame = pd.read_csv(path).iloc[:, removed_count:]
    frame.to_csv(path, index=False)
    assert read_table(path).frame.columns[-2:].tolist() == ["field:title", "field:rating"]
    assert list_titles(prepare(frame)) == CATALOG["product_title"].tolist()
    assert evaluate_predictions(path, path)["rows"] == len(ROWS)


def test_label_column_is_not_merged_with_other_columns_as_raters():
    rows = ROWS[["query", "product_id", "grade"]].rename(columns={"product_id": "docid"})
    with pytest.raises(InputError, match=r"'grade', 'in_stock' are ratings; set columns\.esci"):
        prepare(rows.assign(in_stock=1), products=CATALOG)
    assert prepare(rows, products=CATALOG).train["label"].nunique() == 4


def test_book_with_feature_columns_is_evaluated(tmp_path, run_cli):
    columns = {"query": "query", "docid": "product_id", "Ann": "grade", "in_stock": "0"}
    book = write_columns(tmp_path / "book.csv", columns)
    columns = {"query": "query", "docid": "product_id", "score": "grade"}
    system = write_columns(tmp_path / "system.csv", columns)
    options = ("--json", "--set", "data.features=in_stock")
    assert json.loads(run_cli("evaluate", system, "--data", book, *options)[1])["ndcg"] == 1
