"""Tokenizing text through a cache of its words.

No token spans a space, and a catalog repeats few distinct words, so most words of a text are
dictionary lookups. That is several times faster than running the tokenizer on every text.
"""

import re
from collections.abc import Collection
from itertools import chain

from shelfrank.tokenization.token_array import PackedIds, pack_ids
from shelfrank.tokenization.vocabulary import Vocabulary

MAX_CACHED_WORDS, MAX_CACHED_CHARACTERS = 200_000, 40
# A normalizer may delete other characters or turn them into spaces, which then merge with their
# neighbors. So text is split only at a single space between two visible ASCII characters.
_BOUNDARY = re.compile(r"(?<=[!-~])(?= [!-~])")
_PROBE_TEXT = "A 2-pack of (USB) cables, 1.5 m & it's white !"


class WordCache:
    def __init__(self, vocabulary: Vocabulary, excluded_ids: Collection[int]) -> None:
        self._vocabulary, self._excluded_ids = vocabulary, frozenset(excluded_ids)
        self._words: dict[str, PackedIds] = {}
        whole, *parts = self._tokenize([_PROBE_TEXT, *_split_words(_PROBE_TEXT)])
        self._can_split = whole == b"".join(parts) and not vocabulary.has_multiword_tokens()

    def encode(self, texts: list[str]) -> list[PackedIds]:
        """Return each text's ids, without special tokens and `excluded_ids`."""
        if not self._can_split:
            return self._tokenize(texts)
        # Other threads only add to this dictionary or replace it, so no lock is needed.
        cached, split_texts = self._words, list(map(_split_words, texts))
        new_words = list(set(chain.from_iterable(split_texts)).difference(cached))
        new_ids = dict(zip(new_words, self._tokenize(new_words), strict=True))
        encoded = [
            b"".join(map(new_ids.get, words, map(cached.get, words)))  # type: ignore[arg-type]  # noqa: B912
            for words in split_texts
        ]
        if len(cached) + len(new_ids) > MAX_CACHED_WORDS:
            cached = self._words = {}
        cached.update(item for item in new_ids.items() if len(item[0]) <= MAX_CACHED_CHARACTERS)
        return encoded

    def _tokenize(self, texts: list[str]) -> list[PackedIds]:
        excluded = self._excluded_ids
        return [
            pack_ids(ids if excluded.isdisjoint(ids) else [i for i in ids if i not in excluded])
            for ids in (self._vocabulary.encode(texts) if texts else ())
        ]


def _split_words(text: str) -> list[str]:
    """Split before each `_BOUNDARY` space. A word keeps its space, which byte-level BPE reads."""
    if text.isascii() and text.isprintable() and "  " not in f" {text} ":
        return text.replace(" ", "\0 ").split("\0")  # the same result, several times faster
    return _BOUNDARY.split(text)
