"""Unweighted overlap of a query's terms with the product's fields."""

import numpy as np

from shelfrank.stacking.features.base import Columns, FeatureContext, FeatureGroup
from shelfrank.stacking.pair_text import (
    TITLE_PREFIX_CHARACTERS,
    PairText,
    contains_substrings,
    divide_or_nan,
    to_object_array,
)
from shelfrank.stacking.terms import expand_segments
from shelfrank.text.cleaning import normalize_text

BODY_CHARACTERS = 1000


def _search_bodies(text: PairText, is_requested: np.ndarray) -> np.ndarray:
    """Return whether each requested query term is a substring of its product's body text."""
    entries = text.query_terms
    rows, body_indices = np.unique(entries.rows[is_requested], return_inverse=True)
    bullet_points, descriptions = (
        text.pairs[name].array.take(rows).to_numpy()
        for name in ("product_bullet_point", "product_description")
    )
    bodies = to_object_array(
        normalize_text(f"{bullet_point} {description}"[:BODY_CHARACTERS])
        for bullet_point, description in zip(bullet_points, descriptions, strict=True)
    )
    is_in_body = np.zeros_like(is_requested)
    is_in_body[is_requested] = contains_substrings(
        bodies[body_indices], entries.distinct_terms[entries.term_codes[is_requested]]
    )
    return is_in_body


def _compute_trigram_overlap(text: PairText, titles: np.ndarray) -> np.ndarray:
    """Return the fraction of each query's distinct trigrams that occur in the pair's title."""
    entries, term_sets = text.query_terms, text.terms.query
    term_trigrams = [
        [term[start : start + 3] for start in range(max(1, len(term) - 2))]
        for term in entries.distinct_terms
    ]
    query_trigrams: list[set[str]] = [set() for _ in range(term_sets.text_count)]
    term_codes = np.unique(term_sets.term_ids, return_inverse=True)[1]
    for query, term in zip(term_sets.text_indices.tolist(), term_codes.tolist(), strict=True):
        query_trigrams[query].update(term_trigrams[term])
    sizes = np.fromiter(map(len, query_trigrams), np.int64)
    trigrams = to_object_array(trigram for members in query_trigrams for trigram in members)
    rows, indices = expand_segments(sizes, text.query.codes)
    match_counts = np.bincount(
        rows, contains_substrings(titles[rows], trigrams[indices]), len(titles)
    )
    return divide_or_nan(match_counts, sizes[text.query.codes])


def compute_term_overlap(context: FeatureContext) -> Columns:
    text = context.text
    entries, terms = text.query_terms, text.terms
    queries = text.query.normalized[text.query.codes]
    titles = text.title.normalized[text.title.codes]
    title_term_counts = terms.title.sizes[text.title.codes]
    match_counts = entries.sum_by_pair(entries.is_in_title)

    is_in_prefix = terms.title_prefix.contains(entries.title_codes, entries.term_ids)
    is_in_brand = terms.brand.contains(text.brand.codes[entries.rows], entries.term_ids)
    is_in_color = terms.color.contains(text.color.codes[entries.rows], entries.term_ids)
    is_missing = ~(entries.is_in_title | is_in_brand | is_in_color)
    is_missing &= ~_search_bodies(text, is_missing)
    is_number = np.array([term[0].isdigit() for term in entries.distinct_terms], bool)
    is_number = is_number[entries.term_codes]

    columns = {
        "title_jaccard": match_counts / (entries.counts + title_term_counts - match_counts).clip(1),
        "query_in_title": divide_or_nan(match_counts, entries.counts),
        "query_in_title_start": entries.average_by_pair(is_in_prefix),
        "query_in_text": 1 - entries.average_by_pair(is_missing),
        "query_trigrams_in_title": _compute_trigram_overlap(text, titles),
        "query_numbers_in_title": divide_or_nan(
            entries.sum_by_pair(is_number & entries.is_in_title), entries.sum_by_pair(is_number)
        ),
        "phrase_in_title": queries.astype(bool) & contains_substrings(titles, queries),
        "brand_in_query": divide_or_nan(
            entries.sum_by_pair(is_in_brand), terms.brand.sizes[text.brand.codes]
        ),
        "color_in_query": divide_or_nan(
            entries.sum_by_pair(is_in_color), terms.color.sizes[text.color.codes]
        ),
        "query_terms": entries.counts,
        "title_terms": title_term_counts,
    }
    # The list statistics of saved models are defined on the float32 values.
    return {name: values.astype(np.float32) for name, values in columns.items()}


GROUP = FeatureGroup(
    "Term overlap",
    {
        "title_jaccard": "Jaccard index of the query's terms and the title's terms.",
        "query_in_title": "Fraction of the query's terms that are terms of the title.",
        "query_in_title_start": (
            f"The same fraction for the title's first {TITLE_PREFIX_CHARACTERS} characters."
        ),
        "query_in_text": (
            "Fraction of the query's terms that are terms of the title, brand or color, or "
            f"substrings of the first {BODY_CHARACTERS} characters of bullets and description."
        ),
        "query_trigrams_in_title": (
            "Fraction of the distinct character trigrams of the query's terms that occur in the "
            "title. A shorter term counts as one trigram."
        ),
        "query_numbers_in_title": "Fraction of the query's numbers that are terms of the title.",
        "phrase_in_title": "1 if the whole query is a substring of the title.",
        "brand_in_query": "Fraction of the brand's terms that are terms of the query.",
        "color_in_query": "Fraction of the color's terms that are terms of the query.",
        "query_terms": "Number of distinct terms in the query.",
        "title_terms": "Number of distinct terms in the title.",
    },
    compute_term_overlap,
)
