"""A pair as token ids, in the order query, id, brand, color, title, bullets, description."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import pandas as pd

from shelfrank.storage.migrations import FormatVersion
from shelfrank.storage.records import read_record, write_record
from shelfrank.storage.schemas.encoder import TOKENIZER_FILE, TokenizerRecord
from shelfrank.tables.columns import PRODUCT_TEXT_COLUMNS
from shelfrank.text.product_ids import format_product_id
from shelfrank.tokenization.template import PairTemplate
from shelfrank.tokenization.token_array import TOKEN_BYTES, PackedIds, TokenArray, pack_ids
from shelfrank.tokenization.vocabulary import Vocabulary
from shelfrank.tokenization.word_cache import WordCache

SHORT_FIELDS = ("product_id", "product_brand", "product_color")  # a tenth of max_length each
CHARACTERS_PER_TOKEN = 4  # the initial estimate of the text that fills a token budget


@dataclass(frozen=True)
class PairTokenizer:
    vocabulary: Vocabulary
    template: PairTemplate
    max_length: int
    use_ids: bool

    def save(self, directory: Path) -> None:
        self.vocabulary.save(directory)
        record = TokenizerRecord(self.template.to_record(), self.max_length, self.use_ids)
        write_record(directory / TOKENIZER_FILE, record)

    @classmethod
    def load(cls, directory: Path, version: FormatVersion | None = None) -> Self:
        record = read_record(directory / TOKENIZER_FILE, TokenizerRecord, version)
        template = PairTemplate.from_record(record.template)
        return cls(Vocabulary.load(directory), template, record.max_length, record.use_ids)

    def tokenize_pairs(self, pairs: pd.DataFrame) -> TokenArray:
        """Truncate at the end of the product. The query gets at most a third of `max_length`."""
        template = self.template
        start, middle, end = map(pack_ids, (template.start, template.middle, template.end))
        separator = pack_ids([template.separator])
        queries = self._encode_prefixes(
            pairs["query"].tolist(), [self.max_length // 3] * len(pairs)
        )
        rows = [start + query + middle for query in queries]
        capacity = self.max_length - len(template.end)
        for name in ("product_id",) * self.use_ids + PRODUCT_TEXT_COLUMNS:
            texts = pairs[name].tolist()
            if name == "product_id":
                texts = list(map(format_product_id, texts))
            limit = max(4, self.max_length // 10) if name in SHORT_FIELDS else capacity
            # A separator follows each non-empty field; the last one is removed below.
            budgets = [min(limit, capacity - len(row) // TOKEN_BYTES) for row in rows]
            fields = self._encode_prefixes(texts, budgets)
            rows = [
                row + field + separator if field else row
                for row, field in zip(rows, fields, strict=True)
            ]
        empty_lengths = (len(start) + len(query) + len(middle) for query in queries)
        return TokenArray.from_packed(
            [
                (row.removesuffix(separator) if len(row) > empty_length else row) + end
                for row, empty_length in zip(rows, empty_lengths, strict=True)
            ]
        )

    def tokenize_texts(self, texts: list[str]) -> TokenArray:
        """Tokenize single texts, such as titles, in the layout for one sequence."""
        start, end = self.template.start, self.template.end
        budgets = [self.max_length - len(start) - len(end)] * len(texts)
        prefix, suffix = pack_ids(start), pack_ids(end)
        encoded = self._encode_prefixes(texts, budgets)
        return TokenArray.from_packed([prefix + ids + suffix for ids in encoded])

    @cached_property
    def _word_cache(self) -> WordCache:
        return WordCache(self.vocabulary, self.template.reserved)

    def _encode_prefixes(self, texts: list[str], budgets: list[int]) -> list[PackedIds]:
        """Return the first `budget` tokens of each text, tokenizing little more than those."""
        encoded = [b""] * len(texts)
        pending = [row for row, text in enumerate(texts) if text and budgets[row] > 0]
        characters_per_token = CHARACTERS_PER_TOKEN
        while pending:
            prefixes = [_cut_at_space(texts[r], budgets[r] * characters_per_token) for r in pending]
            distinct = list(dict.fromkeys(prefixes))
            ids_by_prefix = dict(zip(distinct, self._word_cache.encode(distinct), strict=True))
            unfilled = []
            for row, prefix in zip(pending, prefixes, strict=True):
                byte_count = budgets[row] * TOKEN_BYTES
                encoded[row] = ids = ids_by_prefix[prefix][:byte_count]
                if len(ids) < byte_count and len(prefix) < len(texts[row]):
                    unfilled.append(row)
            pending, characters_per_token = unfilled, characters_per_token * 2
        return encoded


def _cut_at_space(text: str, min_characters: int) -> str:
    """Return the shortest prefix of at least `min_characters` that ends before a space."""
    index = text.find(" ", min_characters)
    return text if index < 0 else text[:index]
