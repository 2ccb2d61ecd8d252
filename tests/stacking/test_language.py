from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shelfrank.text import language
from shelfrank.text.language import BatchedLangid, detect_languages


@pytest.fixture(scope="module")
def classifier():
    return BatchedLangid()


@pytest.mark.parametrize("detector", ["py3langid", "langdetect"])
def test_detection_is_deterministic_and_requires_letters(detector, monkeypatch):
    monkeypatch.setattr(language, "BATCH_SIZE", 2)
    detect = partial(detect_languages, detector=detector)
    texts = [
        "stainless steel water bottle with a straw for the children",
        "botella de agua de acero inoxidable para los niños",
        "子供用のステンレスの水筒です",
        "1234 !!",
        "",
    ]
    assert detect(texts) == ["en", "es", "ja", "", ""]
    assert detect([]) == []
    ambiguous = ["usb c", "iphone 12 pro", "nike air", "lego"]
    assert all(detect(ambiguous[::-1])[::-1] == detect(ambiguous) for _ in range(5))


@given(texts=st.lists(st.text(max_size=40).map(str.lower), min_size=1))
def test_batched_languages_equal_py3langid_on_arbitrary_text(classifier, texts):
    expected = [classifier.identifier.classify(text)[0] for text in texts]
    assert classifier.classify_texts(texts) == expected


def test_batched_languages_equal_py3langid_on_product_text(classifier, train):
    texts = [f" {text.lower()} " for text in (*train["query"], *train["product_title"])]
    expected = [classifier.identifier.classify(text)[0] for text in texts]
    assert classifier.classify_texts(texts) == expected


def test_automaton_state_depends_only_on_the_context_bytes(classifier):
    transitions, row_offsets = classifier.transitions, classifier.row_offsets
    assert not transitions[row_offsets + language.SEPARATOR[0]].any()
    # In an Aho-Corasick automaton, a state's distance from the root is its n-gram's length.
    is_reached = np.arange(len(row_offsets)) == 0
    for _ in range(language.CONTEXT_BYTES + 1):
        rows = np.unique(row_offsets[is_reached]) // 256
        is_reached[transitions.reshape(-1, 256)[rows]] = True
    assert is_reached.all()
