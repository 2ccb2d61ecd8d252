"""Mapping the keys of a request's documents to the columns that a model reads."""

from collections.abc import Sequence
from typing import Any

from shelfrank.core.errors import InputError
from shelfrank.inference.saving import InputSchema
from shelfrank.serving.yaml_records import parse_yaml_record
from shelfrank.tables.cells import CellTypeError, format_cell
from shelfrank.tables.columns import PRODUCT_TEXT_COLUMNS
from shelfrank.tables.names import get_header_aliases, normalize_header

type Record = dict[str, Any]

# The keys that search indexes and rerank clients commonly use, in order of priority.
SHORT_KEYS = {
    "product_title": ("title", "name", "product_name", "text"),
    "product_brand": ("brand",),
    "product_color": ("color", "colour"),
    "product_bullet_point": ("bullet_point", "bullet_points"),
    "product_description": ("description", "text"),
    "product_id": ("id",),
}
MAX_KEY_CHARACTERS = 200  # `normalize_header` caches its arguments


class RecordReader:
    """Reads each document as a record with only the keys that `RelevanceModel.rank` reads.

    SHORT_KEYS fill the fields that a document lacks, but never a field that the model was not
    trained with. So a list that `rank` accepts has the same scores here.
    """

    def __init__(self, schema: InputSchema, has_catalog: bool) -> None:
        self.schema, self.has_catalog = schema, has_catalog
        self._keys = {
            name: (
                *([normalize_header(schema.headers[name])] if schema.headers.get(name) else []),
                *get_header_aliases(name),
            )
            for name in ("query", "locale", "product_id", *PRODUCT_TEXT_COLUMNS)
        }
        self._text_keys = {key for name in PRODUCT_TEXT_COLUMNS for key in self._keys[name]}
        self._feature_keys = {normalize_header(name) for name in schema.features}
        self._column_keys = {*self._text_keys, *self._keys["locale"], *self._keys["product_id"]}
        self._known_keys = self._column_keys | self._feature_keys
        short_keys = {key for keys in SHORT_KEYS.values() for key in keys}
        self._non_text_keys = (self._known_keys - self._text_keys) | {*SHORT_KEYS["product_id"]}
        self._readable_keys = self._known_keys | short_keys

    def get_preferred_key(self, name: str) -> str:
        return self._keys[name][0]

    def find_key(self, name: str, records: Sequence[Record]) -> str:
        """Return the key of column `name` that `records` use, or else the preferred one."""
        used_keys = (key for key in self._keys[name] if any(key in r for r in records))
        return next(used_keys, self.get_preferred_key(name))

    def has_text(self, record: Record) -> bool:
        return not self._text_keys.isdisjoint(record)

    def read_records(
        self, documents: Sequence[Record | str], origin: str, rank_fields: Sequence[str] | None
    ) -> list[Record]:
        """Return a record for each of `documents`. A string is a title, or a record in YAML.

        Raises:
            InputError: A value that the model reads is an object.
        """
        sources = [
            self._parse_string(d) if isinstance(d, str) else self._select_keys(d, rank_fields)
            for d in documents
        ]
        objects = [source for source in sources if isinstance(source, dict)]
        target_keys = {name: self.find_key(name, objects) for name in SHORT_KEYS}
        records = []
        for index, source in enumerate(sources):
            if isinstance(source, str):
                records.append({target_keys["product_title"]: source})
                continue
            records.append(record := self._resolve_keys(source, target_keys))
            for key, value in record.items():
                try:
                    format_cell(value)
                except CellTypeError as error:
                    raise InputError(f"`{origin}[{index}]`, key {key!r}: {error}") from None
        return records

    def _parse_string(self, text: str) -> Record | str:
        if (record := parse_yaml_record(text)) is None:
            return text
        selected = self._select_keys(record, None)
        names = ["product_title", *["product_id"] * self.has_catalog]
        if not any(key in selected for n in names for key in (*self._keys[n], *SHORT_KEYS[n])):
            return text
        try:
            return {key: format_cell(value) for key, value in selected.items()}
        except CellTypeError, ValueError:  # a mapping, or an integer with too many digits
            return text

    def _select_keys(self, document: dict[Any, Any], rank_fields: Sequence[str] | None) -> Record:
        """Return the readable entries of `document`, under normalized keys.

        With `rank_fields`, other text is omitted, and the listed keys that are not product fields
        are joined under `text`.
        """
        selected, other_texts = {}, []
        for key, value in document.items():
            is_short = isinstance(key, str) and len(key) <= MAX_KEY_CHARACTERS
            normalized = normalize_header(key) if is_short else ""
            if rank_fields and normalized not in self._non_text_keys:
                if key not in rank_fields:
                    continue
                if normalized == "text" or normalized not in self._readable_keys:
                    other_texts.append(format_cell(value, lambda _: ""))
                    continue
            if normalized in self._readable_keys:
                selected[normalized] = value
        return selected | ({"text": " ".join(other_texts)} if other_texts else {})

    def _resolve_keys(self, source: Record, target_keys: dict[str, str]) -> Record:
        record = {key: value for key, value in source.items() if key in self._known_keys}
        has_title = not record.keys().isdisjoint(self._keys["product_title"])
        # Older models and untuned checkpoints have no record of their fields.
        text_fields = self.schema.product_fields or (() if has_title else PRODUCT_TEXT_COLUMNS)
        fillable = {"product_title", *text_fields, *["product_id"] * self.has_catalog}
        unused_keys = source.keys() - self._column_keys
        for name, target_key in target_keys.items():
            if target_key in record:
                continue
            keys = [key for key in self._keys[name] if key in source]
            keys += [key for key in SHORT_KEYS[name] if key in unused_keys and name in fillable]
            if keys:
                record[target_key] = source[keys[0]]
                unused_keys.discard(keys[0])
        return record
