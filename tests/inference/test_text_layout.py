"""Formatted text, read by transformers' tokenizer, has the tokens of PairTokenizer."""

import numpy as np
import pytest
import transformers

import shelfrank
import tiny
from shelfrank.export.transformers_files import build_tokenizer, get_padding_id, write_checkpoint
from shelfrank.storage.records import write_record
from shelfrank.storage.schemas.text_layout import TEXT_LAYOUT_FILE, TextLayoutRecord
from shelfrank.tables.columns import PRODUCT_TEXT_COLUMNS

WORDS = ["green", "kettle", "Samplia", "tent", "for", "your", "<b>red</b>"]


@pytest.mark.parametrize("architecture", [*tiny.ARCHITECTURES, "gpt2"])
def test_formatted_pairs_have_the_same_tokens(architecture, checkpoints, tmp_path):
    source = checkpoints.get(architecture) or tiny.save_checkpoint(tmp_path / "in", architecture)
    adapter, pair_tokenizer = tiny.load_model(source, max_length=32)
    tokenizer = build_tokenizer(pair_tokenizer, get_padding_id(adapter.config))
    write_checkpoint(adapter.model, pair_tokenizer, tokenizer, tmp_path)
    separator = tokenizer.id_to_token(pair_tokenizer.template.separator)
    write_record(tmp_path / TEXT_LAYOUT_FILE, TextLayoutRecord(separator, 32, True, {}, [], []))
    rng = np.random.default_rng(0)
    rows = [
        {name: " ".join(rng.choice(WORDS, rng.integers(9))) for name in PRODUCT_TEXT_COLUMNS}
        | {"query": " ".join(rng.choice(WORDS, rng.integers(1, 14)))}
        | {"product_id": rng.choice(["B01ABCDEFG", "0306406152", "sku-1"])}
        for _ in range(200)
    ]
    texts = shelfrank.format_pairs(tmp_path, rows)
    actual = transformers.AutoTokenizer.from_pretrained(tmp_path)(texts, truncation=True)
    tokens = pair_tokenizer.tokenize_pairs(tiny.build_test_pairs(rows))
    expected = [
        ids[:n] for ids, n in zip(tokens.pad(np.arange(200), 32), tokens.lengths, strict=True)
    ]
    assert actual["input_ids"] == [ids.tolist() for ids in expected]
    if architecture == "bert":
        get_types = pair_tokenizer.template.get_token_types
        assert actual["token_type_ids"] == [get_types(ids).tolist() for ids in expected]


def test_directory_without_a_layout_is_refused(checkpoints):
    with pytest.raises(shelfrank.ModelFileError, match=r"has no shelfrank\.json"):
        shelfrank.format_pairs(checkpoints["bert"], [])
