"""Writing the competition's three submission files."""

from pathlib import Path

import numpy as np
import pandas as pd

from shelfrank.datasets.labels import LABEL_NAMES
from shelfrank.tables.writing import write_table


def write_submissions(rows: pd.DataFrame, output_directory: Path) -> None:
    """Write one file per task that has rows, from the evaluation frame of the test pairs."""
    ids = rows.filter(like="submitted_").rename(
        columns=lambda name: name.removeprefix("submitted_")
    )
    # A query's rows are contiguous, by descending score. Ties go by product id, not by row order.
    ranking = ids.assign(group_id=ids["query_id"].factorize()[0], score=rows["score"])
    ranking = ranking.sort_values(
        ["group_id", "score", "product_id"], ascending=[True, False, True]
    )
    substitute_labels = np.where(rows["is_substitute"], "substitute", "no_substitute")
    submissions = {
        "task1": ranking[["query_id", "product_id"]],
        "task2": ids[["example_id"]].assign(esci_label=np.array(LABEL_NAMES)[rows["predicted"]]),
        "task3": ids[["example_id"]].assign(substitute_label=substitute_labels),
    }
    for task, submission in submissions.items():
        if rows[task].any():
            write_table(submission.loc[rows[task]], output_directory / f"{task}.csv")
