"""A gate that names its files shows only those, and its connectors read no others."""

from pathlib import Path

import pytest

from approvals.audit.verify import Verifier
from approvals.sdk import connector
from portal.web.links import gate_path
from tests.support.sample_files import sent
from tests.support.web.api import Caller
from tests.support.web.pages import as_
from workflows.models import WorkspaceFile
from workflows.sdk import File, step, suspend_for, workspace
from workflows.store import files

WRITTEN = ["a.csv", "b[1].csv", "out/c.csv", "out/deep/d.csv", "secret.txt"]


@step
def write():
    for path in WRITTEN:
        workspace.write(path, f"in {path}")


@connector("read-all")
def read_all():
    found = []
    for path in WRITTEN:
        try:
            found.append(workspace.read(path).removeprefix("in "))
        except FileNotFoundError as error:
            assert str(error) == f"The gate of this call has no file {path}."
    return found


def naming(world, patterns):
    def flow():
        write()
        suspend_for({}, connectors=[read_all], files=patterns)
        return read_all()

    return world.start(flow)


def shown(gate):
    return [file.path for file in files.shown_at(gate.suspension)]


@pytest.mark.parametrize(
    ("patterns", "paths"),
    [
        ("a.csv", ["a.csv"]),
        ([Path("out/c.csv"), ".\\a.csv", None], ["a.csv", "out/c.csv"]),
        (["b[1].csv"], ["b[1].csv"]),
        (["*.csv"], WRITTEN[:2]),
        ({"out/*", "none/*"}, ["out/c.csv"]),
        (["out/**"], WRITTEN[2:4]),
        (["**/?.csv"], ["a.csv", *WRITTEN[2:4]]),
        ([], []),
        (None, WRITTEN),
    ],
    ids=range(9),
)
def test_reviewers_and_connectors_get_the_same_files(world, patterns, paths):
    run = naming(world, patterns)
    assert shown(world.gate(run)) == paths
    assert world.approve(run).result == paths
    assert Verifier().check_runs([run.pk]) == []


def test_no_address_gives_another_file(world):
    gate = world.gate(naming(world, ["a.csv"]))
    client = as_(world.reviewer)
    assert "secret.txt" not in client.get(gate_path(gate)).text
    for path, status in (("a.csv", 200), ("secret.txt", 404)):
        assert client.get(f"{gate_path(gate)}/files/{path}").status_code == status
        assert (
            Caller(world.reviewer).get(f"/approvals/{gate.pk}/files/{path}").status_code == status
        )


def test_the_audit_binds_the_named_files(world):
    run = world.approve(naming(world, ["a.csv"]))
    WorkspaceFile.objects.filter(path="a.csv").update(digest="0" * 64)
    assert "files" in str(Verifier().check_runs([run.pk]))


@pytest.mark.parametrize(
    ("patterns", "error"),
    [
        (["a.csv", "a.cvs"], "name a.cvs, which matches no file"),
        (["*.cvs"], "name *.cvs, which matches no file"),
        (["out"], "name out, which matches no file"),
        (["../a.csv"], "stay inside the workspace"),
        ([7], "must be text, not int"),
    ],
)
def test_a_name_that_matches_nothing_opens_no_gate(world, patterns, error):
    run = naming(world, patterns)
    assert error in str(run.error) and not world.gates(run)


def test_one_upload_of_several_with_one_name(world):
    @connector("read-one")
    def read_one(file: File):
        return workspace.read(file).decode()

    def flow(invoices: list[File]):
        suspend_for({}, connectors=[read_one], files=invoices[1])
        return read_one(invoices[1])

    run = world.start(flow, invoices=[sent("[a]*.txt", b"one"), sent("[a]*.txt", b"two")])
    assert shown(world.gate(run)) == [run.input["invoices"][1]["path"]]
    assert world.approve(run).result == "two"
