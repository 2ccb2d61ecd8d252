"""The measurements from which a run selects an encoder and a token limit."""

from shelfrank.storage.records import Record


class OperatingPointRecord(Record, frozen=True):
    """One encoder at one token limit, on out-of-fold rows and without the stacker."""

    encoder: str
    length: int
    ndcg_at_10: float
    milliseconds_per_pair: float
    multiplications_per_pair: float  # tokens times the weights outside the embeddings

    @property
    def name(self) -> str:
        return f"{self.encoder}, {self.length} tokens"
