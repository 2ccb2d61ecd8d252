"""Format versions, and the migrations that upgrade an older model's JSON files in memory."""

from collections.abc import Callable
from typing import Any, NamedTuple

FORMAT_VERSIONS = {"relevance": 4, "titles": 2, "title encoder": 1, "transformers": 1}
type Stored = dict[str, Any]


class FormatVersion(NamedTuple):
    """The kind and format version in a saved model's manifest."""

    kind: str
    number: int


def _add_empty_terms(stored: Stored) -> Stored:
    return {"terms": [], **stored}


def _add_unknown_product_fields(stored: Stored) -> Stored:
    """Version 2 did not record the trained fields, so scoring cannot require any."""
    return {"product_fields": [], **stored}


def _add_empty_features(stored: Stored) -> Stored:
    return {"features": {}, **stored}


# (kind, source version, file name) -> a function that returns the next version's content.
MIGRATIONS: dict[tuple[str, int, str], Callable[[Stored], Stored]] = {
    ("relevance", 1, "stacker.json"): _add_empty_terms,
    ("relevance", 2, "manifest.json"): _add_unknown_product_fields,
    ("relevance", 3, "manifest.json"): _add_empty_features,
}


def migrate_record(file_name: str, stored: Any, version: FormatVersion | None) -> Any:
    """Apply each migration of `file_name` from `version` up to the current version."""
    if version is not None:
        for number in range(version.number, FORMAT_VERSIONS[version.kind]):
            if migration := MIGRATIONS.get((version.kind, number, file_name)):
                stored = migration(stored)
    return stored
