"""The positions of a tokenizer's special tokens around a pair."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from tokenizers import Tokenizer

from shelfrank.storage.schemas.encoder import TemplateRecord


@dataclass(frozen=True)
class PairTemplate:
    """A pair's ids are `start`, the query, `middle`, the product, `end`."""

    start: list[int]
    middle: list[int]
    end: list[int]
    separator: int  # between the product's fields
    product_segment: int  # the token type id of the product: 1 in BERT, else 0
    reserved: list[int]  # ids with a structural meaning, which no text may produce

    @classmethod
    def from_tokenizer(
        cls, tokenizer: Tokenizer, separator: int, padding: int | None
    ) -> Self | None:
        """Return the layout of `tokenizer`, or None if it does not encode a pair as two texts.

        `separator` is added after each text that the tokenizer does not terminate, as in GPT-2.
        """
        probe = tokenizer.encode("a", "b")
        sequence_ids = np.array(probe.sequence_ids)
        query, product = (np.flatnonzero(sequence_ids == index) for index in (0, 1))
        if not (len(query) and len(product) and query[-1] < product[0]):
            return None
        start = probe.ids[: query[0]]
        middle = probe.ids[query[-1] + 1 : product[0]] or [separator]
        end = probe.ids[product[-1] + 1 :] or [separator]
        reserved = sorted(
            {*start, *middle, *end, separator, separator if padding is None else padding}
        )
        return cls(start, middle, end, separator, probe.type_ids[product[-1]], reserved)

    @classmethod
    def from_record(cls, record: TemplateRecord) -> Self:
        return cls(
            record.start,
            record.middle,
            record.end,
            record.separator,
            record.product_segment,
            record.reserved,
        )

    def to_record(self) -> TemplateRecord:
        return TemplateRecord(
            self.start, self.middle, self.end, self.separator, self.product_segment, self.reserved
        )

    def get_token_types(self, ids: np.ndarray) -> np.ndarray:
        """Return token type ids for `ids` [..., length]. They change after `middle`."""
        is_boundary = ids == self.middle[-1]
        return (np.cumsum(is_boundary, axis=-1) > is_boundary) * self.product_segment
