import csv
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shelfrank.core.errors import InputError
from shelfrank.core.read_options import ReadOptions
from shelfrank.tables.reading import read_chunks, read_table

DATA_DIRECTORY = Path(__file__).parent / "data"
COLUMNS = ["query", "product_id", "product_title", "product_brand"]
ROWS = [["NA", "0486418634", 'Mug, 3" wide; red', "None"], ["null", "007", "黒い\nペン", ""]]
FRAME = pd.DataFrame(ROWS, columns=COLUMNS)
CLEAN_TEXT = FRAME.to_csv(index=False)
CELL_FRAGMENTS = [*"a0 ,;\t|\"'\n\r\\=-日é", "\r\n", "title", "query", "NA"]
CELLS = st.lists(st.sampled_from(CELL_FRAGMENTS), max_size=5).map("".join) | st.text(max_size=5)
SEPARATORS = st.sampled_from(",;\t|")


@st.composite
def tables(draw):
    """Draw a header with at least one known name, and rows that are not entirely blank."""
    other_names = st.sampled_from(["query", "Price, net", "a;b|c", 'Size "EU"', "Two\nlines", "x"])
    header = draw(st.permutations(["product_title", *draw(st.sets(other_names, max_size=4))]))
    row = st.lists(CELLS, min_size=len(header), max_size=len(header))
    rows = draw(st.lists(row.filter(lambda cells: "".join(cells).strip()), max_size=6))
    return header, rows


def get_cells(table):
    return [table.frame.columns.tolist(), *table.frame.to_numpy().tolist()]


@pytest.fixture
def read_text(tmp_path):
    def read_text(text, **options):
        (tmp_path / "a.csv").write_bytes(text.encode())
        return read_table(tmp_path / "a.csv", extra_names=["title"], options=ReadOptions(**options))

    return read_text


def check_round_trip(path, header, rows, chunk_rows):
    """Ambiguous quoting may be refused, but then `files.quoting` must give the original cells."""
    options = ReadOptions()
    try:
        read_table(path)
    except InputError as error:
        assert "stray quotation mark" in str(error)
        options = ReadOptions(quoting="standard")
    assert get_cells(read_table(path, options=options)) == [header, *rows]
    chunks = [get_cells(chunk) for chunk in read_chunks(path, chunk_rows, options=options)]
    assert all(chunk[0] == header and len(chunk) <= 1 + chunk_rows for chunk in chunks)
    assert [row for chunk in chunks for row in chunk[1:]] == rows


@settings(derandomize=True, deadline=None, max_examples=150)
@given(
    table=tables(),
    separator=SEPARATORS,
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC]),
    line_ending=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    chunk_rows=st.integers(1, 4),
)
def test_csv_module_output_round_trips(
    tmp_path_factory, table, separator, quoting, line_ending, encoding, chunk_rows
):
    header, rows = table
    path = tmp_path_factory.getbasetemp() / "csv_module.csv"
    with path.open("w", encoding=encoding, newline="") as text:
        writer = csv.writer(text, delimiter=separator, quoting=quoting, lineterminator=line_ending)
        writer.writerows([header, *rows])
    check_round_trip(path, header, rows, chunk_rows)


@settings(derandomize=True, deadline=None, max_examples=50)
@given(tables(), SEPARATORS, st.sampled_from(["", ".gz", ".zip", ".bz2", ".xz"]))
def test_pandas_output_round_trips(tmp_path_factory, table, separator, compression):
    header, rows = table
    path = tmp_path_factory.getbasetemp() / f"pandas.csv{compression}"
    pd.DataFrame(rows, columns=header).to_csv(path, sep=separator, index=False)
    check_round_trip(path, header, rows, 2)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN_TEXT,
        "\ufeff" + CLEAN_TEXT,
        'Export of 3" items, March\n\n' + CLEAN_TEXT,
        '"Spring" export\n' + CLEAN_TEXT,
        "Query,kettle,,\nTitle,Spring export,,\n" + CLEAN_TEXT,
        "Title\n" + FRAME.to_csv(index=False, sep=";"),
        "sep=;\n" + FRAME.to_csv(index=False, sep=";"),
        "\n" + CLEAN_TEXT + ",,,\n\n \n",
        CLEAN_TEXT.replace("query,product_id,product_title", " Query,Product ID,PRODUCT-TITLE"),
        FRAME.to_csv(index=False, quoting=csv.QUOTE_ALL, quotechar="'"),
        FRAME.to_csv(index=False, quoting=csv.QUOTE_ALL).replace('","', '", "'),
        FRAME.assign(**{"": ""}).to_csv(index=False),
        CLEAN_TEXT.replace("None\n", "None,,\n"),
        CLEAN_TEXT.removesuffix(",\n"),
    ],
)
def test_layout_variants_give_same_cells(read_text, text):
    table = read_text(text)
    assert get_cells(table)[1:] == ROWS
    assert [table.get_text(name)[0] for name in COLUMNS] == ROWS[0]


