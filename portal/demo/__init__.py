"""The demo. The modules of examples/payables are found as its own, so it needs no copy of them."""

from pathlib import Path

# The wheel carries the example in this folder; a checkout keeps it at its top level.
_installed = Path(__file__).with_name("example")
EXAMPLE = _installed if _installed.is_dir() else Path(__file__).parents[2] / "examples/payables"
__path__.append(str(EXAMPLE))
