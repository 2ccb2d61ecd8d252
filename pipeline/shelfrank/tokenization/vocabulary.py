"""A tokenizer that loads the pieces of most non-Latin scripts on first use."""

import json
import re
from pathlib import Path
from threading import Lock
from typing import Self

from tokenizers import Tokenizer

FULL_TOKENIZER_FILE, LEAN_TOKENIZER_FILE = "tokenizer.json", "tokenizer-lean.json"
# Cyrillic through Khmer, and Hangul: half of a multilingual tokenizer's memory.
DEFERRED_SCRIPTS = re.compile("[\u0400-\u1dff\uac00-\ud7ff]")
MIN_DEFERRED_PIECES = 10_000  # fewer do not justify a second file


class Vocabulary:
    """Ids are always those of the full tokenizer, which is given loaded or serialized."""

    def __init__(self, full: Tokenizer | bytes, lean: Tokenizer | None = None) -> None:
        self._full = full if isinstance(full, bytes) else _configure_for_plain_text(full)
        self._lean, self._lock = lean and _configure_for_plain_text(lean), Lock()

    def save(self, directory: Path) -> None:
        serialized = self._full if isinstance(self._full, bytes) else self._full.to_str().encode()
        (directory / FULL_TOKENIZER_FILE).write_bytes(serialized)
        if lean := _remove_deferred_pieces(serialized):
            (directory / LEAN_TOKENIZER_FILE).write_text(lean, encoding="utf-8")

    @classmethod
    def load(cls, directory: Path) -> Self:
        full_path, lean_path = directory / FULL_TOKENIZER_FILE, directory / LEAN_TOKENIZER_FILE
        if lean_path.exists():  # read both now: the directory may be replaced while serving
            return cls(full_path.read_bytes(), Tokenizer.from_file(str(lean_path)))
        return cls(Tokenizer.from_file(str(full_path)))

    def load_full_tokenizer(self) -> Tokenizer:
        """Return the full tokenizer, deserializing it on the first call."""
        with self._lock:
            if isinstance(self._full, bytes):
                self._lean = None  # first, so that its memory is reused
                self._full = _configure_for_plain_text(Tokenizer.from_buffer(self._full))
            return self._full

    def has_multiword_tokens(self) -> bool:
        added_tokens = (self._lean or self.load_full_tokenizer()).get_added_tokens_decoder()
        return any(" " in token.content for token in added_tokens.values())

    def encode(self, texts: list[str]) -> list[list[int]]:
        """Return each text's ids, without special tokens."""
        ids = self._encode_with_lean(texts)
        return _encode(self.load_full_tokenizer(), texts) if ids is None else ids

    def _encode_with_lean(self, texts: list[str]) -> list[list[int]] | None:
        """Return None if a text needs a deferred piece."""
        if not (lean := self._lean):
            return None
        # A deferred letter, such as this one, maps to the unknown token; but so do many emoji.
        *encoded, (*_, unknown_id) = _encode(lean, [*texts, "\u0416"])
        candidates = (text for text, ids in zip(texts, encoded, strict=True) if unknown_id in ids)
        normalized = map(lean.normalizer.normalize_str, candidates)
        return None if any(map(DEFERRED_SCRIPTS.search, normalized)) else encoded


def _encode(tokenizer: Tokenizer, texts: list[str]) -> list[list[int]]:
    return [row.ids for row in tokenizer.encode_batch_fast(texts, add_special_tokens=False)]


def _configure_for_plain_text(tokenizer: Tokenizer) -> Tokenizer:
    tokenizer.no_padding()
    tokenizer.no_truncation()
    tokenizer.encode_special_tokens = True  # "[SEP]" in a title is ordinary text
    return tokenizer


def _remove_deferred_pieces(serialized: bytes) -> str | None:
    """Return the lean tokenizer's JSON. Only Unigram models are large enough to need one."""
    stored = json.loads(serialized)
    model = stored["model"]
    has_unknown_token = model.get("unk_id") is not None and not model.get("byte_fallback")
    if not (model["type"] == "Unigram" and has_unknown_token and stored["normalizer"]):
        return None
    deferred = [piece for piece in model["vocab"] if DEFERRED_SCRIPTS.search(piece[0])]
    if len(deferred) < MIN_DEFERRED_PIECES:
        return None
    for piece in deferred:
        piece[0] = ""  # matches nothing, and every other piece keeps its id
    return json.dumps(stored, ensure_ascii=False, separators=(",", ":"))
