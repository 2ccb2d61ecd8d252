"""A pair as the two texts that a checkpoint exported for transformers reads."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import pandas as pd
from tokenizers import Tokenizer

from shelfrank.core.errors import ModelFileError
from shelfrank.inference.saving import InputSchema
from shelfrank.storage.records import read_record
from shelfrank.storage.schemas.text_layout import TEXT_LAYOUT_FILE, TextLayoutRecord
from shelfrank.tables.columns import PRODUCT_TEXT_COLUMNS
from shelfrank.text.product_ids import format_product_id
from shelfrank.tokenization.pair_tokenizer import SHORT_FIELDS
from shelfrank.tokenization.vocabulary import FULL_TOKENIZER_FILE


def format_pairs(
    directory: str | os.PathLike[str],
    pairs: Any,
    products: Any = None,
    *,
    allow_missing_fields: bool = False,
) -> list[tuple[str, str]]:
    """Return the texts for a checkpoint that `shelfrank export --target transformers` wrote.

    Its tokenizer, with truncation enabled, turns them into the tokens that the encoder reads in
    Shelfrank.

    Args:
        directory: The output of the export, or its `one_score` directory.
        pairs: As in `RelevanceModel.predict`. Feature columns are not needed.
        products: As in `RelevanceModel.predict`.
        allow_missing_fields: As in `RelevanceModel.predict`.

    Returns:
        The query and the product text of each pair, in the order of `pairs`.

    Raises:
        ModelFileError: `directory` is not such an export.
        InputError: An argument has an unsupported type, a column is missing, or a row has no query
            or no product text.
    """
    formatter = PairFormatter.load(Path(directory))
    schema = InputSchema([], formatter.layout.headers, formatter.layout.product_fields)
    return formatter.format_pairs(schema.read_pairs(pairs, products, allow_missing_fields)[1])


@dataclass(frozen=True)
class PairFormatter:
    """The text counterpart of `PairTokenizer.tokenize_pairs`."""

    layout: TextLayoutRecord
    tokenizer: Tokenizer

    @classmethod
    def load(cls, directory: Path) -> Self:
        for name in (TEXT_LAYOUT_FILE, FULL_TOKENIZER_FILE):
            if not (directory / name).is_file():
                raise ModelFileError(
                    f"{directory}: has no {name}; expected an export for the target transformers"
                )
        return cls(
            read_record(directory / TEXT_LAYOUT_FILE, TextLayoutRecord),
            Tokenizer.from_file(str(directory / FULL_TOKENIZER_FILE)),
        )

    @property
    def query_token_limit(self) -> int:
        return self.layout.max_length // 3

    @property
    def short_field_token_limit(self) -> int:
        return max(4, self.layout.max_length // 10)

    def format_pairs(self, pairs: pd.DataFrame) -> list[tuple[str, str]]:
        """Format cleaned `pairs`. The end of the last field is left for the tokenizer to cut."""
        queries = self._truncate_texts(pairs["query"].tolist(), self.query_token_limit)
        capacity = self.layout.max_length - self.tokenizer.num_special_tokens_to_add(is_pair=True)
        budgets = [capacity - token_count for _, token_count in queries]
        fields: list[list[str]] = [[] for _ in queries]
        for name in ("product_id",) * self.layout.use_ids + PRODUCT_TEXT_COLUMNS:
            texts = pairs[name].tolist()
            if name == "product_id":
                texts = list(map(format_product_id, texts))
            texts = [
                text if budget > 0 else "" for text, budget in zip(texts, budgets, strict=True)
            ]
            limit = self.short_field_token_limit if name in SHORT_FIELDS else None
            for row, (text, token_count) in enumerate(self._truncate_texts(texts, limit)):
                if token_count:
                    fields[row].append(text)
                    budgets[row] -= token_count + 1  # and a separator
        products = map(self.layout.separator.join, fields)
        return [(query, product) for (query, _), product in zip(queries, products, strict=True)]

    def _truncate_texts(self, texts: list[str], limit: int | None) -> list[tuple[str, int]]:
        """Return each text up to the end of token number `limit`, and its token count."""
        encodings = self.tokenizer.encode_batch(texts, add_special_tokens=False)
        return [
            (text[: encoding.offsets[limit - 1][1]], limit)
            if limit and len(encoding) > limit
            else (text, len(encoding))
            for text, encoding in zip(texts, encodings, strict=True)
        ]
