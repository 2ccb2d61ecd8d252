import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st
from sklearn.preprocessing import MultiLabelBinarizer, normalize

from shelfrank.stacking.features import list_embedding, title_similarity
from shelfrank.stacking.features.list_statistics import compute_statistics
from stacking.helpers import build_context, build_frame


def build_list_context(rows):
    """Return a context for (group id, title) rows, and the mask of each row's other list rows."""
    group_ids, titles = zip(*rows, strict=True)
    context = build_context(build_frame(product_title=titles), group_ids)
    return context, np.equal.outer(group_ids, group_ids) & ~np.eye(len(rows), dtype=bool)


@given(st.lists(st.tuples(st.integers(0, 3), st.sampled_from([0, 0.1, 0.3, 0.7])), min_size=1))
def test_statistics_match_pandas_and_do_not_depend_on_list_length(rows):
    frame = pd.DataFrame(rows, columns=["query", "value"])
    values, group_ids = frame["value"].to_numpy(), frame["query"].factorize()[0]
    actual = compute_statistics({"other": 1 - values, "v": values}, group_ids)
    groups = frame.groupby("query")["value"]
    for statistic in ("mean", "min", "max"):
        np.testing.assert_allclose(actual[f"v_query_{statistic}"], groups.transform(statistic))
    np.testing.assert_allclose(actual["v_query_std"], groups.transform("std", ddof=0), atol=1e-12)
    quintile = ((groups.rank() - 0.5) / groups.transform("size") * 5).astype(int)
    np.testing.assert_allclose(actual["v_rank"], quintile / 4)
    doubled = compute_statistics({"v": np.tile(values, 2)}, np.tile(group_ids, 2))
    for name, column in doubled.items():
        np.testing.assert_allclose(column[: len(rows)], actual[name], atol=1e-12)


@given(st.lists(st.tuples(st.integers(0, 1), st.text("ab c", max_size=5)), min_size=1))
def test_title_similarity_matches_the_pairwise_cosine_matrix(rows):
    context, is_other = build_list_context(rows)
    binarizer = MultiLabelBinarizer()
    occurrences = binarizer.fit_transform([title.split() or [""] for _, title in rows])
    idf = context.text.model.document_frequencies.compute_idf(list(binarizer.classes_))
    vectors = normalize(occurrences * idf)
    cosines = vectors @ vectors.T * is_other
    with np.errstate(invalid="ignore"):
        expected_similarity = cosines.sum(1) / is_other.sum(1)
        expected_exact = cosines @ context.encoder_mean[:, 0] / cosines.sum(1)
    actual = context.compute_features(title_similarity.GROUP)
    np.testing.assert_allclose(actual["like_others"], expected_similarity, atol=1e-6)
    np.testing.assert_allclose(actual["similar_p_exact"], expected_exact, atol=1e-6)


@given(st.lists(st.tuples(st.integers(0, 2), st.text("ab c猫", max_size=6)), min_size=1))
def test_embedding_similarity_equals_the_pairwise_cosine_matrix_in_any_order(rows):
    context, is_other = build_list_context(rows)
    embeddings = context.text.title_embeddings
    assert set(np.vecdot(embeddings, embeddings).round(2)) <= {0, 1}
    with np.errstate(invalid="ignore"):
        expected = (embeddings @ embeddings.T * is_other).sum(axis=1) / is_other.sum(axis=1)
    for step in (1, -1):
        actual = build_list_context(rows[::step])[0].compute_features(list_embedding.GROUP)
        np.testing.assert_array_equal(actual["near_others"], expected[::step])
    first_row = build_context(context.text.pairs[:1], text_model=context.text.model)
    np.testing.assert_array_equal(first_row.text.title_embeddings, embeddings[:1])