@pytest.mark.parametrize(
    "titles",
    [
        ["Desk lamp", "Green kettle", "TITLE | Boxing gloves", "Wallet"],
        ["Title, the book", "Desk lamp", "Kettle; green"],
        ["title", "", "Lamp"],
    ],
)
def test_single_column_keeps_rows_that_contain_column_names(read_text, titles):
    table = read_text("\n".join(["title", *(title or '""' for title in titles)]))
    assert table.get_text("title").tolist() == titles


def test_header_is_not_taken_from_cell_or_data_row():
    table = read_table(DATA_DIRECTORY / "shopify.csv", extra_names=["title"])
    assert table.get_text("handle").tolist() == ["kettle", "lamp", "pack", "buds"]


@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize(
    "description",
    [
        "Boils fast.\nSteel, 1.7 l, cordless",
        "<ul>\n\t<li>1.7 l</li>\n\t<li>2 kW</li>\n</ul>",
        "Sizes:\nS,M,L",
        "Sizes:\n38,40,42",
        "Colors\nred,green,blue\nPack of 2",
        "Specification\nWidth, height, depth 12",
        "Columns:\nquery;product_id;product_title;esci_label\nend",
    ],
)
def test_valid_multiline_cell_is_read(read_text, separator, description):
    rows = [["query", "product_title", "product_description"], ["q", "Kettle", description]]
    frame = pd.DataFrame(rows[1:] * 2, columns=rows[0])
    assert get_cells(read_text(frame.to_csv(sep=separator, index=False))) == [*rows, rows[1]]


@pytest.mark.parametrize(
    ("separator", "titles"),
    [
        ("\t", ['"Best mug', "Pan", 'Pipe 12"']),
        ("\t", ['"Best" mug', 'Pipe 12"', '"Unclosed']),
        (",", ['Pipe 12"', 'Board 3" x 4" oak', "Pan"]),
        (",", ["Pan", '"Best" mug', 'Pipe 12"']),
    ],
)
def test_quotation_marks_in_unquoted_file_are_text(read_text, separator, titles):
    rows = [["query", "product_title"], *(["q", title] for title in titles)]
    assert get_cells(read_text("\n".join(map(separator.join, rows)))) == rows


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("inner_row_count", [0, 1, 9])
@pytest.mark.parametrize("closing_row", [("q", 'TV 55"', "E", ""), ("q", "TV", "E", '55"')])
@pytest.mark.parametrize("last_row", [("q", "mug", "E"), ("q", '"mug,;\tred"', "E", "")])
def test_stray_quotation_mark_error_names_line(
    read_text, separator, inner_row_count, closing_row, last_row
):
    rows = [("query", "product_title", "esci_label", "note"), ("q", '"Big TV', "E", "")]
    rows += [*[("q", "Pan", "E", "")] * inner_row_count, closing_row, last_row]
    with pytest.raises(InputError, match=r"line 2: a stray quotation mark.*Big TV"):
        read_text("\n".join(map(separator.join, rows)))


@pytest.mark.parametrize(
    ("name", "line_number"),
    [("backslash_quote.csv", 4), ("inch_end.csv", 2), ("stray_among_multiline.csv", 6)],
)
def test_invalid_quoting_error_names_line(name, line_number):
    with pytest.raises(InputError, match=f"cannot be read: line {line_number}: "):
        read_table(DATA_DIRECTORY / name)


@pytest.mark.parametrize("row", ["q,Mug,red,large", "q,Mug, red,", 'q,"Mug, red,'])
def test_malformed_row_error_counts_preamble_and_multiline_cells(read_text, row):
    with pytest.raises(InputError, match="line 6: "):
        read_text(f'Export\n\nquery,product_title,brand\nq,"Two\nlines",x\n{row}\n')


@pytest.mark.parametrize(
    "rows",
    [
        ['q,"Big TV,a', "q,Pan", 'q,TV 55",b'],
        ['q,"Big TV,a', "q,Pan,", "q,Pot", 'q,TV 55",b'],
        ['q,"Big TV,a', ",,", 'q,TV 55",b'],
        ['q,"Big TV,a', 'q,TV 55 ",b'],
        ['q,TV,"Best in test', "q,Pan,steel", 'q,Pot,3½"'],
        ['q, "Big TV, a', "q, Pan, x", 'q, TV 55", b'],
    ],
)
def test_stray_quotation_mark_among_irregular_rows_is_rejected(read_text, rows):
    separator = ", " if ", " in rows[0] else ","
    with pytest.raises(InputError, match="line 2: a stray quotation mark"):
        read_text("\n".join([separator.join(["query", "product_title", "note"]), *rows]))


