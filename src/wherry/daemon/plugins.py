"""The files of `wherry up --plugin`: each has a `setup(cluster)`, which adds functions to the cluster."""

import asyncio
import logging
import sys
import traceback
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import module_from_spec
from pathlib import Path

from wherry.assembly.control_plane import ControlPlane
from wherry.config.errors import SetupError
from wherry.extensions.runner import Function, is_async, optional_arguments

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Plugin:
    path: Path
    setup: Function


def load(paths: Sequence[Path]) -> Sequence[Plugin]:
    """Run the top level of each file. Raises SetupError."""
    return [_load(path, f"wherry_plugin_{index}") for index, path in enumerate(paths)]


def _load(path: Path, name: str) -> Plugin:
    try:
        source = path.read_bytes()
    except OSError as error:
        raise SetupError(f"cannot read the plugin {path}: {error.strerror}. Check the path after --plugin") from None
    spec = ModuleSpec(name, SourceFileLoader(name, str(path)))  # A traceback asks the loader for its lines.
    module = sys.modules[name] = module_from_spec(spec)  # Dataclasses and pickle look a module up by its name.
    module.__file__ = str(path)
    try:
        exec(compile(source, path, "exec"), vars(module))
        if not callable(setup := getattr(module, "setup", None)):
            raise SetupError(f"the plugin {path} must define a function `setup(cluster)`")
        optional_arguments(setup, "cluster")
    except SetupError:
        raise
    except (Exception, SystemExit) as error:  # noqa: BLE001
        raise _failure(path, error) from None
    return Plugin(path, setup)


async def set_up(plane: ControlPlane, plugins: Sequence[Plugin]) -> None:
    """Call each plugin's `setup`, before the API serves. A failure raises SetupError, so that no guard is left out."""
    if not plugins:
        return
    from wherry.cluster.attached import AttachedAsyncCluster, AttachedCluster

    cluster = AttachedAsyncCluster(plane)
    for plugin in plugins:
        try:
            given = cluster if is_async(plugin.setup) else AttachedCluster(cluster)
            await plane.functions.runner.call(plugin.setup, given)
        except asyncio.CancelledError:
            raise
        except BaseException as error:
            log.exception("the setup of %s failed", plugin.path)
            raise _failure(plugin.path, error) from None


def _failure(path: Path, error: BaseException) -> SetupError:
    lines = [line for frame, line in traceback.walk_tb(error.__traceback__) if frame.f_code.co_filename == str(path)]
    what = str(error)
    if isinstance(error, SyntaxError) and not lines and error.lineno:
        lines, what = [error.lineno], error.msg
    return SetupError(f"the plugin {path}{f', line {lines[-1]}' if lines else ''}: {type(error).__name__}: {what}")
