import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from shelfrank.titles.familiarity import ClassWordIndex

TEXTS = st.lists(st.text("abc", min_size=1, max_size=2), max_size=4).map(" ".join)
ROWS = st.tuples(TEXTS, st.integers(0, 2))


def create_titles(rows):
    return pd.DataFrame(rows, columns=["normalized", "label"]).astype({"label": int})


@given(st.lists(ROWS, min_size=1, max_size=8), st.lists(ROWS, max_size=4))
def test_statistics_match_word_sets(train_rows, rows):
    titles, word_index = create_titles(rows), ClassWordIndex.build(create_titles(train_rows), 3)
    statistics = word_index.compute_statistics(titles, titles["label"].to_numpy())
    assert len(statistics.familiarity) == len(rows)
    for index, (text, label) in enumerate(rows):
        words = set(text.split())
        labels = [[y for x, y in train_rows if word in x.split()] for word in words]
        class_count = sum(y.count(label) / (y.count(label) + 0.5) for y in labels)
        np.testing.assert_allclose(
            [statistics.vocabulary_fractions[index], statistics.class_fractions[index]],
            np.array([sum(map(bool, labels)), class_count]) / max(1, len(words)),
            rtol=1e-6,
        )
