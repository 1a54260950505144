"""CSV reads the same however a spreadsheet saved it."""

import csv
import io

import pytest

from tests.support.sample_files import sent
from workflows.csv_files import Table
from workflows.sdk import File, step, workspace

ROWS = [
    ["Payee", "Amount, net", "Note"],
    ["Zoë Müller; Co", "1.234,50", 'Two\nlines, "quoted"'],
    ["007", "12,5", "=1+1"],
    [" €", "", "01/02/2027"],
]


def cells(text):
    return [row for _, row in Table(text).rows()]


def saved(separator, end="\r\n", **options):
    csv.writer(text := io.StringIO(), delimiter=separator, lineterminator="¶", **options).writerows(
        [[cell.replace("\n", f"{separator}\n") for cell in row] for row in ROWS]
    )
    return text.getvalue().replace(f"{separator}\n", "\n").replace("¶", end)


@pytest.mark.parametrize("end", ["\r\n", "\n", "\r"], ids=ascii)
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
@pytest.mark.parametrize("separator", ",;\t|", ids=ascii)
def test_any_separator_gives_the_same_cells(separator, quoting, end):
    text = saved(separator, end, quoting=quoting)
    assert cells(text) == cells(f"sep={separator}{end}{text}") == ROWS


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("1,5;2,5\n3,5;4,5\n", [["1,5", "2,5"], ["3,5", "4,5"]]),
        ("a;1,5;x\nb;2,5\n", [["a", "1,5", "x"], ["b", "2,5"]]),
        ("1,2,3\n4,5,6\n", [["1", "2", "3"], ["4", "5", "6"]]),
        ("Amount\n12,50\n3,20\n", [["Amount"], ["12,50"], ["3,20"]]),
        ("Name\nDoe, Jo\nRoe, Al\n", [["Name"], ["Doe, Jo"], ["Roe, Al"]]),
        ("id,tags\n1,2;3\n4,5;6\n", [["id", "tags"], ["1", "2;3"], ["4", "5;6"]]),
        ('a,"b;c"\nd,"e;f"\n', [["a", "b;c"], ["d", "e;f"]]),
        ("March, 2027\n\na;b\n1,5;2\n", [["March, 2027"], ["a", "b"], ["1,5", "2"]]),
        ("Report\na,b\n1,2\n", [["Report"], ["a", "b"], ["1", "2"]]),
        ('item,size\npipe,12" wide\n', [["item", "size"], ["pipe", '12" wide']]),
        ('"sep=:"\na:b,c\n', [["a", "b,c"]]),
        ('a, b\n  \n1, "2,5"\n', [["a", "b"], ["1", "2,5"]]),
        ("", []),
    ],
    ids=ascii,
)
def test_a_comma_is_not_always_the_separator(text, rows):
    assert cells(text) == rows


def test_rows_are_numbered_as_in_a_spreadsheet():
    rows = Table('sep=;\na;"b\nc"\n;\n\nd;e').rows()
    assert list(rows) == [(1, ["a", "b\nc"]), (4, ["d", "e"])]


@pytest.mark.parametrize("rest", ["", "x,y\n" * 50_000], ids=len)
def test_an_unclosed_quote_is_an_error_that_names_its_line(rest):
    with pytest.raises(ValueError, match=r"Line 3 has .* quote"):
        cells(f'a,b\n1,2\n3,"4\n5,6\n{rest}')


@pytest.mark.parametrize("codec", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_step_reads_an_uploaded_table(world, codec):
    def importing(table: File):
        return step(workspace.read_csv)(table)

    upload = sent("pay.csv", f"sep=;\r\n{saved(';')}".encode(codec))
    assert world.start(importing, table=upload).result == ROWS


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"%PDF-1.4\n1 0 obj\n", "is not text"),
        (b"\x89PNG\r\n\x1a\n\x00\x00\x00\rIHDR", "is not text"),
        (b'a,b\n1,"2\n', "cannot be read as CSV. Line 2 has"),
    ],
)
def test_an_upload_that_is_no_table_is_named(world, content, words):
    def importing(table: File):
        return step(workspace.read_csv)(table)

    run = world.start(importing, table=sent("pay.csv", content))
    assert f"The file pay.csv {words}" in run.error
