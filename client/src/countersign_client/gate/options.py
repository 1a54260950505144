import argparse
import re
from collections.abc import Sequence
from typing import NoReturn

from .exit_codes import Exit, NotRun

_PRIORITIES = ["low", "normal", "high", "critical"]
_UNITS = {"": 1, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3_600, "d": 86_400}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        # argparse would exit with 2, which half of all commands use too.
        raise NotRun(Exit.USAGE, f"{message}. See countersign-gate --help.")


def parse(arguments: Sequence[str]) -> argparse.Namespace:
    parser = _Parser(
        prog="countersign-gate",
        usage="%(prog)s --workflow NAME [options] -- COMMAND [ARGUMENT ...]",
        description="Show a command to a reviewer, and run it once if they approve. "
        "The server is COUNTERSIGN_URL and the API token is COUNTERSIGN_TOKEN. "
        "The command gets its grant token as COUNTERSIGN_GRANT.",
        epilog="The exit status is the command's. If it is not run: "
        + ", ".join(f"{code.value} {code.name.lower().replace('_', ' ')}" for code in Exit)
        + ", or 128 plus the signal.",
        allow_abbrev=False,
    )

    def repeated(flags: str, metavar: str, help: str) -> None:
        help += "; may be repeated"
        add(*flags.split(), action="append", default=[], metavar=metavar, help=help)

    add = parser.add_argument
    add("--workflow", required=True, metavar="NAME", help="the outside workflow to file under")
    add("--title", help="what the inbox shows; by default, the command")
    add(
        "--connector",
        type=_connector,
        default="run-command",
        metavar="NAME",
        help="what rules and the grant token call the command; by default, run-command",
    )
    repeated("--attach --attach-binary", "FILE", "a file to show, which must then not change")
    repeated("--pin", "FILE", "a file that must not change, of which only the hash is sent")
    add("--requested-by", type=str.strip, metavar="NAME", help="by default, GitHub's or GitLab's")
    repeated("--exclude", "NAME", "someone else who may not decide")
    repeated("--group", "NAME", "a group whose members decide")
    add("--quorum", type=int, default=1, metavar="N", help="how many must approve")
    add("--priority", type=str.lower, default="normal", choices=_PRIORITIES)
    add("--timeout", type=_seconds, default="24h", metavar="TIME", help="until the gate expires")
    add(
        "--patience",
        type=_seconds,
        default="5m",
        metavar="TIME",
        help="how long the server may be unreachable",
    )
    add("--run-id", metavar="ID", help="give the same one to return to a gate after a crash")
    add("--job", type=str.strip, metavar="NAME", help="with --run-id: which job of a matrix it is")

    split = arguments.index("--") if "--" in arguments else len(arguments)
    options, unknown = parser.parse_known_args(arguments[:split])
    options.command = list(arguments[split + 1 :])
    if not options.command:
        parser.error("Put the command to run after --")
    if unknown:
        parser.error(f"Unknown option {unknown[0].partition('=')[0]}")
    return options


def _connector(text: str) -> str:
    name = text.strip()
    if not (0 < len(name) <= 200 and name.isprintable()) or "/" in name or name in (".", ".."):
        raise argparse.ArgumentTypeError("give a name of 1 to 200 characters, with no slash")
    return name


def _seconds(text: str) -> float:
    match = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) *([a-z]*)", text.strip().lower())
    if not match or match[2] not in _UNITS or not float(match[1]):
        raise argparse.ArgumentTypeError("give a time such as 90s, 30m, 1.5h or 2d")
    return float(match[1]) * _UNITS[match[2]]
