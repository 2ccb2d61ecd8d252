"""Title normalization: case, accents, punctuation and stop words."""

import re
import unicodedata
from collections import Counter

import pandas as pd

from shelfrank.text.cleaning import UNSPACED_SCRIPTS, normalize_text

LANGUAGE_SAMPLE_SIZE = 300
# Articles, conjunctions and prepositions only. General-purpose lists also have "home", "led" and
# "mini". Negations and single letters ("vitamin a", "tipo c") distinguish products, so they stay.
STOP_WORDS = {
    language: frozenset(words.split())
    for language, words in {
        "de": "aus bei das dem den der des die ein eine fur im in mit oder und vom von zu zum zur",
        "en": "an and as at by for from in into its of on or the this to with your",
        "es": "al con de del el en la las lo los para por que se su sus un una unas unos",
        "fr": "au aux avec dans de des du en et la le les ou par pour sur un une",
        "it": "al alla con da dei del della delle di gli il in la le lo per su un una",
        "pt": "ao as com da das de do dos em na nas no nos os ou para por um uma",
    }.items()
}
_ALL_STOP_WORDS = frozenset().union(*STOP_WORDS.values())
# Unicode normalization would turn ™ into letters.
_REMOVE_SYMBOLS = str.maketrans(dict.fromkeys("®©™\ufe0f", " "))
# Punctuation in a number or a model code (5.5, 1/2, wh-1000xm4, s20+) matches outside group 1.
_PUNCTUATION = re.compile(
    r"(?<=\d)[.,/](?=\d)|(?<=\d)-(?=\w)|(?<=\w)-(?=\d)|(?<=\w)[+#]+(?!\w)|([^\w\s]|_)"
)
_UNSPACED_CHARACTER = re.compile(f"([{UNSPACED_SCRIPTS}\u0e00-\u0e7f])")


def normalize_title(title: str, language: str = "none") -> str:
    """Return `title` without case, accents, punctuation or the stop words of `language`."""
    words = normalize_text(title.translate(_REMOVE_SYMBOLS)).split()
    stop_words = STOP_WORDS.get(language, ())
    # Only whole words match, which preserves "in-ear" and "at&t". After a number, "in" is a unit.
    content_words = [
        word
        for previous_word, word in zip(("", *words), words, strict=False)
        if word not in stop_words or (word == "in" and previous_word[-1:].isdigit())
    ]
    text = _PUNCTUATION.sub(_replace_punctuation, " ".join(content_words or words))
    return " ".join(text.split())


def _replace_punctuation(match: re.Match[str]) -> str:
    # `\w` does not match the vowel signs of Hindi and Thai, which are in Unicode category M.
    is_preserved = match[1] is None or unicodedata.category(match[1]).startswith("M")
    return match[0] if is_preserved else " "


def compute_title_key(normalized_title: str) -> str:
    """Return the key that copies of a title share, whichever language normalized them.

    It ignores spacing ("64gb", "64 gb"), hyphens and the stop words of every language.
    """
    words = normalized_title.replace("-", " ").split()
    return "".join(word for word in words if word not in _ALL_STOP_WORDS)


def segment_titles(titles: pd.DataFrame) -> list[str]:
    """Return the normalized titles with each Japanese, Chinese or Thai character as a word."""
    return [
        text if text.isascii() else " ".join(_UNSPACED_CHARACTER.sub(r" \1 ", text).split())
        for text in titles["normalized"].tolist()
    ]


def resolve_language(titles: pd.Series, requested_language: str) -> str:
    """Resolve "auto" to the most frequent language, or to "none" if that has no stop words."""
    if requested_language != "auto":
        return requested_language
    from shelfrank.text.language import detect_languages

    distinct_titles = titles.drop_duplicates().sort_values()
    sample = distinct_titles[:: 1 + len(distinct_titles) // LANGUAGE_SAMPLE_SIZE].tolist()
    counts = Counter(detect_languages(sample)).most_common(1)
    return counts[0][0] if counts and counts[0][0] in STOP_WORDS else "none"
