"""The package as users get it: built from what the Dockerfile copies, and installed."""

import re
import shutil
import subprocess
import sys
import sysconfig
import venv
from importlib.metadata import PathDistribution, distribution

import pytest
from packaging.requirements import Requirement

from tests.support.processes import ROOT


def run(*command, cwd=None):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture(scope="session")
def source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("source")
    for line in re.findall(r"^COPY (.*) \S+$", (ROOT / "deploy/Dockerfile").read_text(), re.M):
        for name in line.split():
            if (ROOT / name).is_dir():
                shutil.copytree(ROOT / name, folder / name, ignore=lambda *_: ["__pycache__"])
            else:
                shutil.copy(ROOT / name, folder)
    return folder


@pytest.fixture(scope="session")
def wheel(source, tmp_path_factory):
    """Built by way of the source distribution, as a release is."""
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, source)
    return next(folder.glob("*.whl"))


def install(wheel, folder, *also):
    """A new environment with the wheel and only the dependencies that it declares, and `also`.

    Those are links to the ones installed here, which saves downloading them. Returns its `bin`.
    """
    venv.create(folder, symlinks=True)
    python = folder / "bin" / "python"
    run(
        sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", "--no-index", wheel
    )
    packages = next(folder.glob("lib/python*/site-packages"))
    seen = {(name, "") for name in also}
    wanted = [(PathDistribution(next(packages.glob("*.dist-info"))), "")]
    wanted += [(distribution(name), "") for name in also]
    while wanted:
        package, extra = wanted.pop()
        for needed in map(Requirement, package.requires or []):
            if not needed.marker or needed.marker.evaluate({"extra": extra}):
                new = {(needed.name, each) for each in ("", *needed.extras)} - seen
                seen |= new
                wanted += [(distribution(name), each) for name, each in new]
    tops = {file.parts[0] for name, _ in seen for file in distribution(name).files}
    for top in tops - {"..", "__pycache__"}:
        (packages / top).symlink_to(f"{sysconfig.get_path('purelib')}/{top}")
    return folder / "bin"
