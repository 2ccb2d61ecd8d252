"""Matching a user's headers with standard column names."""

import re
from collections.abc import Mapping
from functools import lru_cache

# The headers accepted for a column name, in order of priority.
HEADER_ALIASES = {
    "locale": ("product_locale", "query_locale", "locale"),
    "product_color": ("product_color", "product_color_name", "product_colour"),
    "title": ("title", "product_title", "product_name"),
    "time": ("timestamp", "datetime", "date", "created_at", "time"),
}

# The user's header for each standard column name; None selects the name and its aliases.
Headers = Mapping[str, str | None]


@lru_cache(maxsize=1024, typed=True)
def normalize_header(header: object) -> str:
    """Return `product_title` for `Product Title`, `product-title` and the like."""
    return re.sub(r"[\s-]+", "_", str(header).strip().lower())


def get_header_aliases(name: str) -> tuple[str, ...]:
    """Return the normalized headers that match column `name`, in order of priority."""
    return HEADER_ALIASES.get(name, (normalize_header(name),))
