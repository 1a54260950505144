"""A gate's files."""

from portal.links import gate_path
from workflows.sdk import step, suspend_for, workspace

from .support import Tab, as_

DIFF = "--- a/x.sql\n+++ b/x.sql\n@@ -1,2 +1,2 @@\n--- a comment\n+<b>new</b>\n same\n"


def with_files(world, files):
    @step
    def write(later: bool):
        for path, data in files.items():
            workspace.write(path, "written later" if later else data)

    def writing():
        write(False)
        suspend_for({})
        write(True)

    return world.gate(world.start(writing))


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


def test_a_large_file_shows_its_start_and_says_so(world):
    text = "é line\n" * 1_300_000 + "the\u202eend"
    gate = with_files(world, {"big.log": text, "empty.txt": ""})
    tab = Tab(world.reviewer, gate)
    assert len(tab.html) < 50_000 and tab.text.count("Only the start of this file is shown") == 1
    read = tab.client.get(f"{gate_path(gate)}/files/big.log?read")
    assert read.content.endswith(b"the[U+202E]end")


def test_many_files_are_counted_and_paged(world):
    gate = with_files(world, {f"{n:02}.txt": "x" for n in range(60)})
    assert "the first 50 of 60 files" in Tab(world.reviewer, gate).text
    assert "59.txt" in Tab(world.reviewer, f"{gate_path(gate)}/files?page=2").text
