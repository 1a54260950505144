"""A value in the words of its form: fields by their titles, and times as people write them."""

import re
from contextlib import suppress
from datetime import date, datetime, time, tzinfo

from portal.web.timezones import in_full
from workflows.inputs.uploads import is_stored
from workflows.schemas.subschemas import Subschemas, TooManySteps
from workflows.validation.values import Json

_DAY = r"[0-9]{4}-[0-9]{2}-[0-9]{2}"
_CLOCK = r"[0-9]{2}:[0-9]{2}(?P<seconds>:[0-9]{2}(?:\.[0-9]+)?)?(?P<offset>Z|[+-][0-9:]{5})?"
_DURATION = re.compile(
    r"P(?:(?P<year>\d+)Y)?(?:(?P<month>\d+)M)?(?:(?P<week>\d+)W)?(?:(?P<day>\d+)D)?"
    r"(?:T(?:(?P<hour>\d+)H)?(?:(?P<minute>\d+)M)?(?:(?P<second>\d+(?:\.\d+)?)S)?)?"
)


class ValueFormatter:
    def __init__(self, root: dict[str, Json], zone: tzinfo) -> None:
        self.subschemas = Subschemas(root)
        self.zone = zone

    def format(self, schemas: list[Json], value: Json) -> Json:
        """`value`, which `schemas` describe, as JSON that is only for showing."""
        try:
            return self._format(schemas, value)
        except TooManySteps:
            return value

    def format_field(self, schema: Json, value: dict[str, Json], key: str) -> Json:
        try:
            nodes, _ = self.subschemas.applying([schema], value)
            return self._format(self.subschemas.of_property(nodes, key), value[key])
        except TooManySteps:
            return value[key]

    def _format(self, schemas: list[Json], value: Json) -> Json:
        if not schemas or not isinstance(value, str | list | dict) or is_stored(value):
            return value
        nodes, _ = self.subschemas.applying(schemas, value)
        if isinstance(value, str):
            texts = (self._format_text(node.get("format"), value) for node in nodes)
            return next(filter(None, texts), value)
        if isinstance(value, list):
            return [self._format(self.subschemas.of_item(nodes, n), v) for n, v in enumerate(value)]
        items = [self._format(self.subschemas.of_property(nodes, k), v) for k, v in value.items()]
        titles = [next(filter(None, (title_of(n, key) for n in nodes)), key) for key in value]
        return dict(zip(titles if len(set(titles)) == len(value) else value, items, strict=True))

    def _format_text(self, format: Json, text: str) -> str:
        with suppress(ValueError, OverflowError):
            if format == "duration":
                return format_duration(text)
            if format == "date" and re.fullmatch(_DAY, text):
                return f"{(day := date.fromisoformat(text)).day} {day:%b %Y}"
            if format == "time" and (found := re.fullmatch(_CLOCK, text.upper())):
                zone = time.fromisoformat(found[0]).tzname() or ""
                return f"{text[:5]}{_seconds(found)} {zone}".strip()
            if format == "date-time" and (found := re.fullmatch(f"{_DAY}T{_CLOCK}", text.upper())):
                moment = datetime.fromisoformat(found[0])
                local = moment.astimezone(self.zone) if moment.tzinfo else moment
                # Before standard time, a zone's offset had seconds of its own.
                return in_full(local if local.second == moment.second else moment, _seconds(found))
        return ""


def title_of(schema: dict[str, Json], key: str) -> str:
    """The title that an object's schema gives one of its fields, if any."""
    described = schema.get("properties", {}).get(key)
    return described.get("title", "").strip() if isinstance(described, dict) else ""


def format_duration(text: str) -> str:
    """`P1DT15M` as "1 day 15 minutes". Other text gives none."""
    counts = found.groupdict() if (found := _DURATION.fullmatch(text)) else {}
    return " ".join(f"{n} {unit}{'s' * (n != '1')}" for unit, n in counts.items() if n)


def _seconds(clock: re.Match[str]) -> str:
    return re.sub(r"(:00)?\.0+$|:00$", "", clock["seconds"] or "")
