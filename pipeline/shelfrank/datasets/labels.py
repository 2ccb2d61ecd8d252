"""The four labels with their order and gains, and parsing a column of labels or grades."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

from shelfrank.core.errors import InputError, SettingsError, format_sample_values
from shelfrank.core.types import DEFAULT_GAINS
from shelfrank.tables.cells import NULL_SPELLINGS
from shelfrank.tables.columns import Table

LABEL_CODES = ("E", "S", "C", "I")
LABEL_NAMES = ("exact", "substitute", "complement", "irrelevant")
GAINS = np.array(DEFAULT_GAINS)
SUBSTITUTE = LABEL_CODES.index("S")
IRRELEVANT = LABEL_CODES.index("I")
UNLABELED = -1
PROBABILITY_COLUMNS = tuple(f"p_{name}" for name in LABEL_NAMES)
# On a scale up to this range, an unmapped whole grade is an omission rather than a mean.
MAX_ORDINAL_RANGE = 10

type Gains = np.ndarray | Sequence[float]

_CLASS_INDICES = {
    spelling.lower(): index
    for spellings in (LABEL_CODES, LABEL_NAMES)
    for index, spelling in enumerate(spellings)
}
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?")
_YAML_BOOLEANS = {"yes": "true", "on": "true", "no": "false", "off": "false"}
_TIE_TOLERANCE = 1e-9


def read_labels(table: Table, name: str, grades: Mapping[str, str] | None = None) -> np.ndarray:
    """Return the class index of each cell of column `name`. A missing value is UNLABELED."""
    return compute_median_labels(read_label_distributions(table, name, grades))


def read_label_distributions(
    table: Table, name: str, grades: Mapping[str, str] | None = None
) -> np.ndarray:
    """Return `parse_label_distributions` of column `name`, by `grades` or the table's defaults."""
    origin = f"{table.origin}: column '{table.describe_column(name)}'"
    grades = grades or table.default_grades
    return parse_label_distributions(table.get_text(name), origin, grades, table.format_rows)


def parse_label_distributions(
    texts: pd.Series,
    origin: str,
    grades: Mapping[str, str] | None = None,
    format_rows: Callable[[np.ndarray], str] | None = None,
) -> np.ndarray:
    """Return the class distribution [rows, 4] of each text. A missing value has only zeros.

    Args:
        texts: LABEL_CODES, LABEL_NAMES or keys of `grades`, in any letter case; or decimal grades,
            which are interpolated linearly between the classes of the two neighboring keys.
        origin: The source of `texts`, for error messages.
        grades: The value of `data.labels`. Numeric grades are matched by value.
        format_rows: Formats a row mask for error messages.

    Raises:
        InputError: A text is neither a label nor a grade.
        SettingsError: `grades` is invalid.
    """
    class_indices = dict.fromkeys(NULL_SPELLINGS, UNLABELED) | _CLASS_INDICES
    class_indices |= _index_grades(grades or {})
    codes, distinct_texts = texts.factorize()
    spellings = [*map(_normalize_grade, distinct_texts.tolist())]
    labels = np.array([class_indices.get(spelling, UNLABELED) for spelling in spellings], np.int64)
    distributions = encode_one_hot(labels)
    is_unmapped = np.array([spelling not in class_indices for spelling in spellings], bool)
    if is_unmapped.any():
        values = parse_grade_values(spellings)
        distributions[is_unmapped] = _interpolate_grades(values[is_unmapped], class_indices)
        if (is_unknown := np.isnan(distributions[:, 0])[codes]).any():
            row_numbers = f" ({format_rows(is_unknown)})" if format_rows else ""
            raise InputError(
                f"{origin}: unknown label {format_sample_values(texts[is_unknown].unique())} in "
                f"{is_unknown.sum()} rows{row_numbers}; expected {', '.join(LABEL_CODES)} or "
                f"{', '.join(LABEL_NAMES)}, or set data.labels to a mapping such as "
                f"{_suggest_grades(values)}"
            )
    return distributions[codes]


