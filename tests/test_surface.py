"""The public names, commands, flags and settings. A line of `surface.txt` is a promise: add lines, and remove none.

`python -m tests.test_surface` adds what is new.
"""

import argparse
import inspect
from pathlib import Path

import msgspec

import wherry
import wherry.cloud
from wherry import cli
from wherry.config.settings import Settings

PROMISED = Path(__file__).with_name("surface.txt")


def _parameters(name, function):
    for position, each in enumerate(inspect.signature(function).parameters.values()):
        place = "keyword" if each.kind in (each.KEYWORD_ONLY, each.VAR_KEYWORD) else position
        if each.name != "self":
            yield f"{name}({each.name}, {place}, {'required' if each.default is each.empty else 'optional'})"


def _python():
    for module in (wherry, wherry.cloud):
        for name in module.__all__:
            yield (path := f"{module.__name__}.{name}")
            for member, value in inspect.getmembers(getattr(module, name)):
                is_made_by_users = member == "__init__" and name.endswith("Cluster")
                if is_made_by_users or not (member.startswith("_") or name == "ApiError"):
                    yield f"{path}.{member}"
                    yield from _parameters(f"{path}.{member}", value) if inspect.isfunction(value) else ()


def _commands(parser, path="wherry"):
    yield path
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for name, child in action.choices.items():
                yield from _commands(child, f"{path} {name}")
        else:
            yield from (f"{path} {flag}" for flag in action.option_strings if flag not in ("-h", "--help"))


def _settings(kind, path):
    for field in getattr(kind, "fields", ()):
        yield f"{path}{field.encode_name}"
        yield from _settings(field.type, f"{path}{field.encode_name}.")
    for inner in (*getattr(kind, "types", ()), getattr(kind, "item_type", None), getattr(kind, "value_type", None)):
        yield from _settings(inner, path) if inner else ()


def surface():
    return {*_python(), *_commands(cli.parser()), *_settings(msgspec.inspect.type_info(Settings), "setting ")}


def test_all_that_was_promised_is_still_there():
    present = surface()
    present |= {line.replace(", optional)", ", required)") for line in present}  # A caller loses nothing by that.
    assert sorted(set(PROMISED.read_text().splitlines()) - present) == []


def test_nothing_becomes_public_unnoticed():
    assert sorted(surface() - set(PROMISED.read_text().splitlines())) == []


if __name__ == "__main__":
    PROMISED.write_text("".join(f"{line}\n" for line in sorted(surface().union(PROMISED.read_text().splitlines()))))
