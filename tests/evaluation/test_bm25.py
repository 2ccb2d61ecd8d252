import bm25s
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shelfrank.datasets.pairs import build_pairs
from shelfrank.evaluation import bm25
from shelfrank.stacking.terms import extract_terms
from shelfrank.tables.columns import PRODUCT_TEXT_COLUMNS, Table
from shelfrank.text.cleaning import normalize_text

TOKENS = ["mug", "Mug,", "café", "CAFE", "usb-c", "12oz", "red", "lid", "水筒", "赤い水筒", "-"]


def generate_pairs(seed, row_count=40):
    generator = np.random.default_rng(seed)

    def generate_texts(count, min_length, max_length):
        lengths = generator.integers(min_length, max_length, count)
        return np.array([" ".join(generator.choice(TOKENS, length)) for length in lengths])

    products = generator.integers(15, size=row_count)
    table = {
        "query": generator.choice(generate_texts(5, 1, 4), row_count),
        "locale": generator.choice(["us", "jp"], row_count),
        "product_title": generate_texts(15, 0, 6)[products],
        "product_description": generate_texts(15, 0, 9)[products],
    }
    return build_pairs(Table(pd.DataFrame(table), "pairs"), allow_empty_products=True)


def compute_reference_scores(pairs):
    scores = pd.Series(0.0, pairs.index)
    for _, rows in pairs.groupby("locale"):
        fields = rows[list(PRODUCT_TEXT_COLUMNS)].itertuples(index=False, name=None)
        product_indices, products = pd.Series(list(fields)).factorize()
        index = bm25s.BM25(k1=1.2, b=0.75, method="lucene", dtype="float64")
        corpus = [extract_terms(normalize_text(" ".join(product))) for product in products]
        index.index(corpus, show_progress=False)
        for (row, query), product_index in zip(rows["query"].items(), product_indices, strict=True):
            if terms := extract_terms(normalize_text(query)):
                scores[row] = index.get_scores(terms)[product_index]
    return scores


@settings(max_examples=15)
@given(st.integers(0, 999), st.integers(0, 40))
def test_scores_match_bm25s_for_any_split_and_chunk_size(seed, train_count):
    pairs = generate_pairs(seed)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(bm25, "PRODUCTS_PER_CHUNK", 1 + seed % 20)
        train, test = bm25.compute_bm25_scores(
            [pairs[:train_count], pairs[train_count:]], extract_terms
        )
    assert len(train) == train_count
    np.testing.assert_allclose(np.r_[train, test], compute_reference_scores(pairs), rtol=1e-9)


def test_row_order_and_repeated_rows_change_no_score():
    pairs = generate_pairs(0)
    [expected] = bm25.compute_bm25_scores([pairs], extract_terms)
    order = np.random.default_rng(0).permutation(np.r_[pairs.index, [0] * 20])
    [actual] = bm25.compute_bm25_scores([pairs.iloc[order]], extract_terms)
    assert actual.tolist() == expected[order].tolist()


@pytest.mark.parametrize(("query", "title"), [("?!", "mug"), ("mug", "--"), ("?", "")])
def test_text_without_terms_scores_zero(query, title):
    pairs = generate_pairs(0).assign(query=query, product_title=title, product_description="")
    [scores] = bm25.compute_bm25_scores([pairs], extract_terms)
    assert scores.tolist() == [0] * len(pairs)
