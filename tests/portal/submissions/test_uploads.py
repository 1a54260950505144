"""Files in a form, as a browser with no JavaScript sends them."""

import json
import re
from datetime import timedelta
from decimal import Decimal

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import call_command

from portal.models import Upload
from portal.submissions import store, uploads
from tests.support.fake_secrets import GITHUB
from tests.support.web.pages import as_, words
from tests.support.web.schema_forms import Inputs
from workflows import limits
from workflows.models import Run
from workflows.sdk import File, step, workspace

ADDRESS = "/workflows/claim/start"


@step
def read(path):
    return workspace.read(path).decode()


def claim(
    payee: str,
    amount: Decimal,
    invoice: File,
    receipts: list[File] = [],  # noqa: B006
    order: File | None = None,
    tags: list[str] = [],  # noqa: B006
):
    files = [invoice, *receipts, *filter(None, [order])]
    return [payee, str(amount), *(f"{file.name}: {read(file.path)}" for file in files)]


class Form:
    def __init__(self, account):
        self.client = as_(account)
        self.page = self.client.get(ADDRESS)

    @property
    def entries(self):
        form = re.search(r"<form[^>]*start-form.*?</form>", self.page.text, re.DOTALL)
        return dict(Inputs(form[0]).data.lists())

    def held(self, name):
        return [
            path.rpartition("/")[2] for path in json.loads(self.entries[f"input.{name}:files"][0])
        ]

    def post(self, entries=None, **fields):
        """A file is a name and its content."""
        sent = self.entries | (entries or {})
        for name, value in fields.items():
            files = [value] if isinstance(value, tuple) else value
            is_text = isinstance(value, str)
            sent[f"input.{name}"] = value if is_text else [SimpleUploadedFile(*f) for f in files]
        return self.client.post(ADDRESS, sent, follow=True)

    def send(self, entries=None, **fields):
        self.page = self.post(entries, **fields)
        return words(self.page)


@pytest.fixture
def form(world):
    world.define(claim)
    return Form(world.requester)


GOOD = {"payee": "Acme", "amount": "12,50", "invoice": ("a.txt", b"one")}


def result(world):
    return world.advance(Run.objects.get()).result


def test_files_alone_optional_and_in_a_list(world, form):
    assert 'enctype="multipart/form-data"' in form.page.text
    form.send(**GOOD, receipts=[("a.txt", b"two"), ("Zoë %22x%22.txt", b"")])
    assert result(world) == ["Acme", "12.50", "a.txt: one", "a.txt: two", 'Zoë "x".txt: ']


def test_a_double_click_starts_one_run_and_another_file_another(form):
    form.post(**GOOD)
    form.post(**GOOD)
    assert Run.objects.count() == Upload.objects.count() == 1
    form.post(**GOOD | {"invoice": ("a.txt", b"other")})
    assert Run.objects.count() == 2


@pytest.mark.parametrize(
    ("bad", "said"),
    [
        (("big.pdf", b"x" * (limits.FILE_BYTES + 1)), "big.pdf is larger than the limit of 10 MiB"),
        (("keys.txt", GITHUB.encode()), "The file keys.txt holds a secret"),
        ((f"{GITHUB}.txt", b"x"), "The file's name holds a secret"),
        (("a.7z", b"7z\xbc\xaf\x27\x1c"), "cannot be screened"),
    ],
    ids=range(4),
)
@pytest.mark.parametrize("button", [{}, {"input:edit": "add input.tags"}], ids=len)
def test_a_refused_file_says_why_and_costs_nothing_else(world, form, bad, said, button):
    text = form.send(button, **GOOD, receipts=[bad, ("b.txt", b"two")])
    assert said in text and GITHUB not in form.page.text and not Run.objects.exists()
    assert Upload.objects.count() == 2
    form.send({"input.tags:0": "x"})
    assert result(world) == ["Acme", "12.50", "a.txt: one", "b.txt: two"]


