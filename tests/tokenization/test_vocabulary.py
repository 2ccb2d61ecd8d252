import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

from shelfrank.tokenization.vocabulary import FULL_TOKENIZER_FILE, Vocabulary

PIECES = ["<unk>", "▁", *"tea", "▁tea", *"чай", "▁чай", "aй", "차", "א", "茶"]
PIECES += [chr(code) for code in range(0xAC00, 0xD3FF) if chr(code) != "차"]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    tokenizer = Tokenizer(models.Unigram([(piece, -1.0) for piece in PIECES], unk_id=0))
    tokenizer.normalizer = normalizers.NFKC()
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    tokenizer.add_special_tokens(["<mask>"])
    directory = tmp_path_factory.mktemp("vocabulary")
    Vocabulary(tokenizer).save(directory)
    return directory


# The mathematical alef becomes the Hebrew letter only in the normalizer.
@given(st.lists(st.lists(st.text("tea чай차茶ℵ😀ж", max_size=8), max_size=3), max_size=3))
def test_ids_match_the_full_tokenizer_for_any_call_sequence(saved, calls):
    vocabulary, full = (
        Vocabulary.load(saved),
        Tokenizer.from_file(str(saved / FULL_TOKENIZER_FILE)),
    )
    for texts in calls:
        assert vocabulary.encode(texts) == [full.encode(text).ids for text in texts]
    assert vocabulary.load_full_tokenizer().to_str() == full.to_str()


def test_deferred_pieces_load_only_for_their_scripts(saved):
    vocabulary = Vocabulary.load(saved)
    vocabulary.encode(["tea 茶 😀"])
    assert vocabulary._lean.token_to_id("▁чай") is None
    assert vocabulary.encode(["чай"]) == [[PIECES.index("▁чай")]]
