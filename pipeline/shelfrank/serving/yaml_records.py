"""Reading a record that a client sent as YAML text, as Cohere recommends and LangChain does."""

from typing import Any

import yaml

from shelfrank.serving.bodies import MAX_DEPTH

MAX_RECORD_CHARACTERS = 100_000


def parse_yaml_record(text: str) -> dict[Any, Any] | None:
    """Return the mapping of which `text` is the `yaml.dump`, or None for any other text."""
    if not (text.endswith("\n") and ": " in text and len(text) <= MAX_RECORD_CHARACTERS):
        return None
    try:
        record = yaml.load(text, yaml.CSafeLoader) if _is_plain_data(text) else None
    except yaml.YAMLError, ValueError, OverflowError:  # the last two from a date or a number
        return None
    return record if isinstance(record, dict) else None


def _is_plain_data(text: str) -> bool:
    """Return False for aliases, which multiply the size, for tags, and for deep nesting, which
    overflows the loader's stack.
    """
    depth = 0
    for event in yaml.parse(text, yaml.CSafeLoader):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_DEPTH or isinstance(event, yaml.AliasEvent) or getattr(event, "tag", None):
            return False
    return True
