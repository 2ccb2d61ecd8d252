"""The cache record of one step in a run directory."""

from msgspec import field

from shelfrank.storage.records import Record


class StepRecord(Record, frozen=True):
    key: str = ""  # the digest of the step's version and inputs; empty while it is being replaced
    artifact_key: str = field(default="", name="made")
    seconds: float = 0
    files: list[str] = field(default_factory=list)  # what the step wrote, relative to the run
