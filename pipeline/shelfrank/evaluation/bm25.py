"""BM25 scores of pairs, with Lucene's formula and default parameters."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain

import numpy as np
import pandas as pd
import pyarrow
from pyarrow import compute
from scipy import sparse

from shelfrank.datasets.pairs import hash_rows
from shelfrank.tables.columns import PRODUCT_TEXT_COLUMNS
from shelfrank.text.arrays import STRING_TYPE, convert_to_array
from shelfrank.text.cleaning import normalize_text

K1, B = 1.2, 0.75
PRODUCTS_PER_CHUNK = 20_000

# Returns the terms of normalized text without spaces, with repetitions.
type TermExtractor = Callable[[str], list[str]]


def compute_bm25_scores(
    pair_sets: Sequence[pd.DataFrame], extract_terms: TermExtractor
) -> list[np.ndarray]:
    """Return the scores of each of `pair_sets`.

    A document is the concatenated text of a product. Each locale has one corpus: its distinct
    products in all of `pair_sets`. Time is linear in the size of the text, and memory in the
    number of query terms of all pairs.
    """
    keys = pd.concat([pairs[["query", "locale"]] for pairs in pair_sets], ignore_index=True)
    query_indices, queries = keys["query"].factorize()
    # A sorted vocabulary makes the order of each pair's sum independent of the row order.
    terms = {t for query in queries for t in extract_terms(normalize_text(query))}
    term_ids = {term: term_id for term_id, term in enumerate(sorted(terms))}
    query_counts, _ = _count_terms(convert_to_array(queries.to_series()), term_ids, extract_terms)
    query_counts.sort_indices()

    product_columns = ("locale", "product_id", *PRODUCT_TEXT_COLUMNS)
    hashes = np.concatenate([hash_rows(pairs, product_columns) for pairs in pair_sets])
    product_indices, _ = pd.factorize(hashes)  # in order of first occurrence
    first_rows = np.unique(product_indices, return_index=True)[1]
    product_locales, locales = pd.factorize(keys["locale"].array.take(first_rows))

    # One element for each term of each pair's query, sorted by product.
    pair_order = np.argsort(product_indices, kind="stable")
    matches = query_counts[query_indices[pair_order]].tocoo()
    pair_indices, match_terms = pair_order[matches.row], matches.col
    match_products = product_indices[pair_indices]
    term_frequencies = np.zeros(matches.nnz)
    lengths = np.zeros(len(first_rows))
    document_frequencies = np.zeros((len(locales), len(term_ids)))
    start = 0
    for texts in _iterate_product_texts(pair_sets, first_rows):
        stop = start + len(texts)
        counts, lengths[start:stop] = _count_terms(texts, term_ids, extract_terms)
        occurrences = counts.tocoo()
        np.add.at(
            document_frequencies, (product_locales[start + occurrences.row], occurrences.col), 1
        )
        chunk = slice(*np.searchsorted(match_products, [start, stop]))
        if chunk.stop > chunk.start:
            term_frequencies[chunk] = counts[match_products[chunk] - start, match_terms[chunk]]
        start = stop

    product_counts = np.bincount(product_locales)
    idf = np.log((product_counts[:, None] + 1) / (document_frequencies + 0.5))
    mean_lengths = np.bincount(product_locales, lengths).clip(1) / product_counts
    length_norms = K1 * (1 - B + B * lengths / mean_lengths[product_locales])
    weights = matches.data * idf[product_locales[match_products], match_terms]
    weights *= term_frequencies / (term_frequencies + length_norms[match_products])
    scores = np.bincount(pair_indices, weights, len(keys)).astype(float)
    return np.split(scores, np.cumsum([len(pairs) for pairs in pair_sets])[:-1])


def _iterate_product_texts(
    pair_sets: Sequence[pd.DataFrame], rows: np.ndarray
) -> Iterator[pyarrow.Array]:
    """Yield in chunks the product text of `rows`, ascending indices into the concatenated sets."""
    for pairs in pair_sets:
        set_rows = rows[(rows >= 0) & (rows < len(pairs))]
        fields = [convert_to_array(pairs[name]) for name in PRODUCT_TEXT_COLUMNS]
        for start in range(0, len(set_rows), PRODUCTS_PER_CHUNK):
            chunk = [field.take(set_rows[start : start + PRODUCTS_PER_CHUNK]) for field in fields]
            yield compute.binary_join_element_wise(*chunk, pyarrow.scalar(" ", STRING_TYPE))
        rows = rows - len(pairs)


def _count_terms(
    texts: pyarrow.Array, term_ids: dict[str, int], extract_terms: TermExtractor
) -> tuple[sparse.csr_array, np.ndarray]:
    """Return the counts [texts, term_ids], and the total number of terms of each text."""
    token_lists = compute.split_pattern(texts, " ")
    tokens = token_lists.flatten().dictionary_encode()
    token_terms = [extract_terms(normalize_text(token)) for token in tokens.dictionary.to_pylist()]
    token_lengths = np.fromiter(map(len, token_terms), np.int64, len(token_terms))
    other_id = len(term_ids)
    ids = np.array([term_ids.get(t, other_id) for t in chain.from_iterable(token_terms)], np.int64)
    terms_by_token = sparse.csr_array(
        (np.ones(len(ids)), ids, np.r_[0, token_lengths.cumsum()]), (len(token_terms), other_id + 1)
    )
    tokens_by_text = sparse.csr_array(
        (np.ones(len(tokens)), tokens.indices.to_numpy(), token_lists.offsets.to_numpy()),
        (len(texts), len(token_terms)),
    )
    counts = tokens_by_text @ terms_by_token
    return counts[:, :other_id], counts.sum(axis=1)
