import pandas as pd

from shelfrank.titles.cnn.word_pieces import WordPieceTokenizer
from shelfrank.titles.normalization import segment_titles


def test_vocabulary_is_deterministic_and_splits_unseen_words():
    texts = ["red kettle", "blue kettles", "red settle", "電気ケトル"] * 2
    corpus = segment_titles(pd.DataFrame({"normalized": texts}))
    tokenizers = [WordPieceTokenizer.fit(corpus, 64) for _ in range(4)]
    assert len({tokenizer.backend.to_str() for tokenizer in tokenizers}) == 1
    unseen, empty = tokenizers[0].encode_titles(pd.DataFrame({"normalized": ["reds ケトル", ""]}))
    assert [*map(tokenizers[0].backend.id_to_token, unseen)] == ["red", "##s", "ケ", "ト", "ル"]
    assert empty == (0,)
