"""Patterns in normalized text: head phrases, stems, negations, quantities and model codes."""

import re

from shelfrank.text.cleaning import UNSPACED_SCRIPTS

# The text after one of these words names a compatible product, not the product itself.
TAIL_WORDS = ("for", "with", "fit", "fits", "compatible", "replacement", "para", "con")

# A lookbehind replaces the leading \b, so that `re` can skip ahead to a word's first letter.
_TAIL_START = re.compile("|".join(rf"{word}\b(?<!\w{word})" for word in TAIL_WORDS))
_NEGATION = re.compile(
    r"\b(?:without|no|non|not|sin)\W+(\w+)|\b(\w+)\W?free\b|(\w{1,3})(?:なし|無し|不要)"
)
_NEGATION_MARKER = re.compile("without|no|sin|free|なし|無し|不要")  # in every match of _NEGATION
_QUANTITY = re.compile(r"(?<![\d.,/])(\d+(?:[.,/]\d+)*)\W{0,2}([^\W\d]{1,2})")
_MODEL_CODE = re.compile(r"\b(?=[a-z]*\d)(?=\d*[a-z])[a-z0-9]{3,}")
_DIGIT = re.compile(r"\d")
_LONG_WORD = re.compile(rf"[^\W\d_{UNSPACED_SCRIPTS}]{{3,}}")
_SEPARATORS = re.compile(r"[\W_]+")
_ASCII_SEPARATORS = bytes(code for code in range(128) if not chr(code).isalnum())


def stem_word(word: str) -> str:
    """Remove a plural "s"."""
    return word.removesuffix("s") or word


def extract_head(text: str) -> str:
    """Return the text before the first of `TAIL_WORDS`."""
    match = _TAIL_START.search(text)
    return text[: match.start()] if match else text


def extract_first_word(head: str) -> str:
    """Return the stem of the first word of at least three letters, or the empty string."""
    match = _LONG_WORD.search(head)
    return stem_word(match[0]) if match else ""


def extract_head_word(head: str) -> str:
    """Return the stem of the last word of at least three letters, or the empty string."""
    match = _LONG_WORD.search(head[::-1])
    return stem_word(match[0][::-1]) if match else ""


def remove_separators(text: str) -> str:
    """Keep only letters and digits, so that "x-200" matches "x200"."""
    text = text.encode().translate(None, _ASCII_SEPARATORS).decode()
    return text if text.isascii() else _SEPARATORS.sub("", text)


def extract_negated_words(text: str) -> list[str]:
    """Return the words in phrases such as "without X", "X-free" and "Xなし"."""
    if not _NEGATION_MARKER.search(text):
        return []
    return [word for groups in _NEGATION.findall(text) for word in groups if word]


def extract_quantities(text: str) -> set[tuple[str, str]]:
    """Return each (number, unit), where the unit is up to two letters that follow the number."""
    return set(_QUANTITY.findall(text)) if _DIGIT.search(text) else set()


def extract_model_codes(text: str) -> list[str]:
    """Return the words of at least three characters that mix ASCII letters and digits."""
    return _MODEL_CODE.findall(text) if _DIGIT.search(text) else []