def test_files_past_the_limits_for_one_form_are_named(form, monkeypatch):
    many = [(f"{n}.txt", b"x") for n in range(limits.UPLOADS)]
    assert "Some files were left out" in form.send(**GOOD, receipts=many)
    assert "Send at most 100 files" in form.send(receipts=[("y", b"y"), ("z", b"z")])
    assert len(form.held("receipts")) == 101
    monkeypatch.setattr(limits, "UPLOAD_BYTES", 5)
    assert "The file c was left out" in form.send(invoice=("b", b"123"), order=("c", b"456"))
    assert form.held("invoice") == ["b"] and not Run.objects.exists()


def test_a_file_is_kept_until_it_is_replaced_or_removed(world, form):
    refused = form.send(**GOOD | {"amount": "lots"}, order=("o", b"o"), receipts=[("r", b"1")])
    assert "Enter a number" in refused
    form.send(invoice=("b.txt", b"two"), receipts=[("s", b"2")])
    form.send({"input:edit": re.search('value="(remove input.order [^"]*)', form.page.text)[1]})
    form.send(amount="3")
    assert result(world) == ["Acme", "3", "b.txt: two", "r: 1", "s: 2"]


def test_a_required_file_is_asked_for(form):
    assert "Invoice: Choose a file." in form.send(payee="Acme", amount="1")


def test_an_ended_session_keeps_the_files(world, form):
    form.client.logout()
    sent_to = form.post(**GOOD).redirect_chain[0][0]
    assert not Run.objects.exists()
    form.client.force_login(world.requester)
    form.page = form.client.get(sent_to)
    form.send()
    assert result(world) == ["Acme", "12.50", "a.txt: one"]


def test_a_form_that_a_deactivated_account_kept_stores_no_file(world, form):
    world.requester.is_active = False
    world.requester.save()
    form.post(**GOOD)
    assert not Upload.objects.exists()


def test_nobody_can_send_another_account_s_upload(world, form):
    form.send(**GOOD | {"amount": ""})
    other = Form(world.person("other", groups=["starters"]))
    taken = {"input.invoice:files": form.entries["input.invoice:files"]}
    assert "a.txt is no longer kept" in other.send(taken, payee="Acme", amount="1")
    assert not Run.objects.exists()


@pytest.mark.parametrize("held", ["{", "7", '[7, {}, "plan.txt"]'])
def test_a_damaged_entry_is_no_file(form, held):
    assert "Choose a file." in form.send({"input.invoice:files": held}, payee="A", amount="1")


def test_an_unsent_file_lasts_a_day(form, clock):
    form.send(**GOOD | {"amount": ""})
    clock.shift(timedelta(hours=25))
    assert "a.txt is no longer kept. Choose it again." in form.send(amount="1")
    assert form.held("invoice") == [] and form.entries["input.payee"] == ["Acme"]
    store.prune()
    assert not Upload.objects.exists()


def test_an_account_keeps_only_its_latest_uploads(form, monkeypatch):
    monkeypatch.setattr(uploads, "MOST_BYTES", 7)
    for name in "abc":
        form.send(invoice=(name, b"123"))
    assert sorted(upload.path[-1] for upload in Upload.objects.all()) == ["b", "c"]


def test_purging_a_run_removes_the_form_s_copy(world, form, clock):
    form.send(**GOOD)
    result(world)
    clock.shift(timedelta(days=3))
    call_command("purge_runs", "--older-than", "1", "--yes")
    assert Run.objects.get().purged_at and not Upload.objects.exists()


def test_no_other_form_takes_files_or_a_larger_body(form):
    def post(size):
        file = SimpleUploadedFile("a.txt", b"x" * size)
        return form.client.post("/start", form.entries | {"input.invoice": file})

    assert post(9 * 2**20).status_code == 413
    post(1)
    assert not Upload.objects.exists()
    as_text = form.client.post(ADDRESS, "a" * 9 * 2**20, "application/x-www-form-urlencoded")
    assert as_text.status_code == 413
