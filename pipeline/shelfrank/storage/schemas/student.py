"""The file that a student's model directory adds."""

from msgspec import field

from shelfrank.storage.records import Record

SELECTION_FILE = "choice.json"


class StudentSelectionRecord(Record, frozen=True):
    selected: str = field(name="chosen")
    # The summary metrics of the ensemble and of each student, on the withheld queries.
    validation_metrics: dict[str, dict[str, int | float | None]] = field(name="withheld")
