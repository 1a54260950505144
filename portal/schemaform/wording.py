"""Labels and error messages for people who do not read schemas."""

import json
import re
from decimal import Decimal

from workflows.validation.values import Json, Path, encode

FORMATS = {
    "date": "a date, such as 2026-03-01",
    "date-time": "a date and a time, such as 2026-03-01 09:30",
    "time": "a time, such as 09:30",
    "duration": "a length of time, such as 2 days 4 hours",
    "email": "an email address, such as name@example.com",
    "uri": "a full web address, such as https://example.com/page",
    "uuid": "an ID such as 123e4567-e89b-12d3-a456-426614174000",
    "hostname": "a host name, such as example.com",
    "ipv4": "an IP address, such as 192.0.2.1",
    "ipv6": "an IPv6 address, such as 2001:db8::1",
}

_NOT_IN_FORM = "This is not in the expected form."
_MESSAGES = {
    r"is less than the minimum of (\S+)": "Enter {} or more.",
    r"is greater than the maximum of (\S+)": "Enter {} or less.",
    r"is less than or equal to the minimum of (\S+)": "Enter more than {}.",
    r"is greater than or equal to the maximum of (\S+)": "Enter less than {}.",
    r"is (?:not a|no) multiple of (0\.01)": "Use at most 2 decimal places.",
    r"is (?:not a|no) multiple of (\S+)": "Enter a multiple of {}.",
    r"is shorter than (\d+ characters?)": "Enter at least {}.",
    r"is longer than (\d+ characters?)": "Shorten this to {} or fewer.",
    r"has less than (\d+) (?:item|propert)\w*": "Give at least {}.",
    r"has more than (\d+) (?:item|propert)\w*": "Give at most {}.",
    r"has (non-unique) elements": "Two of these are the same. Change or remove one.",
    r'does not match "(.{0,60})"': _NOT_IN_FORM + " It must match {}",
    r"does not match (.*)": _NOT_IN_FORM,
    r"is read-only, (.*)": "This is read-only, {}.",
    r"is not one of (.*)": "This must be one of {}.",
    r"is not of types? (.*)": "This must be of the type {}.",
    r"must be (.*)": "This must be {}.",
    r"is not valid under any (.*)": "This fits none of the allowed options.",
    r"is valid under more than one (.*)": "This fits several options, and must fit only one.",
}


def explain(path: Path, message: str) -> tuple[Path, str]:
    """Reword one of `validation.problems`, and move it to the field that can fix it."""
    if found := re.fullmatch(r'("(?:[^"\\]|\\.)*") is a required property', message):
        return (*path, json.loads(found[1], strict=False)), "This is required."
    if found := re.fullmatch(r'the value is not an? "(.*)"(, such as \S+)?', message):
        return path, f"Enter {FORMATS.get(found[1], f'a valid {found[1]}')}."
    if found := re.fullmatch(r"(.*) was expected", message):
        return path, f"This must be {found[1]}."
    if message.endswith(" is not allowed for the value") or message.startswith("False schema"):
        return path, "This is not allowed here."
    if message.startswith("None of the value"):
        return path, "An item that must be in this list is missing."
    if message.startswith("Error executing regex"):
        return path, "This could not be checked against the expected form. Try shorter text."
    for pattern, wording in _MESSAGES.items():
        if found := re.fullmatch(f"the value {pattern}", message, re.DOTALL):
            return path, wording.format(re.sub(r"^(-?\d+)\.0$", r"\1", found[1]))
    return path, message


def by_example(message: str, examples: list[str]) -> str:
    """An example helps more people than a pattern does."""
    if examples and message.startswith(_NOT_IN_FORM):
        return f"{_NOT_IN_FORM} Enter something like {examples[0]}"
    return message


def pretty_name(name: str) -> str:
    """`ship_to` and `shipTo` as "Ship to". A name that is not an identifier stays as it is."""
    if not re.fullmatch(r"[A-Za-z][\w-]*", name):
        return name if name.strip() else encode(name)
    words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|[_-]+", " ", name).split()
    text = " ".join(word if word.isupper() else word.lower() for word in words)
    return text[0].upper() + text[1:]


def format_choice(value: Json) -> str:
    """A choice or a constant as it is shown."""
    if isinstance(value, bool):
        return "Yes" if value else "No"
    if value is None:
        return "None"
    if value == "":
        return "Empty text"
    return value if isinstance(value, str) and value.strip() else encode(value)


def format_number(number: float) -> str:
    if isinstance(number, int) or not 1e-12 < abs(number) < 1e16:
        return repr(number).removesuffix(".0")
    return f"{Decimal(repr(number)):f}".removesuffix(".0")
