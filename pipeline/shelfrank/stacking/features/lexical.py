"""IDF-weighted term matches, word positions, negations, quantities and model codes."""

from collections.abc import Callable, Collection, Iterator

import numpy as np

from shelfrank.stacking import phrases
from shelfrank.stacking.features.base import Columns, FeatureContext, FeatureGroup
from shelfrank.stacking.pair_text import (
    PairText,
    contains_substrings,
    divide_or_nan,
    to_object_array,
)

BM25_K1, BM25_B = 1.2, 0.75
AVERAGE_TITLE_TERMS = 14


def _match_weighted_terms(text: PairText, stems: np.ndarray, compact_titles: np.ndarray) -> Columns:
    entries = text.query_terms
    idf = text.idf[entries.term_ids]
    # A long word also matches in the singular or plural, or split by a separator.
    is_long_word = np.array([len(t) > 3 and t.isalpha() for t in entries.distinct_terms], bool)
    is_missing = ~entries.is_in_title
    is_candidate = is_missing & is_long_word[entries.term_codes]
    is_missing[is_candidate] = ~contains_substrings(
        compact_titles[entries.title_codes[is_candidate]], stems[is_candidate]
    )
    max_missing_idf = np.zeros(entries.pair_count)
    np.maximum.at(max_missing_idf, entries.rows, idf * is_missing)
    total_idf = entries.sum_by_pair(idf)
    title_term_counts = text.terms.title.sizes[text.title.codes]
    length_norm = 1 + BM25_K1 * (1 - BM25_B + BM25_B * title_term_counts / AVERAGE_TITLE_TERMS)
    return {
        "rare_terms_in_title": 1 - divide_or_nan(entries.sum_by_pair(idf * is_missing), total_idf),
        "rarest_missing_term": max_missing_idf,
        "bm25": entries.sum_by_pair(idf * entries.is_in_title) * (BM25_K1 + 1) / length_norm,
        "query_rarity": total_idf / entries.counts.clip(1),
        "title_in_query": entries.sum_by_pair(entries.is_in_title) / title_term_counts.clip(1),
    }


def _match_head_phrases(text: PairText, stems: np.ndarray) -> Columns:
    entries, query_codes, title_codes = text.query_terms, text.query.codes, text.title.codes
    queries, titles = text.query.normalized[query_codes], text.title.normalized[title_codes]
    query_heads = map(phrases.extract_head, text.query.normalized)
    query_head_words = to_object_array(map(phrases.extract_head_word, query_heads))[query_codes]
    title_heads = to_object_array(map(phrases.extract_head, text.title.normalized))
    title_head_words = to_object_array(map(phrases.extract_head_word, title_heads))[title_codes]
    title_first_words = to_object_array(map(phrases.extract_first_word, title_heads))[title_codes]

    def is_in_query(words: np.ndarray) -> np.ndarray:
        return words.astype(bool) & contains_substrings(queries, words)

    word_lengths = np.fromiter(map(len, query_head_words), np.int64)
    word_starts = np.fromiter(map(str.rfind, titles, query_head_words, strict=True), np.int64)
    has_head_word = (word_lengths > 0) & (word_starts >= 0)
    title_lengths = np.fromiter(map(len, titles), np.int64)
    is_in_head = contains_substrings(title_heads[entries.title_codes], stems)
    is_only_in_tail = ~is_in_head
    is_only_in_tail[~is_in_head] = contains_substrings(
        titles[entries.rows[~is_in_head]], stems[~is_in_head]
    )
    return {
        "last_word_in_title": has_head_word,
        "last_word_from_end": (
            1 - divide_or_nan(word_starts + word_lengths, title_lengths * has_head_word)
        ),
        "same_head_word": (word_lengths > 0) & (query_head_words == title_head_words),
        "title_head_in_query": is_in_query(title_head_words),
        "title_start_in_query": is_in_query(title_first_words),
        "query_in_head": entries.average_by_pair(is_in_head),
        "query_only_in_tail": entries.average_by_pair(is_only_in_tail),
    }


