import pytest
from hypothesis import given
from hypothesis import strategies as st

from shelfrank.text.cleaning import (
    MAX_FIELD_CHARACTERS,
    clean_text,
)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("<p>Soft<br/>and <B>warm</B></p>", "Soft and warm"),
        ('<a href="x">Tom</a> &amp; Jerry&nbsp;&#8482;', "Tom & Jerry ™"),
        ("&lt;b&gt;bold&lt;/b&gt; &amp;amp; more", "bold & more"),
        ("one\r\ntwo\tthree\u200b\x00", "one two three"),
        ("<style>p {color: red}</style>Mug<!-- note --><script>x()</script>", "Mug"),
        ("gift 🎁", "gift 🎁"),
        ("fits <5 cm and >2 cm", "fits <5 cm and >2 cm"),
        ("<iPhone 12用> ケース <A4> <S size>", "<iPhone 12用> ケース <A4> <S size>"),
        ("cut&copy R&B &notes;", "cut&copy R&B &notes;"),
        ("cafe\u0301", "café"),
        ("None", "None"),
        ("T-shirt <S> <M> <L> <XL>", "T-shirt <S> <M> <L> <XL>"),
        ("T-shirt &lt;s&gt;", "T-shirt <s>"),
        ("Bra <B>, grade <A>, <Small>, <big>", "Bra <B>, grade <A>, <Small>, <big>"),
        ("Dress <P>", "Dress <P>"),
        ("<p>Size <S><br>was <s>20</s></p>", "Size <S> was 20"),
        ("<S>20</S> <small>net</small> <I>new</i>", "20 net new"),
        ("<P>One<P>Two<BR><A HREF=x>Three", "One Two Three"),
        ("<B>one</B> <B>truncated", "one truncated"),
        ("one<p>two <b>truncated", "one two truncated"),
    ],
)
def test_clean_text_matches_expected_output(text, expected):
    assert clean_text(text) == expected


@given(st.text(st.characters()))
def test_clean_text_is_one_encodable_line(text):
    clean = clean_text(text)
    assert len(clean.splitlines()) <= 1
    assert clean.encode().decode() == clean.strip()


@pytest.mark.parametrize("fragment", ["<style>x ", "<a ", "<a b=", "&a", "<!--", "word ", "<S>"])
def test_long_field_is_truncated(fragment):
    assert len(clean_text(fragment * 200_000)) <= MAX_FIELD_CHARACTERS
