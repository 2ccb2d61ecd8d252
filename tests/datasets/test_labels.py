import unicodedata

import numpy as np
import pandas as pd
import pytest

from shelfrank.config.data import TableSettings
from shelfrank.core.errors import InputError, SettingsError
from shelfrank.datasets.labels import UNLABELED, read_labels
from shelfrank.tables.columns import Table


def read_grades(cells, mapping):
    grades = TableSettings.load(None, [f"data.labels={mapping}"]).data.labels
    return read_labels(Table(pd.DataFrame({"esci_label": cells}), "data"), "esci_label", grades)


@pytest.mark.parametrize(
    ("cells", "mapping"),
    [
        (["1.000", "0.100", "0.000"], "{1.000: E, 0.100: S, 0.000: I}"),
        (["+1", ",50", "-0"], "{1: E, 0.5: S, 0: I}"),
        (["10", "1e-2", "-1.0"], "{10.0: E, 0.01: S, -1: I}"),
        (np.float32([2.33, 0.1, 0]), "{2.33: E, 0.1: S, 0: I}"),
        (["On", "maybe ", "OFF"], "{on: E, Maybe: S, off: I}"),
        ([unicodedata.normalize("NFD", "Idéal"), "２", "N/A"], "{idéal: E, 2: S, n/a: I}"),
    ],
)
def test_grade_spellings_are_matched(cells, mapping):
    assert read_grades(cells, mapping).tolist() == [0, 1, 3]


def test_null_spellings_are_unlabeled():
    assert set(read_grades(["", " ", "NULL", r"\N", "NaN", None], "{}")) == {UNLABELED}


def test_unmapped_grade_is_rejected():
    with pytest.raises(InputError, match=r"unknown label '0.11' in 1 rows \(row 1\)"):
        read_grades(["0.1", "0.11"], "{0.1: S}")


def test_conflicting_spellings_of_one_grade_are_rejected():
    with pytest.raises(SettingsError, match="two spellings of 'GOOD'"):
        read_grades(["good"], "{good: E, GOOD: S}")
