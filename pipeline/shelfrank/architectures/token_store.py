"""Tokenized training rows with their token types."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from shelfrank.tokenization.template import PairTemplate
from shelfrank.tokenization.token_array import TokenArray


@dataclass(frozen=True, eq=False)
class TokenStore(TokenArray):
    query_lengths: np.ndarray  # [rows]: the tokens of type 0, up to and including the separator
    product_token_type: int  # the type of the remaining tokens

    @classmethod
    def from_tokens(cls, tokens: TokenArray, template: PairTemplate) -> Self:
        ids, starts = tokens.ids, tokens.starts
        separators = np.append(np.flatnonzero(ids == template.middle[-1]), len(ids))
        first_separators = separators[np.searchsorted(separators, starts)]
        query_lengths = np.minimum(first_separators - starts + 1, tokens.lengths)
        return cls(ids, tokens.offsets, query_lengths, template.product_segment)
