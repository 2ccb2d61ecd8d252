"""The paper's rules for including an ASIN or ISBN in the encoder input."""

import re
from collections.abc import Iterable

_ASIN = re.compile(r"B[0T][0-9][0-9A-Z]{7}|B0[0-9A-Z]{8}")
_ISBN_10 = re.compile(r"[0-9]{9}[0-9X]")
_ISBN_13 = re.compile(r"97[89][0-9]{10}")


def is_amazon_id(product_id: str) -> bool:
    """Return whether `product_id` is an ASIN, or an ISBN with a valid check digit."""
    if _ISBN_10.fullmatch(product_id):
        digits = (10 if digit == "X" else int(digit) for digit in product_id)
        return sum(position * digit for position, digit in enumerate(digits, 1)) % 11 == 0
    if _ISBN_13.fullmatch(product_id):
        return sum(map(int, product_id + product_id[1::2] * 2)) % 10 == 0
    return bool(_ASIN.fullmatch(product_id))


def has_mostly_amazon_ids(product_ids: Iterable[str]) -> bool:
    """Return whether more than half of the distinct `product_ids` are ASINs or ISBNs.

    The test applies to a whole catalog, because 1 in 11 ten-digit SKUs is a valid ISBN by chance.
    """
    distinct_ids = set(product_ids)
    return 2 * sum(map(is_amazon_id, distinct_ids)) > len(distinct_ids)


def format_product_id(product_id: str) -> str:
    """Return the first six characters of an ASIN or ISBN, and "" for any other id.

    The prefix "book " is added if the id starts with a digit below 8.
    """
    if not is_amazon_id(product_id):
        return ""
    return ("book " if product_id[0] in "01234567" else "") + product_id[:6]
