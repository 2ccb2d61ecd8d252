import unicodedata

import pyarrow
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shelfrank.text import arrays
from shelfrank.text.cleaning import MAX_FIELD_CHARACTERS, clean_text

FRAGMENTS = [
    *"<>&#; \n\r\t\x00\x1f\x85\xa0\u200b\u3000\u0301\u3099\u2126eか٣",
    "amp",
    "65",
    "b",
    "<!--",
]
TEXTS = st.lists(st.sampled_from(FRAGMENTS) | st.characters(codec="utf-8"), max_size=6).map("".join)


def clean_vectorized(texts):
    array = pyarrow.array(["", *texts], arrays.STRING_TYPE)[1:]  # with a buffer offset
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(arrays, "MIN_VECTORIZED_ROWS", 0)
        patch.setattr(arrays, "CHUNK_ROWS", 3)
        return arrays.clean_texts(array).to_pylist()


@settings(max_examples=300)
@given(st.lists(TEXTS, max_size=12))
def test_vectorized_cleaning_matches_clean_text(texts):
    assert clean_vectorized(texts) == list(map(clean_text, texts))


def test_vectorized_cleaning_handles_entities_line_feeds_and_long_texts():
    texts = ["a&amp;b", "&#65;", "a\nb", "a \nb\n", "<b\n>a", "é" * (MAX_FIELD_CHARACTERS + 1)]
    assert clean_vectorized(texts) == list(map(clean_text, texts))


def test_stable_characters_are_preserved_in_any_context():
    characters = {chr(n) for first, last in arrays.STABLE_RANGES for n in range(first, last + 1)}
    decompositions = (unicodedata.normalize("NFD", chr(n)) for n in range(0x20000))
    composing_characters = {character for text in decompositions for character in text[1:]}
    assert not characters & composing_characters
    assert not any(map(unicodedata.combining, characters))
    assert all(clean_text(character) == character for character in characters - {" "})