def _iterate_constraints[Constraints: Collection](
    text: PairText, extract: Callable[[str], Constraints]
) -> Iterator[tuple[int, Constraints, int]]:
    """Yield (row, extract(query), title code) for the pairs where that result is not empty."""
    constraints = to_object_array(map(extract, text.query.normalized))[text.query.codes]
    rows = np.flatnonzero(constraints)
    return zip(rows.tolist(), constraints[rows], text.title.codes[rows].tolist(), strict=True)


def _match_constraints(text: PairText, compact_titles: np.ndarray) -> Columns:
    titles, pair_count = text.title.normalized, len(text.pairs)
    violated_negations, matched_quantities, matched_codes = np.full((3, pair_count), np.nan)
    has_other_quantity = np.zeros(pair_count, bool)
    for row, words, title_code in _iterate_constraints(text, phrases.extract_negated_words):
        title = titles[title_code]
        violated_negations[row] = sum(
            word in title and word not in phrases.extract_negated_words(title) for word in words
        ) / len(words)
    for row, quantities, title_code in _iterate_constraints(text, phrases.extract_quantities):
        title_quantities = phrases.extract_quantities(titles[title_code])
        unmatched_units = {unit for _, unit in quantities - title_quantities}
        matched_quantities[row] = len(quantities & title_quantities) / len(quantities)
        has_other_quantity[row] = any(unit in unmatched_units for _, unit in title_quantities)
    for row, codes, title_code in _iterate_constraints(text, phrases.extract_model_codes):
        matched_codes[row] = sum(code in compact_titles[title_code] for code in codes) / len(codes)
    return {
        "negation_broken": violated_negations,
        "quantities_in_title": matched_quantities,
        "other_quantity": has_other_quantity,
        "codes_in_title": matched_codes,
    }


def compute_lexical_features(context: FeatureContext) -> Columns:
    text, entries = context.text, context.text.query_terms
    stems = to_object_array(map(phrases.stem_word, entries.distinct_terms))[entries.term_codes]
    compact_titles = to_object_array(map(phrases.remove_separators, text.title.normalized))
    columns = (
        _match_weighted_terms(text, stems, compact_titles)
        | _match_head_phrases(text, stems)
        | _match_constraints(text, compact_titles)
    )
    # The list statistics of saved models are defined on the float32 values.
    return {name: values.astype(np.float32) for name, values in columns.items()}


GROUP = FeatureGroup(
    "Lexical matches",
    {
        "rare_terms_in_title": "IDF-weighted fraction of the query's terms that the title matches.",
        "rarest_missing_term": "Highest IDF of a query term that the title does not match, or 0.",
        "bm25": (
            f"BM25 of the title with binary term frequencies: k1 = {BM25_K1}, b = {BM25_B}, and "
            f"an average length of {AVERAGE_TITLE_TERMS} terms."
        ),
        "query_rarity": "Mean IDF of the query's terms, or 0.",
        "last_word_in_title": "1 if the query's head word is a substring of the title.",
        "last_word_from_end": (
            "Fraction of the title's characters after the last occurrence of the query's head "
            "word; missing if there is none."
        ),
        "same_head_word": "1 if the query and the title have the same head word.",
        "title_head_in_query": "1 if the title's head word is a substring of the query.",
        "title_start_in_query": (
            "1 if the stem of the first word of at least three letters in the title's head is a "
            "substring of the query."
        ),
        "query_in_head": "Fraction of the query's terms whose stem occurs in the title's head.",
        "query_only_in_tail": (
            "Fraction of the query's terms whose stem occurs in the title but not in its head."
        ),
        "title_in_query": "Fraction of the title's terms that are terms of the query, or 0.",
        "negation_broken": (
            "Fraction of the query's negated words (`without X`, `X-free`, `sin X`, `Xなし`) that "
            "occur in the title and are not negated there."
        ),
        "quantities_in_title": "Fraction of the query's quantities that the title has.",
        "other_quantity": "1 if the title lacks a quantity of the query but has its unit.",
        "codes_in_title": (
            "Fraction of the query's model codes (three or more characters that mix letters and "
            "digits) that occur in the title without its separators."
        ),
    },
    compute_lexical_features,
)
