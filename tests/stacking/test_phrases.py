import re

from hypothesis import given
from hypothesis import strategies as st

from shelfrank.stacking import phrases

FRAGMENTS = [*phrases.TAIL_WORDS, "s", " ", " ", "-", "_", "2", "ß", "é", "猫", "®", "’"]
TEXTS = st.lists(st.sampled_from(FRAGMENTS)).map("".join)


@given(TEXTS)
def test_optimized_patterns_equal_their_definitions(text):
    tail_pattern = rf"\b(?:{'|'.join(phrases.TAIL_WORDS)})\b"
    assert phrases.extract_head(text) == re.split(tail_pattern, text)[0]
    assert phrases.remove_separators(text) == "".join(filter(str.isalnum, text))
    words = re.findall(r"[a-zßé]{3,}", text) or [""]
    assert phrases.extract_first_word(text) == phrases.stem_word(words[0])
    assert phrases.extract_head_word(text) == phrases.stem_word(words[-1])
