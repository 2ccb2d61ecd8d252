import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.preprocessing import normalize

from shelfrank.stacking import term_vectors
from shelfrank.stacking.term_vectors import TermVectors
from shelfrank.stacking.terms import build_term_sets

KITCHEN_TERMS = ["kettle", "teapot", "steel", "spout", "lid", "liter"]
GARDEN_TERMS = ["hose", "sprinkler", "lawn", "nozzle", "reel", "meter"]


@pytest.fixture(scope="module")
def titles():
    """No title has both of a category's first two terms."""
    rng = np.random.default_rng(0)
    return pd.Series(
        " ".join([rng.choice(terms[:2]), *rng.choice(terms[2:], 2, replace=False)])
        for terms in [KITCHEN_TERMS, GARDEN_TERMS] * 100
    ).drop_duplicates()


def test_cooccurring_terms_have_high_cosine_similarity(titles, monkeypatch):
    monkeypatch.setattr(term_vectors, "DIMENSION", 2)  # far below the term count, as in real data
    (term_sets,) = build_term_sets(["kettle", "teapot", "hose", "zorb"])
    kettle, teapot, hose, unknown = TermVectors.fit(titles).embed_texts(term_sets)
    assert kettle @ teapot > 0.9 > 0 > kettle @ hose
    assert not unknown.any()


def test_vectors_match_a_full_svd(titles):
    vectors = TermVectors.fit(titles)
    occurrences = CountVectorizer(vocabulary=vectors.terms).transform(titles).toarray()
    cooccurrences = occurrences.T @ occurrences
    contexts = cooccurrences.sum(axis=0) ** 0.75
    ratio = cooccurrences / cooccurrences.sum(axis=1, keepdims=True) / (contexts / contexts.sum())
    left_vectors, singular_values, _ = np.linalg.svd(np.log(ratio.clip(1)))
    expected, actual = normalize(left_vectors * np.sqrt(singular_values)), vectors.table[:-1]
    np.testing.assert_allclose(actual @ actual.T, expected @ expected.T, atol=1e-3)


def test_long_titles_are_truncated_and_large_catalogs_are_sampled(titles, monkeypatch):
    assert "zorb" not in TermVectors.fit(titles + " a" * 200 + " zorb").terms
    monkeypatch.setattr(term_vectors, "MAX_TERM_PAIRS", 1)
    assert not TermVectors.fit(titles).terms
