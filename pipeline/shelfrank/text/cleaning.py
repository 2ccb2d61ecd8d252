"""Cleaning and normalizing one text."""

import html
import html.entities
import re
import unicodedata

from shelfrank.text.markup import remove_markup

# A field is truncated to this length, which exceeds every encoder's token limit.
MAX_FIELD_CHARACTERS = 8_000
KANJI = "\u3400-\u9fff"
UNSPACED_SCRIPTS = "\u3005\u3040-\u30fa\u30fc-\u30ff" + KANJI  # kana and kanji

# The semicolon is required: without it, "R&B&reg" and "cut&copy" would lose letters.
_ENTITY = re.compile(r"&(?:#\d{1,7}|#[xX][0-9a-fA-F]{1,6}|[a-zA-Z][a-zA-Z0-9]{1,31});")
_INVISIBLE = re.compile("[\x00-\x08\x0e-\x1b\x7f\u200b\ufeff\ud800-\udfff]")
_LATIN_ACCENT = re.compile("[\u0300-\u036f]")


def clean_text(text: str) -> str:
    """Return `text` as one NFC line without HTML markup, entities or invisible characters.

    Emoji and letter case are preserved.
    """
    for _ in range(2):  # catalogs often contain doubly escaped markup
        if "&" in text:
            text = _ENTITY.sub(_decode_entity, text)
    if "<" in text:
        text = remove_markup(text)
    if not text.isprintable():
        text = _INVISIBLE.sub("", text)
    return unicodedata.normalize("NFC", " ".join(text.split())[:MAX_FIELD_CHARACTERS])


def _decode_entity(entity: re.Match[str]) -> str:
    is_defined = entity[0][1] == "#" or entity[0][1:] in html.entities.html5
    return html.unescape(entity[0]) if is_defined else entity[0]


def normalize_text(text: str) -> str:
    """Fold case and character width, and remove Latin accents but not Japanese voicing marks."""
    if text.isascii():
        return text.lower()
    unaccented = _LATIN_ACCENT.sub("", unicodedata.normalize("NFKD", text))
    return unicodedata.normalize("NFC", unaccented).casefold()


def normalize_query(query: str) -> str:
    """Fold letter case and character width, which do not distinguish queries."""
    return unicodedata.normalize("NFKC", query).casefold()
