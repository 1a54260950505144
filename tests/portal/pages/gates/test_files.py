"""A gate's files."""

import pytest

from portal.web.links import gate_path
from tests.support.web.pages import DIFF, Tab, as_, with_files


def test_files_are_as_of_the_gate_whatever_is_written_later(world):
    gate = with_files(world, {"plans/plan #1.txt": "as reviewed"})
    assert world.approve(gate.run).status == "completed"
    tab = Tab(world.viewer, gate)
    assert "as reviewed" in tab.text and "written later" not in tab.text
    address = f"{gate_path(gate)}/files/plans/plan%20%231.txt"
    assert address in tab.html and tab.client.get(address).getvalue() == b"as reviewed"


def test_a_diff_is_coloured_by_line(world):
    page = Tab(world.reviewer, with_files(world, {"change.diff": DIFF})).html
    assert '"line names">--- a/x.sql' in page
    assert '"line removed">--- a comment' in page
    assert '"line added">+&lt;b&gt;new' in page


def test_a_download_is_never_rendered_and_needs_view(world):
    gate = with_files(world, {"page.html": b"<script>alert(1)</script>\xff"})
    address = f"{gate_path(gate)}/files/page.html"
    client = as_(world.viewer)
    response = client.get(address)
    assert response.getvalue() == b"<script>alert(1)</script>\xff"
    assert response["Content-Type"] == "application/octet-stream"
    assert response["Content-Disposition"] == 'attachment; filename="page.html"'
    read = client.get(f"{address}?read")
    assert read["Content-Type"].startswith("text/plain")
    assert read["Content-Security-Policy"] == "sandbox"
    assert as_(world.outsider).get(address).status_code == 404
    for missing in ("other.txt", "../page.html", "a%00b"):
        assert client.get(f"{gate_path(gate)}/files/{missing}").status_code == 404


def test_a_large_file_shows_both_its_ends_and_says_so(world):
    text = "é line\n" * 1_300_000 + "the\u202eend"
    gate = with_files(world, {"big.log": text, "empty.txt": ""})
    tab = Tab(world.reviewer, gate)
    assert len(tab.html) < 50_000 and tab.text.count("The middle of this file is left out") == 1
    assert "[U+202E]" in tab.text
    read = tab.client.get(f"{gate_path(gate)}/files/big.log?read")
    assert read.content.endswith(b"the[U+202E]end")


def test_many_files_are_counted_and_paged(world):
    gate = with_files(world, {f"{n:02}.txt": "x" for n in range(60)})
    assert "the first 50 of 60 files" in Tab(world.reviewer, gate).text
    assert "59.txt" in Tab(world.reviewer, f"{gate_path(gate)}/files?page=2").text


def seen(world, data, path="plan"):
    """The gate's page, and what its Read and Download links give."""
    gate = with_files(world, {path: data})
    tab = Tab(world.reviewer, gate)
    address = f"{gate_path(gate)}/files/{path}"
    assert tab.client.get(address).getvalue() == (data.encode() if isinstance(data, str) else data)
    return tab, tab.client.get(f"{address}?read").content.decode()


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"], ids=ascii)
@pytest.mark.parametrize(
    ("codec", "name"),
    [
        ("utf-8", "UTF-8"),
        ("utf-8-sig", "UTF-8"),
        ("utf-16", "UTF-16"),
        ("utf-32", "UTF-32"),
        ("cp1252", "Windows-1252"),
    ],
)
def test_text_is_shown_however_it_was_saved_and_downloads_as_it_came(world, codec, name, end):
    text = "name,amount\nZoë Müller,£12\n"
    tab, read = seen(world, text.replace("\n", end).encode(codec))
    assert f"<pre>\n{text}</pre>" in tab.html and f"· {name}" in tab.text
    assert read == text


@pytest.mark.parametrize("text", ["£12", "╷\n│ Error\n╵\n", "§±½ ¶¤", "# coding: cp1252\nZoë"])
def test_utf_8_is_never_taken_for_another_encoding(world, text):
    assert seen(world, text.encode())[1] == text


def test_the_encoding_is_that_of_the_whole_file(world):
    text = "a,1\n" * 9_000 + "Zoë Müller,£12\n" + "b,2\n" * 9_000
    tab, read = seen(world, text.encode("cp1252"))
    assert "Windows-1252" in tab.text and read == text


def test_a_long_coloured_plan_is_plain_and_keeps_its_verdict(world):
    lines = [f"  \x1b[32m+\x1b[0m\x1b[0m host_{n}\x1b[K\n" for n in range(1, 1_500)]
    tab, read = seen(world, "".join(lines) + "\x1b[1mPlan:\x1b[0m 1 to destroy.\n")
    assert "U+001B" not in tab.html + read and "without its colour codes" in tab.text
    assert "  + host_300</pre>" in tab.html and "<pre>\n  + host_1401\n" in tab.html
    assert "left out here (1,100 lines)" in tab.text
    assert "Plan: 1 to destroy.\n</pre>" in tab.html


@pytest.mark.parametrize("lines", [300, 301, 400])
def test_a_file_of_up_to_400_lines_is_shown_whole(world, lines):
    text = "".join(f"line {n}\n" for n in range(lines))
    assert f"<pre>\n{text}</pre>" in seen(world, text)[0].html


def test_one_very_long_line_shows_its_end(world):
    tab, _ = seen(world, "first " + "x" * 90_000 + " last")
    assert "first x" in tab.html and "x last</pre>" in tab.html and "(1 line)" in tab.text


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("a\x1b[8mdrop\x1b[0m", "adrop"),
        ("a\x1b[30;40mdrop", "adrop"),
        ("drop\x1b[2K\x1b[1Akeep", "drop[U+001B][2K[U+001B][1Akeep"),
        ("\x1b]0;drop\x07keep", "[U+001B]]0;drop[U+0007]keep"),
        ("\x1b[90000m", "[U+001B][90000m"),
        ("drop\b\b\b\bkeep", "drop[U+0008 x4]keep"),
        ("drop\rkeep\n", "drop[U+000D]\nkeep\n"),
    ],
    ids=ascii,
)
def test_no_escape_code_hides_text(world, text, shown):
    tab, read = seen(world, text)
    assert read == shown
    assert "".join(shown.split()) in "".join(tab.text.split())


def test_a_file_that_is_not_text_is_only_a_download(world):
    tab, read = seen(world, b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "chart.bin")
    assert "not text" in tab.text and "IHDR" not in tab.html + read


@pytest.mark.parametrize(
    ("data", "shown"), [(b"Zo\0,12", "Zo[U+0000],12"), (b"Zo\xeb\x81,12", "Zoë[U+0081],12")]
)
def test_a_stray_byte_does_not_cost_a_text_file_its_preview(world, data, shown):
    assert seen(world, data, "pay.csv")[1] == shown


def test_a_page_reads_the_small_files_and_links_to_what_is_too_much(world):
    large = {name: name * 6 * 2**20 for name in "ab"}
    tab = Tab(world.reviewer, with_files(world, {**large, "z": "1 to destroy"}))
    assert "1 to destroy" in tab.text and "aaaa" in tab.text
    assert "bbbb" not in tab.text and "/files/b?read" in tab.html
