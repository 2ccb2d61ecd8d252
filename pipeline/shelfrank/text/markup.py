"""Removing HTML from product text, in which angle brackets also enclose sizes and grades."""

import re
from collections import defaultdict

_HIDDEN_ELEMENT = re.compile(
    r"<!--.*?(?:-->|$)|<(script|style)\b[^<>]*>.*?(?:</\1\s*>|$)", re.IGNORECASE | re.DOTALL
)
# Only these names are tags: "<2 pack>" and "<XL>" are text.
_MARKUP_NAMES = (
    "blockquote|br|col|dd|del|div|dl|dt|em|font|h[1-6]|hr|html|iframe|img|ins|li|meta|o:p|ol|pre|"
    "span|sub|sup|tbody|td|tfoot|th|thead|tr|ul"
)
# Tag names that are also sizes, grades or words.
_SIZE_NAMES = "s|small|big"
_WORD_NAMES = (
    "a|article|b|body|center|code|figure|head|i|link|mark|p|section|strike|strong|table|title|u|"
    "video"
)
_TAG = re.compile(
    rf"<(?P<slash>/?)\s?(?:{_MARKUP_NAMES}|(?P<name>(?P<size>{_SIZE_NAMES})|{_WORD_NAMES}))"
    r"(?:\s*|(?P<suffix>\s*/|\s+[a-z][^<>=]*=[^<>]*))>",
    re.IGNORECASE,
)


def remove_markup(text: str) -> str:
    """Replace each tag, comment, script and style element with a space.

    An opening tag with no attributes and no closing tag is preserved as text if its name is a
    size (`<s>`, `<Small>`), or a capitalized letter or word (`<B>`, `<Strong>`) that no other
    element of the text has.
    """
    text = _HIDDEN_ELEMENT.sub(" ", text)
    literal_offsets = _find_literal_tags(text)
    return _TAG.sub(lambda tag: tag[0] if tag.start() in literal_offsets else " ", text)


def _find_literal_tags(text: str) -> set[int]:
    """Return the start offsets of the `_TAG` matches that are text rather than markup."""
    unclosed_tags = defaultdict[str, list[re.Match[str]]](list)
    # The closing tag of a paragraph is optional in HTML.
    markup_names = {"p"} if text.count("<") > 1 else set()
    for tag in _TAG.finditer(text):
        if tag["name"]:
            stack = unclosed_tags[tag["name"].lower()]
            if not tag["slash"]:
                stack.append(tag)
            elif stack:
                stack.pop()
                markup_names.add(tag["name"].lower())
    return {
        tag.start()
        for name, stack in unclosed_tags.items()
        for tag in stack
        if not tag["suffix"]
        and (tag["size"] or not (tag["name"].islower() or name in markup_names))
    }
