"""Measure Countersign beside other engines, and print a Markdown table. See docs/performance.md."""

import argparse
import shutil
import statistics
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from contender import HERE, PEERS, Contender
from rows import EXTRA, USUAL, Row, Side

ROWS = USUAL | EXTRA
Rounds = list[dict[str, float]]


def measure(row: Row, options: argparse.Namespace) -> list[Rounds]:
    """Our side's figures, then each other's. The sides take turns, in an order that alternates."""
    sides = [row.ours, *row.others]
    found: list[Rounds] = [[] for _ in sides]
    with ExitStack() as stack:
        names = dict.fromkeys(side.engine for side in sides)
        contenders = {name: Contender(name, options, stack) for name in names}
        for contender in contenders.values():
            contender.warm_up()
        turns = list(zip(sides, found, strict=True))
        for _ in range(options.rounds):
            for (engine, measurement, size), rounds in turns:
                size = max(1, size // options.shrink)
                rounds.append(contenders[engine].measure(measurement, size))
                print(f"{engine}, {measurement} of {size}: {rounds[-1]}", file=sys.stderr)
            turns.reverse()
    return found


def lines(row: Row, ours: Rounds, *others: Rounds) -> Iterator[str]:
    for unit in ours[0]:
        mine, cells = [figures[unit] for figures in ours], ["", ""]
        if others:
            side, theirs = _fastest(row.others, others, unit)
            name = "" if side.engine == row.ours.engine else f"{side.engine} "
            ratios = [one / other for one, other in zip(mine, theirs, strict=True)]
            cells = [name + _summary(theirs), _summary(ratios)]
        yield f"| {row.title}: {unit} | {_summary(mine)} | {' | '.join(cells)} |"


def _fastest(sides: list[Side], found: tuple[Rounds, ...], unit: str) -> tuple[Side, list[float]]:
    values = [[figures[unit] for figures in rounds] for rounds in found]
    best = max if unit.endswith(" a second") else min
    return best(zip(sides, values, strict=True), key=lambda pair: statistics.median(pair[1]))


def _summary(values: list[float]) -> str:
    middle, least, most = (_number(pick(values)) for pick in (statistics.median, min, max))
    return middle if least == most else f"{middle} ({least}\N{EN DASH}{most})"


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def _checkout(text: str) -> Path:
    if not Path(text, "portal", "celery.py").exists():
        raise argparse.ArgumentTypeError(f"{text} is not a checkout of Countersign")
    return Path(text).resolve()


def read_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("database_url", help="a postgresql:// URL, whose role can create databases")
    add("--rows", nargs="+", choices=ROWS, default=list(USUAL))
    add("--rounds", type=_positive, default=5)
    add("--peers-python", default=HERE.parent / ".venv-peers/bin/python", help="has the peers")
    add("--checkout", type=_checkout, default=HERE.parent, help="the code to measure")
    add("--earlier", type=_checkout, help="a checkout whose worker `memory` is compared with")
    add("--shrink", type=_positive, default=1, help="divide every size by this, for a quick trial")
    add("--timeout", type=_positive, default=600, help="seconds allowed for one measurement")
    options = parser.parse_args()
    if any(side.engine in PEERS for name in options.rows for side in ROWS[name].others):
        if not (found := shutil.which(options.peers_python)):
            parser.error(f"there is no {options.peers_python}: see docs/performance.md")
        options.peers_python = Path(found).absolute()
    return options


def main() -> None:
    options = read_options()
    if options.shrink > 1:
        print(f"A trial: every size is divided by {options.shrink}.\n")
    print("| Work | Countersign | Against | Ratio |\n| --- | --- | --- | --- |", flush=True)
    for name in options.rows:
        row = ROWS[name]
        if not options.earlier:
            row = row._replace(others=[side for side in row.others if side.engine != "earlier"])
        print(*lines(row, *measure(row, options)), sep="\n", flush=True)


if __name__ == "__main__":
    main()
