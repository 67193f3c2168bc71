"""Works out what a command runs: a Python program, with which interpreter, or anything else."""

import os
import re
import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path

from wherry.frozen import Frozen

Word = str | os.PathLike[str]
_PYTHON = re.compile(r"python[\d.]*")
_OPTIONS_WITH_VALUES = ("-W", "-X")
_SHELL_HEADER = "'''exec'"  # How installers start a console script whose interpreter has a long path, or spaces.


class Command(Frozen):
    arguments: tuple[str, ...]  # For Python they begin with the script, `-m` or `-c`.
    python: tuple[str, ...] = ()  # The interpreter with its options.

    @property
    def likely_module(self) -> str:
        """Return the module that `-m` names, or the package that a console script such as `kopf` is named after."""
        first, *rest = self.arguments
        return rest[0] if first == "-m" and rest else Path(first).name


def words_of(command: Sequence[Word]) -> list[str]:
    if isinstance(command, str | bytes | os.PathLike) or not command:
        raise ValueError(f'a command is a list of words, such as ["kopf", "run", "operator.py"], not {command!r}')
    return [os.fspath(word) for word in command]


def default_name(words: Sequence[str]) -> str:
    """Name an operator after its script, its module or its program."""
    scripts = [Path(word).stem for word in words if word.endswith(".py")]
    modules = [words[index + 1] for index, word in enumerate(words[:-1]) if word == "-m"]
    return (scripts or modules[-1:] or [Path(words[0]).name])[0]


def resolve(words: Sequence[str], search_path: str, cwd: Path) -> Command:
    """Find a command's program. Raises FileNotFoundError."""
    program = _find(words[0], search_path, cwd)
    whole = [program, *words[1:]]
    if not _PYTHON.fullmatch(Path(program).name):
        whole = [*_interpreter(program, search_path, cwd), *whole]
    if not _PYTHON.fullmatch(Path(whole[0]).name):
        return Command((program, *words[1:]))
    start = 1
    while start < len(whole) and whole[start].startswith("-") and whole[start] not in ("-m", "-c", "-"):
        if whole[start].startswith(("-m", "-c")):
            whole[start : start + 1] = whole[start][:2], whole[start][2:]
        else:
            start += 2 if whole[start] in _OPTIONS_WITH_VALUES else 1
    if start >= len(whole):
        return Command((program, *words[1:]))
    return Command(tuple(whole[start:]), tuple(whole[:start]))


def _find(word: str, search_path: str, cwd: Path) -> str:
    if found := shutil.which(cwd / word if os.sep in word else word, path=search_path):
        return str(Path(found).absolute())
    if (cwd / word).is_file():
        remedy = "Put `python` before it" if word.endswith(".py") else "Give it as a path, and make it executable"
        raise FileNotFoundError(f"{word} is not a program that can be run. {remedy}")
    raise FileNotFoundError(f"there is no program {word} {f'in {cwd}' if os.sep in word else 'on the PATH'}")


def _interpreter(program: str, search_path: str, cwd: Path) -> list[str]:
    """Return the interpreter that a script names, with its options."""
    with Path(program).open("rb") as file:
        first, second, *_ = *file.read(4096).decode(errors="replace").split("\n"), ""
    if not first.startswith("#!"):
        return []
    if second.startswith(_SHELL_HEADER):
        named = shlex.split(second)[1]
        beside = Path(program).resolve().with_name(Path(named).name)  # A relocatable script computes the folder.
        return [named if Path(named).is_file() else str(beside)]
    words = first[2:].split()
    if words and Path(words[0]).name == "env":
        words = [word for word in words[1:] if word != "-S"]
    return [_find(words[0], search_path, cwd), *words[1:]] if words and _PYTHON.fullmatch(Path(words[0]).name) else []
