"""Tables, images and PDF on a gate's page."""

import base64
import html
import re

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from portal.web.links import gate_path
from tests.support.processes import wait_for
from tests.support.sample_files import pdf, png, sent
from tests.support.web.pages import Tab, as_, with_files
from workflows.sdk import File, suspend_for

SCRIPT = "<script>document.documentElement.setAttribute('data-ran', 'yes')</script>"
SVG = f'<svg xmlns="http://www.w3.org/2000/svg" width="30" height="30">{SCRIPT}</svg>'


def page_of(world, **files):
    return Tab(
        world.reviewer, with_files(world, {n.replace("_", "."): d for n, d in files.items()})
    )


def table(tab):
    rows = re.findall("<tr>(.*?)</tr>", tab.html, re.DOTALL)
    cells = (re.findall(r"<t[dh]\b.*?>(.*?)</t[dh]>", row, re.DOTALL) for row in rows)
    return [[html.unescape(re.sub("<.*?>", "", cell)) for cell in row] for row in cells]


@pytest.mark.parametrize("codec", ["utf-8-sig", "utf-16", "cp1252"])
def test_csv_is_a_table_of_text(world, codec):
    text = 'Payee;Sum\r"Zoë\n<b>M</b>";1.234,50\r\r007;=1+1;\x1b[8mextra\r'
    tab = page_of(world, pay_CSV=text.encode(codec))
    assert table(tab) == [
        ["1", "Payee", "Sum", ""],
        ["2", "Zoë\n<b>M</b>", "1.234,50", ""],
        ["4", "007", "=1+1", "[U+001B][8mextra"],
    ]
    assert "3 rows, 3 columns, separated by semicolons" in tab.text
    assert "leaves out" not in tab.text


def test_a_long_table_shows_its_end_and_counts_the_rest(world):
    tab = page_of(world, a_csv="n,sum\n" + "1,20000000\n" * 950_000 + "Total,9")
    assert table(tab)[-1] == ["950002", "Total", "9"]
    assert len(table(tab)) == 211 and "leaves out 949,792 rows." in tab.text


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("a," * 59 + "z", "leaves out the last 10 columns."),
        ("a,b\n1," + "x" * 900, "leaves out the ends of long cells."),
        (("<\u200b" * 400 + ",") * 50 + "z\n" + "a,b\n" * 300, "rows and the last 1 column."),
        ('a,b\n1,"2\n3,4\n', "not valid CSV. Line 2 has a cell that begins with a quote"),
    ],
    ids=range(4),
)
def test_what_a_table_leaves_out_is_said(world, text, said):
    tab = page_of(world, a_csv=text)
    assert said in tab.text and len(tab.html) < 300_000


@pytest.mark.parametrize(
    ("name", "content", "served_as"),
    [
        ("a.png", png(), "image/png"),
        ("a.JPG", png(), "image/png"),
        ("a.pdf", pdf(), "application/pdf"),
        ("a.svg", SVG, "image/svg+xml"),
        ("a.png", SCRIPT, None),
        ("a.png", SVG, None),
        ("a.pdf", f"{SCRIPT}%PDF-1.4", None),
        ("a.html", SCRIPT, None),
        ("a.sh", "GIF89a=1; drop", None),
    ],
    ids=range(9),
)
def test_only_what_is_an_image_or_a_pdf_is_served_as_one(world, name, content, served_as):
    gate = with_files(world, {name: content})
    tab, address = Tab(world.reviewer, gate), f"{gate_path(gate)}/files/{name}?show"
    reply = tab.client.get(address)
    assert reply["Content-Type"] == (served_as or "application/octet-stream")
    first_rule = "default-src 'none'" if served_as == "application/pdf" else "sandbox"
    assert reply["Content-Security-Policy"].partition(";")[0] == first_rule
    assert (address in tab.html) == bool(served_as)
    assert not isinstance(content, str) or content in tab.text
    assert as_(world.outsider).get(address).status_code == 404


def test_uploads_are_listed_by_name_and_twins_told_apart(world):
    def flow(scans: list[File]):
        suspend_for({})

    scans = [sent("b.txt", b"1"), sent("b.txt", b"2"), sent("a.txt", b"3")]
    text = Tab(world.reviewer, world.gate(world.start(flow, scans=scans))).text
    listed = re.findall(r"(\S+ uploaded.*?) ·", text)
    assert listed == ["a.txt uploaded", "b.txt uploaded (6b86b2)", "b.txt uploaded (d4735e)"]


@pytest.fixture
def reviewing(world, live_server, page):
    session = as_(world.reviewer).cookies["sessionid"].value
    page.context.add_cookies([{"name": "sessionid", "value": session, "url": live_server.url}])
    return lambda files: page.goto(live_server.url + gate_path(with_files(world, files)))


RED_SHARE = """async bytes => {
    const picture = new Image();
    picture.src = `data:image/png;base64,${bytes}`;
    await picture.decode();
    const canvas = new OffscreenCanvas(picture.width, picture.height).getContext("2d");
    canvas.drawImage(picture, 0, 0);
    const { data } = canvas.getImageData(0, 0, picture.width, picture.height);
    const red = data.filter((value, at) => at % 4 === 0 && value > 240 && data[at + 1] < 15);
    return red.length * 4 / data.length;
}"""


def red_share(page):
    picture = page.locator("iframe").screenshot()
    return page.evaluate(RED_SHARE, base64.b64encode(picture).decode())


@pytest.mark.parametrize("width", [390, 1280])
def test_chromium_draws_them_within_the_page(reviewing, page, width):
    page.set_viewport_size({"width": width, "height": 844})
    wide = "Payee;Sum;IBAN;Note\nZoë;1.234,50;DE89 3704 0044 0532 0130 00;" + "word " * 40
    reviewing({"a.pdf": pdf(), "b.png": png(1500, 300), "c.csv": wide})
    wait_for(lambda: red_share(page) > 0.5, "the PDF's page")
    page.get_by_role("img", name="b.png").scroll_into_view_if_needed()
    expect(page.get_by_role("img", name="b.png")).to_have_js_property("naturalWidth", 1500)
    expect(page.get_by_role("cell", name="1.234,50")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") == width
    assert Axe().run(page, options={"iframes": False}).response["violations"] == []


def test_a_pdf_s_script_does_not_reach_the_page(reviewing, page):
    reviewing({"a.pdf": pdf(script="top.document.title = 'ran'")})
    wait_for(lambda: red_share(page) > 0.5, "the PDF's page")
    assert page.title() == "writing · Countersign"


def test_an_svg_runs_no_script_even_in_its_own_tab(reviewing, page):
    reviewing({"a.svg": SVG})
    expect(page.get_by_role("img", name="a.svg")).to_have_js_property("naturalWidth", 30)
    page.goto(f"{page.url}/files/a.svg?show")
    assert page.locator("svg").get_attribute("data-ran") is None
    assert page.evaluate("origin") == "null"
