"""The forms that paths inside volumes take."""

from wherry.api.causes import FieldPath
from wherry.kinds.rules import Causes


def no_backsteps(path: str, at: FieldPath) -> Causes:
    if ".." in path.split("/"):
        yield at.invalid("must not contain '..'", path)


def descending(path: str, at: FieldPath) -> Causes:
    if path.startswith("/"):
        yield at.invalid("must be a relative path", path)
    yield from no_backsteps(path, at)


def file_name(path: str, at: FieldPath) -> Causes:
    """Validate the path of a file that the kubelet writes. Names that begin with `..` are reserved for it."""
    if not path:
        yield at.required()
    yield from descending(path, at)
    if path.startswith("..") and not path.startswith("../"):
        yield at.invalid("must not start with '..'", path)