def parse_grade_values(texts: Iterable[str]) -> np.ndarray:
    """Return the value of each numeric grade, and NaN for any other text."""
    spellings = map(_normalize_grade, texts)
    return np.array([float(s) if _NUMBER.fullmatch(s) else np.nan for s in spellings], np.float64)


def _interpolate_grades(values: np.ndarray, class_indices: dict[str, int]) -> np.ndarray:
    """Return class distributions, which are NaN for a value that must not be interpolated."""
    scale = pd.Series(list(class_indices.values()), parse_grade_values(class_indices))
    scale = scale[scale.index.notna()].sort_index()
    if scale.empty:
        return np.full((len(values), len(LABEL_CODES)), np.nan)
    if scale.index[-1] - scale.index[0] <= MAX_ORDINAL_RANGE:
        values = np.where(values == np.floor(values), np.nan, values)
    distributions = np.column_stack(
        [np.interp(values, scale.index, scale == label) for label in range(len(LABEL_CODES))]
    )
    distributions[~((values > scale.index[0]) & (values < scale.index[-1]))] = np.nan
    return distributions


def _suggest_grades(values: np.ndarray) -> str:
    """Return a `data.labels` value for the numeric grades `values`, with the highest as E."""
    grades = np.unique(values[~np.isnan(values)])
    if len(grades) < 2:
        return "{3: E, 2: S, 1: C, 0: I}"
    low, high = np.floor(grades[0]), np.ceil(grades[-1])
    if len(grades) > len(LABEL_CODES):
        is_ordinal = high - low <= MAX_ORDINAL_RANGE
        grades = np.arange(low, high + 1) if is_ordinal else np.linspace(low, high, 3)
    codes = LABEL_CODES if len(grades) == len(LABEL_CODES) else ("E", "S", "I")
    positions = np.rint(np.linspace(0, len(codes) - 1, len(grades))).astype(int)
    entries = (f"{grade:g}: {codes[p]}" for grade, p in zip(grades[::-1], positions, strict=True))
    return f"{{{', '.join(entries)}}}"


def _index_grades(grades: Mapping[str, str]) -> dict[str, int]:
    class_indices: dict[str, int] = {}
    for grade, label in grades.items():
        index = _CLASS_INDICES.get(label.lower())
        if index is None:
            raise SettingsError(f"data.labels: expected E, S, C or I for '{grade}', got '{label}'")
        if class_indices.setdefault(_normalize_grade(grade), index) != index:
            raise SettingsError(f"data.labels: two spellings of '{grade}' have different labels")
    return class_indices


def _normalize_grade(grade: str) -> str:
    """Return one spelling for the forms that a file and YAML give a grade: 0.100, 0,1 and 0.1."""
    text = unicodedata.normalize("NFKC", grade).strip().casefold()
    if _NUMBER.fullmatch(text):
        return f"{float(text.replace(',', '.')) + 0:.6g}"  # float32 columns have 6 exact digits
    return _YAML_BOOLEANS.get(text, text)


def encode_one_hot(labels: np.ndarray) -> np.ndarray:
    """Return float64 [rows, 4]. An UNLABELED row has only zeros."""
    return (labels[:, None] == np.arange(len(LABEL_CODES))).astype(np.float64)


def compute_median_labels(distributions: np.ndarray) -> np.ndarray:
    """Return each distribution's median class in the order E, S, C, I; of two, the later one.

    A row of zeros is UNLABELED.
    """
    is_past_median = distributions.cumsum(axis=1) > 0.5 + _TIE_TOLERANCE
    return np.where(is_past_median[:, -1], is_past_median.argmax(axis=1), UNLABELED)


def get_label_gains(labels: np.ndarray, gains: Gains = GAINS) -> np.ndarray:
    """Return the gain of each class index, and NaN for UNLABELED."""
    return np.where(labels == UNLABELED, np.nan, np.asarray(gains, np.float64)[labels])


def compute_expected_gain(probabilities: np.ndarray, gains: Gains = GAINS) -> np.ndarray:
    """Return the expectation of `gains` under probabilities [..., classes]."""
    # Not a matrix product: the rounding of a BLAS result depends on the row's position.
    return (probabilities * np.asarray(gains, np.float64)).sum(axis=-1)
