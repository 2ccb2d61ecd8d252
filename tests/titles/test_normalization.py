import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shelfrank.titles.normalization import (
    STOP_WORDS,
    compute_title_key,
    normalize_title,
    resolve_language,
)


@pytest.mark.parametrize(
    ("title", "language", "expected"),
    [
        ("¡Máquina de CAFÉ para la Cocina!", "es", "maquina cafe cocina"),
        ("Sony™ WH-1000XM4, with the case", "en", "sony wh-1000xm4 case"),
        ("Galaxy S20+ 6.7in 1/2 price... 1,5L", "en", "galaxy s20+ 6.7in 1/2 price 1,5l"),
        ("Vitamina A sin azúcar", "es", "vitamina a sin azucar"),
        ("ガラス蓋・２６ｃｍ ﾊﾟﾝ用", "none", "ガラス蓋 26cm パン用"),
        ("किताब", "none", "किताब"),
        ("AT&T in-ear, 5 in, for C#", "en", "at t in ear 5 in c#"),
        ("The", "en", "the"),
        ("__label__x", "none", "label x"),
    ],
)
def test_normalization_removes_case_punctuation_and_stop_words(title, language, expected):
    assert normalize_title(title, language) == expected


def test_most_frequent_language_selects_stop_words():
    spanish = ["Zapatillas de cuero para niños", "Juego de ollas con tapa", "Wireless mouse"]
    assert resolve_language(pd.Series(spanish), "auto") == "es"
    assert resolve_language(pd.Series(["折りたたみ自転車のかご"]), "auto") == "none"


@given(st.lists(st.sampled_from(["The", "de", "in", "5", "in-ear", "la,", "Kettle", "-", "x-1"])))
def test_title_key_is_independent_of_language(words):
    languages = ["none", *STOP_WORDS]
    assert len({compute_title_key(normalize_title(" ".join(words), x)) for x in languages}) == 1
