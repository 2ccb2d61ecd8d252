"""Reading and writing JSON files that have a schema."""

from pathlib import Path

import msgspec

from shelfrank.core.errors import ModelFileError
from shelfrank.storage.files import read_json, write_json
from shelfrank.storage.migrations import FormatVersion, migrate_record


class Record(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The base class of the schemas in `storage.schemas`."""


def write_record(path: Path, record: Record | list[Record]) -> None:
    write_json(path, msgspec.to_builtins(record))


def read_record[Schema](
    path: Path, schema: type[Schema], version: FormatVersion | None = None
) -> Schema:
    """Read `path`, migrate it from `version` (None is the current one) and validate it."""
    stored = read_json(path)
    try:
        return msgspec.convert(migrate_record(path.name, stored, version), schema)
    except msgspec.ValidationError as error:
        raise ModelFileError(f"{path}: does not match its schema: {error}") from None
