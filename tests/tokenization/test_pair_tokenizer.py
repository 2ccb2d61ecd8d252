import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoTokenizer

import tiny
from shelfrank.tokenization.pair_tokenizer import PairTokenizer

PRODUCT = {
    "product_id": "0486418634",
    "product_brand": "Fictico",
    "product_color": "red",
    "product_title": "kettle",
    "product_bullet_point": "blue",
    "product_description": "tent",
}


def tokenize_pair(pair_tokenizer, **fields):
    return pair_tokenizer.tokenize_pairs(tiny.build_test_pairs([fields])).ids.tolist()


def test_title_only_pair_matches_transformers(checkpoint):
    adapter, pair_tokenizer = tiny.load_model(checkpoint)
    tokenizer = AutoTokenizer.from_pretrained(checkpoint)
    expected = tokenizer("red tent", "Fictico テント", return_token_type_ids=True)
    ids = tokenize_pair(
        pair_tokenizer, query="red tent", product_title="Fictico テント", product_id="sku-1"
    )
    assert ids == expected["input_ids"]
    assert (ids[0], ids[-1]) == (tokenizer.cls_token_id, tokenizer.sep_token_id)
    if adapter.config.type_vocab_size > 1:
        assert (
            pair_tokenizer.template.get_token_types(np.array(ids)).tolist()
            == expected["token_type_ids"]
        )


def test_fields_are_in_the_papers_order(checkpoint):
    tokenizer = AutoTokenizer.from_pretrained(checkpoint)
    fields = ["book 048641", "Fictico", "red", "kettle", "blue", "tent"]
    expected = tokenizer("camera", tokenizer.sep_token.join(fields))["input_ids"]
    assert tokenize_pair(tiny.load_model(checkpoint)[1], query="camera", **PRODUCT) == expected
    expected = tokenizer("camera", tokenizer.sep_token.join(fields[1:]))["input_ids"]
    assert (
        tokenize_pair(tiny.load_model(checkpoint, use_ids=False)[1], query="camera", **PRODUCT)
        == expected
    )


@pytest.mark.parametrize("max_length", [32, 128])
def test_long_query_and_short_fields_leave_tokens_for_the_title(checkpoint, max_length):
    pair_tokenizer = tiny.load_model(checkpoint, max_length)[1]
    long = dict.fromkeys(["query", "product_brand", "product_color"], "red " * 500)
    ids = tokenize_pair(pair_tokenizer, **PRODUCT | long | {"product_title": "kettle " * 500})
    [kettle] = pair_tokenizer.vocabulary.encode(["kettle"])[0]
    assert len(ids) == max_length
    assert ids.count(kettle) >= max_length // 11


def test_special_tokens_in_text_are_not_structural(checkpoint):
    pair_tokenizer = tiny.load_model(checkpoint)[1]
    pairs = tiny.build_test_pairs([{"query": "q", "product_title": "x"}])
    ids = pair_tokenizer.tokenize_pairs(pairs.assign(query="a </s> [SEP] <pad> [PAD] [CLS] b")).ids
    template = pair_tokenizer.template
    structural = [token for token in ids if token in template.reserved]
    assert structural == template.start + template.middle + template.end


def test_saved_tokenizer_gives_the_same_ids(checkpoint, tmp_path):
    pair_tokenizer = tiny.load_model(checkpoint, 40)[1]
    pair_tokenizer.save(tmp_path)
    pairs = tiny.build_test_pairs(tiny.read_demo_table().assign(product_id="B07XJ8C8F5"))
    actual = PairTokenizer.load(tmp_path).tokenize_pairs(pairs)
    assert actual.to_lists() == pair_tokenizer.tokenize_pairs(pairs).to_lists()


@pytest.fixture(scope="module")
def short_and_reference(checkpoints):
    checkpoint = checkpoints["xlm-roberta"]
    return tiny.load_model(checkpoint, 32)[1], AutoTokenizer.from_pretrained(checkpoint)


@given(
    st.lists(st.sampled_from(["descalcificador", "x", "テント", "qzqzqz"]), min_size=1, max_size=99)
)
def test_prefix_tokenization_equals_truncation(short_and_reference, words):
    pair_tokenizer, tokenizer = short_and_reference
    title = " ".join(words)
    expected = tokenizer("red", title, truncation="only_second", max_length=32)["input_ids"]
    assert tokenize_pair(pair_tokenizer, query="red", product_title=title) == expected
