"""`SchemaForm`: what views use."""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import tzinfo

from django.template.loader import render_to_string
from django.utils import timezone
from django.utils.datastructures import MultiValueDict
from django.utils.safestring import SafeString

from portal.submissions.uploads import FormUploads
from workflows.errors import Unretainable
from workflows.inputs.uploads import paths_in
from workflows.schemas import answers
from workflows.schemas.validation import problems
from workflows.validation.values import Json, Path, pointer, validate_for_storage

from .fields import JSON_INPUT, Field, same
from .mapping import Mapper
from .state import INVALID, MAX_FIELDS, MAX_ROWS, MISSING, BoundField, Budget, FormData, TooLarge
from .wording import explain

_TOO_LARGE = f"A form holds at most {MAX_ROWS} rows in a list and {MAX_FIELDS:,} fields in all."


class SchemaForm:
    """The fields for one JSON value that fits `schema`, which `validate_schema` has accepted.

    `fixed` holds top-level properties that get no field and are set in the value. `initial` is
    a value to show in place of the schema's defaults; submitted untouched, it comes back equal.
    With `uploads`, a `File` gets a picker. Its view `takes_uploads`, and its form is multipart.

    Rendering gives only the fields. The page supplies `<form novalidate>` and its buttons, a
    disabled one first so that Enter presses none. Give the form an `action` with no fragment:
    a browser ignores `autofocus`, which follows errors and new rows, in a page that has one.
    """

    def __init__(
        self,
        schema: dict[str, Json],
        data: Mapping[str, Json] | None = None,
        *,
        prefix: str = "answer",
        initial: Json = MISSING,
        fixed: Mapping[str, Json] | None = None,
        time_zone: tzinfo | None = None,
        uploads: FormUploads | None = None,
    ) -> None:
        self.schema = schema
        self.prefix = prefix
        self.fixed = dict(fixed or {})
        self.is_bound = data is not None
        self.is_editing = data is not None and f"{prefix}:edit" in data
        self._zone = time_zone or timezone.get_current_timezone()
        self._value: Json = MISSING
        self._uploads = uploads and replace(uploads, earlier=frozenset(paths_in(initial)))
        try:
            self._field = Mapper(schema, self._zone, self._uploads).answer(frozenset(self.fixed))
        except TooLarge:
            self._field = Field(JSON_INPUT, "Answer")
        self.root = self._prefilled(initial) if data is None else self._posted(data, initial)
        self.root.show["bare"] = True
        if self.is_bound and not self.is_editing and not self.errors:
            self._check()

    @property
    def is_empty(self) -> bool:
        """Whether there is nothing to fill in, so that a page may leave the form out."""
        return not any(bound.takes_input or bound.hidden for bound in self.root.walk())

    @property
    def has_files(self) -> bool:
        return any(bound.template == "file" for bound in self.root.walk())

    def is_valid(self) -> bool:
        return self._value is not MISSING and not self.errors

    @property
    def value(self) -> Json:
        """The answer as an action takes it, with the content of each new file."""
        stored = self.stored_value
        return self._uploads.as_sent(stored) if self._uploads else stored

    @property
    def stored_value(self) -> Json:
        """The answer as it will be kept. A form with nothing to fill in has one unposted."""
        if not self.is_bound and self.is_empty and self._value is MISSING:
            self._check()
        if not self.is_valid():
            raise ValueError("The form has no value, because it is not valid.")
        return self._value

    @property
    def errors(self) -> list[tuple[Path, str]]:
        return [(bound.path, message) for bound in self.root.walk() for message in bound.errors]

    def add_error(self, path: Path, message: str) -> None:
        """Show `message` beside the field at `path`, or the nearest one that holds it."""
        path, message = explain(tuple(path), message)
        holders = (p for p in self.root.walk() if p.counts and p.path == path[: len(p.path)])
        bound = max(holders, key=lambda holder: len(holder.path))
        if rest := path[len(bound.path) :]:
            message = f"{pointer(rest)}: {message}"
        bound.fail(message)
        bound.errors = list(dict.fromkeys(bound.errors))

    def __str__(self) -> SafeString:
        context = {
            "root": self.root,
            "prefix": self.prefix,
            "summary": list(_summary(self.root, ())),
            "has_pickers": any(p.show.get("type", "text") != "text" for p in self.root.walk()),
            "has_files": self.has_files,
        }
        return render_to_string("schemaform/form.html", context)

    __html__ = __str__

    def _prefilled(self, initial: Json) -> BoundField:
        if initial is not MISSING:
            initial, _ = answers.restored(self.schema, initial)
        if isinstance(initial, dict):
            initial = {key: value for key, value in initial.items() if key not in self.fixed}
        data = FormData(self._zone, budget=Budget(5 * MAX_FIELDS), exact=True)
        with suppress(TooLarge):
            if initial is not MISSING:
                self._field.fill(data, self.prefix, initial)
            elif self._field.widget is JSON_INPUT and self._field.default is MISSING:
                if not problems(self.schema, self.fixed):  # Any answer will do, so ask for none.
                    JSON_INPUT.fill(data, self.prefix, {})
            else:
                self._field.start(data, self.prefix)
            return _unchecked(self._read(data.entries))
        data = FormData(self._zone, budget=Budget(math.inf))
        if (shown := self._field.default if initial is MISSING else initial) is not MISSING:
            JSON_INPUT.fill(data, self.prefix, shown)
        return _unchecked(Field(JSON_INPUT, "Answer").read(data, self.prefix, ()))

    def _posted(self, data: Mapping[str, Json], initial: Json) -> BoundField:
        lists = data.lists() if isinstance(data, MultiValueDict) else data.items()
        entries = {name: texts if isinstance(texts, list) else [texts] for name, texts in lists}
        with suppress(TooLarge):
            root = self._read(entries, str(data.get(f"{self.prefix}:edit", "")))
            return _unchecked(root) if self.is_editing else root
        try:
            root = _unchecked(self._read(entries))  # One row too many loses nothing typed.
        except TooLarge:
            root = self._prefilled(initial)
        root.fail(_TOO_LARGE)
        return root

    def _read(self, entries: dict[str, list[str]], edit: str = "") -> BoundField:
        return self._field.read(FormData(self._zone, dict(entries), edit=edit), self.prefix, ())

    def _check(self) -> None:
        value = self.root.value
        if value is INVALID or value is MISSING:
            self.add_error((), "Fill this in.")
            return
        if self.fixed and isinstance(value, dict):
            for key in self.fixed.keys() & value.keys():
                if not same(value[key], self.fixed[key]):
                    self.add_error((key,), "The button that you press sets this. Remove it.")
            value = self.fixed | value
        try:
            self._value = validate_for_storage(value, "The answer")
        except Unretainable as refusal:
            self._place_refusal(refusal)
            return
        self._value, found = answers.examine(self.schema, self._value)
        for path, message in found:
            self.add_error(path, message)

    def _place_refusal(self, refusal: Unretainable) -> None:
        for bound in self.root.walk():
            if bound.counts and not bound.children and bound.value is not MISSING:
                key = bound.path[-1] if bound.path else None
                try:
                    validate_for_storage(
                        {key: bound.value} if isinstance(key, str) else bound.value, "This"
                    )
                except Unretainable as error:
                    bound.fail(str(error))
                    return
        self.root.fail(str(refusal))


def _unchecked(root: BoundField) -> BoundField:
    for bound in root.walk():
        if not bound.always_fails:
            bound.errors.clear()
    return root


def _summary(bound: BoundField, trail: tuple[str, ...]) -> Iterator[tuple[str, str, str]]:
    """For each error: the id to link to, the labels that lead there, and the message."""
    if not bound.show.get("bare"):
        trail = (*trail, bound.label)
    for message in bound.errors:
        yield bound.name, ", ".join(filter(None, trail)), message
    for child in bound.children:
        yield from _summary(child, trail)
