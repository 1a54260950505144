import json
from typing import NamedTuple

import pytest
from countersign_client.verify.cli import main

from approvals.signing import jwks


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def summary(self):
        assert self.status == 0, self.err
        return self.out

    @property
    def refusal(self):
        assert (self.status, self.out) == (1, "")
        assert self.err.splitlines()[-1].startswith("NOT VERIFIED: ")
        return self.err


@pytest.fixture
def keys(world, tmp_path):
    path = tmp_path / "jwks.json"
    path.write_text(json.dumps(jwks()))
    return path


@pytest.fixture
def verify(keys, tmp_path, capsys):
    """Runs the command on a path, or on content."""

    def run(content, *options):
        path = content
        if isinstance(content, str | bytes):
            path = tmp_path / "evidence"
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        capsys.readouterr()
        status = main([str(path), "--keys", str(keys), *map(str, options)])
        return Result(status, *capsys.readouterr())

    return run