def test_tab_separated_multiline_cell_is_not_split_into_rows(read_text):
    with pytest.raises(InputError, match=r"line 2: .*files\.quoting"):
        read_text('sku\ttitle\tnote\n1\tMug\t"Specification\nWeight\t2\tkg"\n2\tPan\tx\n')


def test_unquoted_feed_may_have_trailing_separators(read_text):
    table = read_text('sku\ttitle\n1\tPan\t\n2\t"Best" mug\t\n')
    assert get_cells(table)[1:] == [["1", "Pan"], ["2", '"Best" mug']]


def test_quoting_error_in_single_column_is_printable_and_names_setting(read_text):
    with pytest.raises(InputError, match=r"line 3: .*files\.quoting") as error:
        read_text('title\n"Mug, blue"\n"Best" pan\n')
    assert str(error.value).isprintable()


def test_quoting_option_resolves_ambiguous_record(read_text):
    text = 'query,product_title\nq,"Big TV\nq,TV 55"\n'
    assert get_cells(read_text(text, quoting="none"))[1:] == [["q", '"Big TV'], ["q", 'TV 55"']]
    assert get_cells(read_text(text, quoting="standard"))[1:] == [["q", "Big TV\nq,TV 55"]]


def test_options_override_separator_and_header_row(read_text):
    text = "query,product_title\n" * 60 + "Search~Name\ncable~Cable, 2 m\n"
    table = read_text(text, separator="~", header_row=61, sheet="ignored")
    assert get_cells(table) == [["Search", "Name"], ["cable", "Cable, 2 m"]]
    assert table.format_rows([0]) == "row 62"
    with pytest.raises(InputError, match=r"row 99 is empty, but files\.header_row"):
        read_text(text, header_row=99)


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("preamble", ["", "Export\n\n"])
def test_missing_column_error_lists_unknown_headers(read_text, separator, preamble):
    frame = pd.DataFrame({"Search": "cable", "Product": ["Cable, 2 m", "Plug"], "Grade": 3})
    with pytest.raises(InputError, match="got 'Search', 'Product', 'Grade'"):
        read_text(preamble + frame.to_csv(sep=separator, index=False)).require("query")


@pytest.mark.parametrize("cell", ["Title", '"Specification\nTitle\nAuthor"'])
def test_known_name_in_data_does_not_replace_unknown_header(read_text, cell):
    table = read_text(f"Handle,Name,Option\nk,Kettle,Size\nl,Lamp,{cell}\nb,Bag,Size\n")
    assert table.get_text("name").tolist() == ["Kettle", "Lamp", "Bag"]


@pytest.mark.parametrize(
    ("header", "first_row", "description"),
    [
        (",Name,Option,Body", "0,Kettle,Size,x", "x"),
        ("Id,Name,Option,Body", "0,Kettle", "x"),
        ("Id,Name,Option,Body", "0,Kettle,Size,x", "<p>text</p>\n" * 10_000),
    ],
    ids=["unnamed index", "short row", "sample ends inside a cell"],
)
def test_unknown_header_of_irregular_table_is_retained(read_text, header, first_row, description):
    rows = [f'1,Lamp,{option},"{description}"' for option in ("Title", "Size", "Size")]
    table = read_text("\n".join([header, first_row, *rows]))
    assert table.get_text("name").tolist() == ["Kettle", "Lamp", "Lamp", "Lamp"]


def test_data_row_with_more_known_names_does_not_replace_header(read_text):
    table = read_text("Handle,Title,Option\nquery,SQL book,Title\nlamp,Lamp,Size\n")
    assert table.get_text("title").tolist() == ["SQL book", "Lamp"]


def test_unnamed_column_is_dropped_only_if_blank_in_every_chunk(tmp_path):
    (tmp_path / "a.csv").write_text("query,,\n" + "q,,\n" * 500 + "q,note,\n")
    chunks = list(read_chunks(tmp_path / "a.csv", 100))
    assert all(chunk.frame.columns.tolist() == ["query", ""] for chunk in chunks)
    assert get_cells(chunks[-1])[-1] == ["q", "note"]


def test_row_numbers_count_preamble_and_empty_rows_in_later_chunks(tmp_path):
    text = 'Export\n\nquery,product_title\na,"Two\nlines"\n\n,\nb,x\nc,x\n\nd,x\n'
    (tmp_path / "a.csv").write_text(text)
    chunks = read_chunks(tmp_path / "a.csv", 2)
    assert [chunk.format_rows([0, 1]) for chunk in chunks] == ["rows 4, 7", "rows 8, 10"]
