"""Writing the training judgments of a run that are most likely to be wrong."""

from pathlib import Path

from shelfrank.core.errors import InputError
from shelfrank.core.logging import logger
from shelfrank.datasets.corrections import CORRECTED_LABEL_COLUMN
from shelfrank.evaluation.audit import list_suspect_judgments
from shelfrank.tables.reading import read_table
from shelfrank.tables.writing import check_writable, write_table
from shelfrank.workflow.run_rows import load_judged_rows


def write_audit(run_directory: Path, output_path: Path, max_rows: int | None = None) -> None:
    """Write the first `max_rows` of `list_suspect_judgments`, for the run's out-of-fold rows.

    Raises:
        InputError: The run is not finished, or `output_path` is invalid, or is an existing file
            other than an audit without corrections.
    """
    check_writable(output_path)
    _require_replaceable(output_path)
    rows = load_judged_rows(run_directory)
    rows = rows[~rows["is_test"]]
    suspects = list_suspect_judgments(rows).iloc[:max_rows]
    write_table(suspects, output_path)
    logger.info(
        "wrote %d of the %d training judgments to %s, most suspicious first; fill in %s and set "
        "data.corrections to that file",
        *(len(suspects), len(rows), output_path, CORRECTED_LABEL_COLUMN),
    )


def _require_replaceable(path: Path) -> None:
    """The run's inputs are unknown here, so only an unedited audit may be overwritten."""
    if not path.exists() or not path.stat().st_size:
        return
    table = read_table(path, None, [CORRECTED_LABEL_COLUMN])
    if CORRECTED_LABEL_COLUMN not in table:
        raise InputError(f"{path}: exists and is not an audit; choose another output file")
    if (is_corrected := table.get_identifiers(CORRECTED_LABEL_COLUMN) != "").any():
        raise InputError(
            f"{path}: has a {CORRECTED_LABEL_COLUMN} in {table.format_rows(is_corrected)}, which "
            "would be lost; choose another output file"
        )
