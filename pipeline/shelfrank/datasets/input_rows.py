"""The test rows with the user's own columns, to which a run appends its predictions."""

from collections import Counter

import pandas as pd

from shelfrank.datasets.ids import ID_COLUMNS
from shelfrank.datasets.pairs import CONTENT_COLUMNS
from shelfrank.tables.columns import Table
from shelfrank.tables.names import normalize_header

HELD_OUT_COUNT_COLUMN = "held_out_rows"  # `evaluate` checks it against the number of predictions
MERGED_LABEL_COLUMN = "merged_label"
STANDARD_COLUMNS = (*CONTENT_COLUMNS, *ID_COLUMNS, "esci_label", "split")


def build_test_input(tables: list[Table], test: pd.DataFrame, is_held_out: bool) -> pd.DataFrame:
    """Concatenate `tables`, and add the ids that were generated for their pairs `test`.

    `is_held_out` adds the columns by which `evaluate` recognizes a split that the run selected.
    """
    frame = concatenate_tables(tables)
    added_columns = {}
    for name in ID_COLUMNS:
        if (test[name] != test[f"submitted_{name}"]).any():
            # The user's column is unchanged; the complete ids go in a second one.
            header = f"submitted_{name}" if any(name in table for table in tables) else name
            added_columns[header] = test[f"submitted_{name}"]
    if is_held_out:
        if split_header := next(
            filter(None, (table.get_header("split") for table in tables)), None
        ):
            frame[split_header] = "test"
        else:
            added_columns["split"] = pd.Series("test", test.index)
        if not any(HELD_OUT_COUNT_COLUMN in table for table in tables):
            added_columns[HELD_OUT_COUNT_COLUMN] = pd.Series(len(test), test.index)
    return pd.concat([frame, pd.DataFrame(added_columns)], axis=1)


def concatenate_tables(tables: list[Table]) -> pd.DataFrame:
    """Align columns by standard name or normalized header, under their first spelling."""
    if len(tables) == 1:
        return tables[0].frame.copy(deep=False)
    headers: dict[str, object] = {}
    frames = []
    for table in tables:
        standard_names = {table.get_header(name): name for name in STANDARD_COLUMNS}
        occurrences, keys = Counter[str](), []
        for header in table.frame.columns:
            name = standard_names.get(str(header)) or f"other {normalize_header(header)}"
            occurrences[name] += 1
            keys.append(f"{name} {occurrences[name]}")
            headers.setdefault(keys[-1], header)
        frames.append(table.frame.set_axis(keys, axis=1))
    for key in headers:
        columns = [frame[key] for frame in frames if key in frame]
        # Without a common nullable dtype, pandas would convert integer ids to floats.
        if len(columns) < len(frames) or len({column.dtype for column in columns}) > 1:
            frames = [frame.astype({key: object}) if key in frame else frame for frame in frames]
    combined = pd.concat(frames, ignore_index=True)
    return combined.set_axis([headers[key] for key in combined.columns], axis=1)
