"""Cleaning and normalizing Arrow string arrays."""

from collections.abc import Callable

import numpy as np
import pandas as pd
import pyarrow
from pyarrow import compute

from shelfrank.tables.memory import release_arrow_memory
from shelfrank.text.cleaning import MAX_FIELD_CHARACTERS, clean_text

STRING_TYPE = pyarrow.large_string()
STRING_DTYPE = pd.StringDtype("pyarrow", np.nan)  # "str", without the cost of parsing that name
EMPTY_STRING = pyarrow.scalar("", STRING_TYPE)
CHUNK_ROWS = 50_000  # bounds the number of Python strings in memory
MIN_VECTORIZED_ROWS = 100  # for fewer rows, the fixed cost of Arrow's kernels exceeds the gain
# Code point ranges that `clean_text` preserves in any context, apart from spaces and entities:
# no "<", other whitespace, invisible character, or character that NFC composes or replaces.
STABLE_RANGES = (
    (0x20, 0x3B),
    (0x3D, 0x7E),
    (0xA1, 0x2FF),  # Latin
    (0x388, 0x482),  # Greek, Cyrillic
    (0x2010, 0x2027),  # punctuation
    (0x2030, 0x205E),
    (0x20A0, 0x20BF),  # currency signs
    (0x2100, 0x2125),  # symbols
    (0x212C, 0x2328),
    (0x232B, 0x2ADB),
    (0x2B00, 0x2BFF),
    (0x3001, 0x3029),  # CJK punctuation, kana, kanji
    (0x3030, 0x3098),
    (0x309B, 0x9FFF),
    (0xAC00, 0xD7A3),  # Hangul syllables
    (0xFE00, 0xFE0F),  # variation selectors
    (0xFF01, 0xFFEF),  # full-width and half-width forms
    (0x1F000, 0x1FAFF),  # emoji
)
_STABLE_CLASS = "".join(rf"\x{{{first:x}}}-\x{{{last:x}}}" for first, last in STABLE_RANGES)
# RE2 syntax. It matches every text that `clean_text` changes other than by truncation.
_NEEDS_CLEANING = rf"[^{_STABLE_CLASS}]|&#|&[0-9A-Za-z]+;|  |^ | $"


def convert_to_array(texts: pd.Series) -> pyarrow.Array:
    """Return a string column as one contiguous array, without a copy if it has one chunk."""
    values = pyarrow.array(texts.array, STRING_TYPE)
    if isinstance(values, pyarrow.ChunkedArray):
        return values.chunk(0) if values.num_chunks == 1 else values.combine_chunks()
    return values


def convert_to_series(texts: pyarrow.Array) -> pd.Series:
    return pd.Series(pd.arrays.ArrowStringArray(texts, dtype=STRING_DTYPE), copy=False)


def convert_to_dataframe(columns: dict[str, pyarrow.Array]) -> pd.DataFrame:
    """Return string arrays of equal length as a DataFrame, without copying them."""
    arrays = {
        name: pd.arrays.ArrowStringArray(texts, dtype=STRING_DTYPE)
        for name, texts in columns.items()
    }
    return pd.DataFrame(arrays, copy=False)


def get_empty_mask(texts: pyarrow.Array) -> np.ndarray:
    return compute.binary_length(texts).to_numpy() == 0


def map_distinct_texts(function: Callable[[str], str], texts: pyarrow.Array) -> pyarrow.Array:
    """Apply `function` to `texts`, with one call per distinct text."""
    if len(texts) < MIN_VECTORIZED_ROWS:
        values = texts.to_pylist()
        results = {text: function(text) for text in set(values)}
        return pyarrow.array([results[text] for text in values], STRING_TYPE)
    encoded = texts.dictionary_encode()
    chunks = [
        pyarrow.array(
            [function(text) for text in encoded.dictionary[start : start + CHUNK_ROWS].to_pylist()],
            STRING_TYPE,
        )
        for start in range(0, max(1, len(encoded.dictionary)), CHUNK_ROWS)
    ]
    return pyarrow.concat_arrays(chunks).take(encoded.indices)


def clean_texts(texts: pyarrow.Array) -> pyarrow.Array:
    """Return `clean_text` of each element of an array of STRING_TYPE without nulls."""
    if len(texts) < MIN_VECTORIZED_ROWS:
        return map_distinct_texts(clean_text, texts)
    # Line feeds separate bullet points, and are often all that needs cleaning.
    texts = compute.replace_substring(texts, "\n", " ")
    needs_cleaning = compute.or_(
        compute.match_substring_regex(texts, _NEEDS_CLEANING),
        compute.greater(compute.binary_length(texts), MAX_FIELD_CHARACTERS),
    )
    if needs_cleaning.true_count:
        replacements = map_distinct_texts(clean_text, texts.filter(needs_cleaning))
        texts = compute.replace_with_mask(texts, needs_cleaning, replacements)
    release_arrow_memory(texts)
    return texts


def clean_column(texts: pd.Series) -> pd.Series:
    """Return `clean_text` of each element, under a default index."""
    return convert_to_series(clean_texts(convert_to_array(texts)))
