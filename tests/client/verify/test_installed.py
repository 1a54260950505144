"""The command as an auditor gets it: from the client's wheel, with no Django."""

import subprocess
import sys
from importlib.metadata import PathDistribution

import pytest
from packaging.requirements import Requirement

from tests.support.installation.wheels import install, run
from tests.support.processes import ROOT
from tests.support.runs import scenes

from .evidence import export, receipt_of

# Python runs this as it starts.
NO_NETWORK = (
    "import os, sys; "
    "sys.addaudithook(lambda event, _: event.startswith('socket.') and sys.modules['os']._exit(9))"
)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--no-isolation", "--wheel", "-o", folder, ROOT / "client")
    return next(folder.glob("*.whl"))


def command(programs, *arguments, input=b""):
    program = programs / "countersign-verify"
    return subprocess.run([program, *arguments], input=input, capture_output=True, env={})


def test_it_needs_its_extra_and_neither_django_nor_a_network(world, wheel, keys, tmp_path):
    receipt = receipt_of(scenes.paid(world)).jws.encode()
    bare = command(install(wheel, tmp_path / "bare"), "-", "--keys", keys, input=receipt)
    assert bare.returncode == 2 and b"client[verify]" in bare.stderr

    declared = PathDistribution(next(tmp_path.glob("bare/lib/*/site-packages/countersign*info")))
    needed = [Requirement(each) for each in declared.requires]
    extra = [
        each.name for each in needed if each.marker and each.marker.evaluate({"extra": "verify"})
    ]
    programs = install(wheel, tmp_path / "full", *extra)
    packages = next(tmp_path.glob("full/lib/*/site-packages"))
    assert not (packages / "django").exists()
    (packages / "no_network.pth").write_text(NO_NETWORK)

    (exported := tmp_path / "audit.csv").write_bytes(export("csv"))
    for file, input in [("-", receipt), ("-", export("jsonl")), (exported, b"")]:
        done = command(programs, file, "--keys", keys, input=input)
        assert done.returncode == 0 and done.stdout.startswith(b"VERIFIED"), done.stderr
    cut = command(programs, "-", "--keys", keys, input=receipt[:-9])
    assert (cut.returncode, cut.stdout) == (1, b"") and b"truncated" in cut.stderr
