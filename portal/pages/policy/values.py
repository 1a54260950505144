"""The value in a condition, as a person types it, and back again."""

import re
from contextlib import suppress
from decimal import Decimal

from approvals.policy.pickers import ORDERS, SEARCHES, Scalar, Value
from portal.schemaform.parsing import read_decimal, two_readings
from portal.schemaform.state import Unreadable
from portal.web.invisible_text import HIDDEN

WITH_NO_VALUE = ("has", "lacks")
WITH_A_LIST = ("in", "not_in")
# These say what kind of value follows, whatever the field has held.
_KINDS = dict.fromkeys(ORDERS, "number") | dict.fromkeys(SEARCHES, "text")
_ANSWERS = {"yes": True, "true": True, "no": False, "false": False}
_QUOTED = re.compile(r'["“„](.*)["”“]', re.DOTALL)
_ITEM = re.compile(r'\s*["“„][^"”“]*["”“]\s*(?=[,;]|$)|[^,;]+')
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?")


def read_number(text: str) -> Decimal:
    if readings := two_readings(text):
        raise Unreadable(
            f"{text.strip()} could mean {' or '.join(readings)}. Type the one that you mean."
        )
    return read_decimal(text)


def read_value(text: str, operator: str, kind: str) -> Value:
    """`kind` is what the field has held so far, or empty if that is not known."""
    if operator in WITH_NO_VALUE:
        return None
    text, kind = text.replace("\N{BYTE ORDER MARK}", "").strip(), _KINDS.get(operator, kind)
    lines = [line for line in text.splitlines() if line.strip()]
    if operator not in WITH_A_LIST:
        if len(lines) != 1:
            raise Unreadable("Enter one value." if lines else "Enter the value to compare with.")
        return _scalar(text, kind)
    if len(lines) > 1:
        items = [line.strip().rstrip(",;") for line in lines]
    elif kind != "text" and re.search(r"\d,\d", text):
        raise Unreadable("A comma between digits could be part of a number. Put one on each line.")
    else:
        items = _ITEM.findall(text)
    if not (values := tuple(_scalar(item, kind) for item in items if item.strip())):
        raise Unreadable("Enter the values, with commas between them or one on each line.")
    return values


def write_value(value: Value, operator: str, kind: str) -> str:
    if value is None:
        return ""
    if isinstance(value, tuple):
        items = [write_value(item, "==", kind) for item in value]
        items = [f'"{item}"' if re.match('[^"].*[,;]', item) else item for item in items]
        return ("\n" if sum(map(len, items)) > 40 else ", ").join(items)
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, Decimal):
        return write_number(value)
    with suppress(Unreadable):
        if read_value(value, operator, kind) == value:
            return value
    return f'"{value}"'


def write_number(number: Decimal) -> str:
    text = f"{number:f}"
    return f"{text}0" if two_readings(text) else text  # 1.5000 has one reading.


def _scalar(text: str, kind: str) -> Scalar:
    text = text.strip()
    quoted = _QUOTED.fullmatch(text)
    if kind == "number" and not quoted:
        return read_number(text)
    text = quoted[1] if quoted else " ".join(text.split())
    if hidden := HIDDEN.search(text):
        raise Unreadable(
            f"This has an invisible character, U+{ord(hidden[0][0]):04X}. Type it anew."
        )
    if quoted or kind == "text":
        return text
    if text.casefold() in _ANSWERS and (kind == "bool" or text != "NO"):  # That is Norway.
        return _ANSWERS[text.casefold()]
    if kind == "bool":
        raise Unreadable("Enter yes or no.")
    return read_number(text) if _PLAIN_NUMBER.fullmatch(text) or two_readings(text) else text
