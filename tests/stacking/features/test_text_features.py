import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shelfrank.stacking.document_frequencies import DocumentFrequencies
from shelfrank.stacking.features import lexical, term_overlap
from shelfrank.stacking.term_vectors import TermVectors
from shelfrank.stacking.terms import extract_terms
from shelfrank.stacking.text_model import TextModel
from stacking.helpers import build_context, build_frame

TEXT_MODEL = TextModel(DocumentFrequencies(100, {"case": 50}), TermVectors())
FRAGMENTS = ["case", "cases", "usb", "for", "2", "m", "x", " ", " ", " ", "-", "電", "気"]
TEXTS = st.lists(st.sampled_from(FRAGMENTS), max_size=16).map("".join)


def compute_columns(pairs):
    context = build_context(pairs, text_model=TEXT_MODEL)
    return context.compute_features(term_overlap.GROUP, lexical.GROUP)


def compute_pair_features(query, title, **fields):
    columns = compute_columns(build_frame(query=[query], product_title=[title], **fields))
    return {name: float(values[0]) for name, values in columns.items()}


def test_term_overlap_ignores_case_and_accents():
    features = compute_pair_features(
        "Sartén ACME 24cm roja", "sarten honda 24 CM", product_brand="Acme"
    )
    assert features["title_jaccard"] == pytest.approx(3 / 6)
    assert features["query_in_title"] == pytest.approx(3 / 5)
    assert features["query_in_text"] == pytest.approx(4 / 5)
    assert features["query_numbers_in_title"] == features["brand_in_query"] == 1
    assert np.isnan(features["color_in_query"])


def test_terms_match_without_spaces_and_across_character_widths():
    assert compute_pair_features("電気 ｹﾄﾙ", "小型電気ケトル白")["query_in_title"] == 1
    assert compute_pair_features("ＵＳＢケーブル", "usb ケーブル 2m")["query_in_title"] == 1
    assert compute_pair_features("傘", "折りたたみ傘")["query_in_title"] == 1
    assert compute_pair_features("パン", "バン")["query_in_title"] == 0
    assert compute_pair_features("電気ケトル", "フライパン")["title_jaccard"] == 0


def test_head_features_distinguish_a_product_from_its_accessory():
    phone = compute_pair_features("x200 phones", "X-200 phone with case")
    case = compute_pair_features("x200 phones", "Case for X200 phone")
    assert (phone["same_head_word"], case["same_head_word"]) == (1, 0)
    assert (phone["query_only_in_tail"], case["query_only_in_tail"]) == (0, 1)
    assert phone["codes_in_title"] == phone["rare_terms_in_title"] == 1
    assert compute_pair_features("leather case", "leather")["rare_terms_in_title"] > 0.8


@pytest.mark.parametrize(
    ("query", "violating_title", "satisfying_title"),
    [
        ("tea without sugar", "tea with sugar", "sugar-free tea"),
        ("té sin azúcar", "té con azucar", "té sin azúcar"),
        ("イヤホンマイクなし", "マイク付き イヤホン", "イヤホン マイクなし"),
    ],
)
def test_violated_negation_is_detected(query, violating_title, satisfying_title):
    assert compute_pair_features(query, violating_title)["negation_broken"] == 1
    assert compute_pair_features(query, satisfying_title)["negation_broken"] == 0


@pytest.mark.parametrize(("title", "expected"), [("cable 2m", (1, 0)), ("cable 12m", (0, 1))])
def test_quantities_match_by_number_and_unit(title, expected):
    features = compute_pair_features("cable 2 m", title)
    assert (features["quantities_in_title"], features["other_quantity"]) == expected


def compute_reference_features(query, title, brand, description):
    """Evaluate the definitions for one pair with Python sets."""

    def compute_fraction(flags):
        return np.mean(flags) if flags else np.nan

    query_terms, title_terms, brand_terms = (set(extract_terms(t)) for t in (query, title, brand))
    idf = {term: math.log(101 / (50.5 if term == "case" else 0.5)) for term in query_terms}
    trigrams = {term[i : i + 3] for term in query_terms for i in range(max(1, len(term) - 2))}
    compact_title = "".join(filter(str.isalnum, title))
    missing_idf = [
        idf[term]
        for term in query_terms - title_terms
        if not (len(term) > 3 and term.isalpha() and term.removesuffix("s") in compact_title)
    ]
    length_norm = 1 + 1.2 * (0.25 + 0.75 * len(title_terms) / 14)
    return {
        "title_jaccard": len(query_terms & title_terms) / max(1, len(query_terms | title_terms)),
        "query_in_title_start": compute_fraction(
            [term in extract_terms(title[:40]) for term in query_terms]
        ),
        "query_in_text": compute_fraction(
            [term in title_terms | brand_terms or term in description for term in query_terms]
        ),
        "query_trigrams_in_title": compute_fraction([trigram in title for trigram in trigrams]),
        "brand_in_query": compute_fraction([term in query_terms for term in brand_terms]),
        "phrase_in_title": bool(query) and query in title,
        "rarest_missing_term": max(missing_idf, default=0),
        "rare_terms_in_title": 1 - sum(missing_idf) / sum(idf.values()) if idf else np.nan,
        "bm25": sum(idf[term] for term in query_terms & title_terms) * 2.2 / length_norm,
    }


@given(st.lists(st.tuples(TEXTS, TEXTS, TEXTS, TEXTS), min_size=1, max_size=6))
def test_vectorized_features_match_a_per_pair_reference(rows):
    names = "query", "product_title", "product_brand", "product_description"
    columns = compute_columns(build_frame(**dict(zip(names, zip(*rows, strict=True), strict=True))))
    for index, row in enumerate(rows):
        expected = compute_reference_features(*row)
        actual = {name: float(columns[name][index]) for name in expected}
        assert actual == pytest.approx({k: float(v) for k, v in expected.items()}, nan_ok=True)
