"""`manifest.json`, the index of a saved model."""

from typing import Literal

from msgspec import field

from shelfrank.storage.records import Record

MANIFEST_FILE = "manifest.json"


class FileRecord(Record, frozen=True):
    size: int = field(name="bytes")
    sha256: str


class ManifestRecord(Record, frozen=True):
    """The keys that every kind of model has. The optional `sha256` key is checked separately."""

    kind: str
    format_version: int
    files: dict[str, FileRecord]


class UntunedRecord(Record, frozen=True):
    """The transformers checkpoint from which a model was converted without training."""

    checkpoint: str  # a hub name, or the name of a local directory
    revision: str  # the hub's commit hash, or the digest of the local files
    has_one_score: bool  # the checkpoint outputs one logit instead of the four labels


class RelevanceManifest(ManifestRecord, frozen=True):
    encoders: list[str]
    locales: list[str]  # of the training rows
    headers: dict[str, str]  # column name -> the training table's header, where they differ
    product_fields: list[str]  # the product columns that had text in training
    features: dict[str, Literal["numeric", "categorical"]]  # the columns of `data.features`
    untuned: UntunedRecord | None = None
