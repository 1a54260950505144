"""Fill in and post a rendered form as a browser would, without the cost of one."""

import json
import re
from html.parser import HTMLParser
from pathlib import Path

from django.http import QueryDict

from portal.schemaform import SchemaForm

SAMPLES = {
    path.stem: json.loads(path.read_text())
    for path in sorted((Path(__file__).parents[2] / "samples" / "schemas").glob("*.json"))
}


class Inputs(HTMLParser):
    """What a browser would post from this HTML, and what it could."""

    def __init__(self, html):
        super().__init__()
        self.data = QueryDict(mutable=True)
        self.tags = []
        self.open = None
        self.feed(re.sub(r"\r\n?", "\n", str(html)))

    def handle_starttag(self, tag, attrs):
        attrs = dict(attrs)
        self.tags.append((tag, attrs))
        if tag == "input" and ("name" not in attrs or attrs["type"] == "file"):
            return
        if tag == "input" and attrs["type"] in ("radio", "checkbox"):
            if "checked" in attrs:
                self.data.appendlist(attrs["name"], attrs["value"])
        elif tag == "input":
            line_break = "\r\n" if attrs["type"] == "hidden" else ""
            self.data.appendlist(attrs["name"], attrs.get("value", "").replace("\n", line_break))
        elif tag in ("textarea", "select"):
            self.open = (tag, attrs["name"])
        elif tag == "option" and ("selected" in attrs or self.open[1] not in self.data):
            self.data[self.open[1]] = attrs["value"]

    def handle_data(self, data):
        if self.open and self.open[0] == "textarea":
            self.data[self.open[1]] = data.removeprefix("\n").replace("\n", "\r\n")

    def handle_endtag(self, tag):
        if tag in ("textarea", "select"):
            self.open = None


def post(form, changes=None, **options):
    """Submit `form` with `changes`, by input name. None unticks a box."""
    data = Inputs(form).data
    for name, text in (changes or {}).items():
        if text is None:
            data.pop(name, None)
        else:
            data.setlist(name, text if isinstance(text, list) else [text])
    return SchemaForm(form.schema, data, **{"fixed": form.fixed, **options})


def submit(schema, changes=None, **options):
    return post(SchemaForm(schema, **options), changes, **options)


def one_field(schema, required=True):
    """An answer whose only field posts as `answer.x`."""
    return {"type": "object", "properties": {"x": schema}, "required": ["x"] * required}


def messages(form):
    return " ".join(message for _, message in form.errors)
