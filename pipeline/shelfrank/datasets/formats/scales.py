"""The default `data.labels` of each export format."""

from collections.abc import Mapping, Sequence

import numpy as np

from shelfrank.datasets.labels import parse_grade_values
from shelfrank.tables.columns import Table

WANDS_GRADES = {"Partial": "S"}  # Exact and Irrelevant are label names
_CODES_BY_LEVEL_COUNT = {2: "EI", 3: "ESI", 4: "ESCI"}
# The competition's gains, and the same times 100 as in the qrels that `evaluate` writes.
_GAIN_SCALES = ((1, 0.1, 0.01, 0), (100, 10, 1, 0))


def map_scale(levels: Sequence[float]) -> dict[str, str]:
    """Return the labels of a scale of two to four `levels`, and {} for another number."""
    descending_levels = sorted(set(levels), reverse=True)
    codes = _CODES_BY_LEVEL_COUNT.get(len(descending_levels), "")
    return {f"{level:g}": code for level, code in zip(descending_levels, codes, strict=False)}


def assign_default_grades(tables: Sequence[Table]) -> None:
    """Set `default_grades` of the exports among `tables` whose file declares no scale.

    The tables of one format have one scale, which is inferred from all of their grades.
    """
    for name in ("wands", "quepid", "qrels"):
        group = [
            table
            for table in tables
            if table.default_grades is None
            and (export := table.export_format)
            and export.name == name
        ]
        texts = {text for table in group for text in table.get_text("esci_label").unique()}
        grades = WANDS_GRADES if name == "wands" else infer_grades(texts, name == "qrels")
        for table in group:
            table.default_grades = grades


def infer_grades(texts: set[str], is_qrels: bool) -> dict[str, str]:
    """Return the labels of the grades `texts`, or {} if their scale is ambiguous.

    In qrels, a grade of 0 or less means irrelevant, whether or not the file has such a row.
    """
    values = parse_grade_values(texts)
    values = values[~np.isnan(values)]
    if not len(values):
        return {}
    negative_grades = {}
    if is_qrels:
        negative_grades = {f"{value:g}": "I" for value in np.unique(values[values < 0])}
        values = np.append(values[values >= 0], 0)
    highest = values.max()
    for scale in _GAIN_SCALES:
        if highest == scale[0] and np.isin(values, scale).all() and set(values) != {0, 1}:
            return map_scale(scale) | negative_grades
    # Outside qrels, 0 to 2 may be Quepid's scale of 0 to 3 without a perfect result.
    if values.min() != 0 or highest not in ((1, 2, 3) if is_qrels else (1, 3)):
        return {}
    return map_scale(range(int(highest) + 1)) | negative_grades


def format_grades(grades: Mapping[str, str]) -> str:
    """Return `grades` as a value of `data.labels`."""
    return f"{{{', '.join(f'{grade}: {label}' for grade, label in grades.items())}}}"
