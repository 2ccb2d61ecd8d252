from hypothesis import given
from hypothesis import strategies as st

from shelfrank.titles.ngrams.search import search_hyperparameter


@given(st.integers(0, 6))
def test_search_finds_maximum_of_unimodal_score(optimum):
    assert (
        search_hyperparameter(range(7), lambda value: (-abs(value - optimum), None))[0] == optimum
    )
