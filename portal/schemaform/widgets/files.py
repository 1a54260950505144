"""The widget for a `File`, or a list of them. `portal.submissions.uploads` fills its entries."""

from contextlib import suppress

from portal.schemaform.fields import WRONG_KIND, Widget
from portal.schemaform.parsing import read_json
from portal.schemaform.state import MISSING, BoundField, FormData, Unreadable
from portal.submissions.uploads import MOST_FILES, TOO_LARGE, TOO_MANY, FormUploads
from portal.web.invisible_text import reveal
from workflows import limits
from workflows.inputs.uploads import is_stored, name_of, path_for
from workflows.validation.values import Json, encode

# The path of every empty upload begins with this, whatever its name.
_EMPTY = path_for("x", b"").removesuffix("x")


class FilePicker(Widget):
    """With `list_rules` it is a list, to which chosen files add. Otherwise they replace."""

    prompt = "Choose a file."

    def __init__(self, uploads: FormUploads, list_rules: dict[str, Json] | None = None) -> None:
        self.uploads = uploads
        self.is_list = list_rules is not None
        if list_rules is not None:
            self.rules, self.empty = list_rules, []

    def fill(self, data: FormData, name: str, value: Json) -> int:
        files = value if self.is_list else [value]
        if not (isinstance(files, list) and all(map(is_stored, files))):
            return WRONG_KIND
        data.put(f"{name}:files", encode([file["path"] for file in files]))
        return len(self.errors(value))

    def read(self, data: FormData, bound: BoundField) -> Json:
        paths = self._paths(data, bound)
        refusals = data.entries.get(f"{bound.name}:refused", [])[: limits.UPLOADS]
        gone = [path for path in paths if path not in self.uploads.sizes]
        refusals += [f"{name_of(path)} is no longer kept. Choose it again." for path in gone]
        paths = [path for path in paths if path not in gone]

        bound.template, bound.text = "file", encode(paths)
        bound.hints.append(f"Up to {limits.FILE_BYTES >> 20} MiB{' each' * self.is_list}.")
        bound.show.update(
            is_list=self.is_list,
            files=[(path, reveal(name_of(path) or ""), self._link(path)) for path in paths],
            most_bytes=limits.FILE_BYTES,
            too_large=TOO_LARGE,
            empty=_EMPTY,
        )
        if refusals:
            bound.always_fails = True
            return bound.fail(*refusals)
        size = sum(self.uploads.sizes[path] for path in paths)
        if len(paths) > limits.UPLOADS or size > limits.UPLOAD_BYTES:
            return bound.fail(TOO_MANY)
        files = [{"name": name_of(path), "path": path} for path in paths]
        return (files if self.is_list else files[0]) if files else MISSING

    def _paths(self, data: FormData, bound: BoundField) -> list[str]:
        held = []
        with suppress(Unreadable):
            held = read_json(data.get(f"{bound.name}:files") or "[]")
        held = held[:MOST_FILES] if isinstance(held, list) else []
        added = [path for path in data.entries.get(f"{bound.name}:added", ()) if path not in held]
        paths = [p for p in (*held, *dict.fromkeys(added)) if isinstance(p, str) and name_of(p)]
        bound.focus = data.edit.startswith(f"remove {bound.name} ")
        latest = paths if self.is_list else paths[-1:]
        return [path for path in latest if data.edit != f"remove {bound.name} {path}"]

    def _link(self, path: str) -> str:
        link = self.uploads.link
        return link(path) if link and path in self.uploads.earlier else ""
