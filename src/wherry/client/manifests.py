"""Reads manifests from files, folders, text and dicts, and remembers where each object came from."""

import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeAlias, cast

from wherry.api.codecs import json
from wherry.api.errors import ApiError, bad_request
from wherry.api.values import Json
from wherry.client import tools
from wherry.frozen import Frozen, field

Source: TypeAlias = "str | os.PathLike[str] | Mapping[str, Any] | Iterable[Source]"
_SUFFIXES = (".yaml", ".yml", ".json")


class Manifest(Frozen):
    content: Json
    origin: str = ""  # As in `app.yaml, document 2`.
    lines: Mapping[str, int] = field(default_factory=dict)  # By path. That of "" is the document's first.
    within: str = ""  # The path of an item of a List.

    def refusal(self, error: ApiError, path: str = "") -> ApiError:
        """Return the error with the file and line of the field at `path`, or else of its nearest parent."""
        path = f"{self.within}.{path}".strip(".")
        while path and path not in self.lines:
            path = path[: max(path.rfind("."), path.rfind("["), 0)]
        where = ", ".join(filter(None, (self.origin, f"line {self.lines[path]}" if path in self.lines else "")))
        return type(error)(error.code, f"{where}: {error}" if where else error.message, error.reason, error.details)


def load(source: Source) -> list[Manifest]:
    """Load every object of a source, or raise a 400 that names the file and line of the first fault."""
    return [item for manifest in _documents(source) for item in _objects(manifest)]


def load_file(path: Path) -> list[Manifest]:
    """Load the objects of one file, which may have none. It runs no program, and raises as `load` does."""
    return [item for manifest in _read(path) for item in _objects(manifest)]


def is_manifest_file(path: Path) -> bool:
    return path.suffix.lower() in _SUFFIXES and path.name[0] != "."


def is_kustomization(source: Source) -> bool:
    """Tell whether a source is one kustomize folder, so that loading it runs a program."""
    is_path = isinstance(source, os.PathLike) or (isinstance(source, str) and not _is_text(source))
    return is_path and tools.kustomize_folder(Path(cast(str, source))) is not None


def _is_text(source: str) -> bool:
    return "\n" in source or source.lstrip().startswith("{")


def _documents(source: Source) -> Iterator[Manifest]:
    if isinstance(source, Mapping):
        yield Manifest(json.parse(json.encode(dict(source))))
    elif isinstance(source, str) and _is_text(source):
        yield from _parse(source, "")
    elif isinstance(source, str | os.PathLike):
        if not (found := _at(Path(source))):
            raise bad_request(f"{source} holds no object")
        yield from found
    elif isinstance(source, bytes):
        raise TypeError("a manifest is a path, text or a dict, not bytes")
    else:
        for part in source:
            yield from _documents(part)


def _at(path: Path) -> list[Manifest]:
    if folder := tools.kustomize_folder(path):
        return _parse(tools.kustomize(folder), f"what {folder} builds, ")
    return [manifest for file in _files(path) for manifest in _read(file)]


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    files = sorted(filter(is_manifest_file, path.iterdir()))
    if not files:
        raise bad_request(f"{path} holds no file that ends in {', '.join(_SUFFIXES)}")
    return files


def _read(path: Path) -> list[Manifest]:
    from wherry.api.codecs import yaml

    try:
        text = yaml.text_of(path.read_bytes())
    except OSError as error:
        raise bad_request(f"cannot read {path}: {error.strerror}. Check the path") from None
    except ApiError as error:
        raise bad_request(f"{path}, {error}") from None
    return _parse(text, f"{path}, ")


def _parse(text: str, origin: str) -> list[Manifest]:
    from wherry.api.codecs import yaml

    try:
        documents = yaml.parse_all(text, yaml.refuse_duplicate)
    except ApiError as error:
        try:  # JSON is YAML, but for escaped surrogates and very long keys.
            return [Manifest(json.parse(text.encode(), yaml.refuse_duplicate), origin.removesuffix(", "))]
        except ApiError:
            raise bad_request(f"{origin}{error}") from None
    return [
        Manifest(document.value, f"{origin}document {number}", {**document.lines, "": document.line})
        for number, document in enumerate(documents, 1)
    ]


def _objects(manifest: Manifest) -> Iterator[Manifest]:
    content = manifest.content
    if not isinstance(content, dict):
        raise manifest.refusal(bad_request("a manifest is a map with an apiVersion, a kind and metadata"))
    for key in ("apiVersion", "kind"):
        if not content.get(key) or not isinstance(content[key], str):
            raise manifest.refusal(bad_request(f"{key} is missing, or is not text"), key)
    if (
        content["kind"].endswith("List")
        and isinstance(items := content.get("items", 0) or [], list)
        and "items" in content
    ):
        implied = {"apiVersion": content["apiVersion"], "kind": content["kind"].removesuffix("List")}
        for index, item in enumerate(items):
            within = f"{manifest.within}.items[{index}]".lstrip(".")
            yield from _objects(
                Manifest(implied | item if isinstance(item, dict) else item, manifest.origin, manifest.lines, within)
            )
        return
    metadata = content.get("metadata")
    if not isinstance(metadata, dict) or not (metadata.get("name") or metadata.get("generateName")):
        raise manifest.refusal(bad_request("metadata.name is missing"), "metadata")
    yield manifest
