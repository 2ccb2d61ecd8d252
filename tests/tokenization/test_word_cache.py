import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, trainers

import tiny
from shelfrank.tokenization import word_cache
from shelfrank.tokenization.token_array import TokenArray, pack_ids
from shelfrank.tokenization.vocabulary import Vocabulary
from shelfrank.tokenization.word_cache import WordCache

PIECES = ["red", "tent", " ", " ", "  ", "'s", ",", "2", "é", "\u0301", "\u200b", "\0", "\n", "テ"]
TEXTS = st.lists(st.lists(st.sampled_from(PIECES), max_size=12).map("".join), max_size=6)


def train_bpe(pre_tokenizer, normalizer=None):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer, tokenizer.normalizer = pre_tokenizer, normalizer
    texts = [*tiny.read_demo_table()["product_title"], "".join(PIECES), *["red tent"] * 99]
    tokenizer.train_from_iterator(texts, trainers.BpeTrainer(show_progress=False))
    return tokenizer


@pytest.fixture(scope="module", params=[*tiny.ARCHITECTURES, "byte-level", "prepended-space"])
def tokenizer(request):
    if request.param == "byte-level":
        return train_bpe(pre_tokenizers.ByteLevel(add_prefix_space=False))
    if request.param == "prepended-space":  # its tokens span words, so the cache must turn off
        steps = [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
        return train_bpe(None, normalizers.Sequence(steps))
    return tiny.create_tokenizer(request.param).backend_tokenizer


@given(calls=st.lists(TEXTS, max_size=3))
def test_cached_words_give_the_ids_of_the_whole_text(tokenizer, calls):
    cache = WordCache(Vocabulary(tokenizer), excluded_ids=())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(word_cache, "MAX_CACHED_WORDS", 8)
        for texts in calls:
            expected = [tokenizer.encode(text, add_special_tokens=False).ids for text in texts]
            assert cache.encode(texts) == list(map(pack_ids, expected))


@given(st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=3), max_size=20))
def test_distinct_rows_reconstruct_the_array(rows):
    tokens = TokenArray.from_packed(list(map(pack_ids, rows)))
    first_rows, indices = tokens.find_distinct_rows()
    assert len(first_rows) == len(set(map(tuple, rows)))
    assert tokens.take(first_rows[indices]).to_lists() == rows
    assert tokens.pad(np.arange(len(rows)), 4).tolist() == [(r + r[:1] * 3)[:4] for r in rows]
