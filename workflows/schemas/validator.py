"""Calls the schema validator, and is the script of the process that does so under limits.

It imports nothing from this project, so that the process starts quickly. Each line that it prints
is a fuller report than the last, so one cut short has still said whether the answer fits.
"""

import json
import sys
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

import jsonschema_rs

OUT_OF_MEMORY = 3
MOST_PROBLEMS = 50
_MESSAGE_CHARACTERS = 10_000
# The validator builds every error before it yields one, at over a kilobyte each.
_ALL_PROBLEMS_BYTES = 2**16
_EXAMPLES = {
    "date": "2026-03-01",
    "date-time": "2026-03-01T09:30:00Z",
    "time": "09:30:00Z",
    "duration": "P2DT4H",
}
_TYPES = {
    "number": "a number",
    "integer": "an integer",
    "string": "a string",
    "boolean": "a boolean",
    "array": "an array",
    "object": "an object",
    "null": "null",
}
_Kind = jsonschema_rs.ValidationErrorKind

Problem = tuple[list[str | int], str]
Report = list[Problem]


class InvalidSchema(Exception):
    """The arguments are the path to the faulty part and what is wrong there."""


def build(schema: Any, patterns: jsonschema_rs.RegexOptions | None) -> jsonschema_rs.Validator:
    try:
        return jsonschema_rs.validator_for(
            schema, offline=True, validate_formats=True, mask="the value", pattern_options=patterns
        )
    except jsonschema_rs.ValidationError as error:
        raise InvalidSchema(*_problem(error)) from None
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        raise InvalidSchema([], str(error)) from None


def all_problems(validator: jsonschema_rs.Validator, answer: Any) -> Report:
    found = (problem for error in validator.iter_errors(answer) for problem in _causes(error))
    return list(islice(found, MOST_PROBLEMS))


def _causes(error: jsonschema_rs.ValidationError) -> Iterator[Problem]:
    """Of a union's options, those of another type were not meant. If one is left, it says why."""
    if not isinstance(kind := error.kind, _Kind.AnyOf | _Kind.OneOfNotValid):
        yield _problem(error)
        return
    path, options = error.instance_path, kind.context
    wanted = [_types_wanted(option, path) for option in options]
    meant = [option for option, types in zip(options, wanted, strict=True) if not types]
    if len(meant) == 1 and meant[0]:  # With no problem at all, the answer would pass.
        for cause in meant[0]:
            yield from _causes(cause)
    elif options and not meant:
        *others, last = (words for name, words in _TYPES.items() if any(name in w for w in wanted))
        yield path, f"the value must be {', '.join(others)}{' or ' * bool(others)}{last}"
    else:
        yield _problem(error)


def _types_wanted(errors: list[jsonschema_rs.ValidationError], path: list[str | int]) -> list[str]:
    """Empty unless one of `errors` is that the value at `path` has the wrong type."""
    kinds = (error.kind for error in errors if error.instance_path == path)
    return next((kind.types for kind in kinds if isinstance(kind, _Kind.Type)), [])


def _problem(error: jsonschema_rs.ValidationError) -> Problem:
    message = error.message[:_MESSAGE_CHARACTERS]
    if isinstance(kind := error.kind, _Kind.Format) and kind.format in _EXAMPLES:
        message += f", such as {_EXAMPLES[kind.format]}"
    return error.instance_path, message


def _report(problems: Report) -> None:
    print(json.dumps(problems), flush=True)


def _check(schema: bytes, answer_text: bytes) -> None:
    """With no answer, report on the schema itself."""
    try:
        validator = build(json.loads(schema), None)
    except InvalidSchema as error:
        return _report([(error.args[0], error.args[1])])
    if not answer_text or validator.is_valid(answer := json.loads(answer_text)):
        return _report([])
    _report([([], "the value is not valid, in too many ways to list")])
    try:
        validator.validate(answer)
    except jsonschema_rs.ValidationError as error:
        _report([_problem(error)])
        _report(list(islice(_causes(error), MOST_PROBLEMS)))
    if len(answer_text) <= _ALL_PROBLEMS_BYTES and (found := all_problems(validator, answer)):
        _report(found)


def _limit(seconds: int, memory: int) -> None:
    if sys.platform != "win32":
        import resource

        for kind, most in (
            (resource.RLIMIT_CORE, 0),
            (resource.RLIMIT_CPU, seconds),
            (resource.RLIMIT_AS, memory),
        ):
            with suppress(ValueError):  # A lower limit already holds, or macOS has no such limit.
                resource.setrlimit(kind, (most, resource.getrlimit(kind)[1]))


if __name__ == "__main__":
    _limit(int(sys.argv[1]), int(sys.argv[2]))
    schema_line, _, answer_line = sys.stdin.buffer.read().partition(b"\n")
    try:
        _check(schema_line, answer_line)
    except BaseException:  # The validator reports a failed allocation as a panic.
        sys.exit(OUT_OF_MEMORY)
