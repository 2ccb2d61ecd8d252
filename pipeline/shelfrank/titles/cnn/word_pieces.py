"""A WordPiece tokenizer that is trained on the shop's own titles."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import pandas as pd
from tokenizers import Tokenizer, models, pre_tokenizers, trainers

from shelfrank.titles.normalization import segment_titles

TOKENIZER_FILE = "word_pieces.json"
# Ids 0 and 1. No title can contain them, because normalization removes brackets.
PADDING_TOKEN, UNKNOWN_TOKEN = "[PAD]", "[UNK]"
MAX_TITLE_TOKENS = 64
MIN_FREQUENCY = 2  # a word that occurs once stays split into pieces, which other titles train
type TokenIds = tuple[int, ...]


def _build_tokenizer(tokens: list[str]) -> Tokenizer:
    vocabulary = {token: token_id for token_id, token in enumerate(tokens)}
    tokenizer = Tokenizer(models.WordPiece(vocabulary, unk_token=UNKNOWN_TOKEN))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    return tokenizer


@dataclass(frozen=True)
class WordPieceTokenizer:
    backend: Tokenizer

    @classmethod
    def fit(cls, corpus: list[str], max_vocabulary_size: int) -> Self:
        # The trainer breaks ties by token id, and assigns the ids of continuation characters in a
        # random order unless they are passed as special tokens.
        counts = Counter(char for text in corpus for word in text.split() for char in word[1:])
        continuations = [f"##{char}" for char, _ in counts.most_common(max_vocabulary_size // 4)]
        trainer = trainers.WordPieceTrainer(
            vocab_size=max_vocabulary_size,
            min_frequency=MIN_FREQUENCY,
            special_tokens=[PADDING_TOKEN, UNKNOWN_TOKEN, *sorted(continuations)],
            show_progress=False,
        )
        tokenizer = _build_tokenizer([PADDING_TOKEN, UNKNOWN_TOKEN])
        tokenizer.train_from_iterator(corpus, trainer)
        token_ids = tokenizer.get_vocab()
        tokens = sorted(token_ids, key=token_ids.__getitem__)
        return cls(_build_tokenizer(tokens[:max_vocabulary_size]))

    @property
    def vocabulary_size(self) -> int:
        return self.backend.get_vocab_size()

    def encode_titles(self, titles: pd.DataFrame) -> list[TokenIds]:
        """An empty title is one padding token."""
        encodings = self.backend.encode_batch_fast(segment_titles(titles))
        return [tuple(encoding.ids[:MAX_TITLE_TOKENS]) or (0,) for encoding in encodings]

    def save(self, directory: Path) -> None:
        self.backend.save(str(directory / TOKENIZER_FILE), pretty=False)

    @classmethod
    def load(cls, directory: Path) -> Self:
        return cls(Tokenizer.from_file(str(directory / TOKENIZER_FILE)))
