"""The language of a whole data set."""

from collections import Counter

import pandas as pd

from shelfrank.text.language import detect_languages

MAX_SAMPLE_ROWS = 20_000
MAX_SAMPLE_QUERIES = 1_000
MAX_TITLES_PER_QUERY = 5
MIN_QUERY_FRACTION = 0.9


def detect_data_language(pairs: pd.DataFrame) -> str | None:
    """Return the language of at least MIN_QUERY_FRACTION of the queries, or None.

    A query is too short to classify, so it is joined with some of its products' titles.
    `pairs` must be in a random order, because only the first rows are read.
    """
    sample = pairs[["query", "product_title"]].head(MAX_SAMPLE_ROWS)
    titles = sample.groupby("query").head(MAX_TITLES_PER_QUERY).groupby("query", sort=False)
    texts = titles["product_title"].agg(" ".join).head(MAX_SAMPLE_QUERIES)
    counts = Counter(detect_languages([f"{query} {text}" for query, text in texts.items()]))
    language, count = counts.most_common(1)[0]
    return language if count >= MIN_QUERY_FRACTION * len(texts) else None
