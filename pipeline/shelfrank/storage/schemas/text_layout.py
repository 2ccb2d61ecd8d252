"""The file that an export for transformers adds to a checkpoint."""

from shelfrank.storage.records import Record

TRANSFORMERS_KIND = "transformers"  # in the manifest, which lets a later export replace the files
TEXT_LAYOUT_FILE = "shelfrank.json"


class TextLayoutRecord(Record, frozen=True):
    """How a pair becomes the two texts that the checkpoint's tokenizer reads."""

    separator: str  # between the product's fields
    max_length: int
    use_ids: bool
    headers: dict[str, str]  # column name -> the training table's header, where they differ
    product_fields: list[str]  # the product columns that had text in training
    gains: list[float]  # the score is their expectation under the four probabilities
