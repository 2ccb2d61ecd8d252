from unittest import mock

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import TfidfVectorizer

from shelfrank.titles.ngrams.tfidf import NgramVocabulary

WORDS = st.text("ab日😀", min_size=1, max_size=4)
TEXTS = st.lists(st.lists(WORDS, min_size=1, max_size=5).map(" ".join), min_size=1)


@mock.patch("shelfrank.titles.ngrams.tfidf.CHUNK_TEXTS", 3)
@given(TEXTS, TEXTS, st.sampled_from(["character", "word"]))
def test_cosines_match_scikit_learn(train_texts, new_texts, unit):
    train_texts = [*train_texts, "ab ba"]
    vocabulary, features = NgramVocabulary.fit_transform(train_texts, unit, [1, 2, 3])
    actual = vocabulary.transform(new_texts) @ features.T
    options = {"token_pattern": r"\S+"} if unit == "word" else {"analyzer": "char"}
    reference = TfidfVectorizer(ngram_range=(1, 3), sublinear_tf=True, **options)
    reference_features = reference.fit_transform(f" {text} " for text in train_texts)
    expected = reference.transform(f" {text} " for text in new_texts) @ reference_features.T
    np.testing.assert_allclose(actual.toarray(), expected.toarray(), atol=1e-5)
