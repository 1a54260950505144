"""A test's files. It holds each as a `File`, which fits its models, and the engine gets bytes."""

import base64
from collections.abc import Container

from workflows.inputs.uploads import File, clean_name, is_stored, path_for
from workflows.validation.values import Json


class Uploads:
    def __init__(self) -> None:
        self._contents: dict[str, bytes] = {}

    def add(self, name: str, content: bytes) -> File:
        file = File(name=clean_name(name), path=path_for(name, content))
        self._contents[file.path] = content
        return file

    def attach(self, value: Json, kept: Container[str] = ()) -> Json:
        """`value` with each of these files as the API takes it, unless its path is `kept`."""
        if is_stored(value) and value["path"] in self._contents and value["path"] not in kept:
            content = self._contents[value["path"]]
            return {"name": value["name"], "base64": base64.b64encode(content).decode()}
        if isinstance(value, dict):
            return {key: self.attach(item, kept) for key, item in value.items()}
        if isinstance(value, list):
            return [self.attach(item, kept) for item in value]
        return value
