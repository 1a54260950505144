"""Uploads become `File`s, wherever a type has one."""

import base64
import hashlib

import pydantic
import pytest

from tests.support.fake_secrets import GITHUB
from workflows import limits
from workflows.errors import SecretDetected, Unretainable
from workflows.inputs.uploads import File, clean_name, paths_in, refuse_files, separate
from workflows.schemas.validation import problems, validate_schema


class Line(pydantic.BaseModel):
    receipt: File | None = None


class Link(pydantic.BaseModel):
    name: str
    url: str


class Claim(pydantic.BaseModel):
    invoice: File | None = None
    others: list[File] = []
    lines: list[Line] = []
    by_kind: dict[str, File] = {}
    either: File | Link | None = None
    notes: dict[str, str] = {}


SCHEMA = validate_schema(Claim.model_json_schema())


def sent(name="a.txt", content=b"one"):
    return {"name": name, "base64": base64.b64encode(content).decode()}


def stored(name="a.txt", content=b"one"):
    return {"name": name, "path": f"uploads/{hashlib.sha256(content).hexdigest()[:16]}/{name}"}


def claim(file):
    return {
        "invoice": file("a.txt", b"1"),
        "others": [file("a.txt", b"2"), file("a.txt", b"1")],
        "lines": [{"receipt": None}, {"receipt": file("b.txt", b"3")}],
        "by_kind": {"tax": file("c.txt", b"")},
        "either": file("d.txt", b"4"),
        "notes": sent(),
    }


def test_each_upload_becomes_a_file_and_nothing_else_does():
    value, contents = separate(claim(sent), SCHEMA)
    assert value == claim(stored)
    assert list(contents.values()) == [b"1", b"2", b"3", b"", b"4"]
    assert paths_in(value) == list(contents)
    assert problems(SCHEMA, value) == problems(SCHEMA, claim(sent)) == []
    assert Claim(**value).lines[1].receipt == File(**stored("b.txt", b"3"))


def test_a_file_can_be_the_whole_value():
    assert separate(sent(), File.model_json_schema()) == (stored(), {stored()["path"]: b"one"})


def test_the_other_option_of_a_union_is_left_alone():
    value = {"either": {"name": "Site", "url": "https://example.com"}}
    assert separate(value, SCHEMA) == (value, {})


@pytest.mark.parametrize(
    ("value", "place"),
    [
        ({"lines": [{"reciept": sent()}]}, "lines[0].reciept"),
        ({"lines": [{"more": {"scans": [sent()]}}]}, "lines[0].more.scans[0]"),
        ({"lines": [sent()]}, "lines[0]"),
    ],
)
def test_an_upload_where_no_file_is_expected_is_refused(value, place):
    with pytest.raises(Unretainable) as refused:
        separate(value, SCHEMA)
    assert f"There is an upload at {place}, where no File is expected." in str(refused.value)


def test_base64_may_be_wrapped():
    wrapped = base64.encodebytes(b"x" * 200).decode().replace("\n", "\r\n")
    _, contents = separate({"invoice": {"name": "a", "base64": wrapped}}, SCHEMA)
    assert list(contents.values()) == [b"x" * 200]


@pytest.mark.parametrize("key", ["invoice", "either"])
def test_a_stored_file_is_accepted_only_if_it_is_kept(key):
    value = {key: stored()}
    assert separate(value, SCHEMA, kept={"others": [stored()]}) == (value, {})
    with pytest.raises(Unretainable, match=f"The file at {key} must be sent as"):
        separate(value, SCHEMA, kept={"invoice": stored(content=b"another")})


@pytest.mark.parametrize(
    ("given", "name"),
    [
        (r"C:\Users\clerk\Invoice 7.pdf", "Invoice 7.pdf"),
        ("../../etc/passwd", "passwd"),
        ("Ma\u0308rz 請求書 [1].pdf", "März 請求書 [1].pdf"),
        ("Screenshot 9.41\u202fAM.png", "Screenshot 9.41 AM.png"),
        ("a\u202efdp.exe\0\ud800\n", "afdp.exe"),
        ("é" * 999 + ".pdf", "é" * 195 + "….pdf"),
        ("..", "file"),
        ("", "file"),
        (".profile", ".profile"),
    ],
    ids=range(9),
)
def test_names_are_safe_and_stay_readable(given, name):
    assert separate({"invoice": sent(given)}, SCHEMA)[0] == {"invoice": stored(name)}
    assert clean_name(name) == name


@pytest.mark.parametrize(
    ("file", "refusal"),
    [
        ({"name": "a.txt", "base64": "data:text/plain;base64,AAAA"}, "is not valid base64"),
        ({"name": "a.txt", "base64": "AAA"}, "is not valid base64"),
        ({"name": "a.txt", "base64": "é"}, "is not valid base64"),
        ({"name": "a.txt", "base64": "!" * 14_000_000}, "is larger than the limit of 10 MiB"),
        ({"name": "a.txt", "base64": None}, "must be sent as"),
        ({"name": "a.txt", "content": "AAAA"}, "must be sent as"),
        ({"name": "plan.txt", "path": "plan.txt"}, "must be sent as"),
    ],
)
def test_a_bad_upload_is_refused_with_its_path(file, refusal):
    with pytest.raises(Unretainable, match=rf"at lines\[0\].receipt {refusal}"):
        separate({"lines": [{"receipt": file}]}, SCHEMA)


def test_the_limits_are_exact(monkeypatch):
    monkeypatch.setattr(limits, "FILE_BYTES", 10)
    monkeypatch.setattr(limits, "UPLOAD_BYTES", 20)
    full = [sent(content=b"x" * 10)] * 2
    separate({"others": full + [sent(content=b"")] * (limits.UPLOADS - 2)}, SCHEMA)
    with pytest.raises(Unretainable, match="larger than the limit"):
        separate({"invoice": sent(content=b"x" * 11)}, SCHEMA)
    with pytest.raises(Unretainable, match=r"others\[2\] takes the files past the limit"):
        separate({"others": [*full, sent(content=b"x")]}, SCHEMA)
    with pytest.raises(Unretainable, match=r"others\[100\] is past the limit of 100 files"):
        separate({"others": [sent(content=b"")] * (limits.UPLOADS + 1)}, SCHEMA)


def test_an_upload_is_screened():
    with pytest.raises(SecretDetected, match=r"The file a\.txt at invoice") as refused:
        separate({"invoice": sent(content=GITHUB.encode("utf-16"))}, SCHEMA)
    assert GITHUB not in str(refused.value)


def test_only_an_upload_is_a_file():
    assert paths_in([{"name": "plan.txt", "path": "plan.txt"}]) == []
    with pytest.raises(pydantic.ValidationError, match="comes from an upload"):
        File(name="plan.txt", path="plan.txt")


def test_a_schema_that_cannot_bring_files_says_so():
    refuse_files(Link.model_json_schema(), "A gate's answer")
    with pytest.raises(Unretainable, match="A gate's answer cannot hold a File"):
        refuse_files(SCHEMA, "A gate's answer")
