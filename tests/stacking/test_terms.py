from hypothesis import given
from hypothesis import strategies as st

from shelfrank.stacking.terms import build_term_sets, extract_terms


def test_terms_are_words_numbers_kanji_and_bigrams():
    terms = extract_terms("usb-c 2.5m 電気の")
    assert sorted(terms) == sorted(["usb", "c", "2.5", "m", "電気", "気の", "電", "気"])


@given(st.lists(st.lists(st.text("ab 1.,-ñ猫の", max_size=12), max_size=5), min_size=1, max_size=3))
def test_term_sets_equal_the_sorted_terms_of_each_text(text_lists):
    for texts, term_sets in zip(text_lists, build_term_sets(*text_lists), strict=True):
        actual = [[] for _ in texts]
        for text_index, term_id in zip(term_sets.text_indices, term_sets.term_ids, strict=True):
            actual[text_index].append(term_sets.vocabulary[term_id])
        assert actual == [sorted(set(extract_terms(text))) for text in texts]
