"""The JSON files in an exported encoder's directory."""

from msgspec import field

from shelfrank.core.types import Precision
from shelfrank.storage.records import Record

TOKENIZER_FILE, GRAPHS_FILE, PARITY_FILE = "input.json", "graphs.json", "parity.json"


class TemplateRecord(Record, frozen=True):
    """The special token ids of a pair."""

    start: list[int]
    middle: list[int]
    end: list[int]
    separator: int
    product_segment: int
    reserved: list[int]


class TokenizerRecord(Record, frozen=True):
    """`input.json`."""

    template: TemplateRecord
    max_length: int
    use_ids: bool


class GraphMetadata(Record, frozen=True, omit_defaults=True):
    """`graphs.json`."""

    precision: Precision
    for_gpu: bool  # the graphs take padded batches and use CUDA's fused operators
    fold_count: int = field(name="folds")
    has_shared_graph: bool = field(name="shared")  # frozen layers, computed once for all folds
    locales: list[str] | None
    is_generic: bool = field(default=False, name="generic")  # traced by torch.onnx, not fused


class ParityRecord(Record, frozen=True):
    """One element of `parity.json`: the parity gate's result at one precision."""

    precision: Precision
    row_count: int = field(name="rows")
    mean_error: float
    max_error: float
    agreement: float
    failure: str | None
