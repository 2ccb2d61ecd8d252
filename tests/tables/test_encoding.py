import pytest

from shelfrank.core.errors import InputError
from shelfrank.core.read_options import ReadOptions
from shelfrank.tables import limits
from shelfrank.tables.reading import read_table

WESTERN_TITLES = [
    *("Cabinet hinge 110°", "caña", "Café crème", "Größe für Männer", "Niño’s “best” – 5 €"),
    *("½ tsp ™", "Açúcar não", "Smörgåsbord ÅÄÖ", "m² × 3", "Ø 12 mm", "£5", "œuf", "caffè"),
    *("è", "più", "crêpe", "rødgrød", "PIÑATA", "¿qué?", "Brand®", "Noël", "à", "kjøkken", "ÿ"),
]
# Alone in a file, these are as probable in another code page.
AMBIGUOUS_TITLES = {"caña", "m² × 3", "è", "crêpe", "à"}


def write_titles(path, titles, encoding):
    lines = ["query,product_title", *(f"q,{title}" for title in titles), ""]
    path.write_bytes("\n".join(lines).encode(encoding))
    return path


def read_titles(path, encoding=None):
    table = read_table(path, options=ReadOptions(encoding=encoding))
    return table.get_text("product_title").tolist()


@pytest.mark.parametrize("title", WESTERN_TITLES)
def test_one_word_of_windows_1252_is_read_or_refused(tmp_path, title):
    path = write_titles(tmp_path / "a.csv", [title], "cp1252")
    if title in AMBIGUOUS_TITLES:
        with pytest.raises(InputError, match=r"line 2 .* set files\.encoding"):
            read_titles(path)
    assert read_titles(path, "cp1252" if title in AMBIGUOUS_TITLES else None) == [title]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
def test_encoding_is_detected_after_ascii_blocks(tmp_path, monkeypatch, encoding):
    monkeypatch.setattr(limits, "BLOCK_BYTES", 256)
    titles = ["Door hinge"] * 100 + WESTERN_TITLES
    assert read_titles(write_titles(tmp_path / "a.csv", titles, encoding)) == titles


@pytest.mark.parametrize(
    ("title", "encoding"),
    [
        ("чайник электрический", "cp1251"),
        ("黒いペン", "shift_jis"),
        ("电水壶 不锈钢", "gbk"),
        ("żółty czajnik łazienka", "cp1250"),
    ],
)
def test_other_encodings_require_option(tmp_path, title, encoding):
    path = write_titles(tmp_path / "a.csv", [title], encoding)
    with pytest.raises(InputError, match=r"set files\.encoding"):
        read_titles(path)
    assert read_titles(path, encoding) == [title]


def test_invalid_byte_in_utf8_error_names_line(tmp_path):
    path = write_titles(tmp_path / "a.csv", ["Café", "Pan"], "utf-8")
    path.write_bytes(path.read_bytes() + "q,Crème brûlée\n".encode("cp1252"))
    with pytest.raises(InputError, match=r"line 4 is not valid utf-8 \(byte 0xe8\)"):
        read_titles(path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1250"])
def test_configured_encoding_does_not_alter_a_utf8_file(tmp_path, encoding):
    titles = ["żółty czajnik"]
    assert read_titles(write_titles(tmp_path / "a.csv", titles, encoding), "cp1250") == titles
